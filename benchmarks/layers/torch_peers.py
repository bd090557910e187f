"""PyTorch's three ways to run a ragged batch: packed, padded, and a TorchScript loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from harness.rows import Arrays
from harness.workload import LEARNING_RATE, NORM_EPSILON, Batch, Floats, Ints
from layers.layer_spec import LayerSpec


class TorchPeer(ABC):
    """What they share: the copies to and from a GPU, inference mode, gradients and the update."""

    name: str

    def __init__(self, row: LayerSpec, parameters: dict[str, Tensor]) -> None:
        self._trains = row.trains
        self._parameters = parameters
        self._device = torch.device(row.device)

    @abstractmethod
    def _forward(self, batch: Batch) -> Callable[[Tensor], Tensor]: ...

    def _to_own_layout(self, batch: Batch, rows: Floats) -> Tensor:
        return torch.tensor(rows)

    def _to_rows(self, batch: Batch, output: Floats) -> Floats:
        return output

    def results(self, batch: Batch) -> Arrays:
        inputs = self._to_own_layout(batch, batch.inputs).to(self._device)
        with torch.inference_mode(not self._trains):
            output = self._forward(batch)(inputs)
        results = {"output": self._to_rows(batch, output.numpy(force=True))}
        if self._trains:
            seed = self._to_own_layout(batch, batch.output_gradient).to(self._device)
            gradients = torch.autograd.grad(output, list(self._parameters.values()), seed)
            for name, gradient in zip(self._parameters, gradients, strict=True):
                results[name] = gradient.numpy(force=True)
        return results

    def prepare(self, batch: Batch) -> Callable[[], object]:
        forward = self._forward(batch)
        parameters = list(self._parameters.values())
        inputs = self._to_own_layout(batch, batch.inputs)
        seed = self._to_own_layout(batch, batch.output_gradient)
        device = self._device
        synchronize = torch.get_device_module(device).synchronize

        def infer() -> Tensor:
            with torch.inference_mode():
                # A copy that does not block lands in pooled pinned memory, which is the fastest.
                output = forward(inputs.to(device)).to("cpu", non_blocking=True)
            synchronize()
            return output

        def train() -> None:
            output = forward(inputs.to(device))
            gradients = torch.autograd.grad(output, parameters, seed.to(device, non_blocking=True))
            with torch.no_grad():
                torch._foreach_add_(parameters, gradients, alpha=-LEARNING_RATE)

        return train if self._trains else infer


def _layer(
    row: LayerSpec, weights: Arrays, bidirectional: bool, suffix: str = ""
) -> torch.nn.Module:
    kind = torch.nn.LSTM if row.model == "bilstm" else torch.nn.GRU
    layer = kind(row.width, row.width, bidirectional=bidirectional, device=row.device)
    layer.load_state_dict({n: torch.from_numpy(weights[n + suffix]) for n in layer.state_dict()})
    return layer.train(row.trains)  # Else cuDNN keeps what a backward pass would need.


def _run_packed(run: Callable[[Tensor, Ints], Tensor], inputs: Tensor, lengths: Ints) -> Tensor:
    """Calls run(rows by step, batch sizes), and puts its result back in batch order.

    One gather each way, where pack_padded_sequence and its inverse would copy padding too.
    """
    if len(lengths) == 1:
        return run(inputs, np.ones(len(inputs), np.int64))
    order = np.argsort(-lengths, kind="stable")
    steps = np.arange(lengths[order[0]])[:, None]
    live = steps < lengths[order]
    sources = ((lengths.cumsum() - lengths)[order] + steps)[live]
    places = np.empty_like(sources)
    places[sources] = np.arange(len(sources))
    # Both go first, as a copy to a GPU waits for the work before it.
    by_step, by_sequence = (torch.from_numpy(i).to(inputs.device) for i in (sources, places))
    return run(inputs.index_select(0, by_step), live.sum(axis=1)).index_select(0, by_sequence)


class Packed(TorchPeer):
    name = "packed"

    def __init__(self, row: LayerSpec, weights: Arrays) -> None:
        self._layer = _layer(row, weights, bidirectional=True)
        super().__init__(row, dict(self._layer.named_parameters()))

    def _forward(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        return lambda inputs: _run_packed(self._run, inputs, batch.lengths)

    def _run(self, rows: Tensor, batch_sizes: Ints) -> Tensor:
        output: PackedSequence = self._layer(PackedSequence(rows, torch.from_numpy(batch_sizes)))[0]
        return output.data


class Padded(TorchPeer):
    """On a padded batch PyTorch hands an LSTM to oneDNN, and runs a GRU itself.

    A bidirectional layer would start its second direction in the padding and give wrong results.
    So that direction is a layer of its own, over sequences that are each reversed in place.
    """

    name = "padded"

    def __init__(self, row: LayerSpec, weights: Arrays) -> None:
        self._both = _layer(row, weights, bidirectional=True)
        self._ahead = _layer(row, weights, bidirectional=False)
        self._back = _layer(row, weights, bidirectional=False)
        parameters = dict(self._both.named_parameters())
        for name in self._ahead.state_dict():
            setattr(self._ahead, name, parameters[name])
            setattr(self._back, name, parameters[f"{name}_reverse"])
        super().__init__(row, dict(parameters))

    def _to_own_layout(self, batch: Batch, rows: Floats) -> Tensor:
        return torch.tensor(batch.pad(rows))

    def _to_rows(self, batch: Batch, output: Floats) -> Floats:
        return batch.unpad(output)

    def _forward(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        if batch.live().all():
            return lambda inputs: self._both(inputs)[0]

        count = len(batch.lengths)
        steps = np.arange(batch.lengths.max())[:, None]
        mirrored = np.where(steps < batch.lengths, batch.lengths - 1 - steps, steps)
        sources = torch.from_numpy((mirrored * count + np.arange(count)).ravel())

        def reverse(padded: Tensor) -> Tensor:
            return padded.flatten(0, 1).index_select(0, sources).view_as(padded)

        return lambda inputs: torch.cat(
            [self._ahead(inputs)[0], reverse(self._back(reverse(inputs))[0])], dim=2
        )


class PaddedOnGpu(TorchPeer):
    """Pads on the GPU, so that no padding is copied to it or from it.

    cuDNN wants each layer's weights in one block, so layers cannot share them as Padded's do.
    A batch of one gets a bidirectional layer, and any other batch a layer for each direction.
    """

    name = "padded"

    def __init__(self, row: LayerSpec, weights: Arrays) -> None:
        alone = row.batch_size == 1
        suffixes = [""] if alone else ["", "_reverse"]
        self._layers = [_layer(row, weights, alone, suffix) for suffix in suffixes]
        parameters: dict[str, Tensor] = {
            name + suffix: parameter
            for suffix, layer in zip(suffixes, self._layers, strict=True)
            for name, parameter in layer.named_parameters()
        }
        super().__init__(row, parameters)

    def _forward(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        if len(self._layers) == 1:
            return lambda inputs: self._layers[0](inputs)[0]

        count = len(batch.lengths)
        sequences, steps = batch.live().nonzero()
        mirrored = batch.lengths[sequences] - 1 - steps

        def direction(layer: torch.nn.Module, steps: Ints) -> Callable[[Tensor], Tensor]:
            places = steps * count + sequences
            # The padding repeats the first row. It follows every step that counts.
            sources = np.zeros(batch.lengths.max() * count, np.int64)
            sources[places] = np.arange(len(places))
            pad, unpad = (torch.from_numpy(i).to(self._device) for i in (sources, places))

            def run(inputs: Tensor) -> Tensor:
                padded = inputs.index_select(0, pad).view(-1, count, inputs.shape[1])
                output: Tensor = layer(padded)[0]
                return output.flatten(0, 1).index_select(0, unpad)

            return run

        ahead, back = map(direction, self._layers, [steps, mirrored])
        return lambda inputs: torch.cat([ahead(inputs), back(inputs)], dim=1)


def _norm_lstm(
    rows: Tensor, batch_sizes: list[int], weights: list[Tensor], epsilon: float
) -> Tensor:
    weight_ih, weight_hh, gate_gain, gate_bias, cell_gain, cell_bias = weights
    width = weight_hh.size(1)
    recurrent = weight_hh.t()
    h = rows.new_zeros([batch_sizes[0], width])
    c = h
    outputs: list[Tensor] = []
    # The gradient of one split is one copy; that of a slice a step would be as large as all rows.
    for projected in torch.split(torch.mm(rows, weight_ih.t()), batch_sizes):
        live = projected.size(0)
        if live < h.size(0):
            h, c = h[:live], c[:live]
        gates = torch.addmm(projected, h, recurrent)
        gates = torch.layer_norm(gates, [4 * width], gate_gain, gate_bias, epsilon)
        i, f, g, o = gates.chunk(4, 1)
        c = torch.addcmul(f.sigmoid() * c, i.sigmoid(), g.tanh())
        h = o.sigmoid() * torch.layer_norm(c, [width], cell_gain, cell_bias, epsilon).tanh()
        outputs.append(h)
    return torch.cat(outputs)


class Scripted(TorchPeer):
    name = "TorchScript"

    def __init__(self, row: LayerSpec, weights: Arrays) -> None:
        parameters = {
            name: torch.tensor(weight, device=row.device, requires_grad=row.trains)
            for name, weight in weights.items()
        }
        super().__init__(row, parameters)
        self._weights = list(parameters.values())
        self._loop = torch.jit.script(_norm_lstm)
        # TorchScript specializes a function only so often, and earlier rows have used that up.
        self._loop._debug_flush_compilation_cache()  # type: ignore[attr-defined]

    def _forward(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        return lambda inputs: _run_packed(self._run, inputs, batch.lengths)

    def _run(self, rows: Tensor, batch_sizes: Ints) -> Tensor:
        output: Tensor = self._loop(rows, batch_sizes.tolist(), self._weights, NORM_EPSILON)
        return output


def open_gpu() -> str:
    """Holds PyTorch to true float32, and names its cuDNN and the GPU."""
    if not torch.cuda.is_available():
        raise SystemExit(
            f"PyTorch {torch.__version__} sees no GPU. Check that it is a CUDA build, and that "
            "nvidia-smi shows one."
        )
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    version = torch.backends.cudnn.version()  # type: ignore[no-untyped-call]
    return f"cuDNN {version} on {torch.cuda.get_device_name()}"


def torch_peers(row: LayerSpec, weights: Arrays, threads: int) -> list[TorchPeer]:
    torch.set_num_threads(threads)
    if row.model == "normlstm":
        return [Scripted(row, weights)]
    padded = Padded if row.device == "cpu" else PaddedOnGpu
    return [Packed(row, weights), padded(row, weights)]
