"""The values that go into a run and come out of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from lodrt import _core
from lodrt._arguments import as_int, as_list
from lodrt._arrays import Array, as_array, as_dtype, convert
from lodrt._display import abridged_rows, html_table, sample_text
from lodrt._errors import InvalidValueError, OutOfRangeError


class LoDTensor(_core.Tensor):
    """Rows of one shape, grouped into sequences to any depth, with no padding.

    Give the grouping as `lengths` or as `offsets`, with one list for each level, coarsest first.
    Each level counts the entries of the next, and the last counts rows. The tensor shares the
    memory of an array that it is given.

    >>> t = lr.LoDTensor([1, 2, 3, 4], lengths=[[2, 0, 1], [2, 1, 1]])
    >>> t.offsets
    [[0, 2, 2, 3], [0, 2, 3, 4]]
    >>> t.tolist()
    [[[1, 2], [3]], [], [[4]]]
    >>> print(t)
    LoDTensor: 3 samples, 2 levels, int64 values of shape (4,)
    0: [[1, 2], [3]]
    1: []
    2: [[4]]
    """

    __slots__ = ()

    def __init__(
        self,
        values: npt.ArrayLike,
        lengths: Sequence[npt.ArrayLike] | Array | None = None,
        offsets: Sequence[npt.ArrayLike] | Array | None = None,
    ) -> None:
        array = as_array(values, "LoDTensor: values", "LoDTensor: the dtype of values")
        if array.ndim == 0:
            raise InvalidValueError("LoDTensor: values is one number. Give an array of rows.")
        if offsets is None:
            lod = _core.LoD.read(lengths, len(array), False)
        elif lengths is None:
            lod = _core.LoD.read(offsets, len(array), True)
        else:
            raise InvalidValueError("LoDTensor: give lengths or offsets, not both.")
        _core.Tensor.__init__(self, array.view(), lod, None)

    @property
    def values(self) -> Array:
        """All rows, as a view of the tensor's memory. Symbols appear as their ids."""
        return self._values.view()

    @property
    def lod_level(self) -> int:
        """The number of levels."""
        return self._lod.depth

    @property
    def offsets(self) -> list[list[int]]:
        """For each level, where each sequence starts and where the last one ends. A copy."""
        return [self._lod.offsets(level) for level in range(self.lod_level)]

    @property
    def lengths(self) -> list[list[int]]:
        """For each level, the length of each sequence. A copy."""
        return [self._lod.lengths(level) for level in range(self.lod_level)]

    def tolist(self) -> list[Any]:
        """The samples as nested lists. They hold strings if the tensor has symbols."""
        values, symbols = self._values, self._symbols
        if symbols is None:
            return self._lod.nest(values.tolist())
        flat = values.ndim == 1
        return self._lod.nest(
            symbols.spell(values.tolist()) if flat else _spell(values, symbols).tolist()
        )

    def __len__(self) -> int:
        """The number of samples."""
        return self._lod.samples if self.lod_level else len(self._values)

    def __repr__(self) -> str:
        return f"LoDTensor({self._values!r}, lengths={self._lod})"

    def __str__(self) -> str:
        lines = (f"{row[0]}: {row[-1]}" if row[1:] else "..." for row in self._shown_samples())
        return "\n".join([self._summary(), *lines])

    def _repr_html_(self) -> str:
        return html_table(self._summary(), ("sample", "length", "values"), self._shown_samples())

    def _summary(self) -> str:
        samples, levels = len(self), self.lod_level
        return (
            f"LoDTensor: {samples} sample{'s' * (samples != 1)}, "
            f"{levels} level{'s' * (levels != 1)}, "
            f"{self._values.dtype} values of shape {self._values.shape}"
        )

    def _shown_samples(self) -> list[tuple[object, ...]]:
        offsets, symbols = self.offsets, self._symbols

        def row(i: int) -> Array:
            values = self._values[i, ...]
            return values if symbols is None else _spell(values, symbols)

        def describe(i: int) -> tuple[object, ...]:
            length = offsets[0][i + 1] - offsets[0][i] if offsets else ""
            return length, sample_text(offsets, i, row)

        return abridged_rows(len(self), describe)

    def __reduce__(self) -> tuple[Any, ...]:
        symbols = None if self._symbols is None else self._symbols.symbols()
        return _unpickle, (self._values, self.offsets, symbols)


