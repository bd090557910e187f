"""Builds and calls the probe of the CPU's fused multiply-add peak."""

import ctypes
import os
import shlex
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().with_name("fma_peak.cc")


class PeakProbe:
    def __init__(self, build_dir: Path) -> None:
        library = build_dir / "fma_peak.so"
        if not library.exists() or library.stat().st_mtime < SOURCE.stat().st_mtime:
            compiler = shlex.split(os.environ.get("CXX", "c++"))
            flags = ["-std=c++20", "-O2", "-shared", "-fPIC", "-pthread", f"-I{SOURCE.parents[1]}"]
            subprocess.run([*compiler, *flags, SOURCE, "-o", library, "-lhwy"], check=True)
        self._peak = ctypes.CDLL(str(library)).FmaPeak
        self._peak.restype = ctypes.c_double
        self._best: dict[int, float] = {}

    def flops(self, threads: int) -> float:
        """Measures again, and gives the most operations a second that were seen so far.

        Interference can only lower a reading, and a low peak would flatter lodrt's share of it.
        """
        readings = [self._peak(threads) for _ in range(5)]
        self._best[threads] = max(self._best.get(threads, 0.0), *readings)
        return self._best[threads]
