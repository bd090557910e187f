"""The rows that run ONNX files beside ONNX Runtime and OpenVINO. A token is a frame."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness.rows import Arrays, Contender, Row
from speech import speech_data as data
from speech.runtimes import PEERS, Run, lodrt_session
from speech.speech_data import Job

Work = list[Job]


class _Timed:
    """Its call gives each job's first output, by stream and then by frame."""

    def prepare(self, work: Work) -> Callable[[], Any]:
        raise NotImplementedError

    def results(self, work: Work) -> Arrays:
        return {f"graph {i}": np.ravel(y) for i, y in enumerate(self.prepare(work)())}


class Calls(_Timed):
    """The caller's usual loop: a call for each frame of each stream, which hands on the states."""

    def __init__(self, name: str, start: Callable[[Path, Arrays, int], Run], threads: int) -> None:
        self.name, self._start, self._threads = name, start, threads

    def prepare(self, work: Work) -> Callable[[], Any]:
        runs = [
            self._start(job.path, job.streams[0][0] | job.states, self._threads) for job in work
        ]

        def stream(run: Run, calls: list[Arrays], states: Arrays) -> list[Any]:
            outputs = []
            for feed in calls:
                output, *following = run(feed | states)
                states = dict(zip(states, following, strict=False))
                outputs.append(output)
            return outputs

        pairs = list(zip(runs, work, strict=True))
        return lambda: [[stream(run, s, job.states) for s in job.streams] for run, job in pairs]


class Streams(_Timed):
    """lodrt.onnx.load: each call takes one frame of every stream."""

    name = "lodrt"

    def __init__(self, threads: int) -> None:
        import lodrt as lr

        lr.set_flags({"num_threads": threads})

    def prepare(self, work: Work) -> Callable[[], Any]:
        runs = [*map(self._prepare, work)]
        return lambda: [run() for run in runs]

    def results(self, work: Work) -> Arrays:
        outputs = enumerate(self.prepare(work)())
        return {f"graph {i}": np.stack(frames, 1).ravel() for i, frames in outputs}

    def _prepare(self, job: Job) -> Callable[[], list[Any]]:
        import lodrt as lr
        import lodrt.onnx

        first, *following = (y.name for y in lodrt.onnx.InferenceSession(job.path).get_outputs())
        model = lodrt.onnx.load(job.path, states=dict(zip(job.states, following, strict=True)))
        (key,), ones = job.streams[0][0], [[1] * len(job.streams)]
        steps = [
            np.concatenate([feed[key] for feed in now]) for now in zip(*job.streams, strict=True)
        ]

        def run() -> list[Any]:
            states: dict[str, Any] = {}
            outputs = []
            for rows in steps:
                states = model.run({key: lr.LoDTensor(rows, lengths=ones), **states})
                outputs.append(states.pop(first).values)
            return outputs

        return run


class WholeFile(Streams):
    """Silero's graph of one frame, on a whole signal. The peers have its sequence graph."""

    def _prepare(self, job: Job) -> Callable[[], list[Any]]:
        import lodrt.onnx

        model = lodrt.onnx.load(
            data.silero_file("silero_vad.onnx"),
            shapes={"input": ["batch", 576]},
            fixed={"sr": 16000},
            states={"state": "stateN"},
            overlap={"input": 64},
        )
        signals = [job.streams[0][0]["input"][:, 64:].copy()]
        return lambda: [model.run({"input": signals})["output"].values]


@dataclass(frozen=True)
class SpeechRow(Row):
    name: str
    target: float
    work: Callable[[], Work]
    frames_in_a_call: int = 1
    ours: Callable[[int], Contender] | None = None  # By default, the same calls as the peers.
    most_threads = 1

    def why_skipped(self) -> str | None:
        if not data.AUDIO.exists():
            return f"{data.AUDIO} is absent"
        return next((f"{job.path} is absent" for job in self.work() if not job.path.exists()), None)

    def describe_data(self) -> str:
        return f"ONNX models: the recordings in {data.AUDIO}."

    def batches(self) -> list[Work]:
        return [self.work()]

    def tokens(self, batch: Work) -> int:
        return sum(map(len, batch[0].streams)) * self.frames_in_a_call

    def lodrt(self, threads: int) -> Contender:
        return self.ours(threads) if self.ours else Calls("lodrt", lodrt_session, threads)

    def peers(self, threads: int) -> list[Contender]:
        return [Calls(name, start, threads) for name, start in PEERS.items()]


ROWS = [
    SpeechRow("onnx-silero-frame", 1.5, lambda: data.silero(1, 300)),
    SpeechRow("onnx-silero-200-streams", 1.3, lambda: data.silero(200, 8), 200),
    SpeechRow("onnx-silero-file", 1.4, data.silero_sequence, 1875, WholeFile),
    SpeechRow("onnx-pyannote-10s", 1.5, data.pyannote, 589),
    SpeechRow("onnx-gtcrn-frame", 3, lambda: data.gtcrn(1, 60)),
    SpeechRow("onnx-gtcrn-64-streams", 6, lambda: data.gtcrn(64, 4), 1, Streams),
    SpeechRow("onnx-dtln-frame", 1.2, lambda: data.dtln(1, 200)),
    SpeechRow("onnx-dtln-64-streams", 6, lambda: data.dtln(64, 8), 1, Streams),
    SpeechRow("onnx-dfn3-encoder", 2, data.deep_filter_encoder, 100),
]
