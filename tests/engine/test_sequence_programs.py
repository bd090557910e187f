"""Fused arithmetic between expansions and pools, against the plain path."""

import numpy as np
import pytest
from tests.support.harness import (
    LODS,
    PLAIN,
    TUNED,
    Loss,
    Model,
    Weight,
    assert_same,
    draw,
    draw_entries,
    draw_rows,
    using,
)

import lodrt as lr

WIDTH = 19


def additive(x, q, w):
    weights = lr.sequence_softmax(lr.sum(lr.tanh(x + lr.sequence_expand(q, x)) * w, axis=-1))
    return lr.sequence_pool(weights * x, "sum"), weights


def centred(x, q, w):
    peak = lr.sequence_pool(x * w, "max")
    return x - lr.sequence_expand(peak, x), peak, lr.tanh(peak) * q


def only_expanded(x, q, w):
    spread = lr.sequence_expand(q, x)
    return spread, spread * w, lr.sequence_pool(spread * w, "sum"), lr.full_like(x, 2) * spread


def pooled_twice(x, q, w):
    y = lr.tanh(x)
    return lr.sequence_pool(y, "sum"), lr.sequence_pool(lr.reshape(y, -1) + 0, "sum", level=0)


def read_only_for_its_rows(x, q, w):
    other = lr.sequence_reverse(x)
    return lr.full_like(lr.sequence_expand(q, x) * x * other, 2) * w, lr.sequence_pool(x, "sum")


def heads(x, q, w):
    return lr.attention(lr.stack([q, q * w]).T, lr.stack([x, -x]).T)


def decoder(x, q, w):
    def cell(x_t, h):
        context, weights = lr.attention(h + x_t, x * w, x)
        return (context, weights), lr.tanh(h + context)

    return lr.nn.RNN(cell)(x, q)[0]


FUNCTIONS = [additive, centred, only_expanded, pooled_twice, read_only_for_its_rows, heads, decoder]


def make(device, rng, function, lengths):
    x = draw_rows(rng, lengths, (WIDTH,), "float32")
    q = draw_entries(rng, lengths, len(lengths) - 1, (WIDTH,), "float32")
    return Model(device, function, x, q, Weight(draw(rng, (WIDTH,), "float32")))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("lengths", LODS.values(), ids=LODS)
def test_results_and_gradients_are_the_plain_ones(device, rng, function, lengths):
    loss = Loss(make(device, rng, function, lengths))
    with using(PLAIN):
        want = loss.model.run() + loss.run(loss.gradients)
    for path in TUNED:
        with using(path):
            got = loss.model.run() + loss.run(loss.gradients)
        for one, other in zip(got, want, strict=True):
            assert_same(one, other, 1e-4, str(path))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_they_are_fused(rng, function):
    model = make("cpu", rng, function, [[2]])
    assert "program for each sequence" in model.executor.explain(model.program, model.outputs)


def test_a_sequence_has_the_same_bits_in_any_batch_and_on_any_threads(rng, flags):
    model = make("cpu", rng, additive, [[700, 3, 0, 2000, 300]])
    flags(num_threads=3)
    together = model.run()[0]
    flags(num_threads=1)
    for x, q, want in zip(model.feed["x"].tolist(), model.feed["y"], together, strict=True):
        alone = model.executor.run(model.program, {"x": [x], "y": [q]}, model.outputs)
        np.testing.assert_array_equal(alone[0][0], want)


def test_a_long_sum_keeps_its_precision_and_a_max_its_nan(device):
    x = np.full((200_000, 16), 0.1, "float32")
    x[5, 0] = np.nan

    def pools(x):
        return [lr.sequence_pool(x * 2, kind) for kind in ("sum", "max")]

    total, peak = Model(device, pools, lr.LoDTensor(x, lengths=[[len(x)]])).run()
    np.testing.assert_allclose(total[0], [np.nan] + [40_000] * 15, 2e-5)
    np.testing.assert_array_equal(peak[0], np.float32([np.nan] + [0.2] * 15))


def test_sequences_that_do_not_pair_up_are_refused(device, rng):
    keys, values = (draw_rows(rng, [n], (WIDTH,), "float32") for n in ([2, 1], [1, 2]))
    with pytest.raises(ValueError, match=r"different LoDs, lengths \[\[., .\]\] and"):
        Model(device, lr.attention, draw(rng, (2, WIDTH), "float32"), keys, values).run()
