"""Times lodrt-serve beside an asyncio server on ONNX Runtime, both serving Silero VAD on loopback.

Each server has one core, and a native load generator has another. Keep the machine otherwise idle.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from importlib.metadata import distributions
from typing import NamedTuple

import numpy as np

from harness import native
from harness.peer_environment import runner_path
from harness.rows import BENCHMARKS, ROOT
from serving.process import running
from serving.reports import report

PEER = ROOT / f"build/serving-peer-{sysconfig.get_python_version()}"
GRAPH = PEER / "silero_vad/data/silero_vad.onnx"
IMPORT = "--state state=stateN --shape input=batch,576 --overlap input=64 --fixed sr=16000"
FRAME, PERIOD = 512, 0.032
TENSOR = (
    b'{"name":"input","datatype":"FP32","shape":[1,512],"parameters":{"binary_data_size":2048}}'
)
WARM_UP = 10  # Chunks of each stream.
FULL_SPEED_CHUNKS = 100


class Load(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("port", "streams", "chunks")),
        ("period", ctypes.c_double),
        *((name, ctypes.c_char_p) for name in ("target", "tensor", "audio")),
        *((name, ctypes.c_int64) for name in ("frames", "frame_bytes")),
        *((name, ctypes.c_void_p) for name in ("answers", "latencies", "ends")),
    )


class Turn(NamedTuple):
    answers: np.ndarray
    latencies: np.ndarray
    rate: float
    cpu_seconds: float  # Of the server, for each request.


def install_peer() -> None:
    if not GRAPH.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", PEER]
        subprocess.run([*install, "aiohttp", "onnx", "onnxruntime", "orjson", "uvloop"], check=True)
        subprocess.run([*install, "--no-deps", "silero-vad==6.3"], check=True)
    os.environ["PYTHONPATH"] = str(PEER)


def audio() -> np.ndarray:
    """Bursts of a voice-like buzz in noise, so that the answers vary."""
    seconds = np.arange(1000 * FRAME) / 16000
    phase = 2 * np.pi * (120 * seconds + 2 * np.sin(7 * seconds))
    buzz = sum(np.sin(k * phase) / k for k in range(1, 20)) * np.maximum(np.sin(9 * seconds), 0)
    return (0.1 * buzz + np.random.default_rng(0).normal(0, 0.003, len(seconds))).astype(np.float32)


def cpu_seconds(process: int) -> float:
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(process, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def send(server: tuple[int, int], streams: int, chunks: int, period: float) -> Turn:
    (process, port), sound = server, audio()
    answers, latencies, ends = (np.zeros((streams, chunks), dtype) for dtype in "fdd")
    load = Load(
        port,
        streams,
        chunks,
        period,
        b"/v2/models/silero/infer",
        TENSOR,
        sound.tobytes(),
        len(sound) // FRAME,
        4 * FRAME,
        answers.ctypes.data,
        latencies.ctypes.data,
        ends.ctypes.data,
    )
    generate = native.load("serving/load.cc").SendStreams
    generate.restype = ctypes.c_bool
    before = cpu_seconds(process)
    if not generate(ctypes.byref(load)):
        raise SystemExit(1)
    cpu = (cpu_seconds(process) - before) / answers.size
    steady = np.sort(ends, axis=None)[streams * WARM_UP :]
    return Turn(answers, latencies[:, WARM_UP:], len(steady) / np.ptp(steady), cpu)


def findings(pairs: list[list[Turn]], live: Turn, options: argparse.Namespace) -> list[str]:
    (runtime,) = distributions(name="onnxruntime", path=[str(PEER)])
    names = " ".join(["lodrt-serve", *options.flags]), f"asyncio on ONNX Runtime {runtime.version}"
    speeds = [
        f"{name}: {statistics.median(turn.rate for turn in turns):,.0f} requests a second, with "
        f"{statistics.median(turn.cpu_seconds for turn in turns) * 1e6:.1f} µs of CPU time each."
        for name, turns in zip(names, zip(*pairs, strict=True), strict=True)
    ]
    ratios = [ours.rate / peer.rate for ours, peer in pairs]
    median, tail, worst = np.percentile(live.latencies, [50, 99, 100]) * 1e3
    return [
        *speeds,
        f"Their ratio is {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}), "
        f"over {len(pairs)} repeats.",
        f"{options.streams} real-time streams for {options.seconds:g} s: median {median:.1f} ms, "
        f"99th percentile {tail:.1f} ms, worst {worst:.1f} ms. A chunk lasts {PERIOD * 1e3:g} ms.",
    ]


def main(options: argparse.Namespace) -> None:
    if len(cores := sorted(os.sched_getaffinity(0))) < 2:
        raise SystemExit("This needs two cores.")
    install_peer()
    model = PEER / "silero.lodrt"
    subprocess.run([sys.executable, "-m", "lodrt.onnx", GRAPH, model, *IMPORT.split()], check=True)
    os.sched_setaffinity(0, {cores[-1]})
    lodrt_command = [runner_path().with_name("lodrt-serve"), model, "--port=0", *options.flags]
    peer_command = [sys.executable, BENCHMARKS / "serving/asyncio_peer.py", GRAPH]
    with running(lodrt_command, {cores[0]}) as ours, running(peer_command, {cores[0]}) as peer:
        pairs = [
            [send(server, options.streams, FULL_SPEED_CHUNKS, 0) for server in (ours, peer)]
            for _ in range(options.repeats)
        ]
        live = send(ours, options.streams, WARM_UP + round(options.seconds / PERIOD), PERIOD)

    shared = min(FULL_SPEED_CHUNKS, live.answers.shape[1])
    np.testing.assert_array_equal(live.answers[:, :shared], pairs[0][0].answers[:, :shared])
    for first, second in pairs:
        np.testing.assert_allclose(first.answers, second.answers, atol=1e-3)
    print(
        f"The servers agree, on answers from {live.answers.min():.3f} to {live.answers.max():.3f}."
    )
    report("server_speed", findings(pairs, live, options))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=20, help="of the real-time streams")
    parser.add_argument("--repeats", type=int, default=7, help="of the turns at full speed")
    parser.add_argument("flags", nargs="*", help="for lodrt-serve, after --")
    main(parser.parse_args())
