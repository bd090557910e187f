"""Training and inference under a recipe, against NumPy and against the plain path."""

import itertools
import threading

import numpy as np
import pytest
from tests.support import fp8_reference as reference
from tests.support.harness import LODS, PLAIN, assert_same, draw, draw_rows, sequences, using

import lodrt as lr

RECIPE = lr.fp8.DelayedScaling(amax_history_len=3)
RECIPES = {
    "default": RECIPE,
    "other": lr.fp8.DelayedScaling(
        margin=1, format="e4m3", amax_history_len=2, amax_compute_algo="most_recent"
    ),
}
RATE = 0.05


def precision(executor, program, fetch):
    """Of a product, as a share of its largest term. Hopper's FP8 units keep about 13 bits."""
    return 2e-3 if "on FP8 units" in executor.explain(program, fetch) else 1e-5


def newest_amax(executor, name):
    return executor.state_dict()[f"{name}.history"][-1]


# 16 needs no padding on FP8 units, and 37 rows are more than two of their runs.
@pytest.mark.parametrize(("row", "size"), [((5,), 3), ((16,), 32), ((2, 17), 6)])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_product_trains_as_numpy_does(device, both_paths, rng, recipe, row, size):
    want = reference.Product("w", draw(rng, (row[-1], size), "float32"), RECIPES[recipe])
    with lr.Program() as program, lr.fp8.autocast(RECIPES[recipe]):
        x = lr.data("x", row, lod_level=1)
        y = x @ lr.parameter("w", want.weight)
        loss = y * lr.data("mix", y.shape, lod_level=1)
        fetch = [y, *lr.gradients(loss, x), lr.optim.SGD(RATE).minimize(loss)]
    executor = lr.Executor(device)
    tolerance = precision(executor, program, fetch)
    for lengths in ([3, 0, 2], [36, 1], [1], [16]):
        feed = {"x": draw_rows(rng, [lengths], row, "float32")}
        feed["mix"] = draw_rows(rng, [lengths], y.shape, "float32")
        results = executor.run(program, feed, fetch)
        rows, mix = (v.values.reshape(-1, v.values.shape[-1]) for v in feed.values())
        for got, values in zip(results, [want.forward(rows), want.backward(rows, mix)]):  # noqa: B905
            np.testing.assert_allclose(
                got.values.reshape(values.shape), values, tolerance, tolerance
            )
        want.update(RATE)
        want.assert_held_by(executor, tolerance)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_cell_trains_as_numpy_does_with_one_amax_for_all_steps(device, both_paths, rng, reverse):
    want = reference.Product("w", draw(rng, (3 + 4, 4), "float32") / 2, RECIPE)
    with lr.Program() as program, lr.fp8.autocast(RECIPE):
        w = lr.parameter("w", want.weight)

        def cell(x, h):
            h = lr.tanh(lr.concat([x, h]) @ w)
            return h, h

        y, _ = lr.nn.RNN(cell, state_size=4, reverse=reverse)(lr.data("x", [3], lod_level=1))
        update = lr.optim.SGD(RATE).minimize(y * lr.data("mix", [4], lod_level=1))
    executor = lr.Executor(device)
    tolerance = precision(executor, program, [y, update])
    order = slice(None, None, -1 if reverse else 1)
    for lengths in ([3, 0, 5], [2, 7], [1], [4, 4, 1]):
        feed = {key: draw_rows(rng, [lengths], [n], "float32") for key, n in [("x", 3), ("mix", 4)]}
        got, _ = executor.run(program, feed, [y, update])
        for xs, mixes, outputs in zip(*map(sequences, [*feed.values(), got]), strict=True):
            h, steps = np.zeros((1, 4), "float32"), []
            for x, output in zip(xs[order], outputs[order], strict=True):
                joined = np.hstack([x[None], h])
                h = np.tanh(want.forward(joined))
                steps.append((joined, h))
                np.testing.assert_allclose(output, h[0], atol=tolerance)
            later = 0
            for (joined, h), mix in reversed([*zip(steps, mixes[order], strict=True)]):
                later = want.backward(joined, (mix + later) * (1 - h * h))[:, 3:]
        want.update(RATE)
        want.assert_held_by(executor, tolerance)


def gate_by_gate(x, h):
    z, n = (lr.nn.Linear(3)(x) + lr.nn.Linear(3)(h) for _ in range(2))
    h = lr.sigmoid(z) * h + lr.tanh(n)
    return h, h


def joined_gates(x, h):
    z, n = lr.split(lr.nn.Linear(6)(lr.concat([x, h])), 2)
    h = lr.sigmoid(z) * h + lr.tanh(n)
    return h, h


