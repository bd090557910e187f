"""What a row of the first table must provide. A family of rows subclasses Row in a file of its own,
and is listed in run.py.

Rows are listed before the peers are installed and lodrt is found, so such a file imports those
only within its methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
BENCHMARKS = ROOT / "benchmarks"
BUILD_DIR = ROOT / "build"
DATA_DIR = ROOT.parent / "shared" / "data"

# Of an array's largest entry. Orders of summation differ by far less, and mistakes by far more.
TOLERANCE = 1e-4

Arrays = dict[str, NDArray[Any]]
Feed = dict[str, list[Any]]  # A batch of a whole job, as lists of strings.


class Contender(Protocol):
    name: str

    def results(self, batch: Any) -> Arrays:
        """Gives the arrays on which all contenders must agree, and changes no weight."""

    def prepare(self, batch: Any) -> Callable[[], object]:
        """Does what is not timed, and returns the call that is."""


class Row(ABC):
    name: str
    target: float  # Of lodrt's speed over the best peer's.
    floor: float | None = None  # The same, for one thread.
    flops_per_token: int | None = None  # Without it, no share of the peak is given.
    tolerance: float = TOLERANCE  # Within which the contenders must agree.
    device: str = "cpu"
    most_threads: int | None = None  # It is not run on more.

    def why_skipped(self) -> str | None:
        """What this machine lacks for the row, if anything."""
        return None

    @abstractmethod
    def describe_data(self) -> str:
        """A sentence on where the batches come from. Rows that share one print it once."""

    @abstractmethod
    def batches(self) -> Sequence[Any]:
        """The work of one turn, in whatever form the contenders take."""

    @abstractmethod
    def tokens(self, batch: Any) -> int: ...

    @abstractmethod
    def lodrt(self, threads: int) -> Contender:
        """The contender named "lodrt"."""

    @abstractmethod
    def peers(self, threads: int) -> Sequence[Contender]: ...
