"""Functions that read and write elements at given positions. A negative one counts from the end."""

import numpy as np

from lodrt._dense.elementwise import apply, cast, where
from lodrt._dense.moves import arange, as_sequences, concat, select
from lodrt._dense.reductions import reduce
from lodrt._dense.scope import UnsupportedError, aligned, check_size
from lodrt._dense.shapes import (
    along_time,
    as_axis,
    broadcast,
    broadcast_to,
    replaced,
    unsqueeze,
    with_axes,
)
from lodrt._dense.sizes import Dim, Size
from lodrt._dense.tensor import Tensor, constant, fixed_size, from_rows, known, rearranged
from lodrt._operators.dense import selection
from lodrt._operators.sequence.padding import sequence_pad
from lodrt._operators.sequence.splicing import sequence_gather


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """As in NumPy: the axes of `indices` take the place of `axis`."""
    axis = as_axis(axis, x.ndim)
    axes = replaced(x.axes, axis, *indices.axes)
    if x.is_open(axis):
        return _take_steps(along_time(x, axis), indices, axis)
    indices = _from_start(indices, x.shape[axis])
    if indices.is_constant:
        return rearranged(lambda cells: cells.take(indices.cells, axis), [x], axes)
    check_size(map(fixed_size, axes))
    shape = [size for size in x.cells.shape[:axis] if size != 1]
    rest = [size for size in x.cells.shape[axis + 1 :] if size != 1]
    table = x.rows(None, [*shape, x.cells.shape[axis], *rest])
    ids = indices.rows(None, [size for size in indices.cells.shape if size != 1])
    table, ids = aligned([table, ids])
    return from_rows(selection.take(table, ids, len(shape)), axes, None, x.dtype)


def _take_steps(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    if indices.ndim == 0 and not indices.sources:
        (index,) = indices.sizes()
        if index in (0, -1) or index - x.shape[axis] == -1:
            return select(x, axis, 0 if index == 0 else -1)
    positions = _from_start(indices, x.shape[axis])
    flat = with_axes(positions, [sum(positions.axes, ())])
    order = [axis, *(a for a in x.natural_order() if a != axis)]
    rows = sequence_gather(x.full_rows(order), as_sequences(flat, [0]))
    if not flat.is_open(0):
        rows = sequence_pad(rows, flat.cells.size)
    elif flat.cells.size > 1:
        raise UnsupportedError(f"picks steps with indices of the shape {indices.shape}")
    taken = from_rows(rows, replaced(x.axes, axis, flat.axes[0]), order, x.dtype)
    return with_axes(taken, replaced(x.axes, axis, *indices.axes))


def take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """As in NumPy: the other axes broadcast."""
    axis = as_axis(axis, x.ndim)
    if x.is_open(axis):
        return _pick_steps(along_time(x, axis), indices, axis)
    (x, indices), axes = broadcast([x, _from_start(indices, x.shape[axis])], skip=axis)
    x = broadcast_to(x, replaced(axes, axis, x.axes[axis]))
    indices = broadcast_to(indices, replaced(axes, axis, indices.axes[axis]))
    if indices.is_constant:
        return rearranged(
            lambda cells: np.take_along_axis(cells, indices.cells, axis), [x], indices.axes
        )
    order = [*(a for a in range(x.ndim) if a != axis), axis]
    lists = x.cells.size // x.cells.shape[axis]
    table, ids = aligned([y.rows(order, [lists, y.cells.shape[axis]]) for y in (x, indices)])
    return from_rows(selection.take_along_axis(table, ids), indices.axes, order, x.dtype)


def _pick_steps(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Only whole steps can be picked, as in taking each sample's last one by its length."""
    key = tuple(slice(None) if a == axis else 0 for a in range(x.ndim))
    line = indices.cells[key].reshape([-1 if a == axis else 1 for a in range(x.ndim)])
    if (indices.cells != line).any() or indices.batch_axis not in (None, x.batch_axis):
        raise UnsupportedError("picks another step for each element")
    return _take_steps(
        x, rearranged(lambda cells: cells[key], [indices], [indices.axes[axis]]), axis
    )


def scatter(x: Tensor, indices: Tensor, updates: Tensor, reduction: str | None = None) -> Tensor:
    """x with `updates[i]` written to `x[indices[i]]`, or joined to it by a kind of `reduce`.

    `indices` has as many axes as x. After the first, each has size 1, or is the batch or time.
    """
    if x.is_open(0) or indices.is_open(0):
        raise UnsupportedError("writes to positions along the batch or time")
    size, count = x.cells.shape[0], indices.cells.shape[0]
    if count == 0:
        return x
    indices = _from_start(indices, size)
    if reduction is None and indices.is_constant:
        picks = np.arange(size)
        picks[indices.cells.reshape(count)] = size + np.arange(count)
        return take(concat([x, updates], 0), constant(picks), 0)
    rest = range(1, x.ndim)
    positions = unsqueeze(arange(0, size), rest)
    # Looking the indices up refuses those that are out of range.
    hits = apply("equal", unsqueeze(positions, [1]), take(arange(0, size), indices, 0))
    if reduction is None:
        last = reduce("max", where(hits, unsqueeze(arange(size, size + count), rest), 0), [1])
        return take_along_axis(concat([x, updates], 0), apply("maximum", last, positions), 0)
    own = unsqueeze(x, [1])
    neutral = own if reduction in ("max", "min") else int(reduction == "prod")
    return reduce(reduction, concat([own, where(hits, unsqueeze(updates, [0]), neutral)], 1), [1])


def _from_start(indices: Tensor, size: Dim) -> Tensor:
    indices = cast(indices, "int64")
    if indices.is_constant and not isinstance(size, Size):
        outside = indices.cells[(indices.cells < -size) | (indices.cells >= size)]
        if outside.size:
            raise UnsupportedError(f"asks for position {outside[0]} on an axis of size {size}")
    return where(indices < 0, indices + known([], np.array(size, object), "int64"), indices)
