"""Functions that rearrange, multiply or reduce rows. Axes count within the row shape."""

import math
from collections.abc import Sequence

import numpy as np

from lodrt._arguments import as_axis, as_bool, as_count, as_int, as_ints, as_list
from lodrt._errors import InvalidValueError, WrongTypeError
from lodrt._graph.variable import (
    Operand,
    Variable,
    as_operands,
    as_variable,
    emit,
    emit_all,
    product,
    with_shape,
)
from lodrt._operators.dense.elementwise import maximum


def reshape(x: Variable, shape: int | Sequence[int]) -> Variable:
    """Gives each row another shape of the same size. One size may be -1."""
    return emit("reshape", x, shape=as_ints(shape, "reshape: shape"))


def concat(xs: Sequence[Operand], axis: int = -1) -> Variable:
    """Joins rows along an axis. An operand with no rows, such as a weight, joins every row."""
    operands = as_operands("concat", as_list(xs, "concat: xs", "a list of Variables"))
    return emit("concat", *operands, axis=as_int(axis, "concat: axis"))


def stack(xs: Sequence[Operand], axis: int = 0) -> Variable:
    """Joins rows of one shape along a new axis.

    >>> with lr.Program():
    ...     x = lr.data("x", [3])
    ...     lr.stack([x, x]).shape, lr.stack([x, x], axis=-1).shape
    ((2, 3), (3, 2))
    """
    parts = as_operands("stack", as_list(xs, "stack: xs", "a list of Variables"))
    first = parts[0]
    for part in parts:
        if part.shape != first.shape:
            raise InvalidValueError(
                f'stack: "{first.name}" has the row shape {first.shape} and "{part.name}" has '
                f"{part.shape}, but all must have one shape."
            )
    axis = as_axis(axis, (len(parts), *first.shape), "stack")
    shape = (*first.shape[:axis], 1, *first.shape[axis:])
    return emit("concat", *(with_shape(part, shape) for part in parts), axis=axis)


def transpose(x: Variable, axes: Sequence[int] | None = None) -> Variable:
    """Reorders the axes of each row: axis i becomes what axes[i] was. By default, as `x.T`.

    >>> with lr.Program():
    ...     x = lr.data("x", [2, 3, 4])
    ...     lr.transpose(x, [0, 2, 1]).shape, x.T.shape
    ((2, 4, 3), (4, 3, 2))
    """
    shape = as_variable(x, "transpose: x").shape
    if axes is None:
        return x.T
    order = [as_axis(axis, shape, "transpose") for axis in as_ints(axes, "transpose: axes")]
    return x if order == list(range(len(shape))) else emit("transpose", x, axes=order)


def cumsum(x: Variable, axis: int = -1) -> Variable:
    """Running sums along an axis of each row.

    >>> with lr.Program() as program:
    ...     y = lr.cumsum(lr.data("x", [3], "int64"))
    >>> lr.Executor().run(program, {"x": [[1, 2, 3], [4, 0, 1]]}, [y])[0].tolist()
    [[1, 3, 6], [4, 4, 5]]
    """
    axis = as_axis(axis, as_variable(x, "cumsum: x").shape, "cumsum")
    return emit("cumsum", x, axis=axis, reverse=0)


def split(x: Variable, sections: int | Sequence[int], axis: int = -1) -> list[Variable]:
    """Cuts rows along an axis, into `sections` equal parts or into parts of the listed sizes.

    A list holds sizes, where NumPy's holds the places of the cuts.

    >>> with lr.Program():
    ...     x = lr.data("x", [6])
    ...     [part.shape for part in lr.split(x, 2) + lr.split(x, [1, 5])]
    [(3,), (3,), (1,), (5,)]
    """
    axis = as_axis(axis, as_variable(x, "split: x").shape, "split")
    if not isinstance(sections, int | np.integer):
        return emit_all("split", x, axis=axis, sizes=as_ints(sections, "split: sections"))
    count, size = as_count(sections, "split: sections", "outputs"), x.shape[axis]
    if size % count or count > max(size, 1):
        raise InvalidValueError(
            f'split: axis {axis} of "{x.name}" has size {size}, which does not divide into {count} '
            "equal parts. Give a list of sizes."
        )
    return emit_all("split", x, axis=axis, sizes=[size // count] * count)


def matmul(a: Operand, b: Operand) -> Variable:
    """`a @ b`: NumPy's matrix product, taken for each row.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", [2])
    ...     products = [x @ np.array([[1, 0, 1], [0, 1, 1]]), x @ x]
    >>> lr.Executor().run(program, {"x": [[3, 4]]}, products)
    [array([[3., 4., 7.]], dtype=float32), array([25.], dtype=float32)]
    """
    return product(a, b)


def sum(x: Variable, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Variable:
    """Adds up every element of the batch or, with `axis`, those axes of each row.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", [2], lod_level=1)
    ...     fetch = [lr.sum(x), lr.sum(x, axis=-1)]
    >>> total, each = lr.Executor().run(program, {"x": [[[1, 2], [3, 4]], []]}, fetch)
    >>> float(total), each.tolist()
    (10.0, [[3.0, 7.0], []])
    """
    return _sum_and_width("sum", x, axis, keepdims)[0]


def mean(x: Variable, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Variable:
    """The mean of what `sum` would add up. The mean of nothing is 0.

    >>> with lr.Program() as program:
    ...     average = lr.mean(lr.data("x", lod_level=1))
    >>> [float(lr.Executor().run(program, {"x": x}, [average])[0]) for x in ([[1], [2, 6]], [[]])]
    [3.0, 0.0]
    """
    if as_variable(x, "mean: x").dtype.kind != "f":
        raise WrongTypeError(f'mean: "{x.name}" is {x.dtype}. Use lr.cast to make it a float.')
    total, width = _sum_and_width("mean", x, axis, keepdims)
    if axis is None and x._type.has_rows:
        return total / maximum(emit("row_count", x) * width, 1)
    return total / max(width, 1)


def _sum_and_width(
    function: str, x: Variable, axis: int | Sequence[int] | None, keepdims: bool
) -> tuple[Variable, int]:
    """The sum, and how many elements of a row go into each of its elements."""
    axes = reduced_axes(function, x, axis, keepdims)
    shape = x.shape
    for a in sorted(axes, reverse=True):
        x = emit("reduce_sum", x, axis=a)
    if axis is None and x._type.has_rows:
        x = emit("sum_rows", x)
    if not keepdims:
        x = with_shape(x, [size for a, size in enumerate(shape) if a not in axes])
    return x, math.prod(shape[a] for a in axes)


def reduced_axes(
    function: str, x: Variable, axis: int | Sequence[int] | None, keepdims: bool
) -> list[int]:
    """Checks the arguments of a reduction, and returns the axes of a row that it folds."""
    shape = as_variable(x, f"{function}: x").shape
    as_bool(keepdims, f"{function}: keepdims")
    if axis is None:
        return list(range(len(shape)))
    axes = [as_axis(a, shape, function) for a in as_ints(axis, f"{function}: axis")]
    if len(set(axes)) < len(axes):
        raise InvalidValueError(f"{function}: axis is {axis}, which names one axis twice.")
    return axes
