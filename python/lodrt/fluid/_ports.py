"""Converts feeds and results between Fluid's shapes and those of the translated program.

The elements and their order are the same on both sides. lodrt may keep levels that Fluid drops,
and it holds a batch that is padded to a length that only the run knows as equally long sequences.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import lodrt as lr
from lodrt import _core
from lodrt._data.arrays import Array, as_numbers
from lodrt._errors import InvalidValueError
from lodrt.fluid._lod_tensor import LoDTensor, wrap


def to_lodrt(name: str, feed: Mapping[str, Any], port: _core.FluidPort, type: _core.Type) -> Any:
    _, dims, lod_level, padded = port
    array, offsets = _parts(name, feed[name])
    row_shape, depth = type.shape, max(type.depth, 0) - padded
    if len(offsets) == lod_level < depth:
        # Fluid pairs rows by position, so labels need no LoD there. Here they take their partner's.
        others = (_parts(*item) for item in feed.items())
        fitting = (lod for rows, lod in others if len(lod) == depth and len(rows) == len(array))
        offsets = next(fitting, offsets)
    if len(offsets) != depth:
        raise InvalidValueError(
            f'The feed "{name}" has {len(offsets)} LoD levels, but the program needs {depth}. '
            "Declare it with that lod_level, and make it with create_lod_tensor or a DataFeeder."
        )
    leading = 2 if padded else 1
    rows = math.prod(array.shape[:leading])
    # Fluid's scripts are careless of axes of 1, above all on ids.
    if array.ndim < leading or (rows and _squeezed(array.shape[leading:]) != _squeezed(row_shape)):
        raise InvalidValueError(
            f'The feed "{name}" has shape {list(array.shape)}, but it was declared as {dims}.'
        )
    if padded:
        offsets = [*offsets, np.arange(len(array) + 1) * array.shape[1]]
    array = array.reshape(rows, *row_shape)
    return lr.LoDTensor(array, offsets=offsets) if offsets else array


def to_fluid(result: Any, port: _core.FluidPort) -> Any:
    """A LoDTensor, or a list of them for a tensor array."""
    if isinstance(result, list):
        return [to_fluid(element, port) for element in result]
    _, dims, lod_level, padded = port
    array, offsets = result, []
    if isinstance(result, lr.LoDTensor):
        array, offsets = result.values, result.offsets
    if padded:
        starts = offsets.pop()
        dims = [len(starts) - 1, starts[1] if starts[1:] else 0, *dims[2:]]
    return wrap(array.reshape(dims), offsets[len(offsets) - lod_level :])


def _parts(name: str, value: Any) -> tuple[Array, list[Any]]:
    if isinstance(value, LoDTensor):
        return value._read(), value._lod
    if isinstance(value, lr.LoDTensor):
        return value.values, value.offsets
    return as_numbers(value, f'The feed "{name}"'), []


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
