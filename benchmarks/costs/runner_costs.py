"""What lodrt-run takes to give its first result and to read floats, and its size on disk."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import lodrt as lr
from harness.checks import Side, timed
from harness.memory import peak_resident
from harness.peer_environment import runner_path, without_settings
from harness.rows import BUILD_DIR

WORDS = [f"word{i}" for i in range(7600)]  # With these, the model's file is just over 5 MB.
LINE = json.dumps({"words": WORDS[::600]}).encode() + b"\n"


def _runner(threads: int) -> list[str]:
    with lr.Program() as program:
        words = lr.data("words", dtype="int64", lod_level=1, symbols=WORDS)
        context, _ = lr.nn.LSTM(128, bidirectional=True)(lr.nn.Embedding(len(WORDS), 128)(words))
        tags = lr.argmax(lr.nn.Linear(17)(context))
    path = BUILD_DIR / "bench-tagger.lodrt"
    lr.save(path, program, lr.Executor(), fetch={"tags": tags})
    return [str(runner_path()), str(path), f"--num_threads={threads}"]


def _first_result(command: list[str]) -> tuple[float, int]:
    """The seconds from the start of a process to its first line, and its peak memory by then."""
    environment, pipe = without_settings(), subprocess.PIPE
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:
        assert process.stdin
        assert process.stdout
        process.stdin.write(LINE)
        process.stdin.flush()
        if not process.stdout.readline():
            raise subprocess.CalledProcessError(process.wait(), command)
        return time.perf_counter() - start, peak_resident(process.pid)


def start(threads: int) -> Side:
    command = _runner(threads)
    return Side(lambda: _first_result(command)[0])


def cat_start(threads: int) -> Side:
    return Side(lambda: _first_result(["cat"])[0])


def memory(threads: int) -> Side:
    command = _runner(threads)
    return Side(lambda: _first_result(command)[1])


def cat_memory(threads: int) -> Side:
    return Side(lambda: _first_result(["cat"])[1])


def _float_lines() -> Path:
    """Writes 21 MB of samples, each with 100 rows of 40 floats."""
    samples = np.random.default_rng(0).standard_normal((256, 100, 40), "float32")
    path = BUILD_DIR / "bench-floats.jsonl"
    path.write_text("".join(json.dumps({"x": x}) + "\n" for x in samples.tolist()))
    return path


def floats(threads: int) -> Side:
    with lr.Program() as program:
        largest = lr.max(lr.sequence_pool(lr.data("x", 40, lod_level=1), "max"), axis=0)
    path = BUILD_DIR / "bench-floats.lodrt"
    lr.save(path, program, lr.Executor(), fetch={"largest": largest})
    command = [
        str(runner_path()),
        str(path),
        f"--input={_float_lines()}",
        f"--num_threads={threads}",
    ]

    def run() -> list[float]:
        lines = subprocess.check_output(command, env=without_settings()).splitlines()
        return [json.loads(line)["largest"] for line in lines]

    return Side(timed([run]), {"largest": np.array(run())})


def python_floats(threads: int) -> Side:
    path = _float_lines()

    def run() -> list[float]:
        with path.open("rb") as lines:
            return [max(map(max, json.loads(line)["x"])) for line in lines]

    return Side(timed([run]), {"largest": np.array(run())})


def _stripped_size(file: Path | str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        stripped = Path(folder, "stripped")
        subprocess.run(["strip", "-o", stripped, file], check=True)
        return stripped.stat().st_size


def size(threads: int) -> Side:
    mapped = [
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
    ]
    library = next(path for path in mapped if path.endswith("/liblodrt.so"))
    return Side(lambda: _stripped_size(runner_path()) + _stripped_size(library))


def onnx_size(threads: int) -> Side:
    from onnxruntime.capi import onnxruntime_pybind11_state  # type: ignore[import-untyped]

    return Side(lambda: _stripped_size(onnxruntime_pybind11_state.__file__))
