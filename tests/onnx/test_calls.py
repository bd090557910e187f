"""The arguments of the session, of load and of the command, and how each refuses."""

import concurrent.futures
import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from tests.support.onnx_models import check_session, judge_of, model_of

import lodrt as lr
import lodrt.onnx
from lodrt.onnx import InferenceSession, load
from lodrt.onnx._command import main

DOUBLE = model_of("(float[batch, 2] x) => (float[7, 7] y, float[] z) { y = Add(x, x) z = Neg(x) }")

# One frame: adds its sum, times a gain that `mode` chooses, to a total.
METER = model_of(
    "(float[?, ?] x, float[?, 1] total, int64 mode) => (float[?, 1] y, float[?, 1] next) {"
    " loud = Equal(mode, one) s = ReduceSum(x, axis) y = If<"
    " then_branch = f () => (float[B,1] p) { p = Add(s, s) },"
    " else_branch = e () => (float[B,1] q) { q = Identity(s) }>(loud) next = Add(total, y) }",
    one=1,
    axis=[1],
)
METER_ARGUMENTS = {"fixed": {"mode": 1}, "states": {"total": "next"}, "shapes": {"x": ["batch", 5]}}


def refusal(function, *arguments, **keywords):
    with pytest.raises(lr.Error) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


def test_a_session_has_the_calls_of_onnx_runtime():
    options = lodrt.onnx.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    assert "CPUExecutionProvider" in lodrt.onnx.get_available_providers()
    session = InferenceSession(METER, providers=["CPUExecutionProvider"], sess_options=options)
    theirs = [(x.name, x.type, x.shape) for x in judge_of(METER).get_inputs()]
    assert [(x.name, x.type, x.shape) for x in session.get_inputs()] == theirs
    assert [y.name for y in session.get_outputs()] == ["y", "next"]
    assert session.run(["next"], {"x": [[1, 2]], "total": [[10]], "mode": 0})[0].tolist() == [[13]]
    with pytest.warns(RuntimeWarning, match='"TensorrtExecutionProvider" is not available'):
        InferenceSession(DOUBLE, providers=["TensorrtExecutionProvider"])


def test_results_belong_to_the_caller():
    session = InferenceSession(model_of("(float[N] x) => (float[N] y) { y = Identity(x) }"))
    x = np.ones(3, "float32")
    session.run(None, {"x": x})[0][:] = 5
    assert x.tolist() == session.run(None, {"x": x})[0].tolist() == [1, 1, 1]


def test_a_changed_value_chooses_its_own_branch_in_any_thread():
    session, zero = InferenceSession(METER), np.zeros((1, 1), "float32")

    def run(i):
        feed = {"x": np.ones((1, 1 + i % 3), "float32"), "total": zero, "mode": np.array(i % 2)}
        return session.run(None, feed)[0].item()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert [*pool.map(run, range(60))] == [(1 + i % 3) * (1 + i % 2) for i in range(60)]


def test_an_input_with_a_default_may_be_fed():
    model = model_of("(float[N] x, float[1] w) => (float[N] y) { y = Mul(x, w) }", w=[2.0])
    x = np.ones(3, "float32")
    check_session(model, [{"x": x}, {"x": x, "w": 3 * x[:1]}, {"x": x, "w": x[:1]}, {"x": x}])


def test_many_translations_warn():
    session = InferenceSession(model_of("(float[N] x) => (float[] y) { y = Squeeze(x) }"))
    with pytest.warns(RuntimeWarning, match="translated again"):
        [session.run(None, {"x": np.ones(size, "float32")}) for size in range(1, 20)]


@pytest.mark.parametrize(
    ("outputs", "feed", "message"),
    [
        (None, {}, 'lacks the input "x"'),
        (None, {"x": [[1, 2]], "w": 1}, 'unknown input "w"'),
        (None, {"x": np.ones((1, 2))}, "is float64, but must be float32"),
        (None, {"x": np.ones((1, 3), "f")}, r"shape \(1, 3\), but must have \('batch', 2\)"),
        (None, [1], "must be a dict"),
        (["w"], {"x": [[1, 2]]}, 'no output "w"'),
    ],
)
def test_a_bad_run_is_refused(outputs, feed, message):
    assert re.search(message, refusal(InferenceSession(DOUBLE).run, outputs, feed))


