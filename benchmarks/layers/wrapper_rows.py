"""The rows that train a layer through lodrt.torch, beside lodrt on its own."""

from dataclasses import dataclass

from harness.rows import Contender
from layers.layer_rows import LayerRow


@dataclass(frozen=True)
class WrapperRow(LayerRow):
    @property
    def name(self) -> str:
        return f"torch-{super().name}"

    def lodrt(self, threads: int) -> Contender:
        from layers.wrapper_contender import wrapper_trainer

        return wrapper_trainer(self, self.weights(), threads)

    def peers(self, threads: int) -> list[Contender]:
        native = super().lodrt(threads)
        native.name = "native"
        return [native]


ROWS = [
    WrapperRow("train", "bilstm", 128, 32, batch_count=10, floor=0.8, target=0.8),
    WrapperRow("train", "normlstm", 128, 32, batch_count=16, floor=0.8, target=0.8),
]
