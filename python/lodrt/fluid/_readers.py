"""`paddle.batch` and `paddle.reader.shuffle`. A reader is a function that returns an iterable."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from lodrt._arguments import as_int

Reader: TypeAlias = Callable[[], Iterable[Any]]


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """A reader of lists of `batch_size` samples."""
    as_int(batch_size, "batch: batch_size", 1)

    def batches() -> Iterator[list[Any]]:
        samples = iter(reader())
        while chunk := list(itertools.islice(samples, batch_size)):
            if len(chunk) == batch_size or not drop_last:
                yield chunk

    return batches


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """A reader that shuffles each run of `buf_size` samples, with Python's `random`."""
    buffers = batch(reader, as_int(buf_size, "shuffle: buf_size", 1))

    def samples() -> Iterator[Any]:
        for buffer in buffers():
            random.shuffle(buffer)
            yield from buffer

    return samples
