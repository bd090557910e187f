"""Where `fit` gets its batches: from an `lr.Batches`, or from a stream of feeds."""

import copy
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from lodrt._arguments import wrong_type
from lodrt._data.arrays import Array
from lodrt._data.arrow import is_arrow
from lodrt._data.batch_columns import as_column
from lodrt._data.batches import Batches
from lodrt._data.tables import AnyTable, Table, as_feed
from lodrt._errors import InvalidValueError, MissingKeyError, WrongTypeError
from lodrt._graph.variable import Variable
from lodrt._runtime.ranks import Ranks
from lodrt._training.input_checksums import InputChecksums, feed_keys
from lodrt._training.shards import shard_feed, shard_feeds

Feed: TypeAlias = Mapping[str, Any] | AnyTable
Feeds: TypeAlias = Iterable[Feed] | Callable[[int], Iterable[Feed]]


class Batch(NamedTuple):
    feed: Callable[[], Feed]  # Makes this rank's shard, so a batch that is skipped costs little.
    size: int  # The samples of all ranks.
    samples: Array | None = None  # Their places in the data set, if it has places.
    checksum: int = 0  # In a stream, that of the epoch's feeds up to this one.


class Source(Protocol):
    def count(self, epoch: int) -> int | None:
        """The number of batches, if that is known ahead."""

    def epoch(self, number: int) -> Iterator[Batch]:
        """It reads nothing until the first batch is asked for."""

    def checksums(self) -> dict[str, str]:
        """Those of all the data, by input. A stream has none, as its batches carry theirs."""


def require_data(data: object, what: str) -> None:
    if isinstance(data, Batches):
        if not data._samples:
            raise InvalidValueError(f"{what} has no samples.")
    elif isinstance(data, Iterator):
        raise WrongTypeError(
            f"{what} is an iterator, which can be read only once. Give a function that makes one "
            "for each epoch, as in lambda epoch: read_feeds(path)."
        )
    elif _is_one_feed(data) or not (isinstance(data, Iterable) or callable(data)):
        expected = (
            "an lr.Batches, such as lr.Batches(data, size=32), an iterable of feeds, or a function "
            "from the epoch's number to one"
        )
        raise wrong_type(data, what, expected)


def identity(data: Batches | Feeds) -> dict[str, int | None]:
    """All that is known, with no reading, of which samples make up each batch."""
    return data._identity() if isinstance(data, Batches) else {"source of batches": 1}


def open_source(
    data: Batches | Feeds, what: str, fetch: Sequence[Variable], ranks: Ranks, is_resumable: bool
) -> Source:
    """All ranks call it. `fetch` is what each batch will be run for."""
    if isinstance(data, Batches):
        return _DataSet(data, fetch, ranks)
    return _Stream(data, what, fetch, ranks, is_resumable)


def _is_one_feed(data: object) -> bool:
    """These can be iterated, but that gives keys, columns or rows."""
    is_table = hasattr(data, "iloc") or (is_arrow(data) and not isinstance(data, Iterator))
    return is_table or isinstance(data, Mapping | str | bytes | np.ndarray)


class _DataSet:
    def __init__(self, batches: Batches, fetch: Sequence[Variable], ranks: Ranks) -> None:
        self._batches, self._fetch = batches, fetch
        self._feed = shard_feeds(batches, fetch[0]._program, ranks)
        self._cut = functools.lru_cache(maxsize=1)(batches._cut)

    def count(self, epoch: int) -> int:
        return len(self._cut(epoch))

    def epoch(self, number: int) -> Iterator[Batch]:
        for samples in self._cut(number):
            yield Batch(functools.partial(self._feed, samples), len(samples), samples)

    def checksums(self) -> dict[str, str]:
        in_order = copy.copy(self._batches)
        in_order._seed = None
        checksums = InputChecksums(self._fetch)
        for samples in in_order._cut(0):
            checksums.add(in_order._feed(samples))
        return checksums.by_input()


class _Stream:
    """It holds one feed at a time. Every rank reads all the feeds, and takes its shard of each."""

    def __init__(
        self, feeds: Feeds, what: str, fetch: Sequence[Variable], ranks: Ranks, is_resumable: bool
    ) -> None:
        self._feeds, self._what, self._fetch, self._ranks = feeds, what, fetch, ranks
        self._keys = list(feed_keys(fetch).values())
        self._needs_checksums = is_resumable or ranks.size > 1

    def count(self, epoch: int) -> int | None:
        return operator.length_hint(self._feeds) or None

    def epoch(self, number: int) -> Iterator[Batch]:
        feeds = self._feeds if isinstance(self._feeds, Iterable) else self._feeds(number)
        if _is_one_feed(feeds) or not isinstance(feeds, Iterable):
            raise wrong_type(feeds, f"{self._what}({number})", "an iterable of feeds")
        checksums, has_samples = InputChecksums(self._fetch), False
        for place, given in enumerate(feeds):
            what = f"{self._what}: feed {place}"
            feed = as_feed(given, what)
            size = self._count_samples(feed, what)
            if self._needs_checksums:
                checksums.add(feed)
                self._require_same_on_all_ranks(checksums.of_all(), what)
            has_samples |= size > 0
            yield Batch(functools.partial(self._shard, feed), size, checksum=checksums.of_all())
        if not has_samples:
            raise InvalidValueError(
                f"{self._what} gave no samples. It must start again each time that it is read, so "
                "open the data inside its function or its __iter__."
            )

    def checksums(self) -> dict[str, str]:
        return {}

    def _count_samples(self, feed: dict[str, Any], what: str) -> int:
        for key in self._keys or feed:
            if key not in feed:
                raise MissingKeyError(f'{what} has no "{key}". Its keys are {list(feed)}.')
            return len(as_column(Table(feed)[key], f'{what}["{key}"]'))
        return 0

    def _require_same_on_all_ranks(self, checksum: int, what: str) -> None:
        [(most, negated_least)] = self._ranks.all_reduce(
            [np.array([checksum, -checksum])], "maximum"
        )
        if most != -negated_least:
            raise InvalidValueError(
                f"{what} differs between the ranks. Give all ranks the same feeds, in one order, "
                "and fit shards them."
            )

    def _shard(self, feed: dict[str, Any]) -> Feed:
        return feed if self._ranks.size == 1 else shard_feed(Table(feed), None, self._ranks)
