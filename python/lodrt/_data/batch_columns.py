"""The columns of a data set, each held so that a batch costs only what is in it."""

from collections.abc import Sized
from typing import Any, Protocol, TypeAlias

import numpy as np

from lodrt._arguments import as_list, wrong_type
from lodrt._data import arrow
from lodrt._data.arrays import Array
from lodrt._data.tensor import LoDTensor


class _ArrowArray(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...
    def take(self, indices: Array, /) -> object: ...


# One entry for each sample.
Column: TypeAlias = list[Any] | Array | LoDTensor | _ArrowArray

_SEQUENCE = "a sequence (by= names the column whose tokens count)"


def as_column(value: object, what: str) -> Column:
    if isinstance(value, np.ndarray) and value.ndim:
        return value
    if isinstance(value, LoDTensor):
        if value.lod_level:
            return value
        return value.values if value._symbols is None else value.tolist()
    if arrow.is_arrow(value):
        column: _ArrowArray = arrow.unnest(value, what).contiguous()
        return column
    return as_list(value, what, "a list, an array or a LoDTensor, with an entry for each sample")


def take(column: Column, samples: Array) -> object:
    if isinstance(column, list):
        return [column[i] for i in samples.tolist()]
    return column[samples] if isinstance(column, np.ndarray | LoDTensor) else column.take(samples)


def as_entries(taken: Any) -> list[Any] | Array:
    """What `take` gave, in a form that users may change."""
    if isinstance(taken, list | np.ndarray):
        return taken
    if isinstance(taken, LoDTensor):
        return list(taken) if taken._symbols is None else taken.tolist()
    entries: list[Any] = taken.to_pylist()
    return entries


def count_tokens(column: Column, what: str) -> Array:
    """The length of each entry, and at least 1."""
    lengths: Array | None
    if isinstance(column, LoDTensor):
        lengths = np.diff(column._levels()[0])
    elif isinstance(column, list | np.ndarray) or not len(column):
        lengths = np.array([_length(column[i], what, i) for i in range(len(column))], np.int64)
    elif (lengths := arrow.entry_lengths(column)) is None:
        raise wrong_type(column[0].as_py(), f"{what}[0]", _SEQUENCE)
    return np.maximum(lengths, 1)


def _length(entry: object, what: str, sample: int) -> int:
    if not isinstance(entry, Sized) or getattr(entry, "ndim", 1) == 0:
        raise wrong_type(entry, f"{what}[{sample}]", _SEQUENCE)
    return len(entry)
