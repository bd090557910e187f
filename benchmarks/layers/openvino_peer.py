"""OpenVINO's LSTM and GRU, on a padded batch."""

from collections.abc import Callable

import numpy as np
import openvino  # type: ignore[import-untyped]
from onnx import helper

from harness.rows import Arrays
from harness.workload import Batch, Floats
from layers.layer_spec import LayerSpec
from layers.onnx_peer import layer_node, operator_weights, serialized_model


def _model(row: LayerSpec, weights: Arrays) -> bytes:
    """Given sequence lengths, OpenVINO leaves its fused kernel for a far slower loop.

    So both directions run forward through the padding, the second on reversed sequences.
    """
    both = operator_weights(row, weights)
    if not row.needs_padding:
        return serialized_model(row, [layer_node(row, ["X", *both], "Y", "bidirectional")], both)

    def reverse(source: str, result: str) -> object:
        attributes = {"time_axis": 0, "batch_axis": 1}
        return helper.make_node("ReverseSequence", [source, "lengths"], [result], **attributes)

    nodes = [
        layer_node(row, ["X", "W0", "R0", "B0"], "forward", "forward"),
        reverse("X", "reversed"),
        layer_node(row, ["reversed", "W1", "R1", "B1"], "stacked", "forward"),
        helper.make_node("Squeeze", ["stacked", "second_axis"], ["squeezed"]),
        reverse("squeezed", "restored"),
        helper.make_node("Unsqueeze", ["restored", "second_axis"], ["backward"]),
        helper.make_node("Concat", ["forward", "backward"], ["Y"], axis=1),
    ]
    apart = {f"{name}{i}": value[i : i + 1] for name, value in both.items() for i in (0, 1)}
    return serialized_model(row, nodes, {**apart, "second_axis": np.array([1])})


class OpenVinoPeer:
    def __init__(
        self, row: LayerSpec, weights: Arrays, threads: int, prefers_bf16: bool = False
    ) -> None:
        core = openvino.Core()
        in_bf16 = prefers_bf16 and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.name = "OpenVINO bf16" if in_bf16 else "OpenVINO"
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if in_bf16 else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "PERFORMANCE_HINT": "LATENCY",
            "ENABLE_CPU_PINNING": False,  # It would pin the thread that all contenders share.
        }
        model = core.compile_model(core.read_model(_model(row, weights)), "CPU", settings)
        self._inputs = [port.any_name for port in model.inputs]
        self._request = model.create_infer_request()

    def results(self, batch: Batch) -> Arrays:
        output = self.prepare(batch)()
        return {"output": batch.unpad(np.concatenate([output[:, 0], output[:, 1]], axis=2))}

    def prepare(self, batch: Batch) -> Callable[[], Floats]:
        arrays = {"X": batch.pad(batch.inputs), "lengths": batch.lengths.astype(np.int32)}
        feed = {name: arrays[name] for name in self._inputs}
        return lambda: self._request.infer(feed, share_inputs=True, share_outputs=True)[0]
