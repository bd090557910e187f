"""Functions that cut, join, pad and repeat tensors, along the row's axes and along time."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from lodrt._dense import sizes
from lodrt._dense.elementwise import apply, where
from lodrt._dense.scope import UnsupportedError, check_size, current_scope, spread
from lodrt._dense.shapes import (
    along_time,
    as_axis,
    broadcast,
    broadcast_to,
    replaced,
    squeeze,
    timed,
    unsqueeze,
    with_axes,
)
from lodrt._dense.sizes import Dim, Size
from lodrt._dense.tensor import (
    Axis,
    Padding,
    Tensor,
    as_factors,
    constant,
    fixed_size,
    from_rows,
    known,
    rearranged,
)
from lodrt._graph.variable import Variable, emit
from lodrt._operators.sequence.padding import sequence_pad, sequence_unpad
from lodrt._operators.sequence.sequences import sequence_pool, sequence_positions
from lodrt._operators.sequence.splicing import (
    sequence_concat,
    sequence_gather,
    sequence_reverse,
    sequence_shift,
    sequence_slice,
)

# Exporters write "to the end" as the largest int32 or int64, or as a billion.
_FAR = 10**9
_MAX_SHIFT = 4096


def narrow(x: Tensor, axis: int, start: Dim | None, stop: Dim | None, step: int = 1) -> Tensor:
    """`x[start:stop:step]` along `axis`."""
    axis = as_axis(axis, x.ndim)
    length = x.shape[axis]
    if not any(isinstance(size, Size) for size in (length, start, stop)):
        key = (slice(None),) * axis + (slice(start, stop, step),)
        count = x.cells[key].shape[axis]
        return rearranged(lambda cells: cells[key], [x], replaced(x.axes, axis, count))
    start = None if start == (0 if step > 0 else -1) else start
    is_far = isinstance(stop, int) and (stop if step > 0 else -stop) >= _FAR
    stop = None if is_far or (stop is length and step > 0) else stop
    if step < 0:
        # Position i is position -1 - i of the reversed tensor.
        start, stop = (None if end is None else -1 - end for end in (start, stop))
        start = None if isinstance(start, int) and start <= -_FAR else start
        return narrow(flip(x, axis), axis, start, stop, -step)
    if start is None and stop is None and step == 1:
        return x
    if isinstance(length, Size):
        return _narrow_time(along_time(x, axis), axis, start or 0, stop, step)
    if not current_scope().makes_sequences or x.time is not None:
        raise UnsupportedError(f"cuts axis {axis} of {x.shape} at places that the run computes")
    # The axis becomes time, as when a table of positions is cut to a signal's length.
    order = [axis, *(a for a in x.natural_order() if a != axis)]
    rows = as_sequences(x, order)
    steps = sizes.length_of(rows, length)
    steps.most = length
    x = from_rows(rows, replaced(x.axes, axis, steps), order, x.dtype)
    return _narrow_time(x, axis, start or 0, stop, step)


def _narrow_time(x: Tensor, axis: int, start: Dim, stop: Dim | None, step: int) -> Tensor:
    length = x.shape[axis]
    first, last = _position(start, length), _position(length if stop is None else stop, length)
    count = (sizes.maximum(last - first, 0) + (step - 1)) // step
    dropped = length - last
    if isinstance(first, int) and isinstance(dropped, int) and step == 1:
        if first == dropped == 0:
            return x
        if x.cropped and (cropped := x.cropped(first, dropped)):
            return cropped
    # Numbers, even if they count from the end, let the slice stream.
    if isinstance(start, Size) and isinstance(back := first - length, int) and back < 0:
        start = back
    if isinstance(stop, Size) and isinstance(dropped, int):
        stop = -dropped or None

    def cut(rows: Variable) -> Variable:
        if count == 1 and (first == 0 or dropped == 0) and step == 1:
            return sequence_pool(rows, "first" if first == 0 else "last")
        begin, end = (
            spread(end.variable(), current_scope().samples()) if isinstance(end, Size) else end
            for end in (start, stop)
        )
        part = sequence_slice(rows, begin, end, step)
        return sequence_pad(part, count) if isinstance(count, int) else part

    return map_sequences(cut, x, axis, count)


def _position(bound: Dim, length: Dim) -> Dim:
    """Where a bound of a slice lies, from 0 to `length`."""
    negative = sizes.is_less(bound, 0)
    if negative is None:
        bound = bound + length * sizes.minimum(sizes.maximum(-bound, 0), 1)
    elif negative:
        bound = bound + length
    return sizes.minimum(sizes.maximum(bound, 0), length)


def map_sequences(
    function: Callable[[Variable], Variable], x: Tensor, axis: int, length: Dim
) -> Tensor:
    """Applies `function` to the sequences of `along_time(x, axis)`, which leaves them `length`."""
    order = [axis, *(a for a in x.natural_order() if a != axis)]
    rows = function(x.full_rows(order))
    size = timed(length, rows) if isinstance(length, Size) else length
    return from_rows(rows, replaced(x.axes, axis, size), order, x.dtype)


def select(x: Tensor, axis: int, index: int) -> Tensor:
    """The entry `index` along `axis`, without that axis."""
    return squeeze(narrow(x, axis, index, index + 1 or None), [axis])


def split(x: Tensor, axis: int, lengths: Sequence[Dim]) -> list[Tensor]:
    parts = []
    start: Dim = 0
    for length in lengths:
        parts.append(narrow(x, axis, start, start + length))
        start = start + length
    if sizes.is_equal(start, x.shape[axis]) is False:
        raise UnsupportedError(f"splits axis {axis} of {x.shape} into the sizes {list(lengths)}")
    return parts


def flip(x: Tensor, axis: int) -> Tensor:
    axis = as_axis(axis, x.ndim)
    if x.is_open(axis):
        return map_sequences(sequence_reverse, along_time(x, axis), axis, x.shape[axis])
    return rearranged(lambda cells: np.flip(cells, axis), [x], x.axes)


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    axis = as_axis(axis, tensors[0].ndim)
    tensors = [x for x in tensors if x.ndim <= axis or x.shape[axis] != 0] or tensors[:1]
    if len(tensors) == 1:
        return tensors[0]
    xs, axes = broadcast(tensors, skip=axis)
    if any(x.ndim != len(axes) for x in tensors) or any(
        replaced(x.axes, axis, 1) != axes for x in xs
    ):
        shapes = " and ".join(str(x.shape) for x in tensors)
        raise UnsupportedError(f"joins tensors of the shapes {shapes} along axis {axis}")
    length = sum((x.shape[axis] for x in xs[1:]), xs[0].shape[axis])
    if isinstance(length, int):
        return rearranged(
            lambda *cells: np.concatenate(cells, axis), xs, replaced(axes, axis, length)
        )
    lead = next(x for x in xs if x.is_open(axis))
    order = [axis, *(a for a in lead.natural_order() if a != axis)]
    rows = sequence_concat([as_sequences(x, order) for x in xs])
    return from_rows(rows, replaced(axes, axis, timed(length, rows)), order, lead.dtype)


def stack(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return concat([unsqueeze(x, [axis]) for x in tensors], axis)


def as_sequences(x: Tensor, order: Sequence[int]) -> Variable:
    """A sequence along axis `order[0]`, whose rows have the other axes in that order."""
    axis, shape = order[0], x.row_shape(order[1:])
    if x.is_open(axis):
        return along_time(x, axis).full_rows(order, shape)
    count = x.cells.shape[axis]
    rows = x.full_rows(order, [count, *shape])
    return sequence_unpad(rows, spread(sizes.as_variable(count), rows))


def expand(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """x broadcast with a tensor of `shape`."""
    padded = [1] * (x.ndim - len(shape)) + list(shape)
    own = [1] * (len(shape) - x.ndim) + list(x.shape)
    wanted = [() if a == b else _as_axis_of(a) for a, b in zip(padded, own, strict=True)]
    check_size(map(fixed_size, wanted))
    return expand_as(x, known(wanted, np.broadcast_to(False, [*map(fixed_size, wanted)]), bool))


def expand_as(x: Tensor, other: Tensor) -> Tensor:
    (_, x), axes = broadcast([other, x])
    return broadcast_to(x, axes)


def zeros_along(x: Tensor, axis: int, shape: Sequence[int]) -> Tensor:
    """Zeros of `shape` for each entry along an axis of x, such as the first state of a batch."""
    return broadcast_to(constant(0, x.dtype), [x.axes[axis], *map(as_factors, shape)])


def _as_axis_of(size: Dim) -> Axis:
    if isinstance(size, int) or size.like is not None:
        return as_factors(size)
    times = [symbol for symbol in size.symbols if not symbol.is_batch]
    if size.coefficient < 0 or len(times) > 1:
        raise UnsupportedError(f"makes an axis whose length is {size}")
    for time in times:
        sizes.sequences_of(time)
    return as_factors((*size.symbols, size.coefficient))


def tile(x: Tensor, repeats: Sequence[Dim]) -> Tensor:
    spaced = with_axes(x, [part for axis in x.axes for part in ((), axis)])
    copies = expand(spaced, [size for count in repeats for size in (count, 1)])
    return with_axes(
        copies, [a + b for a, b in zip(copies.axes[::2], copies.axes[1::2], strict=True)]
    )


def arange(start: Dim, stop: Dim, step: int = 1) -> Tensor:
    """As in NumPy, of int64."""
    count = sizes.maximum((stop - start + (step - (1 if step > 0 else -1))) // step, 0)
    if isinstance(count, int):
        check_size([count])
        steps = constant(np.arange(count))
    elif not any(symbol.is_batch for symbol in count.symbols):
        positions = sequence_positions(sizes.sequences_of(count))
        count.counters.add(positions)
        steps = from_rows(positions, [count])
    else:
        raise UnsupportedError(f"counts up to {count}")
    steps = steps if step == 1 else steps * step
    return steps if start == 0 else steps + known([], np.array(start, object), "int64")


def counts_steps(x: Tensor, time: Dim) -> bool:
    """Whether each element of x is known to be the number of its step, as `arange` gives."""
    if not isinstance(time, Size) or (time,) not in x.axes or not x.sources:
        return False
    return all(isinstance(v, Variable) and v in time.counters for v in x.sources.values())


def pad(x: Tensor, padding: Padding, mode: str = "constant", value: Tensor | None = None) -> Tensor:
    """Adds `(before, after)` to each axis, in one of NumPy's modes. A negative amount cuts."""
    fill = constant(0, x.dtype) if value is None else with_axes(value, [])
    result = x
    for axis, (before, after) in enumerate(padding):
        first, last = (min(end, 0) if isinstance(end, int) else 0 for end in (before, after))
        # A cut may reach into constant padding at the other end. Other modes copy what it leaves.
        if mode == "constant":
            result = _pad_axis(result, axis, before - first, after - last, mode, fill)
        if first or last:
            result = narrow(result, axis, -first, last or None)
        if mode != "constant":
            result = _pad_axis(result, axis, before - first, after - last, mode, fill)
    zeros = mode == "constant" and fill.is_constant and not fill.cells.any()
    if zeros and all(isinstance(end, int) and end >= 0 for ends in padding for end in ends):
        return dataclasses.replace(result, unpadded=(x, padding))
    return result


