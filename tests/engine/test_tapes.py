"""A gradient that retraces its forward loop, over many threads, groups and chunks."""

import numpy as np
import pytest
from tests.support.harness import PLAIN, Loss, Model, assert_same, draw, draw_rows, using

import lodrt as lr

LENGTHS = {
    "groups": [n % 7 for n in range(230)],
    "chunks": [600, 0, 290, 5, 290],
    "one_row": [1],
}


def cell(x, state):
    """Its second memory is its first, one step late."""
    h, older = state
    y = lr.tanh(lr.nn.Linear(24)(lr.concat([x, h, older])) * 0.5)
    return y, (y, h)


def plan_of(loss):
    return loss.model.executor.explain(loss.model.program, loss.gradients, form="program")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
def test_the_gradients_are_the_plain_ones(rng, lengths, reverse, threads):
    def layer(x, start, static):
        rnn = lr.nn.RNN(lambda x, state: cell(x * static, state), reverse=reverse)
        outputs, (_, older) = rnn(x, (start, np.zeros(24)))
        return outputs, older

    x = draw_rows(rng, [lengths], (24,), "float32")
    loss = Loss(Model("cpu", layer, x, *(draw(rng, (len(lengths), 24), "float32") for _ in "ab")))
    with using(PLAIN):
        want = loss.run(loss.gradients)
    with using({"num_threads": threads}):
        assert "reads the tapes" in plan_of(loss)
        for got, one in zip(loss.run(loss.gradients), want, strict=True):
            assert_same(got, one, 1e-4, floor=sum(lengths) ** 0.5)


def test_a_test_can_turn_the_tapes_off(rng):
    def layer(x):
        return lr.nn.RNN(cell)(x, (np.zeros(24), np.zeros(24)))[0]

    loss = Loss(Model("cpu", layer, draw_rows(rng, [[3, 2]], (24,), "float32")))
    lr._core.disable_passes(["tape"])
    try:
        assert "tape" not in plan_of(loss)
    finally:
        lr._core.disable_passes([])
