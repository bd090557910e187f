"""Tables as feeds: columns that cost nothing, and may hold anything, until an input reads them."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, Protocol

from lodrt._arguments import wrong_type
from lodrt._data.arrow import has_columns, is_arrow, pyarrow
from lodrt._errors import Error, InvalidValueError, WrongTypeError


class AnyTable(Protocol):
    """A table of Arrow, pandas, Polars or another library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


@dataclasses.dataclass(frozen=True)
class TableColumn:
    """A column that is made when it is asked for. In a feed, it is no error if nothing reads it."""

    read: Callable[[str], Any]
    name: str

    def value(self) -> Any:
        return self.read(self.name)

    def __repr__(self) -> str:
        return "<column>"

    def __reduce__(self) -> tuple[Any, ...]:
        # What makes the column of one batch holds the whole data set.
        try:
            return TableColumn, ({self.name: self.value()}.get, self.name)
        except Error as error:
            return TableColumn, (functools.partial(_raise, error), self.name)


def _raise(error: Error, name: str) -> NoReturn:
    raise error


class Table(collections.UserDict[str, Any]):
    """A dict that shows the value of each TableColumn that it holds."""

    @classmethod
    def of(cls, names: Iterable[str], read: Callable[[str], Any]) -> "Table":
        return cls({name: TableColumn(read, name) for name in names})

    def copy(self) -> "Table":
        return Table(self.data)

    def __getitem__(self, key: str) -> Any:
        entry = self.data[key]
        return entry.value() if isinstance(entry, TableColumn) else entry


def as_table(value: Any, what: str) -> tuple[Table, int] | None:
    """The columns and the number of rows, if `value` is a table of Arrow, pandas or Polars."""
    if hasattr(value, "iloc") and has_columns(value):
        table, names = value, list(value.columns)
    elif is_arrow(value):
        table = _as_arrow_table(value, what)
        names = table.column_names
    else:
        return None
    read = functools.partial(_read_column, table, names, what)
    return Table.of((name for name in names if isinstance(name, str)), read), len(table)


def as_feed(value: object, what: str) -> dict[Any, Any]:
    """A feed of any kind, as the dict that the extension reads."""
    if isinstance(value, Mapping):
        return dict(value.data if isinstance(value, Table) else value)
    found = as_table(value, what)
    if found is None:
        raise wrong_type(value, what, "a dict from names to values, or a table")
    return found[0].data


def _as_arrow_table(value: object, what: str) -> Any:
    pa = pyarrow()
    if isinstance(value, pa.Table | pa.RecordBatch):
        return value
    try:
        return pa.table(value)
    except (pa.ArrowInvalid, TypeError) as error:
        raise WrongTypeError(
            f'{what} is not a table. Give each column its key, as in {{"x": column}}.'
        ) from error


def _read_column(table: Any, names: list[Any], what: str, name: str) -> Any:
    if names.count(name) > 1:
        raise InvalidValueError(f'{what} has {names.count(name)} columns named "{name}". Keep one.')
    return table[name]