def _pad_axis(x: Tensor, axis: int, before: Dim, after: Dim, mode: str, fill: Tensor) -> Tensor:
    if before == after == 0:
        return x
    if x.is_open(axis):
        return _pad_time(along_time(x, axis), axis, before, after, mode, fill)
    if isinstance(before, Size) or isinstance(after, Size):
        raise UnsupportedError(f"pads axis {axis} of {x.shape} by a computed amount")
    return _pad_row(x, axis, before, after, mode, fill)


def _pad_row(x: Tensor, axis: int, before: int, after: int, mode: str, fill: Tensor) -> Tensor:
    size = x.cells.shape[axis]
    check_size([before + size + after])
    if mode == "constant":
        ends = [broadcast_to(fill, replaced(x.axes, axis, count)) for count in (before, after)]
        return concat([ends[0], x, ends[1]], axis)
    picks = np.pad(np.arange(size), (before, after), mode)  # type: ignore[call-overload]
    return rearranged(
        lambda cells: cells.take(picks, axis), [x], replaced(x.axes, axis, len(picks))
    )


def _pad_time(x: Tensor, axis: int, before: Dim, after: Dim, mode: str, fill: Tensor) -> Tensor:
    if isinstance(before, Size) or isinstance(after, Size) or mode == "wrap":
        return _pad_by_look_up(x, axis, before, after, mode, fill)
    if mode == "constant" and max(before, after) > _MAX_SHIFT:
        return _pad_row(x, axis, before, after, mode, fill)

    def extend(rows: Variable) -> Variable:
        if mode != "constant":
            return emit("sequence_extend", rows, before=before, after=after, mode=mode, level=0)
        for shift in (before, -after):
            rows = sequence_shift(rows, shift, fill.rows(), grow=True) if shift else rows
        return rows

    return map_sequences(extend, x, axis, x.shape[axis] + before + after)


