"""Takes Arrow arrays apart into levels and values, and puts them together.

Only this module imports pyarrow, and only once it is handed Arrow data or asked for some.
"""

import dataclasses
import functools
import importlib
import importlib.util
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lodrt._arguments import wrong_type
from lodrt._data.arrays import Array
from lodrt._data.ragged import as_offsets, common_length, path, subscripts
from lodrt._errors import InvalidValueError, MissingPackageError, WrongTypeError


@functools.cache
def pyarrow() -> Any:
    try:
        return importlib.import_module("pyarrow")
    except ModuleNotFoundError as error:
        raise MissingPackageError(
            "Arrow data needs pyarrow. Install it with: pip install pyarrow", name="pyarrow"
        ) from error


def is_arrow(value: object) -> bool:
    """Whether `value` is best read as Arrow data, and not as the NumPy array that it may offer."""
    if not _exports_arrow(value):
        return False
    if hasattr(value, "iloc"):
        # Most of pandas' columns are NumPy's, and would turn each NaN into a null on the way.
        return hasattr(getattr(value, "dtype", None), "pyarrow_dtype")
    if str(getattr(value, "dtype", "")) == "Object":  # Polars would export their addresses.
        return False
    # Polars works without pyarrow, and so do its columns as feeds.
    return not hasattr(value, "__array__") or importlib.util.find_spec("pyarrow") is not None


def has_columns(value: object) -> bool:
    return hasattr(type(value), "columns")


@dataclasses.dataclass
class Unnested:
    """An Arrow column without nulls, as the lengths of its lists and the elements beneath them.

    [[1, 2], [], [3]]  ->  lengths [[2, 0, 1]], elements [1, 2, 3]
    """

    what: str
    samples: int
    lengths: list[Array]  # For each depth of lists, coarsest first.
    sizes: list[int | None]  # For each depth, the length that its type fixes, if any.
    elements: Any  # A ChunkedArray.

    @property
    def has_strings(self) -> bool:
        kind = self.elements.type
        return _is_string(kind) or pyarrow().types.is_dictionary(kind)

    @property
    def ragged_depth(self) -> int:
        """How many depths there are down to the last one whose lists may differ in length."""
        return max((i + 1 for i, size in enumerate(self.sizes) if size is None), default=0)

    def rows(self, depth: int) -> int:
        return int(self.lengths[depth - 1].sum()) if depth else self.samples

    def row_shape(self, depth: int) -> tuple[int, ...]:
        """The lengths of the lists below `depth` levels, which must be one for each depth."""
        shape = []
        for level, lengths in enumerate(self.lengths[depth:], depth):
            size = common_length(lengths) if self.sizes[level] is None else self.sizes[level]
            if size is None:
                odd = int((lengths != lengths[0]).argmax())
                raise InvalidValueError(
                    f"{self._name(level, odd)} has length {lengths[odd]}, but "
                    f"{self._name(level, 0)} has length {lengths[0]}. With lod_level={depth} they "
                    f"lie within rows, which have one shape. Use lod_level={level + 1} or more."
                )
            shape.append(size)
        return tuple(shape)

    def numbers(self) -> Array:
        """The elements in one of our dtypes: a view of them if they are one chunk of one."""
        types, kind = pyarrow().types, self.elements.type
        if types.is_null(kind):  # The type of lists that are all empty.
            return np.zeros(0, np.float32)
        if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
            mend = "Give one of its fields" if types.is_struct(kind) else "Cast it first"
            raise WrongTypeError(
                f"{self.what} holds {kind}, where numbers, bools or strings are needed. {mend}."
            )
        array: Array = _joined(self.elements).to_numpy(zero_copy_only=False)
        if array.dtype == np.uint64 and (misfits := array >= np.uint64(2**63)).any():
            name = self._name(len(self.lengths), int(misfits.argmax()))
            raise InvalidValueError(f"{name} is {array[misfits][0]}, which does not fit int64.")
        return _widened(array)

    def strings(self) -> list[str]:
        chunks = self.elements.chunks
        if pyarrow().types.is_dictionary(self.elements.type):
            chunks = map(_decoded, chunks)
        return [text for chunk in chunks for text in chunk.to_numpy(zero_copy_only=False).tolist()]

    def ids(self) -> tuple[Array, list[str]]:
        """The strings as ids, and their symbols. A dictionary keeps its own where it can."""
        joined = _joined(self.elements).dictionary_encode()
        ids = _widened(joined.indices.to_numpy())
        distinct = joined.dictionary.dictionary_encode()
        if len(distinct.dictionary) < len(distinct):
            ids = distinct.indices.to_numpy()[ids]
        return ids, distinct.dictionary.to_pylist()

    def contiguous(self) -> Any:
        """The column as one array, from which `take` costs what it takes."""
        array = _joined(self.elements)
        for lengths, size in zip(reversed(self.lengths), reversed(self.sizes), strict=True):
            if size is None:
                array = _lists(array, as_offsets(lengths), large=True)
            else:
                array = _fixed_size_lists(array, len(lengths), size)
        return array

    def _name(self, depth: int, entry: int) -> str:
        return self.what + subscripts(path(self.lengths[:depth], entry))


