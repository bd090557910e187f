"""The values that go into a run and come out of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from lodrt import _core
from lodrt._arguments import as_bool, as_int, as_list, wrong_type
from lodrt._data import arrow, ragged
from lodrt._data.arrays import Array, as_array, as_dtype, as_numbers, convert
from lodrt._data.display import abridged_rows, html_table, sample_text
from lodrt._data.padded import pad, unpad
from lodrt._errors import InvalidValueError, OutOfRangeError, WrongTypeError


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

    An index picks samples. A slice, a list of integers or a mask gives a LoDTensor. An integer
    gives one sample, with an array for each innermost sequence. An integer or a slice of step 1
    copies no rows.

    >>> t[[2, 0]].tolist()
    [[[4]], [[1, 2], [3]]]
    >>> list(t)
    [[array([1, 2]), array([3])], [], [array([4])]]

    Where the sequences of each level have one length, `t.to_padded()` is a view with an axis for
    each level. A tensor can be pickled, with its symbols.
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

    @staticmethod
    def from_arrow(column: object, *, lod_level: int | None = None) -> LoDTensor:
        """Reads an Arrow array, chunked or not, or a column of pandas or Polars. Needs pyarrow.

        Each depth of lists is a level, but fixed-size lists and fixed-shape tensors at the bottom
        are the shape of a row. With `lod_level`, all that lies below so many levels is a row.
        Strings become ids, with symbols. A null is an error that names its row.

        The tensor shares the values, read-only, if they lie in one chunk and are float32, float64,
        int32 or int64. Other integers become int64, and float16 becomes float32.

        >>> import pyarrow as pa
        >>> points = pa.array([[[1, 2], [3, 4]], [], [[5, 6]]])
        >>> lr.LoDTensor.from_arrow(points).lengths
        [[2, 0, 1], [2, 2, 2]]
        >>> t = lr.LoDTensor.from_arrow(points[1:], lod_level=1)
        >>> t.lengths, t.values
        ([[0, 1]], array([[5, 6]]))
        """
        parts = arrow.unnest(column, "from_arrow: column")
        depth = parts.ragged_depth
        if lod_level is not None:
            depth = as_int(lod_level, "from_arrow: lod_level", 0)
        if depth > len(parts.lengths):
            raise InvalidValueError(
                f"from_arrow: lod_level is {depth}, but the column's lists are nested only "
                f"{len(parts.lengths)} deep."
            )
        shape = (parts.rows(depth), *parts.row_shape(depth))
        values, symbols = parts.ids() if parts.has_strings else (parts.numbers(), [])
        lod = _core.LoD.read(parts.lengths[:depth], shape[0], False)
        return _assemble(values.reshape(shape), lod, _core.Vocabulary(symbols) if symbols else None)

    @staticmethod
    def from_padded(padded: npt.ArrayLike, lengths: npt.ArrayLike) -> LoDTensor:
        """Takes the start of each sequence from an array of the shape (samples, length, *row).

        `lengths` has an integer for each sample. For nested sequences it has a list for each
        level, as `LoDTensor.lengths` does, and `padded` has an axis for each. The rows are copied,
        unless `padded` is contiguous and has no padding.

        >>> lr.LoDTensor.from_padded([[1, 2, 0], [0, 0, 0], [3, 0, 0]], [2, 0, 1]).tolist()
        [[1, 2], [], [3]]
        """
        array = as_array(padded, "from_padded: padded", "from_padded: the dtype of padded")
        if lengths is None or getattr(lengths, "dtype", None) == np.bool_:
            raise wrong_type(lengths, "from_padded: lengths", "a list of integers")
        levels = _as_levels(lengths, "lengths") or [np.zeros(0, np.int64)]
        lod = _core.LoD.read(levels, max(int(levels[-1].sum()), 0), False)
        return _assemble(unpad(array, levels), lod, None)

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

    def to_arrow(self, *, large: bool = True) -> Any:
        """A pyarrow array with a large list for each level, or without `large` a plain list.

        Each axis of a row is a fixed-size list, and ids with symbols are a dictionary. The array
        shares the tensor's values, unless they are bools or not contiguous.

        >>> t = lr.lod_tensor([[[1, 2]], []])
        >>> print(t.to_arrow().type)
        large_list<item: fixed_size_list<item: float>[2]>
        >>> t.to_arrow().to_pylist()
        [[[1.0, 2.0]], []]
        """
        large = as_bool(large, "to_arrow: large")
        if self._symbols is None:
            return arrow.nest(self._values, self._levels(), None, large)
        if self._values.size:  # A result's ids can be changed, and this checks them.
            self._symbols.spell([int(self._values.min()), int(self._values.max())])
        return arrow.nest(self._values, self._levels(), self._symbols.symbols(), large)

    def to_padded(
        self, *, length: int | Sequence[int] | None = None, fill: float | str = 0
    ) -> Array:
        """An array with an axis for the samples, one for each level, and then those of a row.

        Each level is as long as its longest sequence, or as `length` says; a longer sequence is an
        error. `fill` takes the places past the ends, and may be one of the tensor's symbols.
        Symbols appear as their ids. If nothing needs filling, the array is a view of the tensor.

        >>> t = lr.lod_tensor([[1, 2], [], [3]], 1, "int64")
        >>> t.to_padded(fill=-1).tolist()
        [[1, 2], [-1, -1], [3, -1]]
        >>> lr.LoDTensor.from_padded(t.to_padded(length=8), t.lengths).tolist()
        [[1, 2], [], [3]]
        """
        if isinstance(fill, str) and self._symbols is not None:
            found = self._symbols.find(fill.encode(errors="surrogatepass"))
            if found is None:
                raise InvalidValueError(f"to_padded: fill is {fill!r}, which is not a symbol.")
            fill = found
        if as_numbers(fill, "to_padded: fill", "a number").ndim:
            raise wrong_type(fill, "to_padded: fill", "a number")
        filler = convert(fill, self._values.dtype.name, "to_padded: fill")
        return pad(self._values, [*map(np.diff, self._levels())], length, filler)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if dtype is None or np.dtype(dtype) == object:
            # To NumPy it is one object, whatever its lengths, so np.array(results) holds tensors.
            box = np.empty((), object)
            box[()] = self
            return box
        raise WrongTypeError("A LoDTensor is not an array. Use its values, or its to_padded().")

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        """Lets pyarrow, Polars and others take the tensor as a column."""
        return self.to_arrow().__arrow_c_array__(requested_schema)

    def __getitem__(self, index: int | slice | Sequence[int] | Array) -> Any:
        samples = _as_samples(index, len(self))
        if isinstance(samples, int):
            return self._sample(self._levels(), samples)
        levels, rows = (
            ragged.cut(self._levels(), samples.start, samples.start + len(samples))
            if isinstance(samples, range)
            else ragged.gather(self._levels(), samples)
        )
        values = self._values[rows]
        return _assemble(values, _core.LoD.read(levels, len(values), True), self._symbols)

    def __iter__(self) -> Iterator[Any]:
        levels = self._levels()
        return (self._sample(levels, i) for i in range(len(self)))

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

    def _levels(self) -> list[Array]:
        """The offsets, as views."""
        return [self._lod.offset_array(level) for level in range(self.lod_level)]

    def _sample(self, levels: list[Array], entry: int) -> Any:
        """An entry of the first of `levels`, which are the finest ones."""
        if not levels:
            return self._shown(self._values[entry, ...])[()]
        start, stop = levels[0][entry], levels[0][entry + 1]
        if len(levels) == 1:
            return self._shown(self._values[start:stop])
        return [self._sample(levels[1:], i) for i in range(start, stop)]

    def _shown(self, values: Array) -> Array:
        """Some of the values as a result without levels has them: as strings, given symbols."""
        return values if self._symbols is None else as_strings(values, self._symbols)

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
        return _unpickle, (self._values, self._levels(), symbols)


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

    def __reduce__(self) -> tuple[Any, ...]:
        return RankTable, (self._items,)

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
    if hasattr(value, "__array__"):
        value = np.asarray(value)
    levels = [] if value is None else as_list(value, f"LoDTensor: {what}", expected)
    if levels and isinstance(levels[0], int | np.integer):
        levels = [levels]
    arrays = [convert(level, "int64", f"{what}[{i}]") for i, level in enumerate(levels)]
    if any(array.ndim != 1 for array in arrays):
        raise InvalidValueError(f"LoDTensor: {what} must be {expected}.")
    return arrays


def _as_samples(index: object, count: int) -> int | range | Array:
    """The places that an index picks, none of them negative. A range has the step 1."""
    what, expected = (
        "The index into a LoDTensor",
        "an integer, a slice, a list of integers or a mask",
    )
    if isinstance(index, slice):
        try:
            places = range(count)[index]
        except (TypeError, ValueError):
            raise wrong_type(index, what, "a slice of integers, with a step other than 0") from None
        return places if places.step == 1 else np.fromiter(places, np.int64, len(places))
    if isinstance(index, tuple):
        raise WrongTypeError(f"{what} picks samples alone. Write t[i][j] for t[i, j].")
    picks = as_numbers(index, what, expected)
    if picks.dtype == bool and picks.ndim == 1:
        if len(picks) != count:
            raise OutOfRangeError(f"The mask has {len(picks)} entries, for {count} samples.")
        return np.flatnonzero(picks)
    if picks.ndim > 1 or (picks.size and picks.dtype.kind not in "iu"):
        raise wrong_type(index, what, expected)
    if (misfits := (picks < -count) | (picks >= count)).any():
        raise OutOfRangeError(f"There is no sample {picks[misfits][0]} in a LoDTensor of {count}.")
    return picks.astype(np.int64) % max(count, 1) if picks.ndim else int(picks) % count


def _assemble(values: Array, lod: _core.LoD, symbols: _core.Vocabulary | None) -> LoDTensor:
    tensor = LoDTensor.__new__(LoDTensor)
    _core.Tensor.__init__(tensor, values, lod, symbols)
    return tensor


def _unpickle(values: Array, offsets: list[npt.ArrayLike], symbols: list[str] | None) -> LoDTensor:
    """Pickles name this function, so it keeps its name and its arguments for good."""
    lod = LoDTensor(values, offsets=offsets)._lod
    return _assemble(values, lod, None if symbols is None else _core.Vocabulary(symbols))


def _spell(ids: Array, symbols: _core.Vocabulary) -> Array:
    return np.array(symbols.spell(ids.ravel().tolist()), dtype=object).reshape(ids.shape)
