"""Other shapes for the same elements, and the rules by which shapes broadcast."""

import math
from collections.abc import Sequence

import numpy as np

from lodrt._dense.scope import UnsupportedError
from lodrt._dense.sizes import Dim, Size, product, quotient
from lodrt._dense.tensor import Axis, Tensor, as_factors, fixed_size, from_rows, rearranged
from lodrt._graph.variable import Variable
from lodrt._operators.dense.rows import split
from lodrt._operators.sequence.sequences import sequence_reshape
from lodrt._operators.sequence.splicing import sequence_concat


def as_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise UnsupportedError(f"names axis {axis} of a tensor that has {ndim}")
    return axis % ndim


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    order = [as_axis(axis, x.ndim) for axis in order]
    if sorted(order) != list(range(x.ndim)):
        raise UnsupportedError(f"puts the {x.ndim} axes of a tensor in the order {order}")
    return rearranged(lambda cells: cells.transpose(order), [x], [x.axes[a] for a in order])


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = [a for a in range(x.ndim) if a != as_axis(source, x.ndim)]
    order.insert(as_axis(destination, x.ndim), source)
    return transpose(x, order)


def with_axes(x: Tensor, axes: Sequence[Dim | Axis]) -> Tensor:
    """A reshape for a caller who knows where the open factors go."""
    sizes = [fixed_size(as_factors(axis)) for axis in axes]
    return rearranged(lambda cells: cells.reshape(sizes), [x], axes)


def squeeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    dropped = {as_axis(axis, x.ndim) for axis in axes}
    if any(x.axes[a] for a in dropped):
        raise UnsupportedError(f"drops the axes {list(axes)} of {x.shape}, which must have size 1")
    return with_axes(x, [axis for a, axis in enumerate(x.axes) if a not in dropped])


def unsqueeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    result = list(x.axes)
    for axis in sorted(as_axis(axis, x.ndim + len(axes)) for axis in axes):
        result.insert(axis, ())
    return with_axes(x, result)


