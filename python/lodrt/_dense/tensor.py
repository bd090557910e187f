"""The tensor, and the ways between it and a variable."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from lodrt._data.arrays import Array
from lodrt._dense.assembly import POSITION_MASK, SOURCE_SHIFT, Sources, assemble, stored
from lodrt._dense.scope import UnsupportedError, check_size, current_scope, spread, storage_dtype
from lodrt._dense.sizes import Dim, Size, product
from lodrt._graph.variable import Variable, with_shape
from lodrt._operators.dense.elementwise import cast

# The factors of an axis, outermost first. Most axes have one, and an axis of size 1 has none. A
# reshape from (batch, 33, 16) to (batch * 33, 16) gives the first axis the factors (batch, 33).
Axis: TypeAlias = tuple[Dim, ...]
Padding: TypeAlias = Sequence[tuple[Dim, Dim]]

_source_numbers = itertools.count()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """A dense tensor. Arithmetic and `@` work as in NumPy; for the rest, see `apply`.

    Attributes:
        cells: An array with the tensor's shape, less its open factors. For a constant it holds the
            values, among which may be sizes. Otherwise it holds each element's place in `sources`.
        unpadded: If it is another tensor with zeros around it, that tensor and the padding. A
            convolution then pads by itself.
        cropped: If it is a convolution along time, makes it again with fewer steps at each end.
        mixed: If it is a convolution, makes it again with a pointwise one folded into it.
    """

    axes: tuple[Axis, ...]
    cells: Array
    dtype: np.dtype[Any]
    sources: Sources = dataclasses.field(default_factory=dict)
    unpadded: tuple[Tensor, Padding] | None = None
    cropped: Callable[[int, int], Tensor | None] | None = None
    mixed: Callable[[Tensor, Tensor | None], Tensor] | None = None

    __array_ufunc__ = None

    def __post_init__(self) -> None:
        if sum(size.is_batch for size in self.open_sizes) > 1:
            raise UnsupportedError("pairs each sample with the others in its batch")
        if sum(not size.is_batch for size in self.open_sizes) > 1:
            raise UnsupportedError("has two axes of open length, as attention over all steps has")

    def __repr__(self) -> str:
        return f"<{self.dtype} tensor of the shape {self.shape}>"

    @functools.cached_property
    def shape(self) -> tuple[Dim, ...]:
        return tuple(map(product, self.axes))

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @functools.cached_property
    def open_sizes(self) -> list[Size]:
        return [size for axis in self.axes for size in axis if isinstance(size, Size)]

    @property
    def time(self) -> Size | None:
        return next((size for size in self.open_sizes if not size.is_batch), None)

    @property
    def time_axis(self) -> int | None:
        return next((a for a, axis in enumerate(self.axes) if self.time in axis), None)

    @property
    def batch_axis(self) -> int | None:
        batch = next((size for size in self.open_sizes if size.is_batch), None)
        return next((a for a, axis in enumerate(self.axes) if batch in axis), None)

    @property
    def is_constant(self) -> bool:
        """Whether `cells` holds plain numbers."""
        return not self.sources and self.cells.dtype != object

    @property
    def has_rows(self) -> bool:
        """Whether it may differ between samples."""
        return any(
            x._type.has_rows if isinstance(x, Variable) else x.dtype == object
            for x in (self.sources.values() or [self.cells])
        )

    def is_open(self, axis: int) -> bool:
        return isinstance(self.shape[axis], Size)

    def numpy(self) -> Array | None:
        """Its value, if that and its shape are known."""
        return self.cells if self.is_constant and not self.open_sizes else None

    def sizes(self) -> list[Dim]:
        """Its integers, in order. Those that the program computes come as new sizes."""
        if self.open_sizes or self.dtype.kind not in "iu":
            raise UnsupportedError(f"takes sizes from a {self.dtype} tensor of shape {self.shape}")
        if not self.sources:
            return list(self.cells.reshape(-1).tolist())
        return [self._size_at(place) for place in self.cells.reshape(-1).tolist()]

    def _size_at(self, place: int) -> Dim:
        source = self.sources[place >> SOURCE_SHIFT]
        if not isinstance(source, Variable):
            known: Dim = source.item(place & POSITION_MASK)
            return known
        element = Tensor((), np.array(place), self.dtype, self.sources)
        return Size("a computed size", lambda: cast(element.rows(), "int64"))

    def natural_order(self) -> list[int]:
        """The order of its axes in which its elements already lie, as far as there is one."""
        if not self.sources:
            return list(range(self.ndim))
        first = self.cells.item(0)

        def stride(axis: int) -> float:
            second = self.cells.item(*(int(a == axis) for a in range(self.ndim)))
            return abs(second - first) or math.inf

        # An axis of size 1 keeps its place, or an outer product would come out transposed.
        wide = [axis for axis in range(self.ndim) if self.cells.shape[axis] != 1]
        moved = iter(sorted(wide, key=lambda axis: -stride(axis)))
        return [next(moved) if axis in wide else axis for axis in range(self.ndim)]

    def rows(
        self, order: Sequence[int] | None = None, shape: Sequence[int] | None = None
    ) -> Variable:
        """Its elements as a variable, with its axes in `order`, and then reshaped to `shape`.

        By default a row has the tensor's shape, less the batch, time and the axes of size 1. The
        variable has only the rows that it needs: none for a constant, and one for each sample if
        time does not change it.
        """
        order = range(self.ndim) if order is None else order
        cells, dtype = self.cells.transpose(order), storage_dtype(self.dtype).name
        shape = self.row_shape(order) if shape is None else shape
        if self.sources:
            return with_shape(assemble(cells, self.sources, dtype), shape)
        return stored(cells.reshape(shape), dtype)

    def full_rows(
        self, order: Sequence[int] | None = None, shape: Sequence[int] | None = None
    ) -> Variable:
        """As `rows`, but always with a row for each sample or, if it has time, for each step."""
        x = self.rows(order, shape)
        if self.time is not None and self.time.like is not None:
            return spread(x, self.time.like)
        return x if x._type.has_rows else spread(x, current_scope().samples())

    def row_shape(self, order: Sequence[int]) -> list[int]:
        return [self.cells.shape[a] for a in order if self.cells.shape[a] != 1]

    def __add__(self, other: Operand) -> Tensor:
        return _apply("add", self, other)

    def __radd__(self, other: float) -> Tensor:
        return _apply("add", other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return _apply("sub", self, other)

    def __rsub__(self, other: float) -> Tensor:
        return _apply("sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return _apply("mul", self, other)

    def __rmul__(self, other: float) -> Tensor:
        return _apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return _apply("div", self, other)

    def __rtruediv__(self, other: float) -> Tensor:
        return _apply("div", other, self)

    def __lt__(self, other: Operand) -> Tensor:
        return _apply("less", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return _apply("less", other, self)

    def __neg__(self) -> Tensor:
        return _apply("neg", self)

    def __matmul__(self, other: Tensor) -> Tensor:
        from lodrt._dense.products import matmul

        return matmul(self, other)


Operand: TypeAlias = Tensor | float


def _apply(function: str, *operands: Operand) -> Tensor:
    from lodrt._dense.elementwise import apply

    return apply(function, *operands)


def as_factors(size: Dim | Axis) -> Axis:
    """An axis in its one standard form: with no factor of 1, and no two integers side by side."""
    factors: list[Dim] = []
    for factor in size if isinstance(size, tuple) else (size,):
        if isinstance(factor, int) and factors and isinstance(factors[-1], int):
            factors[-1] *= factor
        elif factor != 1:
            factors.append(factor)
    return tuple(factors)


def fixed_size(axis: Axis) -> int:
    return math.prod(factor for factor in axis if isinstance(factor, int))


def constant(value: object, dtype: npt.DTypeLike | None = None) -> Tensor:
    values = np.asarray(value, dtype)
    return Tensor(tuple(map(as_factors, values.shape)), values, values.dtype)


def known(axes: Sequence[Dim | Axis], values: Array, dtype: npt.DTypeLike) -> Tensor:
    """A tensor of numbers and sizes."""
    if values.dtype != object or not any(isinstance(value, Size) for value in values.flat):
        values = values.astype(dtype, copy=False)
    return Tensor(tuple(map(as_factors, axes)), values, np.dtype(dtype))


def shape_of(sizes: Sequence[Dim]) -> Tensor:
    """A vector of int64 that holds `sizes`."""
    return known([len(sizes)], np.array(sizes, object), "int64")


def from_rows(
    x: Variable,
    shape: Sequence[Dim | Axis],
    order: Sequence[int] | None = None,
    dtype: npt.DTypeLike | None = None,
) -> Tensor:
    """The tensor of `shape` whose other axes than the batch and time lie in the rows of `x`.

    They lie there in `order`, as `Tensor.rows` would leave them. `dtype` may name a narrow integer.
    """
    axes = tuple(map(as_factors, shape))
    order = range(len(axes)) if order is None else order
    sizes = [fixed_size(axes[a]) for a in order]
    check_size(sizes)
    assert math.prod(sizes) == math.prod(x.shape), (shape, x)
    kind = np.dtype(x.dtype if dtype is None else dtype)
    places, sources = _as_source(x, sizes)
    places = places.transpose([list(order).index(a) for a in range(len(axes))])
    return _with_places(axes, places, kind, sources)


def rearranged(
    move: Callable[..., Any], tensors: Sequence[Tensor], axes: Sequence[Dim | Axis]
) -> Tensor:
    """What a NumPy function that only moves elements makes of `tensors`. The result has `axes`."""
    dtype, factors = tensors[0].dtype, tuple(map(as_factors, axes))
    for x in tensors:
        if x.dtype != dtype:
            raise UnsupportedError(f"joins {dtype} with {x.dtype}")
    if math.prod(map(fixed_size, factors)) > max(x.cells.size for x in tensors):
        check_size(map(fixed_size, factors))
    if not any(x.sources for x in tensors):
        holds_sizes = any(x.cells.dtype == object for x in tensors)
        values = move(*(x.cells.astype(object) if holds_sizes else x.cells for x in tensors))
        return known(factors, np.asarray(values, object if holds_sizes else None), dtype)
    parts = [
        (x.cells, x.sources) if x.sources else _as_source(x.cells, x.cells.shape) for x in tensors
    ]
    sources = {number: source for _, some in parts for number, source in some.items()}
    return _with_places(factors, np.asarray(move(*(places for places, _ in parts))), dtype, sources)


def _as_source(source: Variable | Array, shape: Sequence[int]) -> tuple[Array, Sources]:
    number = next(_source_numbers) % (1 << 30)
    first = number << SOURCE_SHIFT
    return np.arange(first, first + math.prod(shape)).reshape(shape), {number: source}


def _with_places(
    axes: tuple[Axis, ...], places: Array, dtype: np.dtype[Any], sources: Sources
) -> Tensor:
    assert places.shape == tuple(map(fixed_size, axes)), (places.shape, axes)
    if places.size == 0:
        return Tensor(axes, np.zeros(places.shape, dtype), dtype)
    if len(sources) > 1:
        numbers = places.reshape(-1) >> SOURCE_SHIFT
        changes = np.flatnonzero(np.diff(numbers, prepend=-1))
        sources = {number: sources[number] for number in np.unique(numbers[changes]).tolist()}
    (first, *others) = sources.values()
    if not others and not isinstance(first, Variable):
        return known(
            axes, first.reshape(-1)[places.reshape(-1) & POSITION_MASK].reshape(places.shape), dtype
        )
    return Tensor(axes, places, dtype, sources)
