"""Index arithmetic on the levels of a LoD, in NumPy. Each costs what its result does."""

from collections.abc import Sequence

import numpy as np

from lodrt._data.arrays import Array


def as_offsets(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def common_length(lengths: Array) -> int | None:
    """The length that all sequences have, if they have one. That of no sequences is 0."""
    first = int(lengths[0]) if len(lengths) else 0
    return first if (lengths == first).all() else None


def cut(levels: Sequence[Array], start: int, stop: int) -> tuple[list[Array], slice]:
    """The offsets and the rows of a range of samples."""
    kept = []
    for offsets in levels:
        kept.append(offsets[start : stop + 1] - offsets[start])
        start, stop = offsets[start], offsets[stop]
    return kept, slice(start, stop)


def gather(levels: Sequence[Array], samples: Array) -> tuple[list[Array], Array]:
    """The offsets and the rows of some samples, in any order."""
    kept, entries = [], samples
    for offsets in levels:
        starts = offsets[entries]
        lengths = offsets[entries + 1] - starts
        kept.append(as_offsets(lengths))
        entries = _ranges(starts, lengths)
    return kept, entries


def padded_places(levels: Sequence[Array], sizes: Sequence[int]) -> Array:
    """For sequences of these lengths, where each row lies once the padded axes are made one."""
    places = np.arange(len(levels[0]))
    for lengths, size in zip(levels, sizes, strict=True):
        places = _ranges(places * size, lengths)
    return places


def path(levels: Sequence[Array], entry: int) -> list[int]:
    """The indices that lead to one of the entries beneath sequences of these lengths."""
    inner = []
    for offsets in map(as_offsets, reversed(levels)):
        sequence = int(np.searchsorted(offsets, entry, "right")) - 1
        inner.append(entry - int(offsets[sequence]))
        entry = sequence
    return [entry, *reversed(inner)]


def subscripts(indices: Sequence[int]) -> str:
    return "".join(f"[{i}]" for i in indices)


def _ranges(starts: Array, lengths: Array) -> Array:
    """The starts [7, 2] and the lengths [2, 3] give [7, 8, 2, 3, 4]."""
    offsets = as_offsets(lengths)
    places: Array = np.repeat(starts - offsets[:-1], lengths)
    places += np.arange(len(places))
    return places
