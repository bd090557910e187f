"""Builds and loads the benchmark's own C++ files."""

import ctypes
import os
import shlex
import subprocess

from harness.rows import BENCHMARKS, BUILD_DIR, ROOT


def load(path: str) -> ctypes.CDLL:
    source = BENCHMARKS / path
    library = BUILD_DIR / f"{source.stem}.so"
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        flags = ["-std=c++20", "-O2", "-shared", "-fPIC", "-pthread", f"-I{ROOT}"]
        subprocess.run([*compiler, *flags, source, "-o", library, "-lhwy"], check=True)
    return ctypes.CDLL(str(library))
