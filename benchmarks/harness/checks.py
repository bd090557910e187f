"""The form of the second table: a cost of lodrt's beside a baseline's. Less is better."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.measure import require_close, seconds_for, wait_for_idle_threads
from harness.rows import Arrays

# Costs are read in seconds or bytes, and shown in one of these.
UNITS = {"ms": 1e-3, "µs": 1e-6, "MB": 1e6}


@dataclass(frozen=True)
class Side:
    read: Callable[[], float]  # Measures the cost once.
    results: Arrays = field(default_factory=dict)  # Where both sides do the same job.


def timed(calls: Sequence[Callable[[], object]], times: int = 1) -> Callable[[], float]:
    """Reads the seconds for all of `calls`, as a mean over `times`."""
    repeated = [*calls] * times
    return lambda: seconds_for(repeated) / times


@dataclass(frozen=True)
class Check:
    name: str
    lodrt: Callable[[int], Side]  # Takes the number of threads.
    baseline: Callable[[int], Side]
    against: str  # A few words on the baseline.
    unit: str
    limit: float  # On lodrt's cost over the baseline's,
    absolute: bool = False  # or else on the cost itself, in the unit.

    @property
    def steady(self) -> bool:
        """A size hardly varies, so it is read once, on the first number of threads."""
        return self.unit == "MB"


@dataclass(frozen=True)
class Reading:
    check: Check
    threads: int
    costs: list[float]  # In the check's unit, for each repeat.
    baselines: list[float]

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.costs, self.baselines, strict=True)]

    @property
    def met(self) -> bool:
        figures = self.costs if self.check.absolute else self.ratios
        return statistics.median(figures) <= self.check.limit


def take_reading(check: Check, threads: int, repeats: int) -> Reading:
    ours, theirs = check.lodrt(threads), check.baseline(threads)
    require_close(f"{check.name}: lodrt and its baseline", ours.results, theirs.results)
    costs: list[float] = []
    baselines: list[float] = []
    turns = [(ours, costs), (theirs, baselines)]
    if not check.steady:
        for side, _ in turns:
            side.read()
    for _ in range(1 if check.steady else repeats):
        for side, readings in turns:
            wait_for_idle_threads()
            readings.append(side.read() / UNITS[check.unit])
        turns.reverse()
    return Reading(check, threads, costs, baselines)
