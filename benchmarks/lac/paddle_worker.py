"""Runs Paddle's predictor for paddle_peer.py, on the Python 3.7 that Paddle needs.

Arguments: the model's folder, and a variant. Requests and replies are lines of JSON on the standard
streams. A list of batches is kept for later; "results" and "run" each pass over those.
"""

import json
import sys

import numpy as np
from paddle.fluid import core


class Predictor:
    def __init__(self, model, variant):
        config = core.AnalysisConfig(model)
        config.disable_gpu()
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(1)
        config.switch_use_feed_fetch_ops(False)  # Spares a copy on the way in and out.
        config.switch_ir_optim(variant != "unfused")
        if variant == "MKL-DNN":
            config.enable_mkldnn()
        self._native = core.create_paddle_predictor(config)
        self._input = self._native.get_input_tensor(self._native.get_input_names()[0])
        self._output = self._native.get_output_tensor(self._native.get_output_names()[0])

    def run(self, ids, offsets):
        self._input.copy_from_cpu(ids)
        self._input.set_lod([offsets])
        self._native.zero_copy_run()
        return self._output.copy_to_cpu()


def main():
    predictor = Predictor(*sys.argv[1:])
    batches = []
    for line in sys.stdin:
        request, reply = json.loads(line), None
        if isinstance(request, list):
            batches = [(np.array(ids, np.int64)[:, None], offsets) for ids, offsets in request]
        else:
            results = [predictor.run(*batch) for batch in batches]
            if request == "results":
                reply = np.concatenate(results).ravel().tolist()
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
