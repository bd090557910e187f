"""The rows of the table: what each one runs, and the ratios that it should reach."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Row:
    mode: Literal["infer", "train"]
    model: Literal["bilstm", "bigru", "normlstm"]
    width: int
    batch_size: int
    batches: int  # Fewer for a costly row, so that the whole table takes minutes.
    floor: float
    target: float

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


ROWS = {
    row.name: row
    for row in [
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
}
