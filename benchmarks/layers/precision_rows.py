"""The rows that infer in int8 or bf16, and those whose batches need no padding."""

from dataclasses import dataclass

import numpy as np

from harness.rows import Contender
from harness.workload import Batch
from layers.layer_rows import LayerRow


@dataclass(frozen=True)
class PrecisionRow(LayerRow):
    precision: str = "float32"
    length: int | None = None  # Of every sequence. Otherwise they are those of sentences.

    @property
    def name(self) -> str:
        prefix = "" if self.precision == "float32" else f"{self.precision}-"
        return prefix + super().name + ("-equal" if self.length else "")

    @property
    def tolerance(self) -> float:
        return super().tolerance if self.precision == "float32" else 0.1

    @property
    def flops_per_token(self) -> int | None:
        """The peak is that of float32."""
        return super().flops_per_token if self.precision == "float32" else None

    @property
    def needs_padding(self) -> bool:
        return super().needs_padding and not self.length

    def batches(self) -> list[Batch]:
        if not self.length:
            return super().batches()
        return self.fill(np.full((self.batch_count, self.batch_size), self.length))

    def lodrt(self, threads: int) -> Contender:
        from layers.lodrt_contender import LoadedContender

        return LoadedContender(self, self.weights(), threads, self.precision)

    def peers(self, threads: int) -> list[Contender]:
        from layers.lodrt_contender import LoadedContender
        from layers.onnx_peer import OnnxPeer
        from layers.openvino_peer import OpenVinoPeer

        if self.precision == "int8":
            return [
                OnnxPeer(self, self.weights(), threads, quantized=True),
                OpenVinoPeer(self, self.weights(), threads, prefers_bf16=True),
            ]
        if self.precision == "bf16":
            exact = LoadedContender(self, self.weights(), threads, "float32")
            exact.name = "lodrt float32"
            return [exact]
        return super().peers(threads)


def _row(
    precision: str, width: int, size: int, count: int, target: float, length: int | None = None
) -> PrecisionRow:
    return PrecisionRow(
        "infer", "bilstm", width, size, count, target, None, precision=precision, length=length
    )


ROWS = [
    _row("float32", 128, 32, count=4, target=1.3, length=50),
    _row("float32", 256, 32, count=1, target=1.3, length=50),
    _row("int8", 128, 32, count=12, target=3),
    _row("int8", 256, 32, count=4, target=3),
    _row("int8", 512, 32, count=2, target=2.5),
    _row("int8", 128, 1, count=200, target=2),
    _row("int8", 512, 1, count=30, target=1.2),
    _row("int8", 256, 32, count=2, target=1.4, length=50),
    _row("bf16", 256, 32, count=4, target=1.5),
    _row("bf16", 512, 32, count=2, target=1.5),
]
