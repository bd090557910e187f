"""Checksums of data, by which `fit` notices that it has changed."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lodrt import _core
from lodrt._data.arrays import Array
from lodrt._data.tables import AnyTable
from lodrt._data.tensor import LoDTensor
from lodrt._errors import Error
from lodrt._graph.variable import Variable
from lodrt._runtime.executor import Executor


def feed_keys(results: Sequence[Variable]) -> dict[str, str]:
    """Those of the inputs that `results` need, by the inputs' names."""
    return _core.summarize(results[0]._program._native, [x._number for x in results])[1]


class InputChecksums:
    """Running checksums of what the inputs that `results` need receive from some feeds.

    So they are the same for lists, arrays and tables, however those are cut into feeds, and a
    column that nothing reads is never touched.
    """

    def __init__(self, results: Sequence[Variable]) -> None:
        self._program, self._exe = results[0]._program, Executor()
        # For each input, one of its rows and one of the lengths at each level.
        self._running = {
            name: [0] * (1 + (self._program.var(name).lod_level or 0))
            for name in feed_keys(results)
        }

    def add(self, feed: Mapping[str, Any] | AnyTable) -> None:
        try:
            received = self._exe.run(self._program, feed, [*self._running])
        except Error:  # Training raises it again, in the run of the batch that has the sample.
            return
        for crcs, value in zip(self._running.values(), received, strict=True):
            crcs[:] = map(zlib.crc32, _as_bytes(value), crcs)

    def by_input(self) -> dict[str, str]:
        return {name: "".join(f"{crc:08x}" for crc in crcs) for name, crcs in self._running.items()}

    def of_all(self) -> int:
        return zlib.crc32("".join(self.by_input().values()).encode())


def _as_bytes(value: LoDTensor | Array) -> list[bytes]:
    if isinstance(value, LoDTensor):
        return [value.values.tobytes(), *(np.diff(level).tobytes() for level in value._levels())]
    if value.dtype.kind in "OU":  # Symbols, padded to the longest in the batch.
        return ["".join(f"{symbol}\n" for symbol in value.flat).encode()]
    return [value.tobytes()]
