"""Products, convolutions and lookups of a model that is loaded in int8 or bf16."""

import numpy as np
import pytest
from tests.support import precision_reference as reference

import lodrt as lr

pytestmark = pytest.mark.parametrize("precision", ["int8", "bf16"])

LENGTHS = [9, 0, 1, 30, 4, 4, 17]


@pytest.fixture
def load(tmp_path, precision):
    """Builds a model of one output, saves it in float32, and loads it."""

    def load(build, precision=precision, **options):
        with lr.Program() as program:
            y = build()
        lr.save(tmp_path / "model", program, lr.Executor(seed=0), {"y": y})
        return lr.load(tmp_path / "model", "cpu", precision, **options)

    return load


def normal(rng, *shape):
    return rng.standard_normal(shape, "float32")


def assert_product(got, want, precision):
    """Sums are exact in int8."""
    tolerance = 0 if precision == "int8" else 1e-5 * np.abs(want).max()
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("k", "n"), [(32, 128), (67, 65), (130, 33)])
def test_a_product_is_that_of_the_rounded_operands(
    load, precision, every_target, rng, k, n, transposed
):
    weights = normal(rng, k, n) * np.logspace(-6, 6, n, dtype="float32")
    x = normal(rng, 101, k) * np.logspace(-9, 9, 101, dtype="float32")[:, None]

    def build():
        rows = lr.data("x", [k])
        return (
            lr.parameter("w", weights.T) @ rows if transposed else rows @ lr.parameter("w", weights)
        )

    sizes = np.abs(x).max(1, keepdims=True) * np.abs(weights).max(0)
    got, want = load(build).run({"x": x})["y"], reference.product(x, weights, precision)
    assert_product(got / sizes, want / sizes, precision)


def test_what_is_not_finite_spoils_its_own_row_alone(load, every_target, rng):
    model = load(lambda: lr.nn.Linear(64)(lr.data("x", [64])))
    x = normal(rng, 5, 64)
    want = model.run({"x": x})["y"]
    x[1, 63], x[3, 0] = np.nan, -np.inf
    got = model.run({"x": x})["y"]
    assert np.isnan(got[1]).all()
    assert not np.isfinite(got[3]).any()
    np.testing.assert_array_equal(got[::2], want[::2])


def test_weights_that_are_not_finite_stay_in_float32(load, rng):
    weights = normal(rng, 64, 64)
    weights[3, 5] = -np.inf
    x = np.abs(normal(rng, 2, 64))

    def build():
        return lr.data("x", [64]) @ lr.parameter("w", weights)

    assert "in float32 [1]" in load(build).explain()
    np.testing.assert_array_equal(*(m.run({"x": x})["y"] for m in (load(build), load(build, None))))


@pytest.mark.parametrize("function", [lr.exp, lr.softmax, lambda w: 1 / w])
def test_weights_that_pass_through_a_function_stay_exact(load, rng, function):
    weights = normal(rng, 64, 64) - 100 * np.eye(64, dtype="float32")
    feed = {"x": normal(rng, 2, 64)}

    def build():
        return lr.data("x", [64]) @ function(lr.parameter("w", weights))

    assert "in float32 [1]" in load(build).explain()
    np.testing.assert_array_equal(*(m.run(feed)["y"] for m in (load(build), load(build, None))))


def test_weights_that_are_normalised_are_rounded(load, precision, rng):
    def build():
        w = lr.parameter("w", normal(rng, 64, 64))
        return lr.data("x", [64]) @ (2 * w / lr.sqrt(lr.sum(w * w)))

    assert load(build).explain().endswith(f"in {precision}")


def joined_cell(x, h):
    h = lr.tanh(lr.nn.Linear(64)(lr.concat([x, h])))
    return h, h


def gate_by_gate_cell(x, h):
    gate, new = (lr.nn.Linear(64)(x) + lr.nn.Linear(64)(h) for _ in range(2))
    h = h + lr.sigmoid(gate) * (lr.tanh(new) - h)
    return h, h


