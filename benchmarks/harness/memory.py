"""Measures how far the peak resident memory grows during a job, in a process of its own."""

import importlib
import json
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.checks import Side
from harness.peer_environment import find_lodrt, without_settings
from harness.rows import BENCHMARKS


def peak_resident(process: int | str) -> int:
    """In bytes. The peak of getrusage would start from that of the parent process."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def growth(prepare: Callable[..., Sequence[Callable[[], object]]], *arguments: str | int) -> Side:
    """The cost of the calls that `prepare(*arguments)` returns. What it does itself is free."""
    job = json.dumps([prepare.__module__, prepare.__name__, *arguments])
    command = [sys.executable, "-m", __name__, job]
    return Side(
        lambda: int(subprocess.check_output(command, cwd=BENCHMARKS, env=without_settings()))
    )


def _measure(module: str, function: str, *arguments: str | int) -> int:
    calls = getattr(importlib.import_module(module), function)(*arguments)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from the present size.
    before = peak_resident("self")
    for call in calls:
        call()
    return peak_resident("self") - before


if __name__ == "__main__":
    find_lodrt()
    print(_measure(*json.loads(sys.argv[1])))
