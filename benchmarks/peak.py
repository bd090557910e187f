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

    def flops(self, threads: int) -> float:
        """Gives operations a second. Interference can only lower that, so the best try counts."""
        return max(float(self._peak(threads)) for _ in range(5))