def reshape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """As in NumPy, so one size may be -1."""
    refusal = UnsupportedError(f"reshapes {x.shape} to {tuple(shape)}")
    sizes = _resolved(x, list(shape), refusal)
    # Each open factor of x goes to the first size that it divides.
    owners: dict[Size, int] = {}
    for factor in x.open_sizes:
        for a, size in enumerate(sizes):
            if (rest := quotient(size, factor)) is not None:
                owners[factor], sizes[a] = a, rest
                break
    for a, size in enumerate(sizes):
        if isinstance(size, Size):
            if x.time is None or x.time in owners or any(s.is_batch for s in size.symbols):
                raise refusal
            sizes[a] = 1
            x = _recut(x, size, sizes[:a], sizes[a + 1 :], refusal)
            assert x.time is not None
            owners[x.time] = a
    fixed = [size for size in sizes if isinstance(size, int) and size >= 0]
    places = [owners.get(factor, -1) for factor in x.open_sizes]
    if len(fixed) < len(sizes) or math.prod(fixed) != x.cells.size:
        raise refusal
    if -1 in places or places != sorted(places):
        raise refusal

    # The elements before an open factor must be as many as they were.
    axes: list[list[Dim]] = [[] for _ in fixed]
    before = 1
    for item in (factor for axis in x.axes for factor in axis):
        if isinstance(item, int):
            before *= item
            continue
        a = owners[item]
        outer = math.prod(fixed[:a]) * fixed_size(tuple(axes[a]))
        if outer == 0 or before == 0 or before % outer or math.prod(fixed[: a + 1]) % before:
            raise refusal
        axes[a] += [before // outer, item]
    ends = [size // fixed_size(tuple(axis)) for size, axis in zip(fixed, axes, strict=True)]
    return with_axes(x, [(*axis, end) for axis, end in zip(axes, ends, strict=True)])


def _resolved(x: Tensor, shape: list[Dim], refusal: UnsupportedError) -> list[Dim]:
    if -1 not in shape:
        return shape
    gap = shape.index(-1)
    total, others = product(x.shape), product(shape[:gap] + shape[gap + 1 :])
    missing = quotient(total, others)
    if missing is None and x.time is not None:
        # As in cutting a signal into frames, whose size need not be known to divide it.
        fixed = others if isinstance(others, int) else others.coefficient
        rest = quotient(total, quotient(others, fixed) or 1) if fixed else None
        batch = product([s for s in x.open_sizes if s.is_batch and quotient(rest or 1, s)])
        steps = quotient(rest, batch) if rest else None
        missing = batch * (steps // fixed) if isinstance(steps, Size) else None
    if missing is None:
        raise refusal
    return [*shape[:gap], missing, *shape[gap + 1 :]]


def _recut(
    x: Tensor, length: Size, before: list[Dim], after: list[Dim], refusal: UnsupportedError
) -> Tensor:
    """x as (before, time, after), with its steps cut to the size `after`."""
    factors = [factor for axis in x.axes for factor in axis]
    assert x.time is not None
    at = factors.index(x.time)
    head, tail = tuple(factors[:at]), tuple(factors[at + 1 :])
    outer, old, new = fixed_size(head), fixed_size(tail), product(after)
    if product(before) != outer or not isinstance(new, int) or min(old, new) < 1:
        raise refusal
    if old == new:
        return x
    if isinstance(product(tail), Size):
        raise refusal
    common = math.gcd(old, new)
    parts = with_axes(x, [head, x.time, old // common, common])
    rows = sequence_reshape(parts.full_rows([1, 2, 0, 3], [outer * old]), outer * common)
    rows = sequence_reshape(rows, outer * new) if new > common else rows
    return from_rows(rows, [head, timed(length, rows), new // common, common], [1, 2, 0, 3])


def timed(length: Dim, sequences: Variable) -> Size:
    """Notes that `sequences` have `length`, and returns it."""
    assert isinstance(length, Size)
    if length.like is None:
        length.like = sequences
    return length


def along_time(x: Tensor, axis: int) -> Tensor:
    """x, ready for work along an open `axis`, which then has time as its only factor."""
    factors = x.axes[axis]
    if x.batch_axis == axis:
        raise UnsupportedError("works along the batch axis, so that samples would mix")
    if x.time is None or x.time.like is None:
        raise UnsupportedError("works along time inside a loop along another axis")
    if len(factors) == 1:
        return x
    # A factor before time puts sequences end to end, and one after it cuts each step into several.
    order = [axis, *(a for a in x.natural_order() if a != axis)]
    copies, width = (
        fixed_size(factors[: factors.index(x.time)]),
        x.cells.size // x.cells.shape[axis],
    )
    parts = [
        sequence_reshape(part, width) for part in split(x.full_rows(order, [x.cells.size]), copies)
    ]
    rows = sequence_concat(parts) if copies > 1 else parts[0]
    return from_rows(rows, replaced(x.axes, axis, timed(x.shape[axis], rows)), order, x.dtype)


def replaced(axes: Sequence[Axis], axis: int, *new: Dim | Axis) -> list[Axis]:
    return [*axes[:axis], *map(as_factors, new), *axes[axis + 1 :]]


def broadcast(
    tensors: Sequence[Tensor], skip: int | None = None
) -> tuple[list[Tensor], list[Axis]]:
    """The tensors with equally many axes, and the axes of their result. Axis `skip` may differ."""
    ndim = max(x.ndim for x in tensors)
    xs = [x if x.ndim == ndim else unsqueeze(x, range(ndim - x.ndim)) for x in tensors]
    axes: list[Axis] = []
    for a in range(ndim):
        sized = [i for i, x in enumerate(xs) if x.axes[a] and a != skip]
        if len({xs[i].axes[a] for i in sized}) > 1:
            for i, x in zip(sized, _matched([xs[i] for i in sized], a), strict=True):
                xs[i] = x
        axes.append(xs[sized[0]].axes[a] if sized else ())
    return xs, axes


def _matched(xs: list[Tensor], axis: int) -> list[Tensor]:
    """The tensors with the same factors along `axis`, where they now differ."""
    model = max(xs, key=lambda x: x.has_rows)
    if all(x.axes[axis] == model.axes[axis] or _is_blank(x, axis, model) for x in xs):
        return [_relabelled(x, axis, model.axes[axis]) for x in xs]
    if all(x.time_axis == axis for x in xs):
        if all(x.batch_axis != axis for x in xs):
            xs = [along_time(x, axis) for x in xs]
        forms = {tuple(None if f is x.time else f for f in x.axes[axis]) for x in xs}
        if len(forms) == 1 and all(x.time is not None and x.time.like is not None for x in xs):
            # The lengths may well be equal. With a row for each step, lodrt checks that they are.
            orders = [x.natural_order() for x in xs]
            return [
                from_rows(
                    x.full_rows(order), replaced(x.axes, axis, xs[0].axes[axis]), order, x.dtype
                )
                for x, order in zip(xs, orders, strict=True)
            ]
    shapes = " and ".join(str(x.shape) for x in xs)
    raise UnsupportedError(f"pairs tensors of the shapes {shapes}, which do not fit on axis {axis}")


def _is_blank(x: Tensor, axis: int, model: Tensor) -> bool:
    """Whether x has the model's size along `axis`, and is the same all along it."""
    same_size = x.shape[axis] == model.shape[axis] and x.cells.size > 0
    return same_size and not x.has_rows and bool((x.cells == x.cells.take([0], axis)).all())


def _relabelled(x: Tensor, axis: int, factors: Axis) -> Tensor:
    if x.axes[axis] == factors:
        return x
    first = np.zeros(fixed_size(factors), int)
    return rearranged(lambda cells: cells.take(first, axis), [x], replaced(x.axes, axis, factors))


def broadcast_to(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    """For a tensor and axes that `broadcast` returned."""
    sizes = [*map(fixed_size, axes)]
    return rearranged(lambda cells: np.broadcast_to(cells, sizes), [x], axes)
