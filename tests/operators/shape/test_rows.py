"""The operators that rearrange or reduce the elements of a row."""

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
    run,
)

import lodrt as lr


def log_softmax(x, axis=-1):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


# The row shape, the function, and the same on an array whose axis 0 counts the rows.
MOVES = {
    "reshape": ((2, 6), lambda x: lr.reshape(x, [3, -1]), lambda x: x.reshape(len(x), 3, 4)),
    "reshape_to_a_scalar": ((1,), lambda x: lr.reshape(x, []), lambda x: x[:, 0]),
    "concat": ((5,), lambda x: lr.concat([x, x, x]), lambda x: np.hstack([x, x, x])),
    "concat_of_one": ((5,), lambda x: lr.concat([x]), lambda x: x),
    "concat_on_axis_0": ((2, 3), lambda x: lr.concat([x, x], 0), lambda x: np.hstack([x, x])),
    "concat_on_axis_1": ((2, 3), lambda x: lr.concat([x, x], 1), lambda x: np.dstack([x, x])),
    "split_evenly": ((9,), lambda x: lr.split(x, 3), lambda x: np.split(x, 3, 1)),
    "split_by_sizes": ((20,), lambda x: lr.split(x, [1, 0, 19]), lambda x: np.split(x, [1, 1], 1)),
    "split_on_axis_0": ((3, 2), lambda x: lr.split(x, [1, 2], 0), lambda x: np.split(x, [1], 1)),
    "split_on_axis_1": ((2, 3), lambda x: lr.split(x, [1, 2], 1), lambda x: np.split(x, [1], 2)),
    "one_part_of_a_split": ((12,), lambda x: x[3:8], lambda x: x[:, 3:8]),
    "rotate": ((11,), lambda x: lr.concat([x[3:], x[:3]]), lambda x: np.roll(x, -3, 1)),
}
SUMS = {
    "sum": ((17,), lambda x: lr.sum(x, -1), lambda x: x.sum(1, x.dtype)),
    "sum_of_nothing": ((0,), lambda x: lr.sum(x, -1), lambda x: x.sum(1, x.dtype)),
    "sum_on_axis_0": ((3, 5), lambda x: lr.sum(x, 0), lambda x: x.sum(1, x.dtype)),
    "sum_on_axis_1": ((3, 5), lambda x: lr.sum(x, 1, True), lambda x: x.sum(2, x.dtype)[..., None]),
    "sum_on_two_axes": ((2, 3, 2), lambda x: lr.sum(x, [0, 2]), lambda x: x.sum((1, 3), x.dtype)),
}
ON_FLOATS = {
    "mean": ((2, 5), lambda x: lr.mean(x, -1), lambda x: x.mean(-1)),
    "softmax": ((5,), lr.softmax, softmax),
    "softmax_of_one": ((1,), lr.softmax, np.ones_like),
    "softmax_on_axis_0": ((3, 2), lambda x: lr.softmax(x, 0), lambda x: softmax(x, 1)),
    "softmax_of_a_matrix": ((2, 5), lr.softmax, softmax),
    "log_softmax": ((9,), lr.log_softmax, log_softmax),
    "log_softmax_on_axis_0": ((3, 2), lambda x: lr.log_softmax(x, 0), lambda x: log_softmax(x, 1)),
    "layer_norm": ((9,), lr.layer_norm, layer_norm),
    "layer_norm_of_a_matrix": ((2, 5), lr.layer_norm, layer_norm),
    "softmax_of_a_slice": ((9,), lambda x: lr.softmax(x[2:7]), lambda x: softmax(x[:, 2:7])),
}
CASES = MOVES | SUMS | ON_FLOATS
TYPED = [
    *((case, dtype) for case in CASES for dtype in FLOATS),
    *((case, dtype) for case in MOVES | SUMS for dtype in INTEGERS),
    *((case, "bool") for case in MOVES),
]


@pytest.mark.parametrize(("case", "dtype"), TYPED)
def test_functions_match_numpy(case, dtype, device, rng):
    shape, function, reference = CASES[case]
    for lengths in LODS.values():
        x = draw_rows(rng, lengths, shape, dtype)
        want = reference(x.values)
        wants = [like(x, part) for part in (want if isinstance(want, list) else [want])]
        check(device, function, [x], wants, exact=case in MOVES)


@pytest.mark.parametrize("case", CASES)
def test_functions_take_an_operand_with_no_rows(case, device, rng):
    shape, function, reference = CASES[case]
    x = draw(rng, shape, "float32")
    want = reference(x[None])
    wants = [part[0, ...] for part in (want if isinstance(want, list) else [want])]
    check(device, function, [Weight(x)], wants)
    check_gradients(device, function, Weight(x))


@pytest.mark.parametrize("lod", ["empty_first_middle_last", "all_empty", "nested_with_no_samples"])
@pytest.mark.parametrize("case", CASES)
def test_gradients(case, lod, device, rng):
    shape, function, _ = CASES[case]
    check_gradients(device, function, draw_rows(rng, LODS[lod], shape))