def test_each_error_shows_the_next_argument():
    given = {}
    for key, shown in [
        ("states", 'states={"total": "next"}'),
        ("fixed", 'fixed={"mode": VALUE}'),
        ("shapes", '"x": ["batch", SIZE]'),
    ]:
        assert shown in refusal(load, METER, **given)
        given[key] = METER_ARGUMENTS[key]
    assert [port.shape for port in load(METER, **given).inputs] == [(5,), (1,)]


def test_an_overlap_may_be_longer_than_the_new_part():
    model = load(METER, **METER_ARGUMENTS, overlap={"x": 3})
    states = model.run({"x": [[[1, 2], [3, 4]], []]})
    assert states.pop("y").tolist() == [[[6], [20]], []]
    results = model.run({"x": [[[5, 6]], [[7, 8]]], **states})
    assert results["y"].tolist() == [[[40]], [[30]]]
    assert results["total"].tolist() == [[66], [30]]


def test_axes_with_no_names_are_read_only_where_that_is_certain():
    text = "(float[?, ?, 1] x) => (float[] y) {{ y = {} }}"
    message = refusal(load, model_of(text.format("Neg(x)")))
    assert '{"x": ["batch", "time", 1]} or shapes={"x": ["time", "batch", 1]}' in message
    layer = model_of(text.format("RNN<hidden_size=1>(x, w, w)"), w=[[[0.5]]])
    assert [len(y) for y in load(layer).run({"x": [[[1], [2]], [[3]]]})["y"]] == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fixed": {"rate": 1}}, 'fixed= names the input "rate"'),
        ({"fixed": {"mode": 0.5}}, 'fixed= for "mode"'),
        ({"fixed": {"mode": [1, 2]}}, r"has the shape \(2,\), but needs \(\)"),
        ({"states": {"total": "sum"}}, 'states= names the output "sum"'),
        ({"states": {"x": "next"}}, 'The state "x" is a .* but its next value "next"'),
        ({"states": ["total"]}, "states must be a dict"),
        ({"shapes": {"x": ["batch"]}}, "but the file declares"),
        ({"shapes": {"x": ["time", "time"]}}, 'may have one "batch" and one "time"'),
        ({"shapes": {"x": ["batch", "frame"]}}, 'other than "batch" and "time"'),
        ({"shapes": {"x": ["batch", 2**40]}}, "the limit is"),
        ({"overlap": {"x": 5}}, "is 5, but a whole frame has 5 elements"),
        ({"overlap": {"total": 1}}, 'overlap= names the input "total"'),
    ],
)
def test_a_bad_argument_is_refused(arguments, message):
    assert re.search(message, refusal(load, METER, **METER_ARGUMENTS | arguments))


def test_all_that_is_lacking_comes_in_one_message():
    model = model_of(
        "(float[2, 2] x, string[1] s, bool c) => (float[] y) { a = Det(x) b = Det(x) y = If<"
        " then_branch = f () => (float[] p) { p = RandomNormalLike(a) },"
        " else_branch = e () => (float[] q) { h = Cast<to=10>(b) q = Cast<to=1>(h) }>(c) }"
    )
    for function in (load, InferenceSession):
        message = refusal(function, model)
        for part in ("Det, in 2 nodes", "RandomNormalLike", 'string, as in "s"', "float16"):
            assert part in message


def test_all_nodes_that_cannot_be_ragged_come_in_one_message():
    model = model_of(
        "(float[batch, time, 2] x) => (float[] y, float[] z) { r = Transpose<perm=[0,2,1]>(x)"
        " y = MatMul(x, r) z = ReduceProd<axes=[1]>(x) }"
    )
    message = refusal(load, model)
    assert 'MatMul "y" has two axes of open length' in message
    assert 'ReduceProd "z" multiplies along time' in message


