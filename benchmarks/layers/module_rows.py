"""The rows that train a cell that is a PyTorch module, beside its own loop or lodrt on its own."""

from dataclasses import dataclass
from typing import Literal

from harness.rows import Contender
from layers.layer_rows import LayerRow


@dataclass(frozen=True)
class ModuleRow(LayerRow):
    peer: Literal["loop", "native"] = "loop"

    @property
    def name(self) -> str:
        return f"torch-module-{self.model}-{self.peer}"

    @property
    def flops_per_token(self) -> int | None:
        return None if self.model == "delta" else super().flops_per_token

    def lodrt(self, threads: int) -> Contender:
        from layers.module_cells import traced_trainer

        return traced_trainer(self, self.weights(), threads)

    def peers(self, threads: int) -> list[Contender]:
        from layers.module_cells import loop_trainer

        if self.peer == "loop":
            return [loop_trainer(self, self.weights(), threads)]
        native = super().lodrt(threads)
        native.name = "native"
        return [native]


ROWS = [
    ModuleRow("train", "normlstm", 128, 32, batch_count=10, floor=None, target=5),
    ModuleRow("train", "normlstm", 128, 32, batch_count=16, floor=None, target=0.8, peer="native"),
    ModuleRow("train", "delta", 128, 32, batch_count=5, floor=None, target=5),
    ModuleRow("train", "delta", 128, 32, batch_count=10, floor=None, target=0.8, peer="native"),
]
