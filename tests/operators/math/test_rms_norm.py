import numpy as np
import pytest
from tests.support.harness import FLOATS, Weight, check, check_gradients, draw, draw_rows, like

import lodrt as lr


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(1,), (37,), (3, 5)])
def test_it_matches_the_formula(shape, dtype, device, rng):
    x, weight = draw_rows(rng, [[3, 0, 2]], shape, dtype), draw(rng, shape[-1:], dtype)
    x.values[1] = 0
    plain = x.values / np.sqrt(np.mean(x.values**2, -1, keepdims=True) + 0.25)

    def forms(x, weight):
        return lr.rms_norm(x, weight, 0.25), lr.nn.RMSNorm(epsilon=0.25)(x)

    check(device, forms, [x, Weight(weight)], [like(x, plain * weight), like(x, plain)])


def test_its_gradients_outside_and_inside_a_cell(device, rng):
    def cell(x, h):
        h = lr.nn.RMSNorm()(x + h)
        return h, h

    def model(x):
        return lr.nn.RNN(cell, state_size=3)(lr.rms_norm(x))[0]

    check_gradients(device, model, draw_rows(rng, [[3, 0, 2]], (3,)))


def test_it_needs_an_axis_of_floats():
    with lr.Program():
        with pytest.raises(ValueError, match="rms_norm: there is no axis"):
            lr.rms_norm(lr.data("x"))
        with pytest.raises(TypeError, match="rms_norm: x .* is int64"):
            lr.rms_norm(lr.data("ids", [2], "int64"))
