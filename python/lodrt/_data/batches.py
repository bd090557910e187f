"""Cuts a data set into feeds."""

import functools
import itertools
import zlib
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any, NoReturn

import numpy as np

from lodrt._arguments import as_bool, as_int, as_list, as_text, wrong_type
from lodrt._data.arrays import Array
from lodrt._data.batch_columns import Column, as_column, as_entries, count_tokens, take
from lodrt._data.tables import AnyTable, Table, as_table
from lodrt._errors import InvalidValueError, MissingKeyError, WrongTypeError


class Batches:
    """A data set, and a rule that cuts it into feeds anew for each epoch.

    `data` is a dict from feed keys to columns, each of which is anything that a run can be fed, a
    list with one dict for each sample, or a table of Arrow, pandas or Polars. A table may have
    columns that no input reads, and those are never touched.

    A batch has at most `size` samples and `max_tokens` tokens; give either or both. A sample's
    tokens are the length of its entry in the column `by`, the first by default, and at least 1. A
    sample over the budget is a batch of its own.

    Each epoch has every sample once, in an order that depends on `seed` and the epoch's number
    alone. As nothing is padded, samples are not grouped by length.

    >>> data = {"word": ["a", "cat", "", "chased", "it"], "label": [0, 1, 0, 2, 3]}
    >>> batches = lr.Batches(data, max_tokens=5, shuffle=False)
    >>> for feed in batches.epoch(0):
    ...     print(feed)
    {'word': ['a', 'cat', ''], 'label': [0, 1, 0]}
    {'word': ['chased'], 'label': [2]}
    {'word': ['it'], 'label': [3]}
    >>> batches.count(epochs=10)
    30
    """

    def __init__(
        self,
        data: Mapping[str, Any] | Sequence[Mapping[str, Any]] | AnyTable,
        *,
        size: int | None = None,
        max_tokens: int | None = None,
        by: str | None = None,
        shuffle: bool = True,
        seed: int = 0,
    ) -> None:
        self._table: Table | None = None
        self._columns: dict[str, Column] = {}  # Of a table, those that have been read.
        if not isinstance(data, Mapping) and (found := as_table(data, "Batches: data")):
            self._table, self._samples = found
        else:
            self._columns = _as_columns(data)
            self._samples = len(next(iter(self._columns.values()), ()))
        if size is None and max_tokens is None:
            raise InvalidValueError("Batches: give size=, max_tokens= or both.")
        if by is not None and max_tokens is None:
            raise InvalidValueError(
                "Batches: by names the column for max_tokens, so give that too."
            )
        self._size = self._samples if size is None else as_int(size, "Batches: size", 1)
        if max_tokens is None:
            self._max_tokens, self._tokens = self._samples, np.ones(self._samples, np.int64)
        else:
            self._max_tokens = as_int(max_tokens, "Batches: max_tokens", 1)
            self._tokens = self._count_tokens(by)
        seed = as_int(seed, "Batches: seed")
        self._seed = seed if as_bool(shuffle, "Batches: shuffle") else None

    def epoch(self, number: int) -> Iterator[MutableMapping[str, Any]]:
        """The feeds of one epoch, from 0. But for a table's, each column is a list or an array."""
        feeds = map(self._feed, self._cut(as_int(number, "Batches.epoch: number", 0)))
        if self._table is not None:
            return feeds
        return ({key: as_entries(value) for key, value in feed.items()} for feed in feeds)

    def count(self, epochs: int = 1) -> int:
        """How many batches the first `epochs` epochs have in all: the `steps` of a schedule."""
        return sum(len(self._cut(n)) for n in range(as_int(epochs, "Batches.count: epochs", 0)))

    def __iter__(self) -> NoReturn:
        raise WrongTypeError(
            "Batches has another order in each epoch, so iterate over batches.epoch(number)."
        )

    def _cut(self, epoch: int) -> list[Array]:
        """The samples of each batch."""
        order = np.arange(self._samples)
        if self._seed is not None:
            # Unlike its newer generators, NumPy promises never to change this one's draws.
            key = np.array([self._seed, epoch], "<i8").view("<u4")
            np.random.RandomState(key).shuffle(order)
        before = np.concatenate([[0], np.cumsum(self._tokens[order])])
        budget = min(self._max_tokens, before[-1])
        # For a batch that starts at each place, the furthest end that the budget allows.
        ends = (np.searchsorted(before, before + budget, "right") - 1).tolist()
        cuts = [0]
        while (start := cuts[-1]) < self._samples:
            cuts.append(max(start + 1, min(ends[start], start + self._size)))
        return [order[start:end] for start, end in itertools.pairwise(cuts)]

    def _feed(self, samples: Array) -> MutableMapping[str, Any]:
        if self._table is None:
            return {key: take(column, samples) for key, column in self._columns.items()}
        return Table.of(self._table, functools.partial(self._take, samples))

    def _take(self, samples: Array, key: str) -> object:
        return take(self._column(key), samples)

    def _column(self, key: str) -> Column:
        if self._table is not None and key not in self._columns:
            self._columns[key] = as_column(self._table[key], f'Batches: data["{key}"]')
        return self._columns[key]

    def _count_tokens(self, by: str | None) -> Array:
        keys = list(self._columns if self._table is None else self._table)
        if not keys:
            return np.ones(self._samples, np.int64)
        key = keys[0] if by is None else as_text(by, "Batches: by")
        if key not in keys:
            raise MissingKeyError(f'Batches: by is "{key}", but the columns are {keys}.')
        return count_tokens(self._column(key), f'Batches: data["{key}"]')

    def _identity(self) -> dict[str, int | None]:
        """All that decides which samples make up each batch."""
        return {
            "number of samples": self._samples,
            "size": self._size,
            "max_tokens": self._max_tokens,
            "seed": self._seed,
            "lengths of the samples": zlib.crc32(self._tokens.astype("<i8").tobytes()),
        }


def _as_columns(data: object) -> dict[str, Column]:
    if not isinstance(data, Mapping):
        expected = "a dict of columns, a list of dicts or a table"
        data = _transpose(as_list(data, "Batches: data", expected))
    columns = {
        as_text(key, "Batches: a key of data"): as_column(column, f'Batches: data["{key}"]')
        for key, column in data.items()
    }
    for (key, column), (next_key, next_column) in itertools.pairwise(columns.items()):
        if len(column) != len(next_column):
            raise InvalidValueError(
                f'Batches: the column "{key}" has {len(column)} samples and "{next_key}" has '
                f"{len(next_column)}. All columns need equally many."
            )
    return columns


def _transpose(samples: list[Any]) -> dict[Any, list[Any]]:
    for i, sample in enumerate(samples):
        if not isinstance(sample, Mapping):
            raise wrong_type(sample, f"Batches: data[{i}]", "a dict from feed keys to values")
        if sample.keys() != samples[0].keys():
            raise MissingKeyError(
                f"Batches: data[{i}] has the keys {list(sample)}, and data[0] has "
                f"{list(samples[0])}. All samples need the same ones."
            )
    return {key: [sample[key] for sample in samples] for key in (samples[0] if samples else ())}
