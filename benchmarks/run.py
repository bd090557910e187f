"""Times lodrt beside PyTorch, ONNX Runtime and OpenVINO. benchmarks/README.md gives the method."""

import argparse
import fnmatch
import os
import platform
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from convolutions import convolution_rows
from harness import report
from harness.checks import UNITS, Check, take_reading
from harness.measure import check_agreement, measure, seconds_for
from harness.peak import PeakProbe
from harness.peer_environment import find_lodrt, install_peers, restart_in, restarted
from harness.rows import BUILD_DIR, Row
from harness.workload import describe_lengths
from jobs import job_rows
from lac import lac_rows
from layers import layer_rows, module_rows, precision_rows, wrapper_rows
from models import model_rows
from speech import speech_rows

ROWS: dict[str, list[Row]] = {
    "cpu": [
        *layer_rows.CPU_ROWS,
        *precision_rows.ROWS,
        *wrapper_rows.ROWS,
        *module_rows.ROWS,
        *job_rows.ROWS,
        *model_rows.ROWS,
        *convolution_rows.ROWS,
        *lac_rows.ROWS,
        *speech_rows.ROWS,
    ],
    "cuda": [*layer_rows.GPU_ROWS],
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def matching_rows(rows: list[Row | Check], patterns: list[str]) -> list[Row | Check]:
    names = [row.name for row in rows]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise ValueError(f"{pattern!r} matches none of {', '.join(names)}")
    return [row for row in rows if any(fnmatch.fnmatch(row.name, each) for each in patterns)]


def parse_arguments() -> argparse.Namespace:
    from costs.check_rows import CHECKS  # Imports lodrt.

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=ROWS, default="cpu", help="cuda needs PyTorch in this interpreter")
    add("--rows", nargs="+", default=["*"], help="names, or such as 'train-*'")
    add("--threads", nargs="+", type=positive, help="default: 1 2, or 1 for cuda")
    add("--repeats", type=positive, default=7, help="turns for each contender; default: 7")
    add("--profile", type=positive, metavar="SECONDS", help="loop lodrt alone, this long a row")
    add("--json", type=Path, default=BUILD_DIR / "bench.json", help="default: build/bench.json")
    arguments = parser.parse_args()
    arguments.threads = arguments.threads or ([1, 2] if arguments.device == "cpu" else [1])
    known = [*ROWS[arguments.device], *(CHECKS if arguments.device == "cpu" else [])]
    try:
        chosen = matching_rows(known, arguments.rows)
    except ValueError as error:
        parser.error(f"argument --rows: {error}")
    arguments.rows = [row for row in chosen if isinstance(row, Row)]
    arguments.checks = [row for row in chosen if isinstance(row, Check)]
    if arguments.device == "cuda" and not arguments.profile and not find_spec("torch"):
        parser.error(f"--device cuda needs PyTorch. Install its CUDA build for {sys.executable}.")
    return arguments


def loop(read: Callable[[], float], seconds: int) -> list[float]:
    deadline = time.monotonic() + seconds
    readings = [read()]
    while time.monotonic() < deadline:
        readings.append(read())
    return readings


def profile_check(check: Check, threads: int, seconds: int) -> None:
    costs = loop(check.lodrt(threads).read, seconds)
    best = f"{min(costs) / UNITS[check.unit]:.4g} {check.unit}"
    print(f"{check.name}, threads {threads}: {best} in the best of {len(costs)} passes")


def profile(row: Row, threads: int, seconds: int) -> None:
    batches = row.batches()
    calls = [*map(row.lodrt(threads).prepare, batches)]
    times = loop(lambda: seconds_for(calls), seconds)
    speed = sum(map(row.tokens, batches)) / min(times)
    work = f" and {speed * row.flops_per_token / 1e9:.1f} GFLOP/s" if row.flops_per_token else ""
    print(
        f"{row.name}, threads {threads}: {speed / 1000:.2f}k tokens a second{work} "
        f"in the best of {len(times)} passes"
    )


def describe_setting(device: str) -> str:
    # These exist only in the peers' interpreter.
    import torch

    from layers.torch_peers import open_gpu

    if device == "cuda":
        return f"PyTorch {torch.__version__} with {open_gpu()}"
    import onnxruntime  # type: ignore[import-untyped]
    import openvino  # type: ignore[import-untyped]

    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__} and "
        f"OpenVINO {openvino.__version__.partition('-')[0]} on "
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()} "
        f"({torch.backends.cpu.get_cpu_capability()})"
    )


def compare(
    device: str,
    cases: list[tuple[Row, int]],
    checks: list[tuple[Check, int]],
    repeats: int,
    json_path: Path,
) -> None:
    import torch

    results = report.Results(describe_setting(device))
    print(f"Peers: {results.setting}.")
    probe = PeakProbe() if device == "cpu" else None
    synchronize = torch.get_device_module(device).synchronize  # Waits for lodrt's stream too.
    if cases:
        print(f"{report.LEGEND}\n\n{report.HEADER}", flush=True)
    for row, threads in cases:
        batches, contenders = row.batches(), [*row.peers(threads), row.lodrt(threads)]
        check_agreement(row, contenders, batches)
        results.rows.append(measure(row, threads, contenders, batches, repeats, probe, synchronize))
        print(report.table_line(results.rows[-1]), flush=True)
        results.write(json_path)  # After each row, so that a run cut short keeps them.
    if checks:
        print(f"\n{report.CHECK_LEGEND}\n\n{report.CHECK_HEADER}", flush=True)
    for check, threads in checks:
        results.checks.append(take_reading(check, threads, repeats))
        print(report.check_line(results.checks[-1]), flush=True)
        results.write(json_path)
    print(f"\nAll contenders agreed. Wrote {json_path} and {report.details_path(json_path).name}.")


def main() -> None:
    find_lodrt()
    arguments = parse_arguments()
    BUILD_DIR.mkdir(exist_ok=True)
    needs_peers = not arguments.profile or any(r.name.startswith("torch-") for r in arguments.rows)
    if needs_peers and not restarted():
        restart_in(install_peers(BUILD_DIR) if arguments.device == "cpu" else Path(sys.executable))

    for row in list(arguments.rows):
        if reason := row.why_skipped():
            print(f"{row.name} is skipped: {reason}.")
            arguments.rows.remove(row)
    cases = [
        (row, threads)
        for threads in arguments.threads
        for row in arguments.rows
        if threads <= (row.most_threads or threads)
    ]
    checks = [
        (check, threads)
        for check in arguments.checks
        for threads in arguments.threads[: 1 if check.steady else None]
    ]
    notes = [row.describe_data() for row in arguments.rows]
    notes += [describe_lengths()] if checks else []
    print(*dict.fromkeys(notes), sep="\n", flush=True)
    if arguments.profile:
        for row, threads in cases:
            profile(row, threads, arguments.profile)
        for check, threads in checks:
            profile_check(check, threads, arguments.profile)
    else:
        compare(arguments.device, cases, checks, arguments.repeats, arguments.json)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        command = shlex.join(map(str, error.cmd))
        sys.exit(f"This command failed: {command}\nMend the cause above, and run again.")
