"""Functions that choose elements: by a condition, by position or by size."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from lodrt._arguments import as_axis, as_int
from lodrt._data.arrays import Array, as_dtype, as_numbers
from lodrt._errors import InvalidValueError, OutOfRangeError, WrongTypeError
from lodrt._graph.variable import (
    Operand,
    Variable,
    as_ids,
    as_operands,
    as_variable,
    broadcast_to,
    constant,
    emit,
    emit_all,
    program_for,
    with_shape,
)
from lodrt._operators.dense.elementwise import cast


def where(condition: Variable | Array | bool, x: Operand, y: Operand) -> Variable:
    """x where the bool `condition` holds, and y elsewhere. All three broadcast their row shapes.

    The element that is not chosen, even NaN, leaves no trace in the result, and its gradient is 0.
    An infinite slope further back still turns that 0 into NaN, so guard the argument too, as below.
    If neither x nor y is a variable, the result is float32, int64 or bool.

    >>> with lr.Program() as program:
    ...     x = lr.data("x")
    ...     root = lr.where(x > 0, lr.sqrt(lr.where(x > 0, x, 1)), 0)
    ...     fetch = [root, *lr.gradients(root, [x])]
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [4, 0, np.nan]}, fetch)]
    [[2.0, 0.0, 0.0], [0.25, 0.0, 0.0]]
    """
    variables = [value for value in (condition, x, y) if isinstance(value, Variable)]
    if not variables:
        raise WrongTypeError("where: at least one operand must be a Variable.")
    program = program_for(variables[0])
    if not isinstance(condition, Variable):
        condition = constant(program, condition, "bool", "where: condition")
    if not isinstance(x, Variable) and not isinstance(y, Variable):
        kinds = {as_numbers(value, "where: each of x and y").dtype.kind for value in (x, y)}
        dtype = "float32" if "f" in kinds else "bool" if kinds == {"b"} else "int64"
        x = constant(program, x, dtype, "where: x")
    x, y = as_operands("where", (x, y))
    return emit("where", condition, x, y)


def take(x: Variable, indices: Variable | int | Sequence[int] | Array, axis: int = -1) -> Variable:
    """Gathers from each row the elements at `indices` along an axis, whose place their shape takes.

    Indices count from 0, and one out of range is an error. Where one repeats, its gradients add up.
    A table of floats with no rows is looked up along axis 0 as by `embedding`.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", [3], "int64")
    ...     fetch = [lr.take(x, lr.data("at", dtype="int64")), lr.take(x, [2, 2, 0])]
    >>> feed = {"x": [[1, 2, 3], [4, 5, 6]], "at": [1, 0]}
    >>> [y.tolist() for y in lr.Executor().run(program, feed, fetch)]
    [[2, 4], [[3, 3, 1], [6, 6, 4]]]
    """
    axis = as_axis(axis, as_variable(x, "take: x").shape, "take")
    ids = _as_indices("take", x, indices, axis)
    if axis == 0 and not x._type.has_rows and x.dtype.kind == "f":
        return emit("embedding", x, ids)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    flat = with_shape(ids, [1] * len(before) + [int(np.prod(ids.shape))] + [1] * len(after))
    return with_shape(emit("take_along_axis", x, flat, axis=axis), before + ids.shape + after)


def take_along_axis(x: Variable, indices: Variable | Array, axis: int = -1) -> Variable:
    """Gathers from each list along an axis of a row the elements that its own `indices` name.

    `indices` has as many axes as x, and the other axes broadcast. Otherwise it is as `take`.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", [2, 2], "int64")
    ...     largest = lr.take_along_axis(x, lr.argmax(x)[:, None])
    >>> lr.Executor().run(program, {"x": [[[1, 5], [7, 3]]]}, [largest])[0].tolist()
    [[[5], [7]]]
    """
    axis = as_axis(axis, as_variable(x, "take_along_axis: x").shape, "take_along_axis")
    ids = _as_indices("take_along_axis", x, indices, axis)
    if len(ids.shape) != len(x.shape) or any(
        a != axis and 1 not in sizes and sizes[0] != sizes[1]
        for a, sizes in enumerate(zip(x.shape, ids.shape, strict=True))
    ):
        raise InvalidValueError(
            f'take_along_axis: "{x.name}" has the row shape {x.shape} and the indices have '
            f"{ids.shape}. They need equally many axes, and all but axis {axis} must broadcast."
        )
    before = np.broadcast_shapes(x.shape[:axis], ids.shape[:axis])
    after = np.broadcast_shapes(x.shape[axis + 1 :], ids.shape[axis + 1 :])
    x, ids = (broadcast_to(v, (*before, v.shape[axis], *after)) for v in (x, ids))
    return emit("take_along_axis", x, ids, axis=axis)


def _as_indices(function: str, x: Variable, indices: object, axis: int) -> Variable:
    what = f"{function}: indices"
    if isinstance(indices, Variable):
        return as_ids(indices, what)
    array = as_numbers(indices, what, "integers")
    if array.dtype.kind == "b":
        raise WrongTypeError(f"{what} are bools. To choose by a mask, use lr.where.")
    outside = array[(array < 0) | (array >= x.shape[axis])]
    if outside.size:
        raise OutOfRangeError(
            f'{what} hold {outside[0]}, but axis {axis} of "{x.name}" has {x.shape[axis]} '
            "elements, numbered from 0."
        )
    return constant(program_for(x), array, "int64", what)


def top_k(x: Variable, k: int, axis: int = -1) -> tuple[Variable, Variable]:
    """The k largest elements along an axis of each row, best first, and their int64 positions.

    As in `argmax`, the first of equal elements wins and NaN beats a number. No position repeats.

    >>> with lr.Program() as program:
    ...     fetch = lr.top_k(lr.data("x", [4]), 3)
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [[5, -np.inf, 7, -np.inf]]}, fetch)]
    [[[7.0, 5.0, -inf]], [[2, 0, 1]]]
    """
    axis = as_axis(axis, as_variable(x, "top_k: x").shape, "top_k")
    values, indices = emit_all("top_k", x, k=as_int(k, "top_k: k"), axis=axis)
    return values, indices


def one_hot(ids: Variable, num_classes: int, dtype: npt.DTypeLike = "float32") -> Variable:
    """Adds a last axis that holds 1 at each id and 0 elsewhere. An id out of range is an error.

    >>> with lr.Program() as program:
    ...     y = lr.one_hot(lr.data("ids", dtype="int64", lod_level=1), 3, "int64")
    >>> lr.Executor().run(program, {"ids": [[2, 0], []]}, [y])[0].tolist()
    [[[0, 0, 1], [1, 0, 0]], []]
    """
    as_ids(ids, "one_hot: ids")
    classes = as_int(num_classes, "one_hot: num_classes", 1)
    name = as_dtype(dtype, "one_hot: dtype")
    ones = broadcast_to(constant(program_for(ids), 1, "float32", "one_hot"), ids.shape)
    return cast(emit("unpick", ones, ids, classes=classes), name)
