"""The three runtimes behind one call, from a dict of arrays to a list of them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.rows import Arrays

Run = Callable[[Arrays], Sequence[Any]]


def lodrt_session(path: Path, example: Arrays, threads: int) -> Run:
    import lodrt as lr
    import lodrt.onnx

    lr.set_flags({"num_threads": threads})
    run = lodrt.onnx.InferenceSession(path).run
    return lambda feed: run(None, feed)


def onnx_runtime(path: Path, example: Arrays, threads: int) -> Run:
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    run = onnxruntime.InferenceSession(str(path), options).run
    return lambda feed: run(None, feed)


def open_vino(path: Path, example: Arrays, threads: int) -> Run:
    """It is at its best when it is compiled for the shapes at hand."""
    import openvino  # type: ignore[import-untyped]

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(x.shape) for name, x in example.items() if x.ndim})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    infer = core.compile_model(model, "CPU", settings).create_infer_request().infer
    return lambda feed: infer(feed, share_inputs=True).to_tuple()


PEERS = {"ONNX Runtime": onnx_runtime, "OpenVINO": open_vino}
