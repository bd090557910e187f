"""The rows that train a cell that is a PyTorch module, beside its own loop or lodrt on its own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.rows import Arrays, Contender
from layers.layer_rows import LayerRow
from layers.layer_spec import HEADS


@dataclass(frozen=True)
class ModuleRow(LayerRow):
    peer: Literal["loop", "native"] = "loop"

    @property
    def name(self) -> str:
        return f"torch-module-{self.model}-{self.peer}"

    @property
    def flops_per_token(self) -> int | None:
        return super().flops_per_token if self.model == "normlstm" else None

    def weights(self) -> Arrays:
        if self.model == "normlstm":
            return super().weights()
        width, rng = self.width, np.random.default_rng(2)
        shapes: dict[str, tuple[int, ...]] = {"input.weight": (3 * width, width)}
        if self.model == "delta":
            shapes["gates.weight"] = (2 * HEADS, width)
        else:
            shapes |= {"input.bias": (3 * width,), "hidden.weight": (3 * width, width)}
            shapes |= {"fading": (width // 2,), "decay.weight": (width, width // 2)}
        bound = width**-0.5
        return {name: rng.uniform(-bound, bound, s).astype("f") for name, s in shapes.items()}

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
    ModuleRow("train", "grud", 128, 32, batch_count=8, floor=None, target=5),
    ModuleRow("train", "grud", 128, 32, batch_count=16, floor=None, target=0.8, peer="native"),
    ModuleRow("train", "normlstm", 128, 32, batch_count=10, floor=None, target=5),
    ModuleRow("train", "normlstm", 128, 32, batch_count=16, floor=None, target=0.8, peer="native"),
    ModuleRow("train", "delta", 128, 32, batch_count=5, floor=None, target=5),
    ModuleRow("train", "delta", 128, 32, batch_count=10, floor=None, target=0.8, peer="native"),
]
