"""Rules for views, for operators that only move elements, and for those that make tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lodrt import _dense as dense
from lodrt._dense import Dim, Tensor
from lodrt._dense.tensor import Operand
from lodrt.torch._tracing.rules import RefusalError, axis_size, rule, rules


def _tensor(value: Operand) -> Tensor:
    return value if isinstance(value, Tensor) else dense.constant(value)


def _full(size: Sequence[Dim], value: Operand) -> Tensor:
    return dense.expand(_tensor(value), size)


def _full_like(x: Tensor, value: Operand) -> Tensor:
    return dense.expand_as(_tensor(value), x)


def _swap(x: Tensor, a: int, b: int) -> Tensor:
    order = list(range(x.ndim))
    order[a], order[b] = order[b], order[a]
    return dense.transpose(x, order)


def _squeeze(x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    axes = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    return dense.squeeze(x, [axis for axis in axes if x.ndim and x.shape[axis] == 1])


def _split(x: Tensor, size: int, dim: int = 0) -> list[Tensor]:
    return [
        dense.narrow(x, dim, start, start + size) for start in range(0, axis_size(x, dim), size)
    ]


def _along(x: Tensor, dim: int, positions: Any) -> Tensor:
    return dense.take(x, dense.constant(positions, "int64"), dim)


def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims:
        x = dense.flip(x, dim)
    return x


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return dense.reshape(_roll(dense.reshape(x, [-1]), shifts, [0]), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = _along(x, dim, np.roll(np.arange(axis_size(x, dim)), shift))
    return x


def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    starts = np.arange(0, axis_size(x, dim) - size + 1, step)
    return dense.move_axis(_along(x, dim, starts[:, None] + np.arange(size)), dim % x.ndim + 1, -1)


def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    rows, columns = axis_size(x, dim1), axis_size(x, dim2)
    last = [dim1 % x.ndim, dim2 % x.ndim]
    x = dense.transpose(x, [*(axis for axis in range(x.ndim) if axis not in last), *last])
    positions = np.arange(rows * columns).reshape(rows, columns).diagonal(offset)
    return _along(dense.reshape(x, [*x.shape[:-2], rows * columns]), -1, positions)


def _diag_embed(x: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    # Position 0 is a zero that is put before the elements.
    y = _along(_pad(x, [1, 0]), -1, np.diag(np.arange(axis_size(x, -1)) + 1, offset))
    order = np.moveaxis(np.empty(range(y.ndim)), (-2, -1), (dim1, dim2)).shape
    return dense.transpose(y, order)


def _below(x: Tensor, diagonal: int) -> Tensor:
    return dense.constant(np.tri(axis_size(x, -2), axis_size(x, -1), diagonal, bool))


def _pad(x: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    pairs = list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    padding = [(0, 0)] * (x.ndim - len(pairs)) + pairs
    return dense.pad(x, padding, value=dense.constant(value, x.dtype))


def _repeat(x: Tensor, repeats: Sequence[Dim]) -> Tensor:
    return dense.tile(dense.unsqueeze(x, range(len(repeats) - x.ndim)), repeats)


def _gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    axis_size(x, dim)
    for axis, size in enumerate(index.shape):
        x = x if axis == dim % x.ndim else dense.narrow(x, axis, 0, size)
    return dense.take_along_axis(x, index, dim)


def _only_index(indices: Sequence[Tensor | None]) -> tuple[int, Tensor]:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) > 1:
        raise RefusalError("indexes with several tensors at once. Use torch.gather")
    return given[0]


@rule("index")
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    axis, index = _only_index(indices)
    if index.dtype.kind != "i":
        raise RefusalError("makes a tensor whose shape depends on values. Mask with torch.where")
    return dense.take(x, index, axis)


@rule("index_put")
def _index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    axis, mask = _only_index(indices)
    if mask.dtype != bool or values.ndim or accumulate:
        raise RefusalError("assigns through a tensor of indices. Use torch.where or a slice")
    mask = dense.unsqueeze(mask, range(mask.ndim, x.ndim - axis))
    return dense.where(mask, dense.cast(values, x.dtype), x)


def _scatter(x: Tensor, dim: int, index: Tensor, src: Operand, adds: bool = False) -> Tensor:
    """One pass over x for each position that is written, as suits the few of a top-k."""
    dim %= x.ndim
    positions = dense.arange(0, axis_size(x, dim))
    places = dense.unsqueeze(positions, range(1, x.ndim - dim))
    index = dense.take(positions, index, 0)  # This refuses those that are out of range.
    if any(index.shape[axis] != x.shape[axis] for axis in range(x.ndim) if axis != dim):
        raise RefusalError("scatters to a part of a tensor. Give the index its other sizes")
    for i in range(axis_size(index, dim)):
        hit = dense.apply("equal", places, dense.narrow(index, dim, i, i + 1))
        value = dense.narrow(src, dim, i, i + 1) if isinstance(src, Tensor) else src
        x = dense.where(hit, x + value if adds else value, x)
    return x


@rule("scatter")
def _scatter_over(x: Tensor, dim: int, index: Tensor, src: Operand, reduce: str = "") -> Tensor:
    if reduce:
        raise RefusalError("scatters with reduce=. Use scatter_add")
    return _scatter(x, dim, index, src)


@rule("slice", takes_sizes=True)
def _slice(
    x: Tensor, dim: int = 0, start: Dim | None = None, end: Dim | None = None, step: int = 1
) -> Tensor:
    return dense.narrow(x, dim, start, end, step)


rules(
    {
        "alias clone detach lift_fresh_copy _to_copy": lambda x: x,
        "copy": lambda x, source, non_blocking=False: dense.expand_as(source, x),
        "view _unsafe_view": dense.reshape,
        "expand": lambda x, size, implicit=False: dense.expand(
            x, [1 if each == -1 else each for each in size]
        ),
        "permute": dense.transpose,
        "transpose": _swap,
        "t": lambda x: dense.transpose(x, range(x.ndim)[::-1]),
        "squeeze": _squeeze,
        "unsqueeze": lambda x, dim: dense.unsqueeze(x, [dim]),
        "select": dense.select,
        "split unsafe_split": _split,
        "split_with_sizes unsafe_split_with_sizes": lambda x, sizes, dim=0: dense.split(
            x, dim, sizes
        ),
        "unbind": lambda x, dim=0: [dense.select(x, dim, i) for i in range(axis_size(x, dim))],
        "unfold": _unfold,
        "diagonal diagonal_copy": _diagonal,
        "diag_embed": _diag_embed,
        "tril": lambda x, diagonal=0: dense.where(_below(x, diagonal), x, 0),
        "triu": lambda x, diagonal=0: dense.where(_below(x, diagonal - 1), 0, x),
        "flip": _flip,
        "roll": _roll,
        "repeat": _repeat,
        "constant_pad_nd": _pad,
        "index_select": lambda x, dim, index: dense.take(x, dense.reshape(index, [-1]), dim),
        "gather": _gather,
        "scatter_add": lambda x, dim, index, src: _scatter(x, dim, index, src, adds=True),
        "zeros empty": lambda size: _full(size, 0),
        "ones": lambda size: _full(size, 1),
        "full": _full,
        "new_zeros new_empty": lambda x, size: _full(size, 0),
        "new_ones": lambda x, size: _full(size, 1),
        "new_full": lambda x, size, value: _full(size, value),
        "zero zeros_like empty_like": lambda x: _full_like(x, 0),
        "ones_like": lambda x: _full_like(x, 1),
        "fill full_like": _full_like,
        "scalar_tensor": dense.constant,
        "arange": lambda *bounds: dense.constant(np.arange(*bounds)),
        "linspace": lambda start, end, steps: dense.constant(np.linspace(start, end, steps)),
        "eye": lambda *sizes: dense.constant(np.eye(*sizes)),
    }
)
rules(
    {
        "cat": lambda tensors, dim=0: dense.concat([x for x in tensors if x.shape != (0,)], dim),
        "stack": lambda tensors, dim=0: dense.stack(tensors, dim),
    },
    promotes=True,
)
