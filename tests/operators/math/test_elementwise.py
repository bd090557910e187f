import itertools
import operator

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
    values_of,
)

import lodrt as lr


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


ON_NUMBERS = {
    "neg": (operator.neg, np.negative),
    "abs": (lr.abs, np.abs),
    "sign": (lr.sign, np.sign),
    "square": (lr.square, np.square),
    "add": (operator.add, np.add),
    "sub": (operator.sub, np.subtract),
    "mul": (operator.mul, np.multiply),
    "maximum": (lr.maximum, np.maximum),
    "minimum": (lr.minimum, np.minimum),
}
FUNCTIONS = ON_NUMBERS | {
    "exp": (lr.exp, np.exp),
    "log": (lr.log, np.log),
    "sqrt": (lr.sqrt, np.sqrt),
    "sin": (lr.sin, np.sin),
    "cos": (lr.cos, np.cos),
    "tanh": (lr.tanh, np.tanh),
    "sigmoid": (lr.sigmoid, sigmoid),
    "relu": (lr.relu, lambda x: np.maximum(x, 0)),
    "div": (operator.truediv, np.divide),
    "pow": (operator.pow, np.power),
}
BINARY = ["add", "sub", "mul", "maximum", "minimum", "div", "pow"]
TYPED = [*itertools.product(FUNCTIONS, FLOATS), *itertools.product(ON_NUMBERS, INTEGERS)]

# On both sides of 4, 8 and 16 lanes, and wider than a row program's tile.
SHAPES = [(), (0,), (1,), (3,), (8,), (17,), (31,), (2, 5), (4099,)]

# A row shape, or a list for an operand with no rows.
BROADCASTS = {
    "scalar_and_vector": ((), (17,)),
    "vector_and_one": ((17,), (1,)),
    "matrix_and_its_row": ((3, 5), (5,)),
    "matrix_and_its_column": ((3, 5), (3, 1)),
    "column_and_row": ((3, 1), (1, 5)),
    "middle_axis": ((2, 1, 3), (2, 4, 3)),
    "bias": ((17,), [17]),
    "bias_first": ([5], (3, 5)),
    "rowless_scalar": ((9,), []),
    "scalar_and_rowless_vector": ((), [9]),
    "rowless_column": ([3, 1], (5,)),
    "both_rowless": ([3, 5], [5]),
}


def in_domain(name, operands):
    """Keeps logarithms, roots, bases and divisors away from 0 and below."""
    which = {"log": 0, "sqrt": 0, "pow": 0, "div": 1}.get(name)
    return [
        like(x, np.asarray(np.abs(values_of(x)) + 0.5)) if i == which else x
        for i, x in enumerate(operands)
    ]


def draw_operands(rng, name, lengths, shape, dtype):
    count = 2 if name in BINARY else 1
    return in_domain(name, [draw_rows(rng, lengths, shape, dtype) for _ in range(count)])


def draw_broadcast(rng, name, case, dtype):
    operands = [
        Weight(draw(rng, shape, dtype))
        if isinstance(shape, list)
        else draw_rows(rng, [[2, 0, 1]], shape, dtype)
        for shape in BROADCASTS[case]
    ]
    return in_domain(name, operands)


@pytest.mark.parametrize(("name", "dtype"), TYPED)
def test_functions_match_numpy(name, dtype, device, rng):
    function, reference = FUNCTIONS[name]
    cases = [(LODS["ragged"], shape) for shape in SHAPES] + [(lod, (3,)) for lod in LODS.values()]
    for lengths, shape in cases:
        operands = draw_operands(rng, name, lengths, shape, dtype)
        want = like(operands[0], reference(*map(values_of, operands)))
        check(device, function, operands, want)


@pytest.mark.parametrize("case", BROADCASTS)
@pytest.mark.parametrize("dtype", [*FLOATS, "int64"])
def test_broadcasting_aligns_row_shapes(case, dtype, device, rng):
    for name in BINARY if dtype in FLOATS else BINARY[:-2]:
        function, reference = FUNCTIONS[name]
        operands = draw_broadcast(rng, name, case, dtype)
        if all(isinstance(x, Weight) for x in operands):
            want = reference(*map(values_of, operands))
        else:
            rows = [[x.values] * 3 if isinstance(x, Weight) else x.values for x in operands]
            want = lr.LoDTensor(np.stack([*map(reference, *rows)]), lengths=[[2, 0, 1]])
        check(device, function, operands, want)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values_match_numpy(name, dtype, device):
    function, reference = FUNCTIONS[name]
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 200, 1e4, limits.max, np.inf]
    special = np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    operands = np.meshgrid(special, special) if name in BINARY else [special]
    with np.errstate(all="ignore"):
        want = reference(*operands)
    check(device, function, operands, want)


