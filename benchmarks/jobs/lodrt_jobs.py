"""lodrt's side of the whole jobs: the models of examples/, trained as they are there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import lodrt as lr
from harness.rows import Arrays, Feed
from jobs.job_data import Data, attend, cached, lexicon, pronounce, tag, treebank

DECAY_STEPS = 4000  # About as many as an example takes.


@dataclass(frozen=True)
class Job:
    name: str
    build: Callable[..., tuple[lr.Variable, ...]]  # Gives the loss first.
    data: Data
    rate: float
    max_norm: float

    def program(self) -> tuple[lr.Program, tuple[lr.Variable, ...]]:
        with lr.Program() as program:
            return program, self.build(*self.data.vocabularies)

    def training(self, steps: int) -> tuple[lr.Program, list[lr.Variable]]:
        """The program, and its loss and update."""
        program, (loss, *_) = self.program()
        with program:
            rate = lr.optim.LinearDecay(self.rate, steps)
            adam = lr.optim.Adam(rate, clip=lr.optim.ClipByGlobalNorm(self.max_norm))
            return program, [loss, adam.minimize(loss)]

    def first_weights(self) -> Arrays:
        program, (loss, *_) = self.program()
        executor = lr.Executor(seed=0)
        executor.run(program, self.data.training[0], [loss])
        return {name: w for name, w in executor.state_dict().items() if w.dtype == np.float32}

    def trained_weights(self) -> Arrays:
        """A search costs what it does in use only once its hypotheses end where they should."""

        def train() -> Arrays:
            program, fetch = self.training(len(self.data.training))
            executor = lr.Executor(seed=0)
            for feed in self.data.training:
                executor.run(program, feed, fetch)
            state = executor.state_dict()
            return {name: state[name] for name in self.first_weights()}

        return cached(f"{self.name}-weights", train)


JOBS: dict[str, Callable[[], Job]] = {
    "g2p": lambda: Job("g2p", pronounce.pronouncer, lexicon(pronounce.BATCH), 8e-3, 5),
    "tagger": lambda: Job("tagger", tag.tagger, treebank(), 6e-3, 5),
    "attention": lambda: Job("attention", attend.encoder_decoder, lexicon(attend.BATCH), 5e-3, 1),
}


def split_matrices(job: Job, arrays: Arrays) -> Arrays:
    """Cuts up the weights, or their gradients, that PyTorch's side multiplies by in parts."""
    arrays = dict(arrays)
    if job.name == "g2p":
        for linear, lstm in [("linear_0", "lstm_0.0.forward"), ("linear_1", "lstm_0.0.backward")]:
            parts = np.split(arrays.pop(f"{linear}.weight"), [-pronounce.WIDTH])
            arrays[f"{lstm}.w_input"], arrays[f"{lstm}.w_hidden"] = parts
            arrays[f"{lstm}.bias"] = arrays.pop(f"{linear}.bias")
    if job.name == "attention":
        previous, attended = np.split(arrays.pop("lstmcell_0.w_input"), [-attend.WIDTH])
        arrays["lstmcell_0.w_previous"] = previous
        arrays["lstmcell_0.w_state"] = np.concatenate([attended, arrays.pop("lstmcell_0.w_hidden")])
    return arrays


def n_best_arrays(lists: list[list[list[str]]], scores: list[list[float]]) -> Arrays:
    """Sorts each list by its phonemes, since rounding may swap two hypotheses that score alike."""
    spelled = [
        [[attend.SOUNDS.index(sound) for sound in way] + [-1] * (32 - len(way)) for way in ways]
        for ways in map(sorted, lists)
    ]
    return {"the n-best lists": np.array(spelled), "their scores": np.array(scores)}


class Trainer:
    name = "lodrt"

    def __init__(self, job: Job, threads: int) -> None:
        lr.set_flags({"num_threads": threads})
        self._job = job
        self._program, self._fetch = job.training(DECAY_STEPS)
        self._names = [*job.first_weights()]
        self._executor = lr.Executor(seed=0)

    def results(self, batch: Feed) -> Arrays:
        # In a program of their own, these dense gradients cannot affect the one that is timed.
        program, (loss, *_) = self._job.program()
        fetch = [loss, *lr.gradients(loss, [*map(program.var, self._names)])]
        value, *gradients = self._executor.run(program, batch, fetch, training=False)
        named = dict(zip(self._names, gradients, strict=True))
        return {"the loss": value, **split_matrices(self._job, named)}

    def prepare(self, batch: Feed) -> Callable[[], object]:
        return lambda: self._executor.run(self._program, batch, self._fetch)


class Searcher:
    name = "lodrt"

    def __init__(self, job: Job, threads: int) -> None:
        lr.set_flags({"num_threads": threads})
        self._program, (_, *self._fetch) = job.program()
        self._executor = lr.Executor()
        self._executor.load_state_dict(job.trained_weights())

    def results(self, batch: Feed) -> Arrays:
        return n_best_arrays(*self._search(batch))

    def prepare(self, batch: Feed) -> Callable[[], object]:
        return lambda: self._search(batch)

    def _search(self, batch: Feed) -> list[Any]:
        return [result.tolist() for result in self._executor.run(self._program, batch, self._fetch)]
