"""Row programs take shortcuts by the width of a row. None of them may change a bit."""

import numpy as np
import pytest
from tests.support.harness import (
    Model,
    Weight,
    assert_same,
    draw,
    draw_rows,
    grouped,
    run,
    sequences,
)

import lodrt as lr

pytestmark = pytest.mark.usefixtures("every_target")

# Around one vector and a bundle of four, for vectors of 4, 8 and 16.
WIDTHS = [1, 3, 8, 15, 16, 17, 31, 32, 33, 64, 70, 129]

# On rows x, y and z, and a rowless w. Slices of one element repeat along the row.
SUMS_OF_PRODUCTS = [
    lambda x, y, z, w: x * y + z,
    lambda x, y, z, w: z + w * x,
    lambda x, y, z, w: x * y + z * w,
    lambda x, y, z, w: x[..., :1] * y + z,
    lambda x, y, z, w: x * w[:1] + y[..., :1],
    lambda x, y, z, w: x * y + w[:1],
    lambda x, y, z, w: x[..., :1] * y[..., :1] + z,
    lambda x, y, z, w: (x * y)[..., :1] + z,
    lambda x, y, z, w: (x * y)[..., -20:] + z[..., :20],
    lambda x, y, z, w: (p := x * y) + z - p,
    lambda x, y, z, w: (x - y) * (y - z) + (z - w) * (x - w) + (x - z),
]


@pytest.mark.parametrize("width", WIDTHS)
def test_a_product_is_rounded_before_it_is_added(width, device, rng):
    x, y, z = draw(rng, (3, 70, width), "float32")
    w = draw(rng, width, "float32")
    for formula in SUMS_OF_PRODUCTS:
        assert_same(run(device, formula, x, y, z, Weight(w)), formula(x, y, z, w))


@pytest.mark.parametrize("function", [lr.sigmoid, lr.tanh, lr.exp, lr.gelu])
def test_an_activation_has_the_same_bits_anywhere_in_a_row(function, device, rng):
    x = 4 * draw(rng, (5, 130), "float32")
    whole = run(device, function, x)
    for width in WIDTHS:
        assert_same(run(device, lambda x, width=width: function(x[:width]), x), whole[:, :width])
    assert_same(run(device, function, x[:1, :1].copy()), whole[:1, :1])


@pytest.mark.parametrize("width", WIDTHS)
def test_a_reduction_meets_each_element_once(width, device):
    x = np.eye(width, dtype="float32") - 2
    x = np.concatenate([x, np.where(x == -1, np.nan, x)])
    sums, largest = run(device, lambda x: [lr.sum(x, axis=0), lr.max(x, axis=0)], x)
    assert_same(sums, x.sum(1))
    assert_same(largest, x.max(1))


STEPS = {
    "one_instruction": lambda a, h, x: a * h + x,
    "several_instructions": lambda a, h, x: a * (h - x) - h,
}


@pytest.mark.parametrize("width", [1, 5, 16, 17, 70])
@pytest.mark.parametrize("step", STEPS)
def test_steps_that_run_in_one_call_each_see_the_one_before(step, width, device, rng):
    lengths = [[7, 0, 300, 1, 8, 7, 40]]  # Runs of equal steps, short ones too, over two chunks.
    x, a = draw_rows(rng, lengths, (width,), "float32"), rng.uniform(0, 1, width).astype("float32")

    def function(x, a):
        return lr.nn.RNN(lambda x, h: (STEPS[step](a, h, x),) * 2, state_size=width)(x)[0]

    want = []
    for sequence in sequences(x):
        h = np.zeros(width, "float32")
        want += [h := STEPS[step](a, h, row) for row in sequence]
    assert_same(Model(device, function, x, Weight(a)).run()[0], grouped(np.stack(want), lengths))