def unnest(value: object, what: str) -> Unnested:
    """Reads only what lies within the column's slice, and copies no elements if it can help it."""
    pa = pyarrow()
    column = _as_chunked(value, what)
    samples = len(column)
    levels: list[Array] = []
    sizes: list[int | None] = []
    while True:
        column = _plain(column)
        kind, chunks = column.type, [chunk for chunk in column.chunks if len(chunk)]
        if column.null_count:
            place = path(levels, column.is_null().index(True).as_py())
            raise InvalidValueError(
                f"{what}{subscripts(place)} is null, and a LoDTensor has no nulls. Fill it in, or "
                f"leave out row {place[0]}."
            )
        if isinstance(kind, pa.FixedShapeTensorType):
            shape, column = _unpack_tensors(kind, chunks)
        elif pa.types.is_fixed_size_list(kind):
            shape, column = [kind.list_size], _flattened(kind, chunks)
        elif _is_list(kind):
            lengths = [_compute().list_value_length(chunk).to_numpy() for chunk in chunks]
            levels.append(np.concatenate([np.zeros(0, np.int64), *lengths]))
            sizes.append(None)
            column = _flattened(kind, chunks)
            continue
        else:
            return Unnested(what, samples, levels, sizes, pa.chunked_array(chunks, kind))
        for axis, size in enumerate(shape):
            count = sum(map(len, chunks)) * math.prod(shape[:axis])
            levels.append(np.broadcast_to(np.int64(size), count))
            sizes.append(size)


def nest(values: Array, levels: Sequence[Array], symbols: list[str] | None, large: bool) -> Any:
    """A list for each level of offsets, around a fixed-size list for each axis of a row."""
    pa = pyarrow()
    array = pa.array(np.require(values, values.dtype.newbyteorder("="), ["C", "A"]).reshape(-1))
    if symbols is not None:
        array = pa.DictionaryArray.from_arrays(array, pa.array(symbols, pa.string()))
    for axis in range(values.ndim - 1, 0, -1):
        array = _fixed_size_lists(array, math.prod(values.shape[:axis]), values.shape[axis])
    for offsets in reversed(levels):
        array = _lists(array, offsets, large)
    return array


def entry_lengths(array: Any) -> Array | None:
    """The length of each list or string of what `Unnested.contiguous` made, if it holds those."""
    pa = pyarrow()
    if pa.types.is_dictionary(array.type):
        lengths = _compute().utf8_length(array.dictionary).take(array.indices)
    elif _is_string(array.type):
        lengths = _compute().utf8_length(array)
    elif pa.types.is_large_list(array.type) or pa.types.is_fixed_size_list(array.type):
        lengths = _compute().list_value_length(array)
    else:
        return None
    return np.asarray(lengths, np.int64)


@functools.cache
def _compute() -> Any:
    return importlib.import_module("pyarrow.compute")


def _exports_arrow(value: object) -> bool:
    return hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__")


