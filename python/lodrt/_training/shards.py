"""Cuts a batch among the ranks, by tokens.

A shard is a slice of the batch, so the shards in the ranks' order are the batch again. Each
sample then has the place, and so the dropout mask, that it would have in one process.
"""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

import numpy as np

from lodrt import _core
from lodrt._arguments import as_text
from lodrt._data.arrays import Array
from lodrt._data.batch_columns import Column, as_column, count_tokens, take
from lodrt._data.batches import Batches
from lodrt._data.tables import Table, TableColumn, as_feed
from lodrt._errors import InvalidValueError, MissingKeyError, WrongTypeError
from lodrt._graph.program import Program
from lodrt._runtime.ranks import Ranks


def shard_slice(tokens: Array, rank: int, size: int) -> slice:
    """Each end is the edge of a sample that is nearest to where equal shares would end."""
    before = np.concatenate([[0], np.cumsum(tokens)])
    start, end = (np.abs(before * size - before[-1] * edge).argmin() for edge in (rank, rank + 1))
    return slice(start, end)


def shard_feeds(
    batches: Batches, program: Program, ranks: Ranks
) -> Callable[[Array], MutableMapping[str, Any]]:
    """From the samples of a batch to this rank's feed."""
    if ranks.size == 1:
        return batches._feed
    keys = _core.keys_of_sequences(program._native)
    tokens = batches._tokens
    if not _vary(tokens):  # With size= alone, the batches have not counted.
        tokens = _first_count(keys, batches._count_tokens, lambda: batches._tokens)
    if len(set(ranks.all_gather("compare the data", zlib.crc32(tokens.tobytes())))) > 1:
        raise InvalidValueError(
            "fit: the ranks' samples differ in their lengths. Give all ranks the whole data set, "
            "in one order, and fit shards it."
        )
    return lambda samples: batches._feed(
        samples[shard_slice(tokens[samples], ranks.rank, ranks.size)]
    )


def shard_feed(feed: object, by: str | None, ranks: Ranks) -> MutableMapping[str, Any]:
    whole = Table(as_feed(feed, "shard: feed"))
    keys = list(whole)

    @functools.cache
    def column(key: str) -> Column:
        return as_column(whole[key], f'shard: feed["{key}"]')

    def count(key: str) -> Array:
        return count_tokens(column(key), f'shard: feed["{key}"]')

    if by is None:
        tokens = _first_count(keys, count, lambda: np.ones(len(column(keys[0])) if keys else 0))
    elif as_text(by, "shard: by") in keys:
        tokens = count(by)
    else:
        raise MissingKeyError(f'shard: by is "{by}", but the columns are {keys}.')
    samples = np.arange(len(tokens))[shard_slice(tokens, ranks.rank, ranks.size)]

    def cut(key: str) -> object:
        if len(column(key)) != len(tokens):
            raise InvalidValueError(
                f'shard: the column "{key}" has {len(column(key))} samples and another has '
                f"{len(tokens)}. All columns need equally many."
            )
        return take(column(key), samples)

    unread = [key for key in keys if isinstance(whole.data[key], TableColumn)]
    parts = {key: TableColumn(cut, key) if key in unread else cut(key) for key in keys}
    return Table(parts) if unread else parts


def _first_count(
    keys: Iterable[str], count: Callable[[str], Array], otherwise: Callable[[], Array]
) -> Array:
    """The tokens of the first of these columns whose lengths differ. A matrix's do not."""
    for key in keys:
        with contextlib.suppress(WrongTypeError, MissingKeyError):
            if _vary(tokens := count(key)):
                return tokens
    return otherwise()


def _vary(tokens: Array) -> bool:
    return bool((tokens != tokens[:1]).any())
