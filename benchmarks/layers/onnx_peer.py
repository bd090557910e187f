"""ONNX Runtime's own LSTM and GRU operators, on a padded batch with its sequence lengths."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from onnx import NodeProto, TensorProto, helper, numpy_helper

from harness.rows import Arrays
from harness.workload import Batch, Floats
from layers.layer_spec import LayerSpec


def operator_weights(row: LayerSpec, weights: Arrays) -> Arrays:
    """The inputs W, R and B, for both directions."""
    # Where PyTorch keeps ONNX's gates: input, output, forget, cell; or update, reset, new.
    gate_order = [0, 3, 1, 2] if row.model == "bilstm" else [1, 0, 2]

    def both_directions(name: str) -> Floats:
        stacked = np.stack([weights[f"{name}_l0"], weights[f"{name}_l0_reverse"]])
        return stacked.reshape(2, row.gates, -1)[:, gate_order].reshape(stacked.shape)

    return {
        "W": both_directions("weight_ih"),
        "R": both_directions("weight_hh"),
        "B": np.concatenate([both_directions("bias_ih"), both_directions("bias_hh")], axis=1),
    }


def layer_node(row: LayerSpec, inputs: list[str], output: str, direction: str) -> NodeProto:
    is_lstm = row.model == "bilstm"
    return helper.make_node(
        "LSTM" if is_lstm else "GRU",
        inputs,
        [output],
        hidden_size=row.width,
        direction=direction,
        linear_before_reset=None if is_lstm else 1,
    )


def serialized_model(row: LayerSpec, nodes: list[NodeProto], initializers: Arrays) -> bytes:
    """As initializers, the weights are packed once, when the model is loaded."""
    graph = helper.make_graph(
        nodes,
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


def _quantized(model: bytes) -> bytes:
    from onnxruntime.quantization import quantize_dynamic  # type: ignore[import-untyped]

    with tempfile.TemporaryDirectory() as folder:
        exact, narrow = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        exact.write_bytes(model)
        logging.disable(logging.WARNING)  # Its advice on simplifying the graph first.
        # Without VNNI its sums otherwise saturate, and its outputs are off by a quarter.
        quantize_dynamic(exact, narrow, reduce_range=True)
        logging.disable(logging.NOTSET)
        return narrow.read_bytes()


class OnnxPeer:
    def __init__(
        self, row: LayerSpec, weights: Arrays, threads: int, quantized: bool = False
    ) -> None:
        self.name = "ONNX Runtime int8" if quantized else "ONNX Runtime"
        node = layer_node(row, ["X", "W", "R", "B", "lengths"], "Y", "bidirectional")
        model = serialized_model(row, [node], operator_weights(row, weights))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(
            _quantized(model) if quantized else model, options, providers=["CPUExecutionProvider"]
        )

    def results(self, batch: Batch) -> Arrays:
        (output,) = self.prepare(batch)()
        return {"output": batch.unpad(np.concatenate([output[:, 0], output[:, 1]], axis=2))}

    def prepare(self, batch: Batch) -> Callable[[], list[Floats]]:
        feed = {"X": batch.pad(batch.inputs), "lengths": batch.lengths.astype(np.int32)}
        return lambda: self._session.run(["Y"], feed)
