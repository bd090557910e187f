"""Measures how far a contender's peak resident memory grows, in a process of its own."""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from harness.checks import Side
from harness.peer_environment import find_lodrt, without_settings
from harness.rows import BENCHMARKS
from harness.workload import Batch
from layers.layer_rows import LayerRow


def peak_resident(process: int | str) -> int:
    """In bytes. The peak of getrusage would start from that of the parent process."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def side(contender: str, mode: str, shape: str, threads: int) -> Side:
    command = [sys.executable, "-m", __name__, contender, mode, shape, str(threads)]
    return Side(
        lambda: int(subprocess.check_output(command, cwd=BENCHMARKS, env=without_settings()))
    )


def _growth(name: str, mode: str, shape: str, threads: str) -> int:
    from costs.engine_costs import bilstm, shaped_batches

    def prepare(row: LayerRow, batches: list[Batch]) -> list[Callable[[], object]]:
        contenders = [row.lodrt(int(threads))] if name == "lodrt" else row.peers(int(threads))
        (contender,) = (each for each in contenders if each.name == name)
        return [*map(contender.prepare, batches)]

    # A tiny model first reads in the libraries' code, which is no memory of the job's.
    tiny = bilstm(mode, width=4)
    prepare(tiny, tiny.batches())[0]()
    row = bilstm(mode)
    batches = shaped_batches(row, shape)
    calls = prepare(row, batches)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from the present size.
    before = peak_resident("self")
    for call in calls:
        call()
    return peak_resident("self") - before


if __name__ == "__main__":
    find_lodrt()
    print(_growth(*sys.argv[1:]))
