"""Reductions beyond `sum` and `mean`. Like those, they fold the batch or, with `axis`, a row."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from lodrt._arguments import as_axis
from lodrt._errors import InvalidValueError, WrongTypeError
from lodrt._graph.variable import Variable, as_floats, as_variable, emit, with_shape
from lodrt._operators.dense.elementwise import cast, clip, exp, log, stop_gradient
from lodrt._operators.dense.rows import reduced_axes, sum, transpose
from lodrt._operators.dense.selection import where

Axes: TypeAlias = int | Sequence[int] | None


def max(x: Variable, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The largest element of the batch or, with `axis`, along those axes of each row.

    NaN beats a number, and equal maxima share the gradient. A batch with no rows gives 0, as an
    empty sequence does in `sequence_pool`.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", [2], lod_level=1)
    ...     fetch = [lr.max(x), lr.max(x, axis=-1)]
    >>> for batch in ([[[-1, -2], [-4, -3]], []], [[]]):
    ...     print([y.tolist() for y in lr.Executor().run(program, {"x": batch}, fetch)])
    [-1.0, [[-1.0, -3.0], []]]
    [0.0, [[]]]
    """
    return _extreme("max", x, axis, keepdims)


def min(x: Variable, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The smallest element, by the rules of `max`."""
    return _extreme("min", x, axis, keepdims)


def argmin(x: Variable, axis: int = -1) -> Variable:
    """The int64 position of the first smallest element, or NaN, along an axis of each row."""
    axis = as_axis(axis, as_variable(x, "argmin: x").shape, "argmin")
    _require_elements("argmin", x, [axis])
    return emit("argmax", _mirrored(x), axis=axis)


def any(x: Variable, axis: Axes = None, keepdims: bool = False) -> Variable:
    """Whether any element of the batch or, with `axis`, along those axes of a row is true or not 0.

    Of no elements, `any` is false and `all` is true.

    >>> with lr.Program() as program:
    ...     negative = lr.data("x", [2], lod_level=1) < 0
    ...     fetch = [lr.any(negative), lr.all(negative), lr.any(negative, axis=-1)]
    >>> for batch in ([[[1, -2], [3, 4]]], [[]]):
    ...     print([y.tolist() for y in lr.Executor().run(program, {"x": batch}, fetch)])
    [True, False, [[True, False]]]
    [False, True, [[]]]
    """
    reduced_axes("any", x, axis, keepdims)
    return _count(cast(x, bool), axis, keepdims) > 0


def all(x: Variable, axis: Axes = None, keepdims: bool = False) -> Variable:
    """Whether every element is true or not 0, by the rules of `any`."""
    reduced_axes("all", x, axis, keepdims)
    return _count(~cast(x, bool), axis, keepdims) == 0


def logsumexp(x: Variable, axis: Axes = None, keepdims: bool = False) -> Variable:
    """log(sum(exp(x))) of the batch or, with `axis`, along those axes of each row.

    Large elements do not overflow. No elements, or only -inf, give -inf with a gradient of 0.

    >>> with lr.Program() as program:
    ...     y = lr.logsumexp(lr.data("x", [2]), axis=-1)
    >>> lr.Executor().run(program, {"x": [[1000, 0], [-np.inf, -np.inf]]}, [y])[0].tolist()
    [1000.0, -inf]
    """
    axes = reduced_axes("logsumexp", as_floats(x, "logsumexp: x"), axis, keepdims)
    if math.prod(x.shape[a] for a in axes) == 0:
        return sum(x, axis, keepdims) - math.inf
    # Any shift gives the same result, so it needs no gradient; but it must be finite.
    limit = float(np.finfo(x.dtype).max)
    shift = stop_gradient(clip(max(x, axis, keepdims=True), -limit, limit))
    total = sum(exp(x - shift), axis, keepdims)
    empty = total == 0
    return where(empty, -math.inf, log(where(empty, 1, total)) + with_shape(shift, total.shape))


def _count(flags: Variable, axis: Axes, keepdims: bool) -> Variable:
    """Roughly how many are true, and 0 only if none is. In float32, which fuses."""
    return sum(cast(flags, "float32"), axis, keepdims)


def _mirrored(x: Variable) -> Variable:
    """Reverses the order of numbers, and is its own inverse. The least integer has no negative."""
    return -x if x.dtype.kind == "f" else -1 - x


def _require_elements(function: str, x: Variable, axes: Sequence[int]) -> None:
    if x.dtype.kind == "b":
        raise WrongTypeError(f'{function}: "{x.name}" holds bools. Use lr.any, lr.all or lr.cast.')
    if 0 in (x.shape[a] for a in axes):
        raise InvalidValueError(
            f'{function}: "{x.name}" has the row shape {x.shape}, so there is nothing to choose.'
        )


def _extreme(function: str, x: Variable, axis: Axes, keepdims: bool) -> Variable:
    axes = sorted(reduced_axes(function, x, axis, keepdims))
    _require_elements(function, x, axes)
    kept = [a for a in range(len(x.shape)) if a not in axes]
    shape = [size if a in kept else 1 for a, size in enumerate(x.shape) if keepdims or a in kept]
    if axis is None and x._type.has_rows:
        return with_shape(emit(f"batch_{function}", x), shape)
    # One reduction over all the axes, so that equal extremes get equal shares of the gradient.
    if len(axes) != 1:
        sizes = [*(x.shape[a] for a in kept), math.prod(x.shape[a] for a in axes)]
        x, axes = with_shape(transpose(x, kept + axes), sizes), [len(kept)]
    if function == "max":
        return with_shape(emit("reduce_max", x, axis=axes[0]), shape)
    return with_shape(_mirrored(emit("reduce_max", _mirrored(x), axis=axes[0])), shape)
