"""What both sides know of the stacks. Windows have two axes: time, and then frequency."""

from dataclasses import dataclass

import numpy as np

from harness.rows import Arrays


@dataclass(frozen=True)
class Conv:
    outputs: int
    size: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)  # At both ends, unless it is causal.
    groups: int = 1
    dilation: int = 1  # Along time.
    causal: bool = False
    transposed: bool = False
    output_padding: int = 0  # Along frequency.

    @property
    def past(self) -> int:
        return (self.size[0] - 1) * self.dilation if self.causal else 0


# Or "relu", "leaky_relu", "abs", "silu", "norm" (over each sample), "pool" (the maximum of 3
# along time) or "magnitude" (of the two halves of the channels).
Layer = Conv | str


@dataclass(frozen=True)
class Stack:
    shape: tuple[int, int, int]  # Of a sample: time, frequency and channels.
    layers: tuple[Layer, ...]
    is_frame: bool = False  # Whether a sample is one row, or else a sequence.

    def weights(self) -> Arrays:
        """By the layer's number, in lodrt's layout, with a bias after each."""
        rng, channels, arrays = np.random.default_rng(17), self.shape[2], {}
        for i, layer in enumerate(self.layers):
            if isinstance(layer, Conv):
                shape = (*layer.size, channels // layer.groups, layer.outputs)
                bound = (6 / np.prod(shape[:-1])) ** 0.5
                arrays[f"weight{i}"] = rng.uniform(-bound, bound, shape).astype(np.float32)
                arrays[f"bias{i}"] = rng.uniform(-0.1, 0.1, layer.outputs).astype(np.float32)
                channels = layer.outputs
            elif layer == "magnitude":
                channels //= 2
        return arrays


def _each(after: tuple[str, ...], *convs: Conv) -> tuple[Layer, ...]:
    return tuple(layer for conv in convs for layer in (conv, *after))


def _gtcrn(*middle: Conv) -> tuple[Layer, ...]:
    wide = {"size": (1, 5), "stride": (1, 2), "padding": (0, 2)}
    down = Conv(16, **wide), Conv(16, **wide, groups=2)
    up = Conv(16, **wide, groups=2, transposed=True), Conv(2, **wide, transposed=True)
    return _each(("leaky_relu",), *down, *middle, *up)


_POINTWISE = Conv(64, (1, 1))

STACKS = {
    "silero": Stack(
        (640, 1, 1),
        (
            Conv(258, (256, 1), (128, 1)),
            "magnitude",
            *_each(
                ("relu",),
                *(
                    Conv(outputs, (3, 1), (stride, 1), (1, 0))
                    for outputs, stride in [(128, 1), (64, 2), (64, 2), (128, 1)]
                ),
            ),
        ),
        is_frame=True,
    ),
    "pyannote": Stack(
        (160_000, 1, 1),
        (
            *("norm", Conv(80, (251, 1), (10, 1)), "abs", "pool", "norm", "leaky_relu"),
            *_each(("pool", "norm", "leaky_relu"), Conv(60, (5, 1)), Conv(60, (5, 1))),
        ),
    ),
    "gtcrn-frame": Stack((1, 129, 9), _gtcrn(Conv(16, (1, 1))), is_frame=True),
    "gtcrn": Stack(
        (100, 129, 9),
        _gtcrn(
            *(
                conv
                for dilation in (1, 2, 5)
                for conv in [
                    Conv(16, (1, 1)),
                    Conv(16, (3, 3), padding=(0, 1), groups=16, dilation=dilation, causal=True),
                ]
            )
        ),
    ),
    "dfn3-encoder": Stack(
        (100, 96, 2),
        (
            *(Conv(64, (3, 3), padding=(0, 1), groups=2, causal=True), _POINTWISE, "relu"),
            *(Conv(64, (1, 3), (1, 2), (0, 1), groups=64), _POINTWISE, "relu"),
        ),
    ),
    "dfn3-decoder": Stack(
        (100, 8, 64),
        (
            *[
                Conv(64, (1, 3), (1, 2), (0, 1), 64, transposed=True, output_padding=1),
                _POINTWISE,
                "relu",
            ]
            * 2,
            Conv(1, (1, 3), padding=(0, 1)),
        ),
    ),
    "mamba": Stack((256, 1, 512), (Conv(512, (4, 1), groups=512, causal=True), "silu")),
}
