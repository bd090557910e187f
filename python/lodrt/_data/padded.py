"""Moves rows into and out of arrays that have an axis for each level."""

import math
from collections.abc import Sequence

import numpy as np

from lodrt._arguments import as_ints
from lodrt._data.arrays import Array
from lodrt._data.ragged import padded_places, path, subscripts
from lodrt._errors import InvalidValueError, OutOfMemoryError


def pad(values: Array, levels: Sequence[Array], length: object, fill: Array) -> Array:
    """`levels` are lengths. Where no place needs `fill`, the result is a view of `values`."""
    if length is None:
        sizes = tuple(int(lengths.max(initial=0)) for lengths in levels)
    elif len(sizes := as_ints(length, "to_padded: length")) != len(levels):
        raise InvalidValueError(
            f"to_padded: length is {list(sizes)}, but the lod_level is {len(levels)}. Give one "
            "length for each level."
        )
    if min(sizes, default=0) < 0:
        raise InvalidValueError(f"to_padded: length is {list(sizes)}, but none may be negative.")
    _require_room(levels, sizes, "to_padded", "Give a greater length, or none for the longest.")
    outer, row = (len(levels[0]) if levels else len(values), *sizes), values.shape[1:]
    try:
        if math.prod(outer) == len(values):
            return values.reshape(*outer, *row)
        padded = np.full((math.prod(outer), *row), fill, values.dtype)
        padded[padded_places(levels, sizes)] = values
        return padded.reshape(*outer, *row)
    except (MemoryError, ValueError):  # The second is NumPy's for a size past any memory.
        raise OutOfMemoryError(
            f"to_padded: there is no memory for an array of shape {(*outer, *row)}."
        ) from None


def unpad(padded: Array, levels: Sequence[Array]) -> Array:
    """`levels` are valid lengths. Where they leave nothing out, the rows are a view if they can."""
    outer, row = padded.shape[: 1 + len(levels)], padded.shape[1 + len(levels) :]
    if len(outer) <= len(levels) or len(levels[0]) != len(padded):
        raise InvalidValueError(
            f"from_padded: lengths has {len(levels[0])} samples and a lod_level of {len(levels)}, "
            f"but padded has the shape {padded.shape}. Its first axis must be the samples, and "
            "then one axis each level."
        )
    _require_room(levels, outer[1:], "from_padded", f"The shape of padded is {padded.shape}.")
    if math.prod(outer) == levels[-1].sum():
        return padded.reshape(math.prod(outer), *row)
    rows: Array = padded[np.unravel_index(padded_places(levels, outer[1:]), outer)]
    return rows


def _require_room(levels: Sequence[Array], sizes: Sequence[int], function: str, mend: str) -> None:
    for level, (lengths, size) in enumerate(zip(levels, sizes, strict=True)):
        if lengths.max(initial=0) > size:
            first = int((lengths > size).argmax())
            raise InvalidValueError(
                f"{function}: the sequence {subscripts(path(levels[:level], first))} has length "
                f"{lengths[first]}, but there is room for {size}. {mend}"
            )
