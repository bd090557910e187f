import itertools
import operator

import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    INTEGERS,
    LODS,
    PATHS,
    Weight,
    check,
    check_gradients,
    draw,
    draw_rows,
    like,
    run,
    using,
)

import lodrt as lr

DTYPES = [*FLOATS, *INTEGERS, "bool"]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, -7, -2, -1, 0, 1, 2, 7, high - 1, high], dtype)
    sizes = [0.0, np.finfo(dtype).smallest_subnormal, 1, 2.5, 7, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


def pairs(dtype):
    return np.meshgrid(edges(dtype), edges(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_comparisons_match_numpy(dtype, device):
    def compare(x, y):
        return [test(a, b) for test in COMPARISONS for a, b in ((x, y), (x, 1), (1, x))]

    check(device, compare, pairs(dtype), compare(*pairs(dtype)))


def test_bools_combine_as_in_numpy(device):
    def combine(x, y):
        return [x & y, x | y, x ^ y, ~x, True & x, x | False, True ^ x, (x | y) ^ x, ~(x | y) | x]

    check(device, combine, pairs("bool"), combine(*pairs("bool")))


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
def test_floor_division_and_remainder_match_numpy(dtype, device):
    x, y = pairs(dtype)
    if dtype in FLOATS:
        y = np.where(np.abs(y) < 1, np.trunc(y), y)
    with np.errstate(all="ignore"):
        want = [x // y, x % y, np.floor(x) if dtype in FLOATS else x]
    check(device, lambda x, y: [x // y, x % y, lr.floor(x)], [x, y], want, exact=True)


def test_gradients_of_floor_division_and_remainder(device, rng):
    x, y = (draw_rows(rng, LODS["nested"], (2,)) for _ in range(2))
    check_gradients(device, lambda x, y: [x % y, x // y * x, lr.floor(x) * y], x, y)


@pytest.mark.parametrize("dtype", DTYPES)
def test_where_copies_the_chosen_bits(dtype, device):
    x, y = pairs(dtype)
    for path, chosen in itertools.product(PATHS, [True, False]):
        with using(path):
            got = run(device, lr.where, np.full(x.shape, chosen), x, y)
        want = x if chosen else y
        np.testing.assert_array_equal(got, want, strict=True)
        assert (np.signbit(got) == np.signbit(want))[want == 0].all()


@pytest.mark.parametrize("lod", LODS)
def test_where_broadcasts_all_three(lod, device, rng):
    key, x = (draw_rows(rng, LODS[lod], shape, "float32") for shape in [(2, 1), ()])
    y = Weight(draw(rng, (17,), "float32"))
    want = np.where(key.values > 0, x.values[:, None, None], y.values)
    check(device, lambda key, x, y: lr.where(key > 0, x, y), [key, x, y], like(x, want), exact=True)


@pytest.mark.parametrize(
    ("x", "y", "dtype"), [(1, 0.5, "float32"), (2**40 + 1, 0, "int64"), (False, True, "bool")]
)
def test_where_between_two_numbers(x, y, dtype, device):
    flags = np.array([True, False])
    check(device, lambda c: lr.where(c, x, y), [flags], np.array([x, y], dtype), exact=True)


@pytest.mark.parametrize("lod", ["nested", "all_empty", "no_samples"])
def test_gradients_of_where_and_clip(lod, device, rng):
    def choose(x, y, w):
        return [lr.where(x > y, x * y, w), lr.where(w > 0, 1, y), lr.clip(x, w - 1, 0.5)]

    x, y = (draw_rows(rng, LODS[lod], shape) for shape in [(3,), ()])
    check_gradients(device, choose, x, y, Weight(draw(rng, (3,))))


def test_the_branch_not_taken_gets_no_gradient_even_an_infinite_one(device):
    def slopes(c, x, y):
        return lr.gradients(lr.where(c, x, y) * np.float32([np.inf, 3]), [x, y])

    operands = [np.array([[True, False]]), np.float32([[1, np.nan]]), np.float32([[np.inf, 2]])]
    check(device, slopes, operands, [np.float32([[np.inf, 0]]), np.float32([[0, 3]])], exact=True)


def test_a_mask_survives_indexing_and_casts(device, rng):
    def use(m, x):
        mask = x > 0
        cast = lr.cast if m is lr else np.ndarray.astype
        both = m.where(mask[..., 1:2] | cast(x // 1, "bool"), x, -x)
        return [both, cast(mask[..., None], "int32"), cast(mask | mask, "float32"), mask[..., 0]]

    x = draw(rng, (5, 3), "float32")
    check(device, lambda x: use(lr, x), [x], use(np, x), exact=True)


def test_a_cell_that_selects_matches_a_loop_and_has_a_gradient(device, rng):
    def cell(x, ids, limit):
        rnn = lr.DynamicRNN()
        with rnn.block():
            x_t, h = rnn.step_input(x), rnn.memory(shape=[3])
            grown = lr.where((x_t > h) & (limit > 0), x_t, lr.clip(h + x_t, -1, 1))
            h_next = lr.where(rnn.step_input(ids) % 3 == 0, lr.full_like(h, 0.25), grown)
            rnn.update_memory(h, h_next)
            rnn.output(h_next)
        return rnn()

    lengths = [[4, 0, 6, 2]]
    x, ids = draw_rows(rng, lengths, (3,), "float32"), draw_rows(rng, lengths, (), "int64")
    limit = np.float32([1, 1, 1, -1])
    want = []
    for rows, keys, own in zip(x.tolist(), ids.tolist(), limit, strict=True):
        h = np.zeros(3)
        for row, key in zip(np.array(rows), keys, strict=True):
            grown = np.where((row > h) & (own > 0), row, np.clip(h + row, -1, 1))
            want.append(h := np.full(3, 0.25) if key % 3 == 0 else grown)
    check(device, cell, [x, ids, limit], like(x, np.float32(want)))
    check_gradients(device, cell, x, ids, limit)


def test_clip_matches_numpy(device):
    x = edges("float32")
    bounds = [(-1, 2), (None, 2), (-1, None), (0, 0)]
    want = [np.clip(x, *pair) for pair in bounds]
    check(device, lambda x: [lr.clip(x, *pair) for pair in bounds], [x], want, exact=True)


def test_stop_gradient_keeps_the_value_and_drops_the_slope(device, rng):
    def parts(x, w):
        y = x * lr.stop_gradient(x * w)
        return [y, *lr.gradients(y, [x, w]), lr.stop_gradient(w)]

    x, w = draw(rng, (4, 3), "float32"), draw(rng, (3,), "float32")
    check(device, parts, [x, Weight(w)], [x * (x * w), x * w, 0 * w, w], exact=True)


@pytest.mark.parametrize("lod", LODS)
def test_fills_take_the_rows_and_lod_of_their_model(lod, device, rng):
    def fills(x, w):
        return [
            lr.zeros_like(x),
            lr.ones_like(x, bool),
            lr.full_like(x, 0.5, "f4"),
            lr.ones_like(w),
        ]

    x = draw_rows(rng, LODS[lod], (2,), "int64")
    wants = [np.full_like(x.values, *fill) for fill in [(0,), (1, bool), (0.5, "f4")]]
    check(device, fills, [x, Weight(np.zeros(3))], [*(like(x, w) for w in wants), np.ones(3)])


def test_ids_compare_with_their_symbols(device):
    with lr.Program() as program:
        ids = lr.data("ids", dtype="int32", symbols=["a", "b"])
        fetch = [ids == "b", ids != "b"]
    results = lr.Executor(device).run(program, {"ids": ["b", "a"]}, fetch)
    assert [result.tolist() for result in results] == [[True, False], [False, True]]


MISTAKES = {
    "float_condition": (lambda x, ids: lr.where(x, x, x), TypeError, 'where: .*"x".*hold bools'),
    "two_dtypes": (lambda x, ids: lr.where(x > 0, x, ids), TypeError, "float32.*int64. Cast"),
    "compared_dtypes": (lambda x, ids: x < ids, TypeError, 'less: .*"ids".*Cast'),
    "bitwise": (lambda x, ids: ids & 1, TypeError, 'logical_and: .*"ids".*hold bools'),
    "shapes": (lambda x, ids: lr.where(x > 0, x, [1, 2, 3]), ValueError, r"\(2,\).*\(3,\)"),
    "unknown_symbol": (
        lambda x, ids: ids == "z",
        ValueError,
        '"z", which is not one of the symbols',
    ),
    "no_symbols": (lambda x, ids: ids + 1 == "a", TypeError, "have no symbols"),
    "crossed_bounds": (lambda x, ids: lr.clip(x, 2, 1), ValueError, "min is 2, which is above"),
    "chained": (lambda x, ids: 0 < x < 1, TypeError, r"combine conditions with & \| ~"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case):
    function, kind, text = MISTAKES[case]
    with lr.Program(), pytest.raises(kind, match=text):
        function(lr.data("x", [2]), lr.data("ids", dtype="int64", symbols=["a"]))
