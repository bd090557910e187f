"""Sums keep the order that matters to the user, and their precision at any length."""

import numpy as np
import pytest
from tests.support.harness import Weight, check, run

import lodrt as lr

EPOCH = np.float32(1.6e9)  # Adding 1 to it changes nothing.
HALF = np.float32([[0.5]])

# In each, x and t0 cancel before they meet anything small. `p` is a product, and `b` a bias.
SUMS = {
    "bracket_first": lambda x, t0, p, b: (x + -t0) + p() + b,
    "bracket_last": lambda x, t0, p, b: b + p() + (x + -t0),
    "constant": lambda x, t0, p, b: (x + -EPOCH) + p() + b,
    "constant_in_a_later_bracket": lambda x, t0, p, b: (p() + b) + (x + -EPOCH),
    "two_brackets": lambda x, t0, p, b: (x + -t0) + p() + (-t0 + x) + b,
    "bias_in_the_bracket": lambda x, t0, p, b: (x + -t0 + b) + p(),
    "merged_products": lambda x, t0, p, b: (x + -t0) + p(0.25) + b + p(0.75),
}


@pytest.mark.parametrize("case", SUMS)
def test_large_terms_cancel_where_the_user_put_them(device, case):
    def recurrence(times, t0, b):
        def cell(x, h):
            h = SUMS[case](x, t0, lambda share=1: (h * share) @ HALF, b)
            return h, h

        return lr.nn.RNN(cell, state_size=1)(times)[0]

    times = lr.LoDTensor(np.full((3, 1), EPOCH), lengths=[[3]])
    want = lr.LoDTensor(np.float32([[0.25], [0.375], [0.4375]]), lengths=[[3]])
    operands = [times, np.full((1, 1), EPOCH), Weight(np.float32([0.25]))]
    check(device, recurrence, operands, want, exact=True)


def test_outside_a_loop_too(device):
    operands = [np.full((1, 1), EPOCH), np.full((1, 1), -EPOCH), Weight(np.float32([0.25]))]
    small = np.float32([[1]])
    want = np.float32([[0.75]])
    check(device, lambda x, y, b, h: (x + y) + h @ HALF + b, [*operands, small], want, exact=True)


def in_a_loop(step):
    def function(x, w):
        return lr.nn.RNN(lambda a, h: (step(a, w) + 0 * h, h), state_size=1)(x)[0]

    return function


def through_a_static_input(x, w):
    context = lr.sequence_pool(x, "first") @ w
    return lr.nn.RNN(lambda a, h: (a * context * 10, h), state_size=1)(x)[0]


def by_id(x, w):
    table = lr.parameter("table", np.float32([[0.1]]))
    return lr.embedding(table, lr.cast(x[0], "int64")) @ w


# The gradient of the mean of each on w is 0.1.
USES = {
    "product": lambda x, w: x @ w,
    "product_by_id": by_id,
    "product_in_a_loop": in_a_loop(lambda a, w: a @ w),
    "factor_in_a_loop": in_a_loop(lambda a, w: a * w[0]),
    "static_input": through_a_static_input,
}


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("use", USES)
def test_a_weights_gradient_does_not_drift_with_the_rows(device, use):
    """One after another, as many equal terms would be off by a hundredth."""
    length = 1000 if device == "cuda" else 2**21
    x = lr.LoDTensor(np.full((2**21 // length * length, 1), 0.1, "float32"),
                     lengths=[[length] * (2**21 // length)])  # fmt: skip

    def gradient(x, w):
        return lr.gradients(lr.mean(USES[use](x, w)), [w])

    # cuBLAS chooses the order within a block, and the emulated one takes the worst: one by one.
    want = pytest.approx(0.1, rel=1e-3 if device == "cuda" else 1e-5)
    assert run(device, gradient, x, Weight(np.float32([[1]]))) == want


@pytest.mark.usefixtures("both_paths")
def test_a_long_sum_keeps_an_infinite_term(device):
    x = np.ones((200_000, 1), "float32")
    x[5] = np.inf
    assert run(device, lambda x, w: lr.gradients(x @ w, [w]), x, Weight(HALF)) == np.inf
