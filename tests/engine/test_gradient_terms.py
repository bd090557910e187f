"""A value may be used any number of times, and its gradient takes no more memory for that."""

import numpy as np
import pytest
from tests.support.harness import Model, Weight, check_gradients, draw, draw_rows

import lodrt as lr

SLICES = {
    "apart": lambda x: [x[0], x[3], x[2]],
    "the_same_twice": lambda x: [x[1], lr.tanh(x[1]), x[2]],
    "overlapping": lambda x: [x[0:2], x[1:3], x[1:2], x[:3], x[3:]],
    "both_axes_and_whole": lambda x: [x[1], x[:, 1], lr.tanh(x), x[1, 1], x[2:, :2]],
    "empty": lambda x: [x[1:1], x[1:2], x[1:1] * 2, x[0:3], x[2:2]],
}


@pytest.mark.parametrize("case", SLICES)
def test_slices_add_up(device, rng, case):
    check_gradients(device, SLICES[case], draw_rows(rng, [[2, 0, 1]], (4, 3)))
    check_gradients(device, SLICES[case], Weight(draw(rng, (4, 3))))


def refined(x, w, times):
    def cell(a, h):
        for _ in range(times):
            h = lr.tanh(h @ w + a)
        return h, h

    return lr.nn.RNN(cell, state_size=w.shape[0])(x)[0]


def test_many_products_of_one_matrix_in_a_step_add_up(device, rng):
    x, w = draw_rows(rng, [[3, 0, 2]], (3,)), Weight(draw(rng, (3, 3)) / 2)
    check_gradients(device, lambda x, w: refined(x, w, 6), x, w)


def test_many_elementwise_uses_of_one_weight_in_a_step_add_up(device, rng):
    def function(x, w):
        def cell(x, h):
            return (lr.tanh((h * w + x) * w - w) + h @ (w[:, None] * w),) * 2

        return lr.nn.RNN(cell, state_size=3)(x)[0]

    check_gradients(device, function, draw_rows(rng, [[3, 0, 2]], (3,)), Weight(draw(rng, 3) / 2))


def add_up(terms):
    return sum(terms, next(terms))


def projected(x, i):
    return x @ np.full((x.shape[0], 1), i, "float32") * i


USES = 300
ROWS = np.zeros((512, 512), "float32")

# Each use of x adds a term of 1 MiB to its gradient.
MANY_USES = {
    "indexed": lambda x: lr.stack([lr.tanh(x[i]) for i in range(USES)]),
    "windows": lambda x: add_up(lr.tanh(x[i : i + 3]) for i in range(USES)),
    "scaled": lambda x: add_up(x * i for i in range(USES)),
    "summed_along": lambda x: add_up(lr.cumsum(x + i)[i] for i in range(USES)),
    "projected": lambda x: add_up(projected(x, i) for i in range(USES)),
}


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("case", MANY_USES)
def test_the_terms_of_a_gradient_are_not_held(allow, case):
    model = Model("cpu", lambda x: lr.gradients(MANY_USES[case](x), [x]), ROWS)
    allow(64)
    (gradient,) = model.run()
    assert gradient[:, :USES].all()


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("in_a_step", [False, True])
def test_nor_are_those_of_a_matrix(allow, in_a_step):
    def gradient(x, w):
        if in_a_step:
            return lr.gradients(refined(x, w, USES), [w])
        for _ in range(USES):
            x = x @ w
        return lr.gradients(x, [w])

    x = lr.LoDTensor(np.full((2, 512), 1e-4, "float32"), lengths=[[2]])
    model = Model("cpu", gradient, x, Weight(np.eye(512, dtype="float32")))
    allow(64)
    assert model.run()[0].all()
