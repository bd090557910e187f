"""Products around an embedding, against the plain path."""

import numpy as np
import pytest
from tests.support.harness import PLAIN, TUNED, Loss, Model, Weight, assert_same, draw, using

import lodrt as lr


def layer(ids, table, w):
    return lr.nn.LSTM(5, bidirectional=True)(lr.embedding(table, ids))[0]


def joined_in_the_step(ids, table, w):
    def cell(i, h):
        h = lr.tanh(lr.nn.Linear(5)(lr.concat([h, lr.embedding(table, i), h * h])))
        return h, h

    return lr.nn.RNN(cell, state_size=5)(ids)[0]


def outside_a_loop(ids, table, w):
    return lr.tanh(lr.embedding(table, ids) * 2) @ w + w[0]


def two_ids(ids, table, w):
    rows, others = lr.embedding(table, ids), lr.embedding(table, lr.sequence_reverse(ids))
    return [lr.nn.GRU(5)(x)[0] for x in (lr.concat([rows, others]), rows * others)]


def with_dropout(ids, table, w):
    return lr.nn.GRU(5)(lr.dropout(lr.embedding(table, ids), 0.5))[0]


def onto_other_rows(ids, table, w):
    def cell(i, h):
        h = lr.tanh(first + lr.embedding(table, i) @ w + h / 2)
        return h, h

    first = lr.sequence_pool(lr.embedding(table, ids), "first") @ w
    return lr.nn.RNN(cell, state_size=5)(ids)[0]


def in_a_branch(ids, table, w):
    def cell(x, h):
        h = lr.cond(x[0] > 0, lambda: lr.tanh(x @ w + h), lambda: h)
        return h, h

    return lr.nn.RNN(cell, state_size=5)(lr.embedding(table, ids))[0]


MODELS = [
    layer,
    joined_in_the_step,
    outside_a_loop,
    two_ids,
    with_dropout,
    onto_other_rows,
    in_a_branch,
]


def make(device, rng, function, lengths, vocabulary, dtype="int64"):
    ids = lr.LoDTensor(rng.integers(0, vocabulary, sum(lengths)).astype(dtype), lengths=[lengths])
    weights = (Weight(draw(rng, shape, "float32")) for shape in [(vocabulary, 3), (3, 5)])
    return Model(device, function, ids, *weights)


@pytest.mark.parametrize("function", MODELS)
@pytest.mark.parametrize(
    ("lengths", "vocabulary", "dtype"),
    [
        ([30, 0, 9, 17], 4, "int32"),
        ([7, 2], 1000, "int64"),
        ([25] * 44, 40, "int64"),
        ([0], 4, "int64"),
    ],
    ids=["repeats", "distinct", "chunks", "empty"],
)
def test_results_and_gradients_are_the_plain_ones(
    device, rng, function, lengths, vocabulary, dtype
):
    loss = Loss(make(device, rng, function, lengths, vocabulary, dtype))
    with using(PLAIN):
        want = loss.model.run() + loss.run(loss.gradients)
    for path in TUNED:
        with using(path):
            got = loss.model.run() + loss.run(loss.gradients)
        for one, other in zip(got, want, strict=True):
            assert_same(one, other, 2e-4, str(path), floor=sum(lengths) ** 0.5)


def test_a_gradient_that_is_also_fetched_keeps_its_rows(device, rng):
    model = make(device, rng, lambda ids, table, w: lr.embedding(table, ids), [9, 8], 2)
    with model.program:
        rows, table = model.outputs[0], model.variables[1]
        fetch = lr.gradients(lr.nn.GRU(4)(rows)[0], [rows, table])
    with using(PLAIN):
        want = model.executor.run(model.program, model.feed, fetch)
    for got, one in zip(model.executor.run(model.program, model.feed, fetch), want, strict=True):
        assert_same(got, one, 1e-4)


@pytest.mark.parametrize("vocabulary", [6, 60_000])
def test_a_sample_has_the_same_bits_in_any_batch(rng, vocabulary):
    model = make("cpu", rng, layer, [1], vocabulary)
    samples = [rng.integers(0, 6, n).tolist() for n in (2, 40, 1, 33)]
    (together,) = model.executor.run(model.program, {"x": samples}, model.outputs)
    for sample, want in zip(samples, together.tolist(), strict=True):
        assert model.executor.run(model.program, {"x": [sample]}, model.outputs)[0].tolist() == [
            want
        ]


def test_a_table_of_products_follows_the_weights(device, rng):
    model = make(device, rng, lambda ids, table, w: lr.embedding(table, ids) @ w, [4], 3)
    (before,) = model.run()
    model.executor.load_state_dict({"z": 2 * model.executor.state_dict()["z"]}, strict=False)
    np.testing.assert_allclose(model.run()[0].values, 2 * before.values, 1e-6)


def scaled_by_the_batch(ids, table, w):
    return lr.embedding(table, ids) @ (w * lr.mean(lr.cast(ids, "float32")))


def changed_at_each_turn(ids, table, w):
    def body(i, ids, w):
        return i + 1, lr.argmax(lr.embedding(table, ids) @ w), w / 2

    return lr.while_loop(lambda i, *_: i < 3, body, (0, ids, w))[1]


@pytest.mark.parametrize("function", [scaled_by_the_batch, changed_at_each_turn])
def test_a_table_that_could_not_be_kept_is_not_multiplied_whole(rng, function):
    model = make("cpu", rng, function, [3], 50)
    assert "looked up by id" not in model.executor.explain(model.program, model.outputs)


def test_the_plan_takes_each_product_once_for_an_id(rng):
    small, large = (make("cpu", rng, layer, [3], size) for size in (50, 60_000))
    assert small.executor.explain(small.program, small.outputs).count("looked up by id") == 2
    assert large.executor.explain(large.program, large.outputs).count("once for each id") == 2
    with small.program:
        update = lr.optim.SGD(1).minimize(small.outputs[0])
    assert small.executor.explain(small.program, [update]).count("once for each id") == 6
