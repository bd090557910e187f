"""The rows that run a stack of convolutions, or find all its gradients."""

from dataclasses import dataclass

import numpy as np

from convolutions.stacks import STACKS
from harness.rows import Contender, Row
from harness.workload import Floats


@dataclass(frozen=True)
class ConvolutionRow(Row):
    mode: str
    stack: str
    batch_size: int
    calls: int  # In a turn.
    target: float = 1
    floor: float | None = 1

    @property
    def name(self) -> str:
        return f"conv-{self.mode}-{self.stack}-b{self.batch_size}"

    def describe_data(self) -> str:
        return "Convolutions: random inputs and weights in the shapes of real models."

    def batches(self) -> list[Floats]:
        shape = (self.batch_size, *STACKS[self.stack].shape)
        return [np.random.default_rng(0).standard_normal(shape, np.float32)] * self.calls

    def tokens(self, batch: Floats) -> int:
        return len(batch) * (1 if STACKS[self.stack].is_frame else batch.shape[1])

    def lodrt(self, threads: int) -> Contender:
        from convolutions.lodrt_stack import LodrtStack

        return LodrtStack(STACKS[self.stack], self.mode == "train", threads)

    def peers(self, threads: int) -> list[Contender]:
        from convolutions.torch_stack import contenders

        return [*contenders(STACKS[self.stack], self.mode == "train", threads)]


ROWS = [
    ConvolutionRow("infer", "silero", 1, calls=200),
    ConvolutionRow("infer", "silero", 200, calls=5),
    ConvolutionRow("infer", "pyannote", 1, calls=2),
    ConvolutionRow("infer", "gtcrn-frame", 1, calls=200),
    ConvolutionRow("infer", "gtcrn-frame", 64, calls=20),
    ConvolutionRow("infer", "gtcrn", 1, calls=10),
    ConvolutionRow("infer", "dfn3-encoder", 1, calls=10),
    ConvolutionRow("infer", "dfn3-decoder", 1, calls=10),
    ConvolutionRow("infer", "mamba", 8, calls=10),
    ConvolutionRow("train", "silero", 200, calls=2),
    ConvolutionRow("train", "pyannote", 1, calls=1),
    ConvolutionRow("train", "gtcrn", 1, calls=4),
    ConvolutionRow("train", "dfn3-encoder", 1, calls=4),
    ConvolutionRow("train", "mamba", 8, calls=4),
]
