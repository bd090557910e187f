"""The rows that run one recurrent layer on random inputs, and the ratios they should reach."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from harness.rows import Arrays, Contender, Row
from harness.workload import Batch, Floats, Ints, describe_lengths, sentence_lengths
from layers.layer_spec import Model

Mode = Literal["infer", "train"]


@dataclass(frozen=True)
class LayerRow(Row):
    mode: Mode
    model: Model
    width: int
    batch_size: int
    batch_count: int  # Fewer for a costly row, so that the whole table takes minutes.
    target: float
    floor: float | None
    device: Literal["cpu", "cuda"] = "cpu"

    @property
    def name(self) -> str:
        return f"{self.mode}-{self.model}-{self.width}-b{self.batch_size}"

    @property
    def trains(self) -> bool:
        return self.mode == "train"

    @property
    def needs_padding(self) -> bool:
        return self.batch_size > 1

    @property
    def directions(self) -> int:
        return 2 if self.model in ("bilstm", "bigru") else 1

    @property
    def gates(self) -> int:
        return 3 if self.model == "bigru" else 4

    @property
    def flops_per_token(self) -> int | None:
        """Counts matrix products alone, with a multiply-add as two operations."""
        # Forward: the input and the state. Backward: both weights and the state, not the input.
        products = 5 if self.trains else 2
        return 2 * products * self.directions * self.gates * self.width**2

    def describe_data(self) -> str:
        return describe_lengths()

    def batches(self) -> list[Batch]:
        """Cuts the lengths into batches, and picks as many as the row asks for."""
        lengths, _ = sentence_lengths()
        cuts = lengths[: len(lengths) - len(lengths) % self.batch_size].reshape(-1, self.batch_size)
        # The longest sequence sets what padding costs, so a few batches stand for all of them only
        # if they are spread evenly over that length.
        by_longest = np.argsort(cuts.max(axis=1), kind="stable")
        middles = (2 * np.arange(self.batch_count) + 1) * len(cuts) // (2 * self.batch_count)
        return self.fill(cuts[np.sort(by_longest[middles])])

    def fill(self, cuts: Iterable[Ints]) -> list[Batch]:
        """Makes a batch of random rows for each array of lengths."""
        rng = np.random.default_rng(1)
        return [
            Batch(
                cut,
                rng.standard_normal((cut.sum(), self.width), np.float32),
                rng.standard_normal((cut.sum(), self.directions * self.width), np.float32),
            )
            for cut in cuts
        ]

    def tokens(self, batch: Batch) -> int:
        return len(batch.inputs)

    def weights(self) -> Arrays:
        """Draws them with PyTorch's shapes and gate order, and its names where it has them."""
        rng = np.random.default_rng(2)
        wide = self.gates * self.width

        def draw(*shape: int) -> Floats:
            bound = self.width**-0.5
            return rng.uniform(-bound, bound, shape).astype(np.float32)

        if self.model == "normlstm":
            return {
                "input.weight": draw(wide, self.width),
                "hidden.weight": draw(wide, self.width),
                "gate_norm.weight": draw(wide) + np.float32(1),
                "gate_norm.bias": draw(wide),
                "cell_norm.weight": draw(self.width) + np.float32(1),
                "cell_norm.bias": draw(self.width),
            }
        weights = {}
        for direction in ("l0", "l0_reverse"):
            weights[f"weight_ih_{direction}"] = draw(wide, self.width)
            weights[f"weight_hh_{direction}"] = draw(wide, self.width)
            weights[f"bias_ih_{direction}"] = draw(wide)
            weights[f"bias_hh_{direction}"] = draw(wide)
        return weights

    def lodrt(self, threads: int) -> Contender:
        from layers.lodrt_contender import LodrtContender

        return LodrtContender(self, self.weights(), threads)

    def peers(self, threads: int) -> list[Contender]:
        from layers.torch_peers import torch_peers

        peers: list[Contender] = [*torch_peers(self, self.weights(), threads)]
        if self.device == "cpu" and not self.trains and self.model != "normlstm":
            from layers.onnx_peer import OnnxPeer
            from layers.openvino_peer import OpenVinoPeer

            peers += [peer(self, self.weights(), threads) for peer in (OnnxPeer, OpenVinoPeer)]
        return peers


CPU_ROWS = [
    LayerRow("infer", "bilstm", 64, 32, batch_count=32, floor=2, target=3.5),
    LayerRow("infer", "bilstm", 128, 32, batch_count=12, floor=1.5, target=2.5),
    LayerRow("infer", "bilstm", 256, 32, batch_count=4, floor=1.1, target=1.7),
    LayerRow("infer", "bilstm", 512, 32, batch_count=2, floor=1, target=1.5),
    LayerRow("infer", "bigru", 128, 32, batch_count=12, floor=1.5, target=2.2),
    LayerRow("infer", "bilstm", 128, 1, batch_count=200, floor=1, target=1.6),
    LayerRow("infer", "normlstm", 128, 32, batch_count=32, floor=1.3, target=2),
    LayerRow("infer", "normlstm", 128, 1, batch_count=300, floor=4, target=8),
    LayerRow("train", "bilstm", 64, 32, batch_count=10, floor=2.5, target=5),
    LayerRow("train", "bilstm", 128, 32, batch_count=5, floor=2, target=4),
    LayerRow("train", "bilstm", 256, 32, batch_count=2, floor=1.5, target=2.5),
    LayerRow("train", "bigru", 128, 32, batch_count=5, floor=2, target=3),
    LayerRow("train", "normlstm", 128, 32, batch_count=16, floor=1.5, target=2.5),
]

GPU_ROWS = [
    LayerRow(mode, model, width, batch_size, batches, target, floor, device="cuda")
    for mode in get_args(Mode)
    for model in ("bilstm", "bigru", "normlstm")
    for floor, target in [(3, 10) if model == "normlstm" else (1, 1.5)]
    for width in (64, 128, 256, 1024)
    for batch_size, batches in [(1, 32), (32, 8), (256, 2)]
]
