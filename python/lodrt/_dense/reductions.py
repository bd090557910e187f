"""Functions over whole axes: sums and extremes, softmax, norms and ranks."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lodrt._dense.elementwise import apply, cast, where
from lodrt._dense.loops import scan
from lodrt._dense.moves import arange, concat, flip, map_sequences, narrow
from lodrt._dense.scope import UnsupportedError
from lodrt._dense.shapes import (
    along_time,
    as_axis,
    broadcast_to,
    move_axis,
    replaced,
    squeeze,
    unsqueeze,
)
from lodrt._dense.tensor import Axis, Tensor, constant, from_rows, known
from lodrt._graph.variable import Variable, emit
from lodrt._operators.convolution.norms import sequence_norm
from lodrt._operators.dense import reductions, rows, selection
from lodrt._operators.sequence.sequences import sequence_pool, sequence_softmax

_MAX_BEST_STEPS = 64

_ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
}
_ON_ROWS: dict[str, Callable[..., Variable]] = {
    "sum": rows.sum,
    "mean": rows.mean,
    "max": reductions.max,
    "min": reductions.min,
}


def reduce(kind: str, x: Tensor, axes: Sequence[int], keepdims: bool = False) -> Tensor:
    """The "sum", "mean", "prod", "max" or "min" over `axes`."""
    axes = _folded_axes(x, axes)
    result = _reduce(kind, x, axes)
    return result if keepdims else squeeze(result, axes)


def _reduce(kind: str, x: Tensor, axes: list[int]) -> Tensor:
    kept: list[Axis] = [() if a in axes else axis for a, axis in enumerate(x.axes)]
    count, over_time = math.prod(x.cells.shape[a] for a in axes), x.time_axis in axes
    if x.dtype == bool:
        return _reduce(kind, cast(x, "int32"), axes) > 0
    if count == 0:
        return broadcast_to(constant(_of_nothing(kind, x.dtype), x.dtype), kept)
    if count == 1 and not over_time:
        return x
    if not x.sources and not over_time and (x.is_constant or kind in ("sum", "prod")):
        return known(kept, _ON_CONSTANTS[kind](x.cells, tuple(axes), keepdims=True), x.dtype)
    if kind == "mean" and x.dtype.kind != "f":
        return cast(_reduce(kind, cast(x, "float64"), axes), x.dtype)
    if kind == "prod":
        return _product(x, axes)
    order = x.natural_order()
    shape, folded = _merged(x, order, axes)
    result = x.rows(order, shape)
    if over_time:
        assert x.time is not None
        if x.time.like is None:
            raise UnsupportedError("sums up time inside a loop along another axis")
        result = sequence_pool(x.full_rows(order, shape), kind)  # type: ignore[arg-type]
    if folded:
        result = _ON_ROWS[kind](result, folded, keepdims=True)
    return cast(from_rows(result, kept, order), x.dtype)


def _of_nothing(kind: str, dtype: np.dtype[Any]) -> float:
    if kind not in ("max", "min"):
        return int(kind == "prod")
    if dtype.kind == "f":
        return -math.inf if kind == "max" else math.inf
    return np.iinfo(dtype).min if kind == "max" else np.iinfo(dtype).max


def _product(x: Tensor, axes: list[int]) -> Tensor:
    for axis in axes:
        if x.is_open(axis):
            raise UnsupportedError("multiplies along time")
        while (size := x.cells.shape[axis]) > 1:
            half = size // 2
            pairs = narrow(x, axis, 0, half) * narrow(x, axis, half, 2 * half)
            x = concat([pairs, narrow(x, axis, 2 * half, None)], axis)
    return x


def _folded_axes(x: Tensor, axes: Sequence[int]) -> list[int]:
    result = sorted({as_axis(axis, x.ndim) for axis in axes})
    if x.batch_axis in result:
        raise UnsupportedError("works along the batch axis, so that samples would mix")
    return result


def _merged(x: Tensor, order: Sequence[int], axes: Sequence[int]) -> tuple[list[int], list[int]]:
    """A row shape in which neighbours are one axis if both are in `axes`, and where those are."""
    shape: list[int] = []
    folded: list[int] = []
    for a in (a for a in order if x.cells.shape[a] != 1):
        if a in axes and folded[-1:] == [len(shape) - 1]:
            shape[-1] *= x.cells.shape[a]
        else:
            folded += [len(shape)] * (a in axes)
            shape.append(x.cells.shape[a])
    return shape, folded


def _as_last_axis(x: Tensor, axes: Sequence[int]) -> tuple[Variable, list[int]]:
    """Rows whose last axis joins `axes`, and the order of their axes."""
    order = sorted(x.natural_order(), key=lambda a: a in axes)
    others = [x.cells.shape[a] for a in order if a not in axes and x.cells.shape[a] != 1]
    return x.rows(order, [*others, math.prod(x.cells.shape[a] for a in axes)]), order


def softmax(x: Tensor, axes: Sequence[int], log: bool = False) -> Tensor:
    axes = _folded_axes(x, axes)
    if x.cells.size == 0:
        return x
    if x.time_axis not in axes:
        scores, order = _as_last_axis(x, axes)
        return from_rows(emit("log_softmax" if log else "softmax", scores, axis=-1), x.axes, order)
    if len(axes) == 1 and not log:
        return map_sequences(sequence_softmax, along_time(x, axes[0]), axes[0], x.shape[axes[0]])
    shifted = x - apply("stop_gradient", _reduce("max", x, axes))
    total = _reduce("sum", apply("exp", shifted), axes)
    return shifted - apply("log", total) if log else apply("exp", shifted) / total


def normalize(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    """x with mean 0 and variance 1 over `axes`. `epsilon` is added to the variance."""
    axes = _folded_axes(x, axes)
    if epsilon <= 0 or x.cells.size == 0 or (x.time is not None and x.time.like is None):
        centred = x - _reduce("mean", x, axes)
        return centred / apply("sqrt", _reduce("mean", centred * centred, axes) + epsilon)
    values, order = _as_last_axis(x, axes)
    if x.time_axis not in axes:
        return from_rows(emit("normalize", values, epsilon=epsilon), x.axes, order)
    channels, groups = x.full_rows(order, [x.cells.size]), math.prod(values.shape[:-1])
    return from_rows(sequence_norm(channels, groups=groups, epsilon=epsilon), x.axes, order)


def cumsum(x: Tensor, axis: int) -> Tensor:
    (axis,) = _folded_axes(x, [axis])
    if x.is_open(axis):
        steps = move_axis(x, axis, 0)
        start = broadcast_to(constant(0, x.dtype), steps.axes[1:])
        (sums,), _ = scan(lambda now, total: ([now[0] + total[0]],) * 2, [steps], [start])
        return move_axis(sums, 0, axis)
    if x.is_constant:
        return known(x.axes, x.cells.cumsum(axis), x.dtype)
    values, order = _as_last_axis(x, [axis])
    return cast(from_rows(rows.cumsum(values), x.axes, order), x.dtype)


def argmax(x: Tensor, axis: int, smallest: bool = False, last: bool = False) -> Tensor:
    """The position of the first or `last` extreme. The axis stays, with size 1."""
    (axis,) = _folded_axes(x, [axis])
    if last:
        end = known([], np.array(x.shape[axis] - 1, object), "int64")
        return end - argmax(flip(x, axis), axis, smallest)
    return top_k(x, 1, axis, smallest)[1]


def top_k(x: Tensor, k: int, axis: int, smallest: bool = False) -> tuple[Tensor, Tensor]:
    """The k best along `axis`, best first, and their positions. Of equals, the first wins."""
    (axis,) = _folded_axes(x, [axis])
    axes = replaced(x.axes, axis, k)
    if not 0 <= k <= (_MAX_BEST_STEPS if x.is_open(axis) else x.cells.shape[axis]):
        raise UnsupportedError(f"takes the best {k} along axis {axis} of {x.shape}")
    if k == 0 or x.shape[axis] == 1:
        return narrow(x, axis, 0, k), broadcast_to(constant(0, "int64"), axes)
    if smallest:
        values, positions = top_k(_mirrored(x), k, axis)
        return cast(_mirrored(values), x.dtype), positions
    if x.is_open(axis):
        return _best_steps(along_time(x, axis), k, axis)
    if x.is_constant:
        best = np.argsort(_mirrored(x).cells, axis, kind="stable").take(range(k), axis)
        return known(axes, np.take_along_axis(x.cells, best, axis), x.dtype), known(
            axes, best, "int64"
        )
    scores, order = _as_last_axis(x, [axis])
    top, places = selection.top_k(scores, k)
    return from_rows(top, axes, order, x.dtype), from_rows(places, axes, order)


def _best_steps(x: Tensor, k: int, axis: int) -> tuple[Tensor, Tensor]:
    """One pass along time for each of the k."""
    steps = unsqueeze(arange(0, x.shape[axis]), range(1, x.ndim - axis))
    last = _reduce("max", steps, [0])
    is_free, values, positions = constant(True), [], []
    for _ in range(k):
        values.append(_reduce("max", where(is_free, x, _of_nothing("max", x.dtype)), [axis]))
        is_best = apply("logical_and", is_free, apply("equal", x, values[-1]))
        positions.append(_reduce("min", where(is_best, steps, last), [axis]))
        is_free = apply("logical_and", is_free, apply("not_equal", steps, positions[-1]))
    return concat(values, axis), concat(positions, axis)


def _mirrored(x: Tensor) -> Tensor:
    """Reverses the order of numbers. The least integer has no negative."""
    return -x if x.dtype.kind == "f" else -1 - cast(x, "int64")
