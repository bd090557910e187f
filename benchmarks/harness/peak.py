"""Calls the probe of the CPU's fused multiply-add peak."""

import ctypes

from harness import native


class PeakProbe:
    def __init__(self) -> None:
        self._peak = native.load("harness/fma_peak.cc").FmaPeak
        self._peak.restype = ctypes.c_double
        self._best: dict[int, float] = {}

    def flops(self, threads: int) -> float:
        """Measures again, and gives the most operations a second that were seen so far.

        Interference can only lower a reading, and a low peak would flatter lodrt's share of it.
        """
        readings = [self._peak(threads) for _ in range(5)]
        self._best[threads] = max(self._best.get(threads, 0.0), *readings)
        return self._best[threads]
