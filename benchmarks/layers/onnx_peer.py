"""ONNX Runtime's own LSTM and GRU operators, on a padded batch with its sequence lengths."""

from collections.abc import Callable

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from onnx import TensorProto, helper, numpy_helper

from harness.rows import Arrays
from harness.workload import Batch, Floats
from layers.layer_spec import LayerSpec


def _serialized_model(row: LayerSpec, weights: Arrays) -> bytes:
    is_lstm = row.model == "bilstm"
    # Where PyTorch keeps ONNX's gates: input, output, forget, cell; or update, reset, new.
    gate_order = [0, 3, 1, 2] if is_lstm else [1, 0, 2]

    def both_directions(name: str) -> Floats:
        stacked = np.stack([weights[f"{name}_l0"], weights[f"{name}_l0_reverse"]])
        return stacked.reshape(2, row.gates, -1)[:, gate_order].reshape(stacked.shape)

    # As initializers, the weights are packed once, when the session is made.
    initializers = {
        "W": both_directions("weight_ih"),
        "R": both_directions("weight_hh"),
        "B": np.concatenate([both_directions("bias_ih"), both_directions("bias_hh")], axis=1),
    }
    node = helper.make_node(
        "LSTM" if is_lstm else "GRU",
        ["X", "W", "R", "B", "lengths"],
        ["Y"],
        hidden_size=row.width,
        direction="bidirectional",
        linear_before_reset=None if is_lstm else 1,
    )
    graph = helper.make_graph(
        [node],
        row.name,
        [
            helper.make_tensor_value_info("X", TensorProto.FLOAT, ["steps", "batch", row.width]),
            helper.make_tensor_value_info("lengths", TensorProto.INT32, ["batch"]),
        ],
        [helper.make_tensor_value_info("Y", TensorProto.FLOAT, ["steps", 2, "batch", row.width])],
        [numpy_helper.from_array(value, name) for name, value in initializers.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


class OnnxPeer:
    name = "ONNX Runtime"

    def __init__(self, row: LayerSpec, weights: Arrays, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(
            _serialized_model(row, weights), options, providers=["CPUExecutionProvider"]
        )

    def results(self, batch: Batch) -> Arrays:
        (output,) = self.prepare(batch)()
        return {"output": batch.unpad(np.concatenate([output[:, 0], output[:, 1]], axis=2))}

    def prepare(self, batch: Batch) -> Callable[[], list[Floats]]:
        feed = {"X": batch.pad(batch.inputs), "lengths": batch.lengths.astype(np.int32)}
        return lambda: self._session.run(["Y"], feed)