@pytest.mark.parametrize("width", [*range(1, 20), 31, 32, 33, 100, 1025, 5000])
def test_reductions_read_no_lane_past_the_row(width, device, rng):
    # Far below 0, so that a stray zero would be the maximum and would move the mean.
    x = draw(rng, (5, width), "float32") - 200
    exact = x.astype("float64")
    wants = [exact.sum(1), softmax(exact), log_softmax(exact)]
    functions = [lambda x: lr.sum(x, -1), lr.softmax, lr.log_softmax]
    check(device, lambda x: [f(x) for f in functions], [x], [y.astype("float32") for y in wants])
    x = np.float32(rng.permuted(np.tile(np.arange(width), (5, 1)), axis=1) + 3)
    check(device, lr.layer_norm, [x], layer_norm(x.astype("float64")).astype("float32"))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", ["softmax", "log_softmax", "layer_norm", "sum"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_a_special_value_stays_in_its_own_row(special, case, dtype, device, rng):
    shape, function, reference = CASES[case]
    x = draw(rng, (5, *shape), dtype)
    x[1, 0], x[3, -1] = special, special
    with np.errstate(all="ignore"):
        want = reference(x)
    check(device, function, [x], want)


def test_large_scores_do_not_overflow(device):
    x = np.float32([[1000, 0, 1000], [-1e30, -1e30, 0]])
    check(device, lr.softmax, [x], np.float32([[0.5, 0, 0.5], [0, 0, 1]]), exact=True)
    check(device, lr.log_softmax, [x], log_softmax(x))


def test_layer_norm_keeps_the_spread_of_a_row_far_from_zero(device):
    x = np.float32([[9999, 10001, 9999, 10001], [7, 7, 7, 7]])
    check(device, lr.layer_norm, [x], layer_norm(np.float32([[-1, 1, -1, 1], [0, 0, 0, 0]])))


def test_layer_norm_scales_and_shifts(device, rng):
    x, weight, bias = draw_rows(rng, LODS["nested"], (5,)), draw(rng, 5), draw(rng, 5)
    operands = [x, Weight(weight), Weight(bias)]
    check(device, lr.layer_norm, operands, like(x, layer_norm(x.values) * weight + bias))
    check_gradients(device, lr.layer_norm, *operands)


@pytest.mark.parametrize("lod", LODS)
def test_concat_joins_an_operand_with_no_rows_to_every_row(lod, device, rng):
    x, extra = draw_rows(rng, LODS[lod], (3,), "float32"), draw(rng, 2, "float32")
    want = np.hstack([np.tile(extra, (len(x.values), 1)), x.values])
    check(device, lambda *xs: lr.concat(xs), [Weight(extra), x], like(x, want), exact=True)
    check_gradients(device, lambda *xs: lr.concat(xs), Weight(extra), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("lod", LODS)
def test_sum_and_mean_of_the_batch(lod, dtype, device, rng):
    x = draw_rows(rng, LODS[lod], (2, 3), dtype)
    wants = [np.asarray(x.values.sum() / count, dtype) for count in (1, max(x.values.size, 1))]
    check(device, lambda x: [lr.sum(x), lr.mean(x)], [x], wants)
    check_gradients(device, lambda x: [lr.sum(x), lr.mean(x), x - lr.mean(x)], x)


def test_a_sum_of_many_rows_does_not_stall(device):
    x = np.full(2**20, 0.1, "float32")
    check(device, lr.sum, [x], np.asarray(x[0] * 2**20))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_argmax_takes_the_first_of_equals(axis, dtype, device, rng):
    for lengths in LODS.values():
        x = draw_rows(rng, lengths, (3, 17), "int64")
        x = like(x, x.values.astype(dtype))
        want = like(x, x.values.argmax(axis % 2 + 1))
        check(device, lambda x: lr.argmax(x, axis), [x], want)


def test_argmax_takes_a_nan_over_any_number(device):
    x = np.float32([[1, np.nan, np.inf, np.nan], [-np.inf] * 4])
    check(device, lr.argmax, [x], np.int64([1, 0]))


MISTAKES = {
    "reshape": (lambda x: lr.reshape(x, [4]), r'reshape: .*"x".*\(2, 3\).*sequence_reshape'),
    "concat": (lambda x: lr.concat([x, x[:1]]), "concat: .*may differ only on axis 1"),
    "split": (lambda x: lr.split(x, [1, 1]), r"split: the sizes \(1, 1\) do not add up to 3"),
    "negative_size": (lambda x: lr.split(x, [4, -1]), r"split: the sizes \(4, -1\)"),
    "axis": (lambda x: lr.softmax(x, 2), r'softmax: axis is 2, but .*"x".*\(2, 3\)'),
    "empty_argmax": (lambda x: lr.argmax(x[:, :0]), "argmax: .*no largest element"),
    "scalar_layer_norm": (lambda x: lr.layer_norm(x[0, 0]), "no axis to normalize"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case, device):
    function, text = MISTAKES[case]
    with pytest.raises(ValueError, match=text):
        run(device, function, np.zeros((1, 2, 3), "float32"))