def attending(x):
    def cell(x_t, h):
        keys = lr.nn.Linear(3)(lr.tanh(x + lr.sequence_expand(lr.nn.Linear(3)(h), x)))
        h = lr.tanh(x_t + lr.sequence_pool(keys, "mean"))
        return h, h

    return lr.nn.RNN(cell, state_size=3)(x)[0]


def nested_loops(x):
    def cell(x_t, h):
        _, last = lr.nn.GRU(3)(x, h)
        return last, lr.tanh(last + x_t)

    return lr.nn.RNN(cell, state_size=3)(x)[0]


def branching(x, h):
    h = lr.cond(x[0] > 0, lambda: lr.tanh(lr.nn.Linear(3)(h + x)), lambda: lr.nn.Linear(3)(x))
    return h, h


MODELS = {
    "lstm": lambda x: lr.nn.LSTM(3, bidirectional=True)(x)[0],
    "gru": lambda x: lr.nn.GRU(3, num_layers=2)(x)[0],
    "gate_by_gate": lambda x: lr.nn.RNN(gate_by_gate, state_size=3)(x)[0],
    "joined_gates": lambda x: lr.nn.RNN(joined_gates, state_size=3)(x)[0],
    "convolution": lambda x: lr.nn.SequenceConv(3, 2)(x),
    "attending": attending,
    "nested_loops": nested_loops,
    "branching": lambda x: lr.nn.RNN(branching, state_size=3)(x)[0],
}


def tagger(model, lod_level=1):
    """Its last product is tied to the embedding."""
    with lr.Program() as program, lr.fp8.autocast(RECIPE):
        ids = lr.data("ids", dtype="int64", lod_level=lod_level)
        x = lr.nn.Embedding(4, 3, name="table")(ids)
        scores = lr.nn.Linear(3)(MODELS[model](x)) @ program.var("table.weight").T
        loss = lr.mean(lr.cross_entropy(scores, ids))
        return program, scores, lr.optim.SGD(RATE).minimize(loss)


def draw_ids(rng, lengths):
    return {"ids": lr.LoDTensor(rng.integers(4, size=sum(lengths[-1])), lengths=lengths)}


@pytest.mark.parametrize("model", MODELS)
def test_the_passes_and_a_parsed_copy_keep_the_meaning(device, rng, model):
    program, scores, update = tagger(model)
    copy = lr.Program.parse(program.serialize())
    tuned, plain = lr.Executor(device, seed=1), lr.Executor("cpu", seed=1)
    for lengths in ([3, 0, 4, 2], [2, 3], [1, 4]):
        feed = draw_ids(rng, [lengths])
        got, _ = tuned.run(program, feed, [scores, update])
        with using(PLAIN):
            assert_same(got, plain.run(copy, feed, [scores, update])[0], 1e-4)
    state = tuned.state_dict()
    for name, want in plain.state_dict().items():
        assert_same(state[name], want, 1e-4, name, floor=0.01)
    matrices = [name for name, value in state.items() if value.ndim == 2]
    for name, role in itertools.product(matrices, ["input", "weight", "gradient"]):
        assert newest_amax(tuned, f"{name}.fp8.{role}") > 0


@pytest.mark.parametrize("case", LODS)
def test_any_batch_trains(device, rng, case):
    program, scores, update = tagger("lstm", len(LODS[case]))
    executor = lr.Executor(device)
    for _ in range(2):
        got, _ = executor.run(program, draw_ids(rng, LODS[case]), [scores, update])
    assert got.lengths == LODS[case]
    assert all(np.isfinite(value).all() for value in [got.values, *executor.state_dict().values()])


@pytest.mark.parametrize("model", ["lstm", "joined_gates"])
def test_inference_has_the_same_bits_in_any_batch(rng, flags, model):
    program, scores, update = tagger(model)
    executor = lr.Executor()
    feed = draw_ids(rng, [rng.integers(9, size=200).tolist()])
    executor.run(program, feed, [update])
    flags(num_threads=2)
    together = executor.run(program, feed, [scores])[0].tolist()
    for ids, want in zip(feed["ids"].tolist()[:20], together, strict=False):
        assert executor.run(program, {"ids": [ids]}, [scores])[0].tolist() == [want]


def test_the_input_half_of_a_joined_product_still_leaves_the_steps():
    program, scores, _ = tagger("joined_gates")
    before, steps = lr.Executor().explain(program, [scores]).split("At each step")
    assert "product 3 -> 6 with part of linear_0.weight in e4m3" in before
    assert steps.count("product 3 -> 6") == 1


X = [[[1], [-20]], [], [[-3], [2]], [[-6]]]


