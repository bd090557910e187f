"""The rows of the table: what each one runs, and the ratios that it should reach."""

from dataclasses import dataclass
from typing import Literal, get_args

Mode = Literal["infer", "train"]
Model = Literal["bilstm", "bigru", "normlstm"]


@dataclass(frozen=True)
class Row:
    mode: Mode
    model: Model
    width: int
    batch_size: int
    batches: int  # Fewer for a costly row, so that the whole table takes minutes.
    floor: float
    target: float
    device: Literal["cpu", "cuda"] = "cpu"

    @property
    def name(self) -> str:
        return f"{self.mode}-{self.model}-{self.width}-b{self.batch_size}"

    @property
    def trains(self) -> bool:
        return self.mode == "train"

    @property
    def directions(self) -> int:
        return 1 if self.model == "normlstm" else 2

    @property
    def gates(self) -> int:
        return 3 if self.model == "bigru" else 4

    @property
    def flops_per_token(self) -> int:
        """Counts matrix products alone, with a multiply-add as two operations."""
        # Forward: the input and the state. Backward: both weights and the state, not the input.
        products = 5 if self.trains else 2
        return 2 * products * self.directions * self.gates * self.width**2


CPU_ROWS = [
    Row("infer", "bilstm", 64, 32, batches=32, floor=2, target=3.5),
    Row("infer", "bilstm", 128, 32, batches=12, floor=1.5, target=2.5),
    Row("infer", "bilstm", 256, 32, batches=4, floor=1.1, target=1.7),
    Row("infer", "bilstm", 512, 32, batches=2, floor=1, target=1.5),
    Row("infer", "bigru", 128, 32, batches=12, floor=1.5, target=2.2),
    Row("infer", "bilstm", 128, 1, batches=200, floor=1, target=1.6),
    Row("infer", "normlstm", 128, 32, batches=32, floor=1.3, target=2),
    Row("infer", "normlstm", 128, 1, batches=300, floor=4, target=8),
    Row("train", "bilstm", 64, 32, batches=10, floor=2.5, target=5),
    Row("train", "bilstm", 128, 32, batches=5, floor=2, target=4),
    Row("train", "bilstm", 256, 32, batches=2, floor=1.5, target=2.5),
    Row("train", "bigru", 128, 32, batches=5, floor=2, target=3),
    Row("train", "normlstm", 128, 32, batches=16, floor=1.5, target=2.5),
]

GPU_ROWS = [
    Row(mode, model, width, batch_size, batches, floor, target, device="cuda")
    for mode in get_args(Mode)
    for model in get_args(Model)
    for floor, target in [(3, 10) if model == "normlstm" else (1, 1.5)]
    for width in (256, 1024)
    for batch_size, batches in [(1, 32), (32, 8), (256, 2)]
]

ROWS = {"cpu": CPU_ROWS, "cuda": GPU_ROWS}
