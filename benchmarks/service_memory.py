"""Measures how a service's resident memory grows over 100,000 requests, after 10,000 of warm-up.

A request is 1 to 4 sentences of 0 to 99 words for a BiLSTM tagger. The service is this process,
whose threads share one model, or lodrt-run behind a pipe.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import lodrt as lr
from harness.peer_environment import runner_path

WORDS, TAGS = 1000, 17
ROUND = 1000  # Requests between two readings.
WARM_UP_ROUNDS, ROUNDS = 10, 100


def save_tagger(path: Path, width: int) -> None:
    with lr.Program() as program:
        words = lr.nn.Embedding(WORDS, width)(lr.data("words", dtype="int64", lod_level=1))
        context, _ = lr.nn.LSTM(width, bidirectional=True)(words)
        tags = lr.argmax(lr.nn.Linear(TAGS)(context))
    lr.save(path, program, lr.Executor(), {"tags": tags})


def request(rng: np.random.Generator) -> list[list[int]]:
    lengths = rng.integers(100, size=rng.integers(1, 5))
    return [rng.integers(WORDS, size=length).tolist() for length in lengths]


def resident(process: int | str) -> int:
    """In bytes. The figure in `status` is cheaper, but may lag by many pages."""
    return 1024 * int(
        re.findall(r"Rss:\s*(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text())[0]
    )


def measure(process: int | str, serve_round: Callable[[], object]) -> None:
    readings = []
    for _ in range(WARM_UP_ROUNDS + ROUNDS):
        serve_round()
        readings.append(resident(process))
    warm, *later = readings[WARM_UP_ROUNDS - 1 :]
    print(
        f"{warm / 1e6:.2f} MB after warm-up. It grew by {later[-1] / warm - 1:.2%}, "
        f"and by {max(later) / warm - 1:.2%} at its peak."
    )


def serve_in_threads(path: Path, threads: int, rng: np.random.Generator) -> None:
    model, streams = lr.load(path), rng.spawn(threads)

    def serve(stream: np.random.Generator) -> None:
        for _ in range(ROUND // threads):
            model.run({"words": request(stream)})

    with ThreadPoolExecutor(threads) as pool:
        measure("self", lambda: list(pool.map(serve, streams)))


def serve_in_runner(path: Path, rng: np.random.Generator) -> None:
    pipe = subprocess.PIPE
    with subprocess.Popen([runner_path(), path], stdin=pipe, stdout=pipe, text=True) as runner:

        def serve_round() -> None:
            assert runner.stdin
            assert runner.stdout
            for _ in range(ROUND):
                lines = [json.dumps({"words": words}) for words in request(rng)]
                print(*lines, sep="\n", file=runner.stdin, flush=True)
                for _ in lines:
                    json.loads(runner.stdout.readline())

        measure(runner.pid, serve_round)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", action="store_true", help="measure lodrt-run")
    parser.add_argument("--threads", type=int, default=8, help="the threads that send requests")
    parser.add_argument("--width", type=int, default=32, help="the width of the LSTM")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tagger = Path(folder, "tagger.lodrt")
        save_tagger(tagger, options.width)
        if options.runner:
            serve_in_runner(tagger, np.random.default_rng())
        else:
            serve_in_threads(tagger, options.threads, np.random.default_rng())