@pytest.mark.parametrize("width", [1, 7, 17])
def test_a_nan_stays_in_its_own_element(width, device, rng):
    x = draw(rng, (5, width), "float32")
    x[1, -1], x[3, 0] = np.nan, np.nan
    want = np.tanh(x) / (1 + np.exp(-x)) + np.exp(x)
    check(device, lambda x: lr.tanh(x) * lr.sigmoid(x) + lr.exp(x), [x], want)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ON_NUMBERS)
def test_integers_wrap_round(name, dtype, device):
    function, reference = FUNCTIONS[name]
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.min + 1, -1, 0, 2, limits.max - 1, limits.max], dtype)
    operands = np.meshgrid(edges, edges) if name in BINARY else [edges]
    check(device, function, operands, reference(*operands))


@pytest.mark.parametrize("target", [*FLOATS, *INTEGERS, "bool"])
@pytest.mark.parametrize("source", [*FLOATS, *INTEGERS, "bool"])
def test_cast_matches_numpy(source, target, device):
    x = lr.LoDTensor(np.array([[0, 0.75, -2.5], [256, -1, 7]]).astype(source), lengths=[[0, 2]])
    check(device, lambda x: lr.cast(x, target), [x], like(x, x.values.astype(target)), exact=True)


@pytest.mark.parametrize("target", INTEGERS)
@pytest.mark.parametrize("source", FLOATS)
def test_cast_gives_the_nearest_integer_there_is(source, target, device):
    x = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30], source)
    low, high = np.iinfo(target).min, np.iinfo(target).max
    check(device, lambda x: lr.cast(x, target), [x], np.array([0, high, low, high, low], target))


@pytest.mark.parametrize("lod", ["nested", "all_empty", "no_samples"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients(name, lod, device, rng):
    operands = draw_operands(rng, name, LODS[lod], (3,), "float64")
    check_gradients(device, FUNCTIONS[name][0], *operands)


@pytest.mark.parametrize("case", BROADCASTS)
@pytest.mark.parametrize("name", BINARY)
def test_gradients_are_summed_over_a_broadcast(name, case, device, rng):
    check_gradients(device, FUNCTIONS[name][0], *draw_broadcast(rng, name, case, "float64"))


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "relu", "sqrt", "log", "sin"])
def test_gradients_of_gradients(name, device, rng):
    def slope(x):
        return lr.gradients(FUNCTIONS[name][0](x) * x, [x])

    check_gradients(device, slope, *draw_operands(rng, name, LODS["ragged"], (2,), "float64"))


def test_a_gradient_passes_through_a_cast(device, rng):
    x = draw_rows(rng, LODS["ragged"], (3,), "float32")

    def slope(x):
        return lr.gradients(lr.square(lr.cast(x, "float64")), [x])

    check(device, slope, [x], like(x, 2 * x.values), exact=True)


KINKS = {
    "relu_at_zero": (lambda x, y: lr.relu(x) + y, 0, 0, [0, 1]),
    "abs_at_zero": (lambda x, y: lr.abs(x) + y, 0, 0, [0, 1]),
    "maximum_of_equals": (lr.maximum, 2, 2, [1, 0]),
    "minimum_of_equals": (lr.minimum, 2, 2, [1, 0]),
    "maximum_beside_minus_infinity": (lr.maximum, -np.inf, 2, [0, 1]),
    "root_of_a_clipped_number": (lambda x, y: lr.sqrt(lr.clip(x, 0)) + y, -1, 0, [0, 1]),
    "zero_to_a_power": (operator.pow, 0, 3, [0, 0]),
    "zero_to_the_zeroth": (operator.pow, 0, 0, [0, 0]),
}


@pytest.mark.parametrize("case", KINKS)
def test_gradients_where_there_is_no_slope_to_measure(case, device):
    function, x, y, want = KINKS[case]
    operands = [np.float32([x]), np.float32([y])]
    wants = [np.float32([slope]) for slope in want]
    check(device, lambda *xs: lr.gradients(function(*xs), xs), operands, wants, exact=True)


@pytest.mark.usefixtures("both_paths")
def test_operands_with_different_lods_are_an_error_although_their_rows_agree(device, rng):
    x, y = (draw_rows(rng, [lengths], (2,), "float32") for lengths in ([2, 1], [1, 2]))
    with pytest.raises(ValueError, match='"x" and "y" have different LoDs'):
        run(device, operator.add, x, y)


MISTAKES = {
    "dtypes": (operator.add, ["float32", "float64"], [(), ()], TypeError, 'add: .*"y".*float64'),
    "integers": (lr.tanh, ["int64"], [()], TypeError, 'tanh: .*"x".*int64'),
    "shapes": (operator.mul, ["float32"] * 2, [(2,), (3,)], ValueError, r"mul: .*\(2,\).*\(3,\)"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case, device, rng):
    function, dtypes, shapes, kind, text = MISTAKES[case]
    operands = [draw_rows(rng, [[1]], *pair) for pair in zip(shapes, dtypes, strict=True)]
    with pytest.raises(kind, match=text):
        run(device, function, *operands)