def test_a_quantized_file_points_to_the_float_one():
    model = model_of("(float[2] x) => (uint8[2] y) { y, s, z = DynamicQuantizeLinear(x) }")
    assert "Use the float one" in refusal(load, model)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ConstantOfShape(huge)",
        "y = Expand(x, huge)",
        "y = Tile(x, huge)",
        "y = Pad(x, pads)",
        "r = Range(zero, many, one) l = SplitToSequence(r, two) y = SequenceAt(l, one)",
        "y = Range(zero, far, one)",
        "r = Range(zero, some, one) c = Unsqueeze(r, last) y = Add(r, c)",
        'r = Range(zero, some, one) f = Cast<to=1>(r) y = Einsum<equation="i,j->ij">(f, f)',
        "u = Unsqueeze(x, last) y = ConvTranspose<output_shape=[900000000]>(u, w)",
        "y = Loop<body = f (int64 i, bool c) => (bool d, float[] s)"
        ' { d = Identity(c) s = Neg(x) }>(far, "")',
    ],
)
def test_a_huge_tensor_is_refused_before_it_is_built(nodes):
    numbers = {"zero": 0, "one": 1, "some": 10**5, "far": 10**12, "last": [-1], "w": [[[1.0]]]}
    model = model_of(
        f"(float[1, 1] x) => (float[] y) {{ {nodes} }}",
        huge=[10**6, 10**6],
        many=10**6,
        two=2,
        pads=[0, 0, 0, 10**12],
        **numbers,
    )
    assert "limit" in refusal(load, model)


@pytest.mark.parametrize("content", [b"", b"not a model", DOUBLE[:40]])
def test_a_damaged_file_is_refused(content):
    assert "not an ONNX file, or it is cut short" in refusal(InferenceSession, content)


def test_a_missing_file_and_an_invalid_graph_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.onnx"):
        load(tmp_path / "absent.onnx")
    assert "not valid" in refusal(load, model_of("(float[1] x) => (float[1] y) { y = Add(x, w) }"))


def test_external_data_comes_only_from_the_models_folder(tmp_path):
    text = "(float[batch, 2] x) => (float[batch, 2] y) { y = Mul(x, w) }"
    model, path = onnx.load_from_string(model_of(text, w=[2.0, 3.0])), tmp_path / "in/m.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    assert load(path).run({"x": [[1, 1]]})["y"].tolist() == [[2, 3]]
    assert "and not its bytes" in refusal(load, path.read_bytes())

    (path.parent / "w.bin").rename(tmp_path / "w.bin")
    assert "cannot be read" in refusal(load, path)
    (path.parent / "link.bin").symlink_to(tmp_path / "w.bin")
    for location in ("../w.bin", str(tmp_path / "w.bin"), "link.bin"):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        assert "outside the model's folder" in refusal(load, path)


def test_the_command_makes_a_file_for_the_runner(tmp_path, runner):
    source, target = tmp_path / "meter.onnx", tmp_path / "meter.lodrt"
    source.write_bytes(METER)
    assert "python -m lodrt.onnx" in refusal(lr.load, source)
    refused = subprocess.run([runner, source], capture_output=True, text=True, input="")
    assert "python -m lodrt.onnx" in refused.stderr

    flags = [
        "--state",
        "total=next",
        "--fixed",
        "mode=0",
        "--shape",
        "x=batch,3",
        "--overlap",
        "x=1",
    ]
    subprocess.run([sys.executable, "-m", "lodrt.onnx", source, target, *flags], check=True)
    line = subprocess.check_output([runner, target], input='{"x": [[1, 2], [3, 4]]}', text=True)
    assert json.loads(line) == {"y": [[3], [9]], "total": [12], "x.overlap": [4]}


def test_the_command_shows_flags_and_keeps_its_input(tmp_path, capsys):
    source = tmp_path / "meter.onnx"
    source.write_bytes(METER)
    assert main([str(source), str(tmp_path / "out")]) == main([str(source)] * 2) == 1
    assert re.search("--state total=next.*--no-state.*\n.*itself", capsys.readouterr().err)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [METER]


def test_a_stream_is_refused_at_the_node_that_needs_the_whole_sequence(tmp_path, capsys):
    text = "(float[1, 1, time] x) => (float[] y) { n = Neg(x) y = InstanceNormalization(n, w, w) }"
    (tmp_path / "norm.onnx").write_bytes(model_of(text, w=[1.0]))
    assert main([str(tmp_path / "norm.onnx"), str(tmp_path / "out"), "--stream"]) == 1
    assert re.search("cannot stream.*norm.onnx:1", capsys.readouterr().err)