def _as_chunked(value: object, what: str) -> Any:
    pa = pyarrow()
    if isinstance(value, pa.ChunkedArray):
        return value
    if isinstance(value, pa.Array):
        return pa.chunked_array([value], value.type)
    if not _exports_arrow(value) and not hasattr(value, "iloc"):
        raise wrong_type(value, what, "an Arrow array, or a column of pandas or Polars")
    if has_columns(value):
        raise WrongTypeError(f'{what} is a whole table. Give one column, such as table["words"].')
    try:
        streams = hasattr(value, "__arrow_c_stream__")
        return pa.chunked_array(value) if streams else _as_chunked(pa.array(value), what)
    except pa.ArrowException as error:
        raise WrongTypeError(f"{what} does not convert to Arrow: {error}") from error


def _is_list(kind: Any) -> bool:
    pa = pyarrow()
    lists = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType)
    return type(kind) in lists  # A map is a kind of list too, but of no use to us.


def _is_string(kind: Any) -> bool:
    types = pyarrow().types
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def _plain(column: Any) -> Any:
    """The column without encodings, but for fixed-shape tensors and dictionaries of strings."""
    pa = pyarrow()
    kind, chunks = column.type, column.chunks
    if isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.FixedShapeTensorType):
        return _plain(pa.chunked_array([chunk.storage for chunk in chunks], kind.storage_type))
    if pa.types.is_run_end_encoded(kind):
        return _plain(_compute().run_end_decode(column))
    # Few of Arrow's functions take string views.
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_dictionary(kind):
        if pa.types.is_string_view(kind.value_type):
            return _plain(column.cast(pa.dictionary(kind.index_type, pa.large_string())))
        # A null in the dictionary matters only if an index points to it.
        if not _is_string(kind.value_type) or any(c.dictionary.null_count for c in chunks):
            return _plain(pa.chunked_array([_decoded(c) for c in chunks], kind.value_type))
    return column


def _joined(column: Any) -> Any:
    """The chunks as one array, which is a copy only if there are several."""
    pa = pyarrow()
    if column.num_chunks == 1:
        return column.chunk(0)
    # Together they may be more than the narrow offsets or indices of one chunk can count.
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(pa.int64(), pa.large_string()))
    elif pa.types.is_string(column.type):
        column = column.cast(pa.large_string())
    return pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)])


def _widened(array: Array) -> Array:
    if array.dtype.kind == "u" or (array.dtype.kind == "i" and array.itemsize < 4):
        return array.astype(np.int64)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _decoded(chunk: Any) -> Any:
    return chunk.dictionary.take(chunk.indices)


def _flattened(kind: Any, chunks: list[Any]) -> Any:
    return pyarrow().chunked_array([chunk.flatten() for chunk in chunks], kind.value_type)


def _unpack_tensors(kind: Any, chunks: list[Any]) -> tuple[list[int], Any]:
    """The shape of fixed-shape tensors and their elements, both in the order that users see."""
    storage = [chunk.storage for chunk in chunks]
    axes = kind.permutation or []
    if axes == sorted(axes):
        return kind.shape, _flattened(kind, storage)
    order = np.arange(math.prod(kind.shape)).reshape(kind.shape).transpose(axes)
    moved = [
        chunk.flatten().take(np.add.outer(np.arange(len(chunk)) * order.size, order).ravel())
        for chunk in storage
    ]
    return list(order.shape), pyarrow().chunked_array(moved, kind.value_type)


def _fixed_size_lists(entries: Any, count: int, size: int) -> Any:
    pa = pyarrow()
    # Unlike from_arrays, this needs not divide by the size, which may be 0.
    return pa.Array.from_buffers(pa.list_(entries.type, size), count, [None], children=[entries])


def _lists(entries: Any, offsets: Array, large: bool) -> Any:
    pa = pyarrow()
    if large:
        return pa.LargeListArray.from_arrays(pa.array(offsets), entries)
    if offsets[-1] >= 2**31:
        raise InvalidValueError(
            f"to_arrow: a level has {offsets[-1]} entries, which is more than the 32-bit offsets "
            "of a list can count. Use large=True."
        )
    return pa.ListArray.from_arrays(pa.array(offsets.astype(np.int32)), entries)
