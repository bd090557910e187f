"""Checks that contenders agree, and times them in turns."""

import gc
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.peak import PeakProbe
from harness.rows import TOLERANCE, Arrays, Contender, Row


@dataclass(frozen=True)
class Measurement:
    row: Row
    threads: int
    speeds: dict[str, list[float]]  # By contender: tokens a second in each repeat.
    peak_flops: float | None  # Measured on a CPU only, for a row that counts its work.

    def speed(self, name: str) -> float:
        return statistics.median(self.speeds[name])

    @property
    def peers(self) -> list[str]:
        """Names the peers, fastest first."""
        return sorted(self.speeds.keys() - {"lodrt"}, key=self.speed, reverse=True)

    @property
    def ratios(self) -> list[float]:
        pairs = zip(self.speeds["lodrt"], self.speeds[self.peers[0]], strict=True)
        return [ours / theirs for ours, theirs in pairs]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def peak_share(self) -> float | None:
        if self.peak_flops is None or self.row.flops_per_token is None:
            return None
        return self.speed("lodrt") * self.row.flops_per_token / self.peak_flops


def check_agreement(row: Row, contenders: Sequence[Contender], batches: Sequence[Any]) -> None:
    """Ends the run unless all give the first contender's results."""
    if row.device == "cuda":
        # Comparing wide gradients on the host takes far longer than the whole row on the GPU.
        by_size = sorted(batches, key=row.tokens)
        batches = [by_size[0], by_size[-1]]
    first, *others = contenders
    for batch in batches:
        expected = first.results(batch)
        for other in others:
            both = f"{row.name}: {first.name} and {other.name}"
            require_close(both, expected, other.results(batch), row.tolerance)


def require_close(
    both: str, expected: Arrays, results: Arrays, tolerance: float = TOLERANCE
) -> None:
    for name, want in expected.items():
        got = results[name]
        if got.shape != want.shape:
            raise SystemExit(f"{both} give {name} the shapes {want.shape} and {got.shape}.")
        # After a single step, the gradient of the state's weight is all zeros.
        error = np.abs(got - want).max() / (np.abs(want).max() or 1)
        if not error <= tolerance:  # Written so that NaN fails.
            raise SystemExit(
                f"{both} differ on {name} by {error:.2g} of its largest entry, so their times "
                "cannot be compared."
            )


def seconds_for(calls: Sequence[Callable[[], object]]) -> float:
    gc.disable()
    start = time.perf_counter()
    for call in calls:
        call()
    seconds = time.perf_counter() - start
    gc.enable()
    return seconds


def wait_for_idle_threads() -> None:
    """Returns once no thread of this process spins, as thread pools do after their work."""
    window = 0.02  # Linux may charge another thread's time only at a tick, up to 10 ms apart.
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(window)
        if time.process_time() - before < window / 20:
            return
    raise SystemExit(
        "A contender's threads never stop spinning, which would slow the others. Unset "
        "OMP_WAIT_POLICY, KMP_BLOCKTIME and GOMP_SPINCOUNT."
    )


def measure(
    row: Row,
    threads: int,
    contenders: Sequence[Contender],
    batches: Sequence[Any],
    repeats: int,
    probe: PeakProbe | None,
    synchronize: Callable[[], None],
) -> Measurement:
    tokens = sum(map(row.tokens, batches))
    # A call may return with its update still queued on a GPU, so a turn ends by waiting for it.
    turns = [(c.name, [*map(c.prepare, batches), synchronize]) for c in contenders]
    # Plans, compiles, and fills the pools and caches. On a GPU, TorchScript fuses kernels only
    # after it has watched a few calls.
    for _, calls in turns:
        seconds_for(calls * (3 if row.device == "cuda" else 1))

    speeds: dict[str, list[float]] = {name: [] for name, _ in turns}
    peak_flops = None
    for _ in range(repeats):
        if probe and row.flops_per_token:
            wait_for_idle_threads()
            peak_flops = probe.flops(threads)
        for name, calls in turns:
            wait_for_idle_threads()
            speeds[name].append(tokens / seconds_for(calls))
        turns.append(turns.pop(0))  # No contender always goes first.
    return Measurement(row, threads, speeds, peak_flops)
