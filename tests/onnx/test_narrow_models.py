"""ONNX models in int8 and bf16."""

import numpy as np
import pytest
from tests.support.onnx_models import judge_of, model_of
from tests.support.speech import audio, silero_file

import lodrt as lr
from lodrt.onnx import InferenceSession, load
from lodrt.onnx._command import main


@pytest.fixture
def graph(rng):
    """A convolution, a GRU whose weights are cut, and a product. The nodes go by their outputs."""
    shapes = {"F": (64, 32, 3), "W": (1, 192, 64), "R": (1, 192, 64), "D": (64, 64)}
    return model_of(
        "(float[batch, 32, time] x) => (float[time, 1, batch, 64] y) {"
        " filtered = Conv<pads = [1, 1]>(x, F) steps = Transpose<perm = [2, 0, 1]>(filtered)"
        " states = GRU<hidden_size = 64>(steps, W, R) y = MatMul(states, D) }",
        **{name: rng.standard_normal(shape) / 8 for name, shape in shapes.items()},
    )


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_a_session_a_load_and_the_command_round_alike(graph, precision, rng, tmp_path):
    x = rng.standard_normal((3, 32, 9), "float32")
    (exact,) = judge_of(graph).run(None, {"x": x})
    (got,) = InferenceSession(graph, precision=precision).run(None, {"x": x})
    assert 1e-4 < np.linalg.norm(got - exact) / np.linalg.norm(exact) < 0.03

    source, target = tmp_path / "model.onnx", tmp_path / "model.lodrt"
    source.write_bytes(graph)
    assert main([str(source), str(target), f"--precision={precision}"]) == 0
    assert target.stat().st_size < len(graph) * (0.35 if precision == "int8" else 0.6)
    for model in (load(graph, precision=precision), lr.load(target)):
        assert "in float32" not in model.explain()
        np.testing.assert_array_equal(
            model.run({"x": [x[1].T]})["y"][0].ravel(), got[:, 0, 1].ravel()
        )


def test_nodes_are_reported_and_exempted_by_name(graph, rng, tmp_path):
    feed, nodes = {"x": rng.standard_normal((2, 9, 32))}, ["filtered", "states", "y"]
    exact = load(graph)
    exact.save(tmp_path / "exact")
    report = lr.compare_precision(tmp_path / "exact", feed)
    assert {name.partition(".")[0] for name in report.weights} == set(nodes)

    kept = load(graph, precision="int8", keep_float32=nodes)
    np.testing.assert_allclose(kept.run(feed)["y"].values, exact.run(feed)["y"].values, atol=1e-5)
    with pytest.raises(ValueError, match=r'has "GRU".*"states.weight'):
        load(graph, precision="int8", keep_float32=["GRU"])


def test_a_node_of_any_name_may_have_weights():
    long = "n" * 5000
    text = f"(float[N, 64] x) => (float[N, 64] y) {{ {long} = MatMul(x, D) y = Neg({long}) }}"
    got = load(model_of(text, D=np.eye(64))).run({"x": np.ones((1, 64))})["y"]
    assert got.tolist() == [[-1] * 64]


def test_silero_vad_keeps_its_decisions_in_int8():
    def decisions(precision):
        model = load(
            silero_file("silero_vad.onnx"),
            precision=precision,
            shapes={"input": ["batch", 576]},
            fixed={"sr": 16000},
            states={"state": "stateN"},
            overlap={"input": 64},
        )
        assert (", in int8" in model.explain()) == (precision == "int8")
        return model.run({"input": [audio("speech.wav").reshape(-1, 512)]})["output"].values >= 0.5

    assert (decisions("int8") != decisions("float32")).mean() <= 0.005