def _pad_by_look_up(
    x: Tensor, axis: int, before: Dim, after: Dim, mode: str, fill: Tensor
) -> Tensor:
    """Works out which step of x each step of the result copies. The amounts may be negative."""

    def number(size: Dim) -> Tensor:
        return known([], np.array(size, object), "int64")

    length = x.shape[axis]
    total = length + before + after
    if isinstance(total, int):
        steps = arange(0, total)
    else:
        steps = from_rows(sequence_positions(sizes.sequences_of(total)), [total])
    first, last = sizes.maximum(-before, 0), sizes.maximum(-after, 0)
    kept = number(sizes.maximum(length - first - last, 1))
    steps = steps - number(sizes.maximum(before, 0))
    if mode == "reflect":
        period = apply("maximum", 2 * kept - 2, 1)
        steps = apply("minimum", *(apply("remainder", y, period) for y in (steps, -steps)))
    elif mode == "wrap":
        steps = apply("remainder", steps, kept)
    elif mode == "edge":
        steps = apply("minimum", apply("maximum", steps, 0), kept - 1)
    # The fill is one more step, after the last.
    picks = where(
        steps < 0, number(length), apply("minimum", steps + number(first), number(length))
    )

    def look_up(rows: Variable) -> Variable:
        filled = sequence_shift(rows, -1, fill.rows(), grow=True)
        taken = sequence_gather(filled, as_sequences(picks, [0]))
        return sequence_pad(taken, total) if isinstance(total, int) else taken

    return map_sequences(look_up, x, axis, total)
