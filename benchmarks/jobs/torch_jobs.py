"""PyTorch's side of the whole jobs: the training step, and the search."""

from collections.abc import Callable

import torch

from harness.rows import Arrays, Feed
from jobs.lodrt_jobs import DECAY_STEPS, Job, n_best_arrays, split_matrices
from jobs.torch_models import EncoderDecoder, Pronouncer, Tagger
from jobs.torch_ragged import Model, Packed, Padded


class Trainer:
    def __init__(self, name: str, job: Job, model: Model) -> None:
        self.name, self._model, self._max_norm = name, model, job.max_norm
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._adam = torch.optim.Adam(self._parameters, job.rate, fused=True)
        self._schedule = torch.optim.lr_scheduler.LinearLR(self._adam, 1, 0, DECAY_STEPS)

    def results(self, batch: Feed) -> Arrays:
        loss = self._model.eval()(batch)
        self._model.train()
        return {"the loss": loss.numpy(force=True), **self._model.gradients(loss)}

    def prepare(self, batch: Feed) -> Callable[[], object]:
        return lambda: self._step(batch)

    def _step(self, batch: Feed) -> float:
        self._adam.zero_grad()
        loss = self._model(batch)
        loss.backward()
        gradients = [p.grad for p in self._parameters]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True).item()
        if norm > self._max_norm:  # clip_grad_norm_ would also multiply by 1.
            torch._foreach_mul_(gradients, self._max_norm / norm)
        self._adam.step()
        self._schedule.step()
        return float(loss.item())


class Searcher:
    name = "packed"

    def __init__(self, model: EncoderDecoder) -> None:
        self._model = model.eval()

    def results(self, batch: Feed) -> Arrays:
        return n_best_arrays(*self._model.search(batch["letters"]))

    def prepare(self, batch: Feed) -> Callable[[], object]:
        return lambda: self._model.search(batch["letters"])


def trainers(job: Job, threads: int) -> list[Trainer]:
    torch.set_num_threads(threads)
    weights = split_matrices(job, job.first_weights())
    if job.name == "attention":
        return [Trainer("packed", job, EncoderDecoder(weights))]
    if job.name == "g2p":
        return [Trainer(way.name, job, Pronouncer(weights, way)) for way in (Packed, Padded)]
    return [
        Trainer(way.name, job, Tagger(weights, way, job.data.vocabularies))
        for way in (Packed, Padded)
    ]


def searchers(job: Job, threads: int) -> list[Searcher]:
    torch.set_num_threads(threads)
    return [Searcher(EncoderDecoder(split_matrices(job, job.trained_weights())))]
