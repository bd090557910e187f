"""Times lodrt beside PyTorch and ONNX Runtime. docs/performance.md gives the method."""

import argparse
import fnmatch
import os
import shlex
import site
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import job_rows
import layer_rows
from measure import check_agreement, measure, seconds_for
from peak import PeakProbe
from peer_environment import LODRT_SITE_VARIABLE, install_peers, restart_in
from report import HEADER, LEGEND, table_line, write_json
from rows import BUILD_DIR, Row

ROWS: dict[str, list[Row]] = {
    "cpu": [*layer_rows.CPU_ROWS, *job_rows.ROWS],
    "cuda": [*layer_rows.GPU_ROWS],
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def matching_rows(rows: list[Row], patterns: list[str]) -> list[Row]:
    names = [row.name for row in rows]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise ValueError(f"{pattern!r} matches none of {', '.join(names)}")
    return [row for row in rows if any(fnmatch.fnmatch(row.name, each) for each in patterns)]


def parse_arguments() -> argparse.Namespace:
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
    try:
        arguments.rows = matching_rows(ROWS[arguments.device], arguments.rows)
    except ValueError as error:
        parser.error(f"argument --rows: {error}")
    if arguments.device == "cuda" and not arguments.profile and not find_spec("torch"):
        parser.error(f"--device cuda needs PyTorch. Install its CUDA build for {sys.executable}.")
    return arguments


def profile(row: Row, threads: int, seconds: int) -> None:
    batches = row.batches()
    calls = [*map(row.lodrt(threads).prepare, batches)]
    deadline = time.monotonic() + seconds
    times = [seconds_for(calls)]
    while time.monotonic() < deadline:
        times.append(seconds_for(calls))
    speed = sum(map(row.tokens, batches)) / min(times)
    work = f" and {speed * row.flops_per_token / 1e9:.1f} GFLOP/s" if row.flops_per_token else ""
    print(
        f"{row.name}, threads {threads}: {speed / 1000:.2f}k tokens a second{work} "
        f"in the best of {len(times)} passes"
    )


def compare(device: str, cases: list[tuple[Row, int]], repeats: int, json_path: Path) -> None:
    # These exist only in the peers' interpreter.
    import torch
    from torch_peers import open_gpu

    if device == "cpu":
        import onnxruntime  # type: ignore[import-untyped]

        probe = PeakProbe(BUILD_DIR)
        print(f"Peers: PyTorch {torch.__version__} and ONNX Runtime {onnxruntime.__version__}.")
    else:
        probe = None
        print(f"Peers: PyTorch {torch.__version__} with {open_gpu()}.")
    print(f"{LEGEND}\n\n{HEADER}", flush=True)
    synchronize = torch.get_device_module(device).synchronize  # Waits for lodrt's stream too.
    results = []
    for row, threads in cases:
        batches, contenders = row.batches(), [*row.peers(threads), row.lodrt(threads)]
        check_agreement(row, contenders, batches)
        results.append(measure(row, threads, contenders, batches, repeats, probe, synchronize))
        print(table_line(results[-1]), flush=True)
        write_json(json_path, results)  # After each row, so that a run cut short keeps them.
    print(f"\nAll contenders agreed. Wrote {json_path}.")


def main() -> None:
    arguments = parse_arguments()
    if LODRT_SITE_VARIABLE in os.environ:
        # Searched last, so that the peers keep their own NumPy and protobuf.
        site.addsitedir(os.environ[LODRT_SITE_VARIABLE])
    elif not arguments.profile:
        BUILD_DIR.mkdir(exist_ok=True)
        restart_in(install_peers(BUILD_DIR) if arguments.device == "cpu" else Path(sys.executable))

    cases = [(row, threads) for threads in arguments.threads for row in arguments.rows]
    print(*dict.fromkeys(row.describe_data() for row in arguments.rows), sep="\n", flush=True)
    if arguments.profile:
        for row, threads in cases:
            profile(row, threads, arguments.profile)
    else:
        compare(arguments.device, cases, arguments.repeats, arguments.json)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        command = shlex.join(map(str, error.cmd))
        sys.exit(f"This command failed: {command}\nMend the cause above, and run again.")
