"""Converts feeds and results between Fluid's shapes and those of the translated program.

The elements and their order are the same on both sides. lodrt may keep levels that Fluid drops,
and it holds a batch that is padded to a length that only the run knows as equally long sequences.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

import lodrt as lr
from lodrt import _core
from lodrt._data.arrays import Array, as_numbers, convert
from lodrt._errors import InvalidValueError
from lodrt.fluid._lod_tensor import LoDRankTable, LoDTensor, LoDTensorArray, wrap
from lodrt.fluid._types import dtype_name
from lodrt.fluid._variable import Variable


class Fed(NamedTuple):
    """The value of a feed."""

    array: Array
    offsets: list[Any]

    @staticmethod
    def of(name: str, value: Any) -> Fed:
        if isinstance(value, LoDTensor):
            return Fed(value._read(), value._offsets())
        if isinstance(value, lr.LoDTensor):
            return Fed(value.values, value.offsets)
        return Fed(as_numbers(value, f'The feed "{name}"'), [])

    @property
    def samples(self) -> int:
        return len(self.offsets[0]) - 1 if self.offsets else len(self.array)

    def as_lodrt(self) -> Any:
        return lr.LoDTensor(self.array, offsets=self.offsets) if self.offsets else self.array

    def as_one_sample(self) -> Fed:
        return Fed(self.array, [[0, self.samples], *self.offsets])


class Layout(NamedTuple):
    """The type of an input, but for its dtype."""

    dims: tuple[int, ...]
    lod_level: int


def layout_of(variable: Variable, fed: Fed) -> Layout:
    """Fluid takes an input's LoD from its feed, and its dims unless `fluid.data` checks them."""
    dims, shape = variable.shape, fed.array.shape
    if shape[1:] == dims[1:]:
        return Layout(dims, len(fed.offsets))
    leading = 2 if dims[1:2] == (-1,) and not fed.offsets else 1
    agrees = len(dims) == len(shape) and all(
        declared in (-1, size) for declared, size in zip(dims[1:], shape[1:], strict=True)
    )
    fits = -1 not in dims[leading:] and _fits(shape, leading, dims[leading:])
    if shape and not fits and (agrees or not variable._checks_feed):
        dims = (dims[0] if dims else -1, *shape[1:])
    return Layout(dims, len(fed.offsets))


def to_lodrt(name: str, feed: Mapping[str, Fed], port: _core.FluidPort, depth: int) -> Fed:
    """The feed for an input that has `depth` levels in lodrt."""
    _, dims, lod_level, padded = port
    array, offsets = feed[name]
    depth -= padded
    if len(offsets) == lod_level < depth:
        # Fluid pairs rows by position, so labels need no LoD there. Here they take their partner's.
        others = feed.values()
        fitting = (lod for rows, lod in others if len(lod) == depth and len(rows) == len(array))
        offsets = next(fitting, offsets)
    if len(offsets) != depth:
        raise InvalidValueError(
            f'The feed "{name}" has {len(offsets)} LoD levels, but the program needs {depth}. '
            "Declare it with that lod_level, and make it with create_lod_tensor or a DataFeeder."
        )
    leading = 2 if padded else 1
    if not _fits(array.shape, leading, dims[leading:]):
        raise InvalidValueError(misfit(name, array.shape, dims) + ".")
    if padded:
        offsets = [*offsets, np.arange(len(array) + 1) * array.shape[1]]
    return Fed(array.reshape(math.prod(array.shape[:leading]), *dims[leading:]), offsets)


def to_stored(variable: Variable, fed: Fed) -> Array:
    """The feed for a parameter, or for another variable that the scope holds."""
    if _squeezed(fed.array.shape) != _squeezed(variable.shape):
        raise InvalidValueError(misfit(variable.name, fed.array.shape, variable.shape) + ".")
    array = convert(fed.array, dtype_name(variable.dtype), f'The feed "{variable.name}"')
    return array.reshape(variable.shape).copy()


def are_independent(
    feed: Mapping[str, Fed], converted: Mapping[str, Fed], undeclared: Collection[str]
) -> bool:
    """Whether the feeds that a run reads are not one batch.

    Those in `undeclared` differ from their declarations, and their LoDs may be spare ones.
    """
    if len({fed.samples for fed in converted.values()}) > 1:
        return True
    if not undeclared:
        return False
    grouped = {name: feed[name] for name in converted if feed[name].offsets}
    return any(
        len(a.array) == len(b.array) and [*map(list, a.offsets)] != [*map(list, b.offsets)]
        for a in (grouped[name] for name in grouped.keys() & undeclared)
        for b in grouped.values()
        if a is not b
    )


def misfit(name: str, shape: Collection[int], declared: Collection[int]) -> str:
    return f'The feed "{name}" has shape {list(shape)}, but it was declared as {list(declared)}'


def to_fluid(result: Any, port: _core.FluidPort) -> Any:
    """A LoDTensor, a LoDTensorArray or a LoDRankTable."""
    if isinstance(result, lr.RankTable):
        return LoDRankTable(list(result))
    if isinstance(result, list):
        return LoDTensorArray(to_fluid(element, port) for element in result)
    _, dims, lod_level, padded = port
    array, offsets = result, []
    if isinstance(result, lr.LoDTensor):
        array, offsets = result.values, result.offsets
    if padded:
        starts = offsets.pop()
        dims = [len(starts) - 1, starts[1] if starts[1:] else 0, *dims[2:]]
    return wrap(array.reshape(dims), offsets[len(offsets) - lod_level :])


def _fits(shape: tuple[int, ...], leading: int, row_shape: Collection[int]) -> bool:
    # Fluid's scripts are careless of axes of 1, above all on ids.
    return len(shape) >= leading and (
        shape[leading:] == tuple(row_shape)
        or 0 in shape[:leading]
        or _squeezed(shape[leading:]) == _squeezed(row_shape)
    )


def _squeezed(shape: Collection[int]) -> list[int]:
    return [size for size in shape if size != 1]