LAYERS = {
    "lstm": lambda x: lr.nn.LSTM(48, 2, bidirectional=True)(x)[0],
    "gru": lambda x: lr.nn.GRU(70)(x)[0],
    "joined": lambda x: lr.nn.RNN(joined_cell, state_size=64)(x)[0],
    "gate_by_gate": lambda x: lr.nn.RNN(gate_by_gate_cell, state_size=64)(x)[0],
    "rows_of_vectors": lambda x: lr.nn.Linear(200)(lr.reshape(x, (2, 32))),
    "convolution": lambda x: lr.relu(lr.nn.SequenceConv(50, 3, dilation=2)(x)),
    "grouped": lambda x: lr.nn.SequenceConv(90, 5, stride=2, groups=2)(x),
    "transposed": lambda x: lr.nn.SequenceConv(40, 4, stride=2, padding=1, transposed=True)(x),
    "within_rows": lambda x: lr.nn.Conv(96, 3)(lr.reshape(x, (4, 16))),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_moves_a_little_and_alike_in_any_batch(load, precision, flags, rng, layer):
    def build():
        return LAYERS[layer](lr.data("x", [64], lod_level=1))

    samples = [normal(rng, length, 64) for length in LENGTHS * 5]
    exact = load(build, None).run({"x": samples})["y"].values
    model = load(build)
    assert f"in {precision}\n" in model.explain() + "\n"
    assert "in float32" not in model.explain()

    flags(num_threads=1)
    together = model.run({"x": samples})["y"]
    change = np.linalg.norm(together.values - exact) / np.linalg.norm(exact)
    assert 1e-4 < change < (0.02 if precision == "int8" else 0.005)
    alone = [model.run({"x": [sample]})["y"].values for sample in samples]
    np.testing.assert_array_equal(np.concatenate(alone), together.values)
    flags(num_threads=3)
    assert model.run({"x": samples[::-1]})["y"].tolist() == together.tolist()[::-1]
    assert model.run({"x": []})["y"].tolist() == []


def test_a_convolution_is_a_product_of_its_patches(load, precision, every_target, tmp_path, rng):
    model = load(lambda: lr.nn.SequenceConv(45, 3, bias=False)(lr.data("x", [33], lod_level=1)))
    (weights,) = lr.read_weights(tmp_path / "model").values()
    x = normal(rng, 300, 33) * np.logspace(-1, 1, 300, dtype="float32")[:, None]
    padded = np.pad(x, ((1, 1), (0, 0)))
    patches = np.hstack([padded[:-2], padded[1:-1], padded[2:]])
    want = reference.product(patches, weights.reshape(-1, 45), precision)
    assert_product(model.run({"x": [x]})["y"].values, want, precision)


def test_a_stream_gives_the_bits_of_the_whole(load, tmp_path, rng):
    def build():
        return lr.nn.GRU(64)(lr.nn.SequenceConv(64, 3)(lr.data("x", [32], lod_level=1)))[0]

    whole, x = load(build), normal(rng, 20, 32)
    whole.save(tmp_path / "stream", stream=True)
    stream = lr.load(tmp_path / "stream")
    states = stream.run({"x": [x[:7]]})
    first = states.pop("y").values
    rest = stream.run({"x": [x[7:]], "stream_end": [True], **states})["y"].values
    np.testing.assert_array_equal(np.vstack([first, rest]), whole.run({"x": [x]})["y"].values)


def test_two_products_of_a_step_keep_their_own_scales(load, rng):
    weights = normal(rng, 2, 64, 64)

    def cell(rows, h):
        large, small = rows
        y = large @ lr.parameter("u", weights[0] / 1e4) + small @ lr.parameter("v", weights[1])
        return y, h

    def build():
        x = lr.data("x", [64], lod_level=1)
        return lr.nn.RNN(cell, state_size=1)((x * 1e4, x))[0]

    x = normal(rng, 5, 64)
    exact = x @ weights.sum(0)
    got = load(build).run({"x": [x]})["y"].values
    assert np.linalg.norm(got - exact) < 0.02 * np.linalg.norm(exact)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_lookup_gives_rounded_rows_and_checks_its_ids(load, precision, rng, dtype):
    table = normal(rng, 300, 19) * np.logspace(-5, 5, 300, dtype="float32")[:, None]
    table[7] = 0
    model = load(lambda: lr.embedding(lr.parameter("table", table), lr.data("ids", [2], dtype)))
    assert "narrow_embedding" in model.explain()
    ids = np.array([[0, 299], [7, 150]], dtype)
    want = reference.rounded(table, precision, axis=1)[ids]
    np.testing.assert_array_equal(model.run({"ids": ids})["y"], want)
    with pytest.raises(IndexError, match=r"^embedding.*300"):
        model.run({"ids": [[0, 300]]})


def test_products_that_are_shared_by_id_give_the_same_bits(load):
    def build():
        ids = lr.data("ids", dtype="int64", lod_level=1)
        return lr.nn.Linear(256)(lr.nn.Embedding(3000, 32)(ids))

    model = load(build)
    assert "once for each id" in model.explain()
    (first, second), repeated = model.run({"ids": [[5, 9], [5, 9] * 20]})["y"].tolist()
    assert repeated == [first, second] * 20
    assert model.run({"ids": [[9]]})["y"].tolist() == [[second]]


def two_layers():
    x = lr.nn.Linear(64, name="first")(lr.data("x", [64]))
    return lr.nn.Linear(3, name="small")(lr.nn.Linear(64, name="second")(x))


def test_the_plan_says_which_products_stay_in_float32_and_why(load, precision, flags):
    flags(simd="portable")
    lines = load(two_layers, keep_float32=["second"]).explain().splitlines()
    assert lines[1].startswith(f"Products in {precision} run on portable code. That is no faster")
    products = [line.rpartition("), ")[2] for line in lines if " -> " in line]
    assert products == [f"in {precision}", "in float32 [1]", "in float32 [2]"]
    assert "keep_float32" in lines[-2]
    assert "of this size" in lines[-1]


def test_a_model_with_every_weight_exempt_is_exact(load, rng):
    feed = {"x": normal(rng, 3, 64)}
    kept = load(two_layers, keep_float32=("first.weight", "second"))
    np.testing.assert_array_equal(kept.run(feed)["y"], load(two_layers, None).run(feed)["y"])


def test_without_the_passes_only_the_weights_are_rounded(load, precision, flags, rng):
    weights = normal(rng, 64, 64)
    model = load(lambda: lr.data("x", [64]) @ lr.parameter("w", weights))
    flags(optimize=False)
    assert "these products are float32" in model.explain()
    got = model.run({"x": np.eye(64)})["y"]
    np.testing.assert_array_equal(got, reference.rounded(weights, precision, axis=0))


def test_a_gpu_refuses_it_but_runs_the_rounded_weights(load, precision, device, tmp_path, rng):
    weights = normal(rng, 64, 64)
    load(lambda: lr.data("x", [64]) @ lr.parameter("w", weights)).save(tmp_path / "narrow")
    if device != "cpu":
        with pytest.raises(ValueError, match=f"in {precision} run only on the CPU"):
            lr.load(tmp_path / "narrow", device)
    got = lr.load(tmp_path / "narrow", device, "float32").run({"x": np.eye(64)})["y"]
    np.testing.assert_array_equal(got, reference.rounded(weights, precision, axis=0))
