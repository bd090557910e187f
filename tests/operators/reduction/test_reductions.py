"""Reductions beyond sum and mean, and the functions that reorder or accumulate a row."""

import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    INTEGERS,
    LODS,
    Weight,
    check,
    check_gradients,
    draw,
    draw_rows,
    like,
)

import lodrt as lr


def logsumexp(x, axis=None, keepdims=False):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


REDUCTIONS = {
    "max": (lr.max, np.max),
    "min": (lr.min, np.min),
    "logsumexp": (lr.logsumexp, logsumexp),
    "any": (lambda x, *rest: lr.any(x > 1, *rest), lambda x, **rest: np.any(x > 1, **rest)),
    "all": (lambda x, *rest: lr.all(x < 1, *rest), lambda x, **rest: np.all(x < 1, **rest)),
}
OVER_NO_ROWS = {"max": 0.0, "min": 0.0, "logsumexp": -np.inf, "any": False, "all": True}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_within_a_row_match_numpy(name, keepdims, dtype, device, rng):
    function, reference = REDUCTIONS[name]
    x = draw_rows(rng, [[2, 0, 1]], (2, 3, 17), dtype)
    choices = [(2,), (1,), (2, 0), (0, 1, 2), ()]
    wants = [
        like(x, reference(x.values, axis=tuple(a + 1 for a in axes), keepdims=keepdims))
        for axes in choices
    ]
    check(device, lambda x: [function(x, axes, keepdims) for axes in choices], [x], wants)


@pytest.mark.parametrize("lengths", [*LODS.values(), [[700, 1]]])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_default_to_the_whole_batch(name, lengths, device, rng):
    function, reference = REDUCTIONS[name]
    x, w = draw_rows(rng, lengths, (2, 3)), draw(rng, (2, 3))
    want = np.array(reference(x.values) if x.values.size else OVER_NO_ROWS[name])
    check(
        device,
        lambda x, w: [function(x), function(x, None, True), function(w)],
        [x, Weight(w)],
        [want, want.reshape(1, 1), np.array(reference(w))],
    )


@pytest.mark.parametrize("name", ["any", "all", "logsumexp"])
def test_an_empty_axis_gives_what_no_rows_do(name, device):
    want = np.full(2, OVER_NO_ROWS[name])
    check(device, lambda x: REDUCTIONS[name][0](x, -1), [np.zeros((2, 0))], want)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
def test_extremes_of_special_values(dtype, device):
    if dtype in FLOATS:
        x = np.array([[1, np.nan, -np.inf], [np.inf, -np.inf, -np.inf], [0, 0, 0]], dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x = np.array([[0, low, high], [high, low + 1, low], [0, 0, 0]], dtype)

    def extremes(m, x):
        return [m.min(x, -1), m.max(x, -1), m.argmin(x, -1), m.min(x), m.max(x), m.any(x, -1)]

    check(device, lambda x: extremes(lr, x), [x], [*map(np.array, extremes(np, x))], exact=True)


@pytest.mark.parametrize("lod", ["nested", "all_empty", "no_samples"])
@pytest.mark.parametrize("name", ["max", "min", "logsumexp"])
def test_gradients(name, lod, device, rng):
    def reduce(x):
        function = REDUCTIONS[name][0]
        return [function(x, 0), function(x, -1), function(x, (0, 1)), lr.exp(function(x))]

    check_gradients(device, reduce, draw_rows(rng, LODS[lod], (2, 3)))


def test_equal_extremes_share_the_gradient_even_if_infinite(device):
    def slopes(x):
        return [lr.gradients(y, [x])[0] for y in (lr.max(x), lr.min(-x, axis=(0, 1)))]

    x = np.float32([[[np.inf, np.inf], [0, np.inf]], [[np.inf, 1], [2, 3]]])
    wins = np.isinf(x).astype("float32")
    check(device, slopes, [x], [wins / 4, -wins / wins.sum((1, 2), keepdims=True)])


def test_logsumexp_of_large_and_masked_scores(device):
    def value_and_slope(x):
        y = lr.logsumexp(x, axis=-1)
        return [y, *lr.gradients(y, [x])]

    x = np.float32([[1e4, 1e4], [-1e4, -np.inf], [-np.inf, -np.inf]])
    wants = [np.float32([1e4 + np.log(2), -1e4, -np.inf]), np.float32([[0.5, 0.5], [1, 0], [0, 0]])]
    check(device, value_and_slope, [x], wants)
    x = np.float32([[np.inf, 0], [np.nan, -np.inf]])
    check(device, lambda x: lr.logsumexp(x, axis=-1), [x], np.float32([np.inf, np.nan]))


def rearrange(m, x):
    return [
        x.T,
        x[0, 0, 0].T,
        x[:, :0].T,
        m.transpose(x, (1, -1, 0)),
        m.stack([x, x[:, :, :]], 0),
        m.stack([x[0], x[1], x[0]], -1),
    ]


def accumulate(m, x):
    return [m.cumsum(x, axis) for axis in (0, 1, -1)] + [m.cumsum(x[:, :0], 1)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "bool"])
def test_transpose_stack_and_cumsum_match_numpy(dtype, device, rng):
    def apply(m, x):
        return rearrange(m, x) + ([] if dtype == "bool" else accumulate(m, x))

    x = draw_rows(rng, LODS["nested"], (2, 3, 4), dtype)
    rows = [apply(np, row) for row in x.values]
    wants = [like(x, np.array(results, dtype)) for results in zip(*rows, strict=True)]
    check(device, lambda x: apply(lr, x), [x], wants)


@pytest.mark.parametrize("lengths", [[[1, 0, 1]], [[0, 0]], [[]]])
def test_gradients_of_transpose_stack_and_cumsum(lengths, device, rng):
    def apply(x, w):
        return [*rearrange(lr, x), *accumulate(lr, x), x @ w.T]

    check_gradients(device, apply, draw_rows(rng, lengths, (2, 3, 2)), Weight(draw(rng, (3, 2))))


def in_a_step(x):
    rnn = lr.DynamicRNN()
    with rnn.block():
        lr.max(rnn.step_input(x))


MISTAKES = {
    "empty_axis": (lambda x: lr.min(x[:0], 0), ValueError, "min: .* nothing to choose"),
    "bools": (lambda x: lr.max(x > 0), TypeError, "Use lr.any"),
    "axis": (lambda x: lr.any(x, 2), ValueError, "any: there is no axis 2"),
    "across_a_step": (in_a_step, ValueError, "would mix the sequences of a step"),
    "axes": (lambda x: lr.transpose(x, [0, 0]), ValueError, "must name each axis"),
    "shapes": (lambda x: lr.stack([x, x.T]), ValueError, "stack: .* must have one shape"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case):
    function, kind, text = MISTAKES[case]
    with lr.Program(), pytest.raises(kind, match=text):
        function(lr.data("x", [2, 3], lod_level=1))
