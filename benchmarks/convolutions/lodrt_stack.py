"""lodrt's side of the stacks, written with its public API alone."""

from collections.abc import Callable

import numpy as np

import lodrt as lr
from convolutions.stacks import Conv, Stack
from harness.rows import Arrays
from harness.workload import Floats


def _convolve(x: lr.Variable, layer: Conv, is_frame: bool, *weights: lr.Variable) -> lr.Variable:
    return (lr.conv if is_frame else lr.sequence_conv)(
        x,
        *weights,
        stride=layer.stride,
        dilation=(layer.dilation, 1),
        padding=("causal" if layer.causal else layer.padding[0], layer.padding[1]),
        groups=layer.groups,
        transposed=layer.transposed,
        output_padding=(0, layer.output_padding),
    )


OTHERS: dict[str, Callable[[lr.Variable], lr.Variable]] = {
    "norm": lr.sequence_norm,
    "pool": lambda x: lr.sequence_window_pool(x, "max", 3),
    "magnitude": lambda x: lr.sqrt(sum(map(lr.square, lr.split(x, 2)))),
}


class LodrtStack:
    name = "lodrt"

    def __init__(self, stack: Stack, trains: bool, threads: int) -> None:
        lr.set_flags({"num_threads": threads})
        self._stack = stack
        with lr.Program() as self._program:
            weights = {name: lr.parameter(name, w) for name, w in stack.weights().items()}
            depth = 0 if stack.is_frame else 1
            x = y = lr.data("x", stack.shape[depth:], lod_level=depth)
            for i, layer in enumerate(stack.layers):
                if isinstance(layer, Conv):
                    pair = weights[f"weight{i}"], weights[f"bias{i}"]
                    y = _convolve(y, layer, stack.is_frame, *pair)
                else:
                    y = (OTHERS.get(layer) or getattr(lr, layer))(y)
            self._fetch = {"output": y}
            if trains:
                sources = {"x": x, **weights}
                gradients = lr.gradients(lr.sum(y * y), sources.values())
                self._fetch = dict(zip(sources, gradients, strict=True))
        self._executor = lr.Executor()

    def results(self, batch: Floats) -> Arrays:
        values = zip(self._fetch, self.prepare(batch)(), strict=True)
        return {name: np.ravel(getattr(value, "values", value)) for name, value in values}

    def prepare(self, batch: Floats) -> Callable[[], list[object]]:
        rows, lengths = batch.reshape(-1, *batch.shape[2:]), [batch.shape[1]] * len(batch)
        feed = {"x": batch if self._stack.is_frame else lr.LoDTensor(rows, lengths=[lengths])}
        fetch = list(self._fetch.values())
        return lambda: self._executor.run(self._program, feed, fetch)