_core.set_tensor_class(LoDTensor)


def lod_tensor(
    nested: Sequence[Any] | Array, lod_level: int = 1, dtype: npt.DTypeLike = "float32"
) -> LoDTensor:
    """Packs nested lists or arrays into a LoDTensor, and copies the data.

    The outermost list holds the samples, the next `lod_level` depths are sequences, and whatever
    lies beneath them is a row.

    >>> t = lr.lod_tensor([[[1, 2], [3, 4]], [], [[5, 6]]], 1, "int64")
    >>> t.lengths, t.values.shape
    ([[2, 0, 1]], (3, 2))
    """
    depth = as_int(lod_level, "lod_tensor: lod_level", 0)
    name = as_dtype(dtype, "lod_tensor: dtype")
    if depth > _core.MAX_DEPTH:
        raise InvalidValueError(
            f"lod_tensor: lod_level is {depth}, and the limit is {_core.MAX_DEPTH}."
        )
    values, lod = _core.pack(nested, name, _row_shape(nested, 1 + depth) or (), depth)
    return _assemble(values, lod, None)


class RankTable:
    """The `(index, length)` pairs of one level's sequences: longest first, ties in input order.

    `lod_rank_table` makes it.
    """

    __slots__ = ("_items",)

    def __init__(self, items: Array) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(*self._items.T.tolist(), strict=True)

    def __getitem__(self, rank: int) -> tuple[int, int]:
        if not -len(self) <= as_int(rank, "The index into a rank table") < len(self):
            raise OutOfRangeError(f"There is no entry {rank} in a rank table of {len(self)}.")
        index, length = self._items[rank].tolist()
        return index, length

    def __repr__(self) -> str:
        shown = [str(item) for item in RankTable(self._items[:16])]
        if len(shown) < len(self):
            shown.append("...")
        return f"RankTable([{', '.join(shown)}])"

    def _repr_html_(self) -> str:
        rows = abridged_rows(len(self), self.__getitem__)
        return html_table(f"RankTable of {len(self)}", ("rank", "index", "length"), rows)


def as_strings(ids: Array, symbols: _core.Vocabulary) -> Array:
    """The extension calls this for a result that has symbols and no LoD."""
    return _spell(ids, symbols).astype(str)


def _row_shape(value: object, lists: int) -> tuple[int, ...] | None:
    """The shape of the first row that lies `lists` deep, if there is one."""
    if isinstance(value, np.ndarray):
        if value.dtype != object:
            return value.shape[lists:] if value.size or value.ndim > lists else None
        value = value.tolist()
    if not isinstance(value, list | tuple | range) or lists < -_core.MAX_RANK:
        return () if lists <= 0 else None
    if lists <= 0:
        return (len(value), *(_row_shape(value[0], lists - 1) or ())) if value else (0,)
    shapes = (_row_shape(item, lists - 1) for item in value)
    return next((shape for shape in shapes if shape is not None), None)


def _as_levels(value: object, what: str) -> list[Array]:
    """The extension calls this for the levels that it does not read itself."""
    expected = "one list of integers for each level, such as [[2, 0, 1]]"
    levels = [] if value is None else as_list(value, f"LoDTensor: {what}", expected)
    if levels and isinstance(levels[0], int | np.integer):
        levels = [levels]
    arrays = [convert(level, "int64", f"{what}[{i}]") for i, level in enumerate(levels)]
    if any(array.ndim != 1 for array in arrays):
        raise InvalidValueError(f"LoDTensor: {what} must be {expected}.")
    return arrays


def _assemble(values: Array, lod: _core.LoD, symbols: _core.Vocabulary | None) -> LoDTensor:
    tensor = LoDTensor.__new__(LoDTensor)
    _core.Tensor.__init__(tensor, values, lod, symbols)
    return tensor


def _unpickle(values: Array, offsets: list[list[int]], symbols: list[str] | None) -> LoDTensor:
    lod = LoDTensor(values, offsets=offsets)._lod
    return _assemble(values, lod, None if symbols is None else _core.Vocabulary(symbols))


def _spell(ids: Array, symbols: _core.Vocabulary) -> Array:
    return np.array(symbols.spell(ids.ravel().tolist()), dtype=object).reshape(ids.shape)