def each_sample(x, w):
    first = lr.sequence_pool(x, "first")
    return lr.cond(first[0] < 0, lambda: lr.sequence_pool(x @ w, "sum"), lambda: first)


def whole_batch(x, w):
    return lr.cond(lr.sum(x) > 0, lambda: (x * 100) @ w, lambda: (x * 2) @ w)


def turns_of_each_sample(x, w):
    first = abs(lr.sequence_pool(x, "first")) + 1
    return lr.stop_gradient(lr.while_loop(lambda v: v[0] < 5, lambda v: v @ w * 2, first))


def turns_of_the_batch(x, w):
    def body(turn, v):
        return turn + 1, lr.nn.RNN(lambda v_t, h: (v_t @ w / 2, h), state_size=1)(v)[0]

    return lr.stop_gradient(lr.while_loop(lambda turn, v: turn < 3, body, (0, x))[1])


@pytest.mark.parametrize(
    ("block", "amax"),
    [(each_sample, 6), (whole_batch, 40), (turns_of_each_sample, 4), (turns_of_the_batch, 20)],
)
def test_an_amax_covers_just_what_a_block_has_cast(device, both_paths, block, amax):
    with lr.Program() as program, lr.fp8.autocast(RECIPE):
        y = block(lr.data("x", [1], lod_level=1), lr.parameter("w", [[1]]))
        update = lr.optim.SGD(0).minimize(y * lr.parameter("gain", 0.5))
    executor = lr.Executor(device)
    executor.run(lr.Program.parse(program.serialize()), {"x": X}, [update])
    assert newest_amax(executor, "w.fp8.input") == amax
    assert newest_amax(executor, "w.fp8.weight") == 1
    if block in (each_sample, whole_batch):
        assert newest_amax(executor, "w.fp8.gradient") == 0.5


def test_a_search_in_another_program_finds_the_trained_scales(device):
    start = lr.ParamAttr(initializer=np.float32([[0, 0], [0, 1], [3, 0]]) * 1e-4)
    embed = lr.nn.Embedding(3, 2, weight_attr=start)
    weights = np.float32([[2, 0, 0], [0, 0, 7]]) * 1e4
    out = lr.nn.Linear(3, weight_attr=lr.ParamAttr(initializer=weights))
    with lr.Program() as training, lr.fp8.autocast(RECIPE):
        update = lr.optim.SGD(0).minimize(out(embed(lr.data("ids", dtype="int64"))))
    with lr.Program() as decoding, lr.fp8.autocast():
        options = {"start": 1, "end": 0, "max_length": 3}
        found, _ = lr.greedy_search(lambda ids, s: (out(embed(ids)), s), lr.data("x"), **options)
    executor = lr.Executor(device)
    # At the first scale of 1, every input rounds to 0.
    assert executor.run(decoding, {"x": [0]}, [found])[0].tolist() == [[[]]]
    executor.run(training, {"ids": [1, 2]}, [update])
    assert executor.run(decoding, {"x": [0]}, [found])[0].tolist() == [[[2]]]


def test_a_parsed_program_can_be_trained_and_extended():
    with lr.Program() as program, lr.fp8.autocast(RECIPE):
        y = lr.data("x", [1]) @ lr.parameter("w", [[2]])
        lr.parameter("v", [[1]])
    with lr.Program.parse(program.serialize()) as copy, lr.fp8.autocast(RECIPE):
        update = lr.optim.SGD(0).minimize(copy.var(y.name) @ copy.var("v"))
    executor = lr.Executor()
    executor.run(copy, {"x": [[3]]}, [update])
    assert [newest_amax(executor, f"{name}.fp8.input") for name in "wv"] == [3, 6]


def test_which_products_are_fp8():
    with lr.Program() as program, lr.fp8.autocast():
        x, square = lr.data("x", [2]), np.eye(2, dtype="float32")
        x @ lr.parameter("right", square)
        lr.parameter("left", square) @ x
        x @ (lr.parameter("gain", 2) * lr.parameter("derived", square)[:, :1])
        x @ square
        lr.parameter("rowless", square) @ lr.parameter("both", square)
        lr.cast(x, "float64") @ lr.parameter("double", np.eye(2))
        with lr.fp8.autocast(enabled=False):
            x @ lr.parameter("excepted", square)
        other = threading.Thread(target=x.__matmul__, args=[lr.parameter("elsewhere", square)])
        other.start()
        other.join()
        y = x @ lr.parameter("again", square)
    with program:
        x @ lr.parameter("after", square)
    executor = lr.Executor()
    executor.run(program, {"x": []}, [y])
    names = {name.split(".")[0] for name in executor.state_dict() if ".fp8." in name}
    assert names == {"right", "left", "derived", "again"}
