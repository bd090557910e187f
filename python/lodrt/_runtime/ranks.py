"""The processes that train together. An executor has one of these, so its users need not ask."""

import contextlib
import functools
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from lodrt import _core
from lodrt._caller import warn
from lodrt._data.arrays import Array
from lodrt._errors import UsageError
from lodrt._runtime.placement import Place, share_machine

T = TypeVar("T")

# Launchers set at least one of these. The first two hold the number of ranks.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_LAUNCH_VARIABLES = (*_SIZE_VARIABLES, "PMIX_RANK")


class Ranks:
    """What ranks do together, as a process on its own does it."""

    rank = 0
    size = 1

    @contextlib.contextmanager
    def collective(self) -> Iterator[None]:
        """Work of all ranks. If it raises on one, it does on the others, which would else wait."""
        yield

    def all_reduce(self, arrays: list[Array], op: str) -> list[Array]:
        """Folds each element over the ranks. The arrays are plain, and hold numbers."""
        return [array.copy() for array in arrays]

    def broadcast(self, purpose: str, make: Callable[[], T]) -> T:
        """What `make` returns on rank 0, which alone calls it."""
        return make()

    def all_gather(self, purpose: str, mine: T) -> list[T]:
        """Every rank's value, in their order. It is too slow for each step."""
        return [mine]


class MpiRanks(Ranks):
    """The processes that a launcher started. A `purpose` completes "is about to ..."."""

    def __init__(self) -> None:
        self._native = _core.Ranks.get()
        self._turn = threading.RLock()
        self.rank, self.size = self._native.rank, self._native.size
        sizes = [os.environ[name] for name in _SIZE_VARIABLES if name in os.environ]
        if sizes and sizes[0] != str(self.size):
            raise UsageError(
                f"The launcher has started {sizes[0]} ranks, but MPI has found {self.size}. Use "
                "the mpirun of the MPI that lodrt was built with."
            )
        if not self._native.allows_threads:
            warn(
                "MPI has granted less than MPI_THREAD_SERIALIZED, which lodrt needs to be safe "
                "with threads. If your program starts MPI, ask for that level in MPI_Init_thread "
                "or mpi4py.rc.thread_level; otherwise use an MPI that supports threads. Until "
                "then, train only on the thread that started MPI."
            )
        share_machine(self.all_gather("say where it runs", Place.here()), self.rank)

    @contextlib.contextmanager
    def collective(self) -> Iterator[None]:
        with self._turn:
            try:
                self._native.begin_work()
                yield
            except BaseException as error:
                self._native.withdraw(_printable(f"{type(error).__name__}: {error}"))
                raise

    def all_reduce(self, arrays: list[Array], op: str) -> list[Array]:
        with self.collective():
            reduced = {}
            for dtype in dict.fromkeys(array.dtype for array in arrays):
                alike = [array for array in arrays if array.dtype == dtype]
                reduced[dtype] = iter(self._native.all_reduce(alike, op))
            return [next(reduced[array.dtype]) for array in arrays]

    def broadcast(self, purpose: str, make: Callable[[], T]) -> T:
        return self._share(purpose, make, 0)

    def all_gather(self, purpose: str, mine: T) -> list[T]:
        return [self._share(purpose, lambda: mine, root) for root in range(self.size)]

    def _share(self, purpose: str, make: Callable[[], T], root: int) -> T:
        with self.collective():
            if self.rank == root:
                value = make()
                self._native.broadcast(purpose, pickle.dumps(value), root)
                return value
            received: T = pickle.loads(self._native.broadcast(purpose, b"", root))
            return received


@functools.cache
def launched_ranks() -> Ranks:
    """Under a launcher, the first call loads MPI and waits for the other ranks."""
    return MpiRanks() if any(name in os.environ for name in _LAUNCH_VARIABLES) else Ranks()


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
