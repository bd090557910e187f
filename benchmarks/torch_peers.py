"""PyTorch's three ways to run a ragged batch: packed, padded, and a TorchScript loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from rows import Row
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence
from workload import LEARNING_RATE, NORM_EPSILON, Arrays, Batch, Floats, Ints


class TorchPeer(ABC):
    """What the three share: inference mode, the gradients and the update."""

    name: str

    def __init__(self, row: Row, parameters: dict[str, Tensor]) -> None:
        self._trains = row.trains
        self._parameters = parameters

    @abstractmethod
    def _forward(self, batch: Batch) -> Callable[[], Tensor]: ...

    def _to_own_layout(self, batch: Batch, rows: Floats) -> Tensor:
        return torch.tensor(rows)

    def _to_rows(self, batch: Batch, output: Floats) -> Floats:
        return output

    def results(self, batch: Batch) -> Arrays:
        with torch.inference_mode(not self._trains):
            output = self._forward(batch)()
        results = {"output": self._to_rows(batch, output.detach().numpy())}
        if self._trains:
            seed = self._to_own_layout(batch, batch.output_gradient)
            gradients = torch.autograd.grad(output, list(self._parameters.values()), seed)
            results |= {n: g.numpy() for n, g in zip(self._parameters, gradients, strict=True)}
        return results

    def prepare(self, batch: Batch) -> Callable[[], object]:
        forward = self._forward(batch)
        parameters = list(self._parameters.values())
        seed = self._to_own_layout(batch, batch.output_gradient)

        def infer() -> Tensor:
            with torch.inference_mode():
                return forward()

        def train() -> None:
            gradients = torch.autograd.grad(forward(), parameters, seed)
            with torch.no_grad():
                torch._foreach_add_(parameters, gradients, alpha=-LEARNING_RATE)

        return train if self._trains else infer


def _layer(row: Row, weights: Arrays, bidirectional: bool) -> torch.nn.Module:
    kind = torch.nn.LSTM if row.model == "bilstm" else torch.nn.GRU
    layer = kind(row.width, row.width, bidirectional=bidirectional)
    layer.load_state_dict({name: torch.tensor(weights[name]) for name in layer.state_dict()})
    return layer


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
    packed = run(inputs.index_select(0, torch.from_numpy(sources)), live.sum(axis=1))
    return packed.index_select(0, torch.from_numpy(places))


class Packed(TorchPeer):
    name = "packed"

    def __init__(self, row: Row, weights: Arrays) -> None:
        self._layer = _layer(row, weights, bidirectional=True)
        super().__init__(row, dict(self._layer.named_parameters()))

    def _forward(self, batch: Batch) -> Callable[[], Tensor]:
        inputs = self._to_own_layout(batch, batch.inputs)
        return lambda: _run_packed(self._run, inputs, batch.lengths)

    def _run(self, rows: Tensor, batch_sizes: Ints) -> Tensor:
        output: PackedSequence = self._layer(PackedSequence(rows, torch.from_numpy(batch_sizes)))[0]
        return output.data


class Padded(TorchPeer):
    """On a padded batch PyTorch hands an LSTM to oneDNN, and runs a GRU itself.

    A bidirectional layer would start its second direction in the padding and give wrong results.
    So that direction is a layer of its own, over sequences that are each reversed in place.
    """

    name = "padded"

    def __init__(self, row: Row, weights: Arrays) -> None:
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

    def _forward(self, batch: Batch) -> Callable[[], Tensor]:
        inputs = self._to_own_layout(batch, batch.inputs)
        if batch.live().all():
            return lambda: self._both(inputs)[0]

        count = len(batch.lengths)
        steps = np.arange(len(inputs))[:, None]
        mirrored = np.where(steps < batch.lengths, batch.lengths - 1 - steps, steps)
        sources = torch.from_numpy((mirrored * count + np.arange(count)).ravel())

        def reverse(padded: Tensor) -> Tensor:
            return padded.flatten(0, 1).index_select(0, sources).view_as(padded)

        return lambda: torch.cat(
            [self._ahead(inputs)[0], reverse(self._back(reverse(inputs))[0])], dim=2
        )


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

    def __init__(self, row: Row, weights: Arrays) -> None:
        parameters = {n: torch.tensor(w, requires_grad=row.trains) for n, w in weights.items()}
        super().__init__(row, parameters)
        self._weights = list(parameters.values())
        self._loop = torch.jit.script(_norm_lstm)

    def _forward(self, batch: Batch) -> Callable[[], Tensor]:
        inputs = self._to_own_layout(batch, batch.inputs)
        return lambda: _run_packed(self._run, inputs, batch.lengths)

    def _run(self, rows: Tensor, batch_sizes: Ints) -> Tensor:
        output: Tensor = self._loop(rows, batch_sizes.tolist(), self._weights, NORM_EPSILON)
        return output


def torch_peers(row: Row, weights: Arrays, threads: int) -> list[TorchPeer]:
    torch.set_num_threads(threads)
    if row.model == "normlstm":
        return [Scripted(row, weights)]
    return [Packed(row, weights), Padded(row, weights)]
