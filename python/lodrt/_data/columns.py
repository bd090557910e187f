"""Turns the whole value of a feed key into one that the extension reads."""

from typing import Any

from lodrt import _core
from lodrt._data.arrays import simplify
from lodrt._data.arrow import Unnested, has_columns, is_arrow, unnest
from lodrt._data.ragged import common_length
from lodrt._data.tables import TableColumn
from lodrt._data.tensor import LoDTensor


def simplify_column(value: object, key: str, layouts: list[tuple[int, list[int]]]) -> object:
    """The extension calls this with the depth and the row shape of each input that reads `key`."""
    if isinstance(value, TableColumn):
        value = value.value()
    if isinstance(value, LoDTensor):
        return value
    if not is_arrow(value) or has_columns(value):  # Under one key, a table stands for a matrix.
        return simplify(value)
    column = unnest(value, key)
    depth, shape = layouts[0]
    # In lists, the extension looks up strings, and finds the path of whatever does not fit.
    if column.has_strings:
        return _as_lists(column, column.strings())
    if layouts.count(layouts[0]) < len(layouts) or not _fits(column, depth, shape):
        return _as_lists(column, column.numbers().tolist())
    return LoDTensor(column.numbers().reshape(column.rows(depth), *shape), column.lengths[:depth])


def _fits(column: Unnested, depth: int, shape: list[int]) -> bool:
    return len(column.lengths) == depth + len(shape) and all(
        not len(lengths) or common_length(lengths) == size
        for lengths, size in zip(column.lengths[depth:], shape, strict=True)
    )


def _as_lists(column: Unnested, elements: list[Any]) -> list[Any]:
    return _core.LoD.read(column.lengths, len(elements), False).nest(elements)
