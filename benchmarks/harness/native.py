"""Builds and loads the benchmark's own C++ files."""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from harness.rows import BENCHMARKS, ROOT


@functools.cache
def load(path: str, optimization: tuple[str, ...] = ("-O2",)) -> ctypes.CDLL:
    """Builds anew in each run, as a library that was tuned for one CPU may not run on the next."""
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), "-fPIC", "-pthread"]
    with tempfile.TemporaryDirectory() as folder:
        code, library = Path(folder, "code.o"), Path(folder, "library.so")
        flags = ["-std=c++20", *optimization, f"-I{ROOT}"]
        subprocess.run([*compiler, *flags, "-c", BENCHMARKS / path, "-o", code], check=True)
        # Linked with -ffast-math, a library would turn off denormal numbers for the whole process.
        subprocess.run([*compiler, "-shared", code, "-o", library, "-lhwy"], check=True)
        return ctypes.CDLL(str(library))
