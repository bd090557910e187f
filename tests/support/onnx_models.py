"""Small ONNX models from their text form, and ONNX Runtime as the judge of their results."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import lodrt.onnx


def model_of(text, opset=17, **weights):
    """The bytes of a model. `text` is its graph, and `weights` are arrays that the graph names."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {text}')
    for name, value in weights.items():
        array = np.asarray(value)
        array = array.astype("float32") if array.dtype == "float64" else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model.SerializeToString()


def judge_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def assert_close(got, want):
    """Within 1e-4 of the largest magnitude, or of 1 if that is more."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    limit = 1e-4 * np.abs(want).max(initial=1) if want.dtype.kind == "f" else 0
    np.testing.assert_allclose(got, want, rtol=0, atol=limit)


def check_session(model, feeds):
    """Compares the two runtimes on each feed. Returns how many translations that took."""
    session, judge = lodrt.onnx.InferenceSession(model), judge_of(model)
    for feed in feeds:
        for got, want in zip(session.run(None, feed), judge.run(None, feed), strict=True):
            assert_close(got, want)
            assert got.flags.c_contiguous
    return session._translations


def check_ragged(model, feeds, time_axes, **arguments):
    """Runs `feeds`, each a batch of one, as one ragged batch. Returns the lodrt model.

    `time_axes` says where time is in the inputs and outputs that have it.
    """
    ours, judge = lodrt.onnx.load(model, **arguments), judge_of(model)

    def sample(port, array):
        if not port.depth:
            return array.reshape(port.shape)
        return np.moveaxis(array, time_axes[port.name], 0).reshape(-1, *port.shape)

    results = ours.run({p.name: [sample(p, feed[p.name]) for feed in feeds] for p in ours.inputs})
    for i, feed in enumerate(feeds):
        for port, want in zip(ours.outputs, judge.run(None, feed), strict=True):
            assert_close(results[port.name][i], sample(port, want))
    return ours
