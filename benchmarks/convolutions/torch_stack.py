"""PyTorch's side of the stacks, in each of its layouts. No change of layout is timed."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from convolutions.stacks import Conv, Stack
from harness.rows import Arrays
from harness.workload import Floats

OTHERS: dict[str, Callable[[Tensor], Tensor]] = {
    "abs": torch.abs,
    "norm": lambda x: functional.group_norm(x, x.shape[1]),  # Faster than instance_norm.
    "magnitude": lambda x: torch.hypot(*x.chunk(2, 1)),
}


def _their_layout(weight: Tensor, layer: Conv) -> Tensor:
    if not layer.transposed:
        return weight.permute(3, 2, 0, 1)
    return weight.unflatten(3, (layer.groups, -1)).permute(3, 2, 4, 0, 1).flatten(0, 1)


def _our_layout(weight: Tensor, layer: Conv) -> Tensor:
    if not layer.transposed:
        return weight.permute(2, 3, 1, 0)
    return weight.unflatten(0, (layer.groups, -1)).permute(3, 4, 1, 0, 2)


class TorchStack:
    """A stack with one frequency has time as its last axis, as `conv1d` gives it to oneDNN."""

    def __init__(self, stack: Stack, trains: bool, name: str, layout: torch.memory_format) -> None:
        self.name, self._stack, self._trains, self._layout = name, stack, trains, layout
        self._is_flat = stack.shape[1] == 1
        self._weights = {}
        for key, array in stack.weights().items():
            weight = torch.tensor(array)
            if array.ndim > 1:
                weight = self._laid_out(_their_layout(weight, self._layer_of(key)))
            self._weights[key] = weight.requires_grad_(trains)

    def results(self, batch: Floats) -> Arrays:
        names = ["x", *self._weights] if self._trains else ["output"]
        arrays = {}
        for name, value in zip(names, self.prepare(batch)(), strict=True):
            if value.ndim > 1:
                value = value.mT if self._is_flat else value
                is_weight = name in self._weights
                value = (
                    _our_layout(value, self._layer_of(name)) if is_weight else value.movedim(1, -1)
                )
            arrays[name] = value.flatten().numpy()
        return arrays

    def prepare(self, batch: Floats) -> Callable[[], tuple[Tensor, ...]]:
        x = self._laid_out(torch.tensor(batch).movedim(-1, 1)).requires_grad_(self._trains)
        return partial(self._train if self._trains else self._infer, x)

    def _layer_of(self, key: str) -> Conv:
        layer = self._stack.layers[int(key.removeprefix("weight"))]
        assert isinstance(layer, Conv)
        return layer

    def _laid_out(self, x: Tensor) -> Tensor:
        return (x.mT if self._is_flat else x).clone(memory_format=self._layout)

    def _axes(self, time: int, frequency: int) -> tuple[int, int]:
        return (frequency, time) if self._is_flat else (time, frequency)

    def _infer(self, x: Tensor) -> tuple[Tensor, ...]:
        with torch.inference_mode():
            return (self._forward(x),)

    def _train(self, x: Tensor) -> tuple[Tensor, ...]:
        y = self._forward(x)
        return torch.autograd.grad(y, [x, *self._weights.values()], 2 * y.detach())

    def _forward(self, x: Tensor) -> Tensor:
        for i, layer in enumerate(self._stack.layers):
            if isinstance(layer, Conv):
                x = self._convolve(x, layer, self._weights[f"weight{i}"], self._weights[f"bias{i}"])
            elif layer == "pool":
                x = self._pool(x)
            elif layer in OTHERS:
                x = OTHERS[layer](x)
            else:
                x = getattr(functional, layer)(x, inplace=not self._trains)
        return x

    def _pool(self, x: Tensor) -> Tensor:
        if self._layout == torch.channels_last:
            return functional.max_pool2d(x, (1, 3))
        return functional.max_pool1d(x[:, :, 0], 3)[:, :, None]

    def _convolve(self, x: Tensor, layer: Conv, *weights: Tensor) -> Tensor:
        stride, dilation = self._axes(*layer.stride), self._axes(layer.dilation, 1)
        padding = self._axes(layer.padding[0] + layer.past, layer.padding[1])
        if layer.transposed:
            extra = self._axes(0, layer.output_padding)
            return functional.conv_transpose2d(x, *weights, stride, padding, extra, layer.groups)
        y = functional.conv2d(x, *weights, stride, padding, dilation, layer.groups)
        time = 3 if self._is_flat else 2
        return y.narrow(time, 0, x.shape[time]) if layer.causal else y


def contenders(stack: Stack, trains: bool, threads: int) -> list[TorchStack]:
    torch.set_num_threads(threads)
    layouts = {"channels first": torch.contiguous_format, "channels last": torch.channels_last}
    return [TorchStack(stack, trains, name, layout) for name, layout in layouts.items()]
