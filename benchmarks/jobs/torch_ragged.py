"""What PyTorch's side of a whole job needs for ragged batches: ids, and LSTMs over rows.

Between layers a batch is one row for each token, sequence after sequence, so that nothing but a
padded LSTM computes on padding.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from harness.rows import Arrays
from harness.workload import Ints


class Symbols:
    """A symbol that it does not know gets the id 0."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self._ids = {symbol: i for i, symbol in enumerate(symbols)}

    def __call__(self, sequences: Iterable[Iterable[str]]) -> Tensor:
        ids = map(self._ids.get, itertools.chain.from_iterable(sequences), itertools.repeat(0))
        return torch.from_numpy(np.fromiter(ids, np.int64))


def lengths_of(sequences: Sequence[Sequence[str]]) -> Ints:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))


def take(rows: Tensor, index: Ints) -> Tensor:
    return rows.index_select(0, torch.from_numpy(index))


def inverse(permutation: Ints) -> Ints:
    places = np.empty_like(permutation)
    places[permutation] = np.arange(len(permutation))
    return places


def row_numbers(lengths: Ints) -> tuple[list[Ints], Ints]:
    """By step and sequence: the row that each direction reads, and whether there is one."""
    steps, ends = np.arange(lengths.max())[:, None], lengths.cumsum()
    live = steps < lengths
    return [(ends - lengths + steps) * live, (ends - 1 - steps) * live], live


class Packed:
    name = "packed"

    def __init__(self, lengths: Ints) -> None:
        self.order = np.argsort(-lengths, kind="stable")
        numbers, live = row_numbers(lengths)
        live = live[:, self.order]
        self.sources = [rows[:, self.order][live] for rows in numbers]
        self.batch_sizes = torch.from_numpy(live.sum(axis=1))

    def run(self, lstm: nn.LSTM, rows: Tensor, direction: int) -> tuple[Tensor, Tensor, Tensor]:
        """Gives the outputs by step, and the last h and c, longest sequence first."""
        outputs, (h, c) = lstm(
            PackedSequence(take(rows, self.sources[direction]), self.batch_sizes)
        )
        return outputs.data, h[0], c[0]

    def outputs(self, lstm: nn.LSTM, rows: Tensor, direction: int) -> Tensor:
        return take(self.run(lstm, rows, direction)[0], inverse(self.sources[direction]))


class Padded:
    """Runs on oneDNN. The padding follows every step that counts, in both directions."""

    name = "padded"

    def __init__(self, lengths: Ints) -> None:
        self._numbers, live = row_numbers(lengths)
        self._places = np.flatnonzero(live)

    def outputs(self, lstm: nn.LSTM, rows: Tensor, direction: int) -> Tensor:
        numbers = self._numbers[direction]
        outputs, _ = lstm(take(rows, numbers.ravel()).unflatten(0, numbers.shape))
        return take(outputs.flatten(0, 1), self._places[inverse(numbers.take(self._places))])


class Model(nn.Module):
    """Makes its layers from lodrt's weights, and gives their gradients as lodrt has them."""

    def __init__(self, weights: Arrays) -> None:
        super().__init__()
        self._weights = weights
        self._views: dict[str, tuple[nn.Parameter, bool]] = {}

    def parameter(self, name: str, transposed: bool = False) -> nn.Parameter:
        weight = self._weights[name].T if transposed else self._weights[name]
        self._views[name] = nn.Parameter(torch.tensor(weight.copy())), transposed
        return self._views[name][0]

    def linear(self, name: str) -> nn.Linear:
        layer = nn.Linear(*self._weights[f"{name}.weight"].shape)
        layer.weight = self.parameter(f"{name}.weight", transposed=True)
        layer.bias = self.parameter(f"{name}.bias")
        return layer

    def bilstm(self, name: str) -> nn.ModuleList:
        return nn.ModuleList([self._lstm(f"{name}.forward"), self._lstm(f"{name}.backward")])

    def _lstm(self, name: str) -> nn.LSTM:
        inputs, gates = self._weights[f"{name}.w_input"].shape
        layer = nn.LSTM(inputs, gates // 4)
        layer.weight_ih_l0 = self.parameter(f"{name}.w_input", transposed=True)
        layer.weight_hh_l0 = self.parameter(f"{name}.w_hidden", transposed=True)
        layer.bias_ih_l0 = self.parameter(f"{name}.bias")
        layer.bias_hh_l0 = nn.Parameter(torch.zeros(gates), requires_grad=False)
        return layer

    def gradients(self, loss: Tensor) -> Arrays:
        found = torch.autograd.grad(loss, [parameter for parameter, _ in self._views.values()])
        return {
            name: (gradient.T if transposed else gradient).numpy()
            for (name, (_, transposed)), gradient in zip(self._views.items(), found, strict=True)
        }


def both_ways(layout: Packed | Padded, lstms: nn.ModuleList, rows: Tensor) -> Tensor:
    return torch.cat([layout.outputs(lstm, rows, i) for i, lstm in enumerate(lstms)], dim=1)
