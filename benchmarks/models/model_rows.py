"""The rows that train a two-layer model, and the memory that it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from harness import memory
from harness.checks import Check
from harness.rows import Contender, Row
from harness.workload import Batch
from models.model_spec import WIDTH

BATCH_SIZE = 8
LENGTHS = (128, 192, 256)


def random_batch(length: int) -> Batch:
    rng, shape = np.random.default_rng(length), (2, BATCH_SIZE * length, WIDTH)
    return Batch(np.full(BATCH_SIZE, length), *rng.standard_normal(shape, np.float32))


@dataclass(frozen=True)
class ModelRow(Row):
    mix: str
    target: float

    @property
    def name(self) -> str:
        return f"train-{self.mix}"

    def describe_data(self) -> str:
        return f"Two-layer models: batches of {BATCH_SIZE} sequences of each length in {LENGTHS}."

    def batches(self) -> list[Batch]:
        return [*map(random_batch, LENGTHS)]

    def tokens(self, batch: Batch) -> int:
        return len(batch.inputs)

    def lodrt(self, threads: int) -> Contender:
        from models.lodrt_models import Trainer

        return Trainer(self.mix, threads)

    def peers(self, threads: int) -> list[Contender]:
        from models.torch_models import trainers

        return [*trainers(self.mix, threads)]


def training_calls(mix: str, name: str, threads: int) -> list[Callable[[], object]]:
    row = ModelRow(mix, target=0)
    contenders = [row.lodrt(threads)] if name == "lodrt" else row.peers(threads)
    (contender,) = (each for each in contenders if each.name == name)
    # One short sequence first reads in the libraries' code, which is no memory of the job's.
    contender.prepare(Batch(np.array([32]), *np.ones((2, 32, WIDTH), np.float32)))()
    return [contender.prepare(random_batch(max(LENGTHS)))]


ROWS = [
    ModelRow("deltanet", target=2),
    ModelRow("self-attention", target=1),
    ModelRow("mamba", target=5),
]

CHECKS = [
    Check(
        "also-deltanet-memory",
        partial(memory.growth, training_calls, "deltanet", "lodrt"),
        partial(memory.growth, training_calls, "deltanet", "chunks of 32"),
        "PyTorch chunkwise",
        "MB",
        limit=1,
    )
]
