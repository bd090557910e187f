"""Brings elements together from where they lie, with as few and as cheap operators as it can.

A *place* is the number of a source, shifted left by `SOURCE_SHIFT`, plus a position in its row.
Places with even strides become slices and transposes, and a few such blocks a concatenation. Those
fuse with the arithmetic around them. Only an irregular pattern becomes a look-up.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping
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
_MAX_EQUAL_PARTS = 8

# A few blocks are always worth it, as they fuse. Each further one costs about so many look-ups.
_FEW_BLOCKS = 4
_LOOK_UPS_FOR_A_BLOCK = 256


@dataclasses.dataclass(frozen=True)
class _View:
    """Evenly strided elements of one row.

    Attributes:
        axes: The size and the stride of each axis, outermost first. A stride of 0 repeats.
        order: The axes that do not repeat, by falling stride.
        windows: Each of those takes a window of what the one before left, and cuts it into equal
            parts. One more takes an element of each last part. A window is (width, start, length).
    """

    source: Variable
    axes: list[tuple[int, int]]
    order: list[int]
    windows: list[tuple[int, int, int]]


@dataclasses.dataclass(frozen=True)
class _Blocks:
    """Parts that lie side by side in each of `lines` lines."""

    lines: int
    parts: list[_Plan]


# An array holds the places of a look-up, or of constants.
_Plan: TypeAlias = _View | _Blocks | Array


def assemble(places: Array, sources: Sources, dtype: str) -> Variable:
    """A variable whose row has the elements at `places`, in their order but in any shape."""
    plan, count, looked_up = _plan(places, sources, _MAX_BLOCKS)
    most = min(max(_FEW_BLOCKS, places.size // _LOOK_UPS_FOR_A_BLOCK), _MAX_BLOCKS)
    is_worthwhile = count <= most and looked_up <= places.size // 4
    return _emit(plan if is_worthwhile else places, sources, dtype)


def stored(values: Array, dtype: str) -> Variable:
    """A variable with the shape of `values`, which may hold sizes."""
    if values.dtype != object:
        return current_scope().store(values)
    sizes = [with_shape(cast(as_variable(size), dtype), [1]) for size in values.flat]
    return with_shape(emit("concat", *aligned(sizes), axis=0), values.shape)


def _only_source(places: Array, sources: Sources) -> Variable | Array | None:
    first, last = int(places.min()) >> SOURCE_SHIFT, int(places.max()) >> SOURCE_SHIFT
    return sources[first] if first == last else None


def _plan(places: Array, sources: Sources, budget: int) -> tuple[_Plan, int, int]:
    """A plan, the number of its blocks, and how many elements it looks up."""
    source = _only_source(places, sources)
    if isinstance(source, np.ndarray):
        return places, 1, 0
    if source is not None and (view := _find_view(source, places.reshape(-1) & POSITION_MASK)):
        return view, 1, 0
    cuts = [(axis, _block_starts(places, axis)) for axis in range(places.ndim)]
    cuts = [(axis, starts) for axis, starts in cuts if 1 < len(starts) <= budget]
    if not cuts:
        return places, 1, places.size
    axis, starts = min(cuts, key=lambda cut: len(cut[1]))
    blocks = np.split(places, starts[1:], axis)
    parts, counts, looked_up = zip(*(_plan(b, sources, budget // 2) for b in blocks), strict=True)
    lines = math.prod(places.shape[:axis])
    return _Blocks(lines, list(parts)), sum(counts), sum(looked_up)


def _emit(plan: _Plan, sources: Sources, dtype: str) -> Variable:
    if isinstance(plan, _View):
        return _emit_view(plan)
    if isinstance(plan, _Blocks):
        lines = [plan.lines] * (plan.lines > 1)
        parts = [_emit(part, sources, dtype) for part in plan.parts]
        parts = [with_shape(x, [*lines, math.prod(x.shape) // plan.lines]) for x in parts]
        return emit("concat", *aligned(parts), axis=len(lines))
    if isinstance(values := _only_source(plan, sources), np.ndarray):
        return stored(values.reshape(-1)[plan.reshape(-1) & POSITION_MASK], dtype)
    return _look_up(plan, sources, dtype)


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


def _find_view(source: Variable, positions: Array) -> _View | None:
    axes = _strides(positions)
    if axes is None or len(axes) >= _MAX_AXES or any(stride < 0 for _, stride in axes):
        return None
    order = sorted((a for a in range(len(axes)) if axes[a][1]), key=lambda a: -axes[a][1])
    offset, width = int(positions[0]), math.prod(source.shape)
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
    return _View(source, axes, order, [*windows, (width, offset, 1)])


def _emit_view(view: _View) -> Variable:
    x, axes, order = view.source, view.axes, view.order
    sizes = [axes[a][0] for a in order]
    for i, (width, start, length) in enumerate(view.windows):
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
    if start % length == 0 and width % length == 0 and width // length <= _MAX_EQUAL_PARTS:
        return emit_all("split", x, axis=axis, sizes=[length] * (width // length))[start // length]
    sizes = [size for size in (start, length, width - start - length) if size]
    return emit_all("split", x, axis=axis, sizes=sizes)[start > 0]


def _block_starts(places: Array, axis: int) -> list[int]:
    """A block is a run of slices along `axis`, each a fixed distance on from the one before."""
    if places.shape[axis] == 1:
        return [0]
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
    return emit("take_along_axis", joined, current_scope().store(positions.astype("int32")), axis=0)
