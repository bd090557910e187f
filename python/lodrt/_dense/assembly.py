"""Brings elements together from where they lie, with as few and as cheap operators as it can.

A *place* is the number of a source, shifted left by `SOURCE_SHIFT`, plus a position in its row.
Places with even strides become slices and transposes, and a few such blocks a concatenation. Those
fuse with the arithmetic around them. Only an irregular pattern becomes a look-up.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from lodrt._data.arrays import Array
from lodrt._dense.scope import aligned, current_scope
from lodrt._dense.sizes import as_variable
from lodrt._graph.variable import Variable, broadcast_to, emit, emit_all, with_shape
from lodrt._operators.dense.elementwise import cast
from lodrt._operators.dense.rows import transpose

SOURCE_SHIFT = 32
POSITION_MASK = (1 << SOURCE_SHIFT) - 1

Sources: TypeAlias = Mapping[int, Variable | Array]

_MAX_AXES = 8
_MAX_BLOCKS = 40

# Parts of a short inner axis, as a shuffle of channels interleaves them, are blocks too.
_MAX_INTERLEAVED = 8


def assemble(places: Array, sources: Sources, dtype: str) -> Variable:
    """A variable whose row has the elements at `places`, in their order but in any shape."""
    return _assemble(places, sources, dtype, _MAX_BLOCKS)


def stored(values: Array, dtype: str) -> Variable:
    """A variable with the shape of `values`, which may hold sizes."""
    if values.dtype != object:
        return current_scope().store(values)
    sizes = [with_shape(cast(as_variable(size), dtype), [1]) for size in values.flat]
    return with_shape(emit("concat", *aligned(sizes), axis=0), values.shape)


def _assemble(places: Array, sources: Sources, dtype: str, budget: int) -> Variable:
    numbers = places >> SOURCE_SHIFT
    if numbers.min() == numbers.max():
        source, positions = sources[int(numbers.flat[0])], places & POSITION_MASK
        if not isinstance(source, Variable):
            return stored(source.reshape(-1)[positions.reshape(-1)], dtype)
        if (view := _view(source, positions.reshape(-1))) is not None:
            return view
    cut = _best_cut(places)
    if cut is None or len(cut[2]) > budget:
        return _look_up(places, sources, dtype)
    refined, axis, starts = cut
    before, after = math.prod(refined.shape[:axis]), math.prod(refined.shape[axis + 1 :])
    blocks = []
    for block in np.split(refined, starts[1:], axis):
        part = _assemble(block, sources, dtype, max(budget // len(starts), 3 * (budget > 3)))
        blocks.append(with_shape(part, [before] * (before > 1) + [block.shape[axis] * after]))
    return emit("concat", *aligned(blocks), axis=int(before > 1))


def _strides(positions: Array) -> list[tuple[int, int]] | None:
    """The size and stride of each axis, outermost first, if the positions are evenly strided."""
    axes = []
    while len(positions) > 1:
        steps = np.diff(positions)
        uneven = steps != steps[0]
        size = int(uneven.argmax()) + 1 if uneven.any() else len(positions)
        if len(positions) % size or (np.diff(positions.reshape(-1, size)) != steps[0]).any():
            return None
        axes.append((size, int(steps[0])))
        positions = positions[::size]
    return axes[::-1]


def _view(source: Variable, positions: Array) -> Variable | None:
    """The elements at `positions` by slices, a transpose and a broadcast, if that can be done."""
    axes = _strides(positions)
    if axes is None or len(axes) >= _MAX_AXES or any(stride < 0 for _, stride in axes):
        return None
    order = sorted((a for a in range(len(axes)) if axes[a][1]), key=lambda a: -axes[a][1])
    offset, width = int(positions[0]), math.prod(source.shape)
    # Each axis takes a window of what the one before left, and cuts it into equal parts.
    windows = []
    for i, a in enumerate(order):
        size, stride = axes[a]
        extent = 1 + sum((axes[b][0] - 1) * axes[b][1] for b in order[i + 1 :])
        start = offset - offset % stride
        if offset - start + extent > stride or start + size * stride > width:
            start = min(offset, width - size * stride)
        if start < 0 or offset - start + extent > stride:
            return None
        windows.append((width, start, size * stride))
        offset, width = offset - start, stride
    windows.append((width, offset, 1))

    x, sizes = source, [axes[a][0] for a in order]
    for i, (width, start, length) in enumerate(windows):
        if length < width:
            x = _slice(with_shape(x, [*sizes[:i], width]), start, length)
    if order != sorted(order):
        x = transpose(with_shape(x, sizes), np.argsort(order).tolist())
    if len(order) < len(axes):
        x = with_shape(x, [size if stride else 1 for size, stride in axes])
        x = broadcast_to(x, [size for size, _ in axes])
    return x


def _slice(x: Variable, start: int, length: int) -> Variable:
    axis, width = len(x.shape) - 1, x.shape[-1]
    # The gates of a cell then all come from one operator, as if it had been written with lr.split.
    if start % length == 0 and width % length == 0 and width // length <= _MAX_INTERLEAVED:
        return emit_all("split", x, axis=axis, sizes=[length] * (width // length))[start // length]
    sizes = [size for size in (start, length, width - start - length) if size]
    return emit_all("split", x, axis=axis, sizes=sizes)[start > 0]


def _best_cut(places: Array) -> tuple[Array, int, Sequence[int]] | None:
    """The places in some shape, the axis of it that has the fewest blocks, and where they start."""
    cuts = [(refined, axis, _block_starts(refined, axis)) for refined, axis in _axes(places)]
    uneven = [cut for cut in cuts if len(cut[2]) > 1]
    if uneven:
        return min(uneven, key=lambda cut: len(cut[2]))
    # Windows that overlap, or that run backwards, are regular once their shortest axis is cut up.
    axes = _strides(places.reshape(-1)) or []
    sizes = [size for size, _ in axes]
    if len(sizes) < 2 or min(sizes) > _MAX_INTERLEAVED:
        return None
    return places.reshape(sizes), sizes.index(min(sizes)), range(min(sizes))


def _axes(places: Array) -> Iterator[tuple[Array, int]]:
    for axis, size in enumerate(places.shape):
        if size > 1:
            yield places, axis
        for inner in range(2, min(size, _MAX_INTERLEAVED + 1)):
            if size % inner == 0:
                shape = (*places.shape[:axis], size // inner, inner, *places.shape[axis + 1 :])
                yield places.reshape(shape), axis + 1


def _block_starts(places: Array, axis: int) -> list[int]:
    """A block is a run of slices along `axis`, each a fixed distance on from the one before."""
    steps = np.diff(places.reshape(math.prod(places.shape[:axis]), places.shape[axis], -1), axis=1)
    low, high = steps.min(axis=(0, 2)), steps.max(axis=(0, 2))
    even = (low == high) & (abs(low) <= POSITION_MASK // 2)
    starts = [0]
    for i in np.flatnonzero(~even | (low != np.roll(low, 1))).tolist():
        if not even[i] or i > starts[-1]:
            starts.append(i + 1)
        if len(starts) > _MAX_BLOCKS:
            break
    return starts


def _look_up(places: Array, sources: Sources, dtype: str) -> Variable:
    numbers, which = np.unique(places.reshape(-1) >> SOURCE_SHIFT, return_inverse=True)
    used = [sources[number] for number in numbers.tolist()]
    widths = [math.prod(source.shape) for source in used]
    parts = [
        with_shape(x, [width]) if isinstance(x, Variable) else stored(x.reshape(-1), dtype)
        for x, width in zip(used, widths, strict=True)
    ]
    joined = emit("concat", *aligned(parts), axis=0) if len(parts) > 1 else parts[0]
    starts = np.array([0, *itertools.accumulate(widths)])
    positions = starts[which] + (places.reshape(-1) & POSITION_MASK)
    return emit("take_along_axis", joined, current_scope().store(positions), axis=0)
