"""Functions of single elements, which broadcast as in NumPy."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from lodrt._data.arrays import Array
from lodrt._dense import sizes
from lodrt._dense.scope import UnsupportedError, aligned, check_size, storage_dtype
from lodrt._dense.shapes import broadcast, broadcast_to
from lodrt._dense.tensor import (
    Axis,
    Operand,
    Tensor,
    constant,
    fixed_size,
    from_rows,
    known,
    rearranged,
)
from lodrt._graph.variable import Variable, emit
from lodrt._operators.dense import elementwise


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _normal_cdf(x: Array) -> Any:
    return np.vectorize(math.erfc, [float])(-x / math.sqrt(2)) / 2


# What each of lodrt's operators does to constants.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "floor_divide": np.floor_divide,
    "remainder": np.remainder,
    "neg": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "floor": np.floor,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, x * slope),
    "elu": lambda x, alpha: np.where(x > 0, x, np.expm1(x) * alpha),
    "softplus": lambda x: np.logaddexp(x, 0),
    "normal_cdf": _normal_cdf,
    "silu": lambda x: x * _sigmoid(x),
    "gelu": lambda x: x * _normal_cdf(x),
    "stop_gradient": lambda x: x,
}
_TESTS: dict[str, Callable[..., Any]] = {
    "less": np.less,
    "less_equal": np.less_equal,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "logical_not": np.logical_not,
}

# The same for sizes. None means that the answer depends on the sample.
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "neg": lambda a: -a,
    "abs": lambda a: sizes.maximum(a, -a),
    "floor_divide": sizes.floor_divide,
    "remainder": sizes.remainder,
    "maximum": sizes.maximum,
    "minimum": sizes.minimum,
    "less": sizes.is_less,
    "less_equal": lambda a, b: sizes.is_less(a, b, or_equal=True),
    "equal": sizes.is_equal,
}


def apply(function: str, *operands: Operand) -> Tensor:
    """One of lodrt's elementwise operators, by its name. Numbers take the dtype of the tensors."""
    xs, axes = broadcast(_as_tensors(operands))
    check_size(map(fixed_size, axes))
    dtype = np.dtype(bool) if function in _TESTS else xs[0].dtype
    if all(x.is_constant for x in xs):
        with np.errstate(all="ignore"):
            values = (_FUNCTIONS | _TESTS)[function](*(x.cells for x in xs))
        return known(axes, np.asarray(values), dtype)
    if function in _ON_SIZES and not any(x.sources for x in xs):
        fold = np.frompyfunc(_ON_SIZES[function], len(xs), 1)
        values = np.asarray(fold(*(x.cells.astype(object) for x in xs)), object)
        if all(value is not None for value in values.flat):
            return known(axes, values, dtype)
    return _row_wise(lambda *rows: _wrapped(emit(function, *rows), dtype), xs, axes, dtype)


def where(condition: Tensor, if_true: Operand, if_false: Operand) -> Tensor:
    xs, axes = broadcast([condition, *_as_tensors([if_true, if_false])])
    mask = xs[0].cells
    if condition.is_constant and not (xs[1].sources or xs[2].sources):
        return rearranged(lambda a, b: np.where(mask, a, b), xs[1:], axes)
    if condition.is_constant and (mask.all() or not mask.any()):
        return broadcast_to(xs[1] if mask.all() else xs[2], axes)
    return _row_wise(lambda *rows: emit("where", *rows), xs, axes, xs[1].dtype)


def cast(x: Tensor, dtype: npt.DTypeLike) -> Tensor:
    target = np.dtype(dtype)
    if target == x.dtype:
        return x
    if x.is_constant or (not x.sources and target.name in ("int32", "int64")):
        with np.errstate(all="ignore"):
            return known(x.axes, x.cells, target)
    held = storage_dtype(target)

    def convert(rows: Variable) -> Variable:
        if target == np.int32 and rows.dtype == np.int64:
            rows = (rows + 2**31) % 2**32 - 2**31
        return _wrapped(elementwise.cast(rows, held), target)

    return _row_wise(convert, [x], x.axes, target)


def power(x: Tensor, exponent: Operand) -> Tensor:
    """x to the power of `exponent`, which may have another dtype."""
    exponent = exponent if isinstance(exponent, Tensor) else constant(exponent)
    if exponent.is_constant and exponent.cells.size == 1 and exponent.ndim <= x.ndim:
        number = exponent.cells.item()
        if number in (1, 2, 3) and not exponent.open_sizes:
            return x if number == 1 else x * x if number == 2 else x * x * x
        if number == 0.5 and x.dtype.kind == "f" and not exponent.open_sizes:
            return apply("sqrt", x)
    if x.dtype.kind == "f":
        return apply("pow", x, cast(exponent, x.dtype))
    return cast(apply("pow", cast(x, "float64"), cast(exponent, "float64")), x.dtype)


def truncated_divide(a: Tensor, b: Tensor) -> Tensor:
    """The quotient of integers, rounded towards zero as in C."""
    if a.dtype.kind == "u" or all(_is_not_negative(x) for x in (a, b)):
        return apply("floor_divide", a, b)
    inexact = apply("not_equal", apply("remainder", a, b), 0)
    rounded_down = apply("logical_and", inexact, apply("logical_xor", a < 0, b < 0))
    return apply("floor_divide", a, b) + cast(rounded_down, a.dtype)


def _is_not_negative(x: Tensor) -> bool:
    negative = None if x.sources else x < 0
    return negative is not None and negative.is_constant and not negative.cells.any()


def _as_tensors(operands: Sequence[Operand]) -> list[Tensor]:
    dtypes = {x.dtype for x in operands if isinstance(x, Tensor)}
    if len(dtypes) != 1:
        raise UnsupportedError(f"computes with the dtypes {sorted(map(str, dtypes))} together")
    (dtype,) = dtypes
    return [x if isinstance(x, Tensor) else constant(x, dtype) for x in operands]


def _wrapped(x: Variable, dtype: np.dtype[Any]) -> Variable:
    """A narrow integer is held in a wide one, so it has to be made to overflow."""
    if x.dtype == dtype:
        return x
    limits = np.iinfo(dtype)
    return (x - limits.min) % (limits.max - limits.min + 1) + limits.min


def _row_wise(
    function: Callable[..., Variable],
    xs: Sequence[Tensor],
    axes: Sequence[Axis],
    dtype: np.dtype[Any],
) -> Tensor:
    """Computes in the order in which the largest operand lies, so that it need not move."""
    fixed = [*map(fixed_size, axes)]
    if 0 in fixed:
        return known(axes, np.zeros(fixed), dtype)
    lead = max(xs, key=lambda x: (x.has_rows, x.cells.size, len(x.sources) == 1))
    order = lead.natural_order()
    # Axes of size 1 are left out, unless the operand's variable has them and so needs no reshape.
    kept: list[int | None] = [a for a in order if fixed[a] > 1]
    source = next(iter(lead.sources.values()), lead.cells)
    if [size for size in source.shape if size != 1] == [fixed[a] for a in order if fixed[a] > 1]:
        remaining = iter(kept)
        kept = [None if size == 1 else next(remaining) for size in source.shape]

    def rows(x: Tensor) -> Variable:
        shape = [1 if a is None else x.cells.shape[a] for a in kept]
        while shape and shape[0] == 1 and not x.has_rows and x is not lead:
            del shape[0]
        return x.rows(order, shape)

    return from_rows(function(*aligned([*map(rows, xs)])), axes, order, dtype)
