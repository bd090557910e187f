"""A step of PyTorch training whose layer is lodrt's, as a user would write it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import rnn

import lodrt.torch
from harness.rows import Arrays
from harness.workload import LEARNING_RATE, Batch, Floats
from layers.layer_spec import LayerSpec
from layers.lodrt_contender import norm_lstm_cell


def pack(batch: Batch, rows: Floats) -> rnn.PackedSequence:
    return rnn.pack_sequence(torch.tensor(rows).split(batch.lengths.tolist()), enforce_sorted=False)


class Trainer:
    """Trains any layer that takes a PackedSequence. `turn` gives a gradient the peers' layout."""

    def __init__(
        self, name: str, layer: torch.nn.Module, turn: Callable[[Floats], Floats] = np.asarray
    ) -> None:
        self.name, self._layer, self._turn = name, layer, turn
        self._optimizer = torch.optim.SGD(layer.parameters(), LEARNING_RATE)

    def _differentiate(self, inputs: rnn.PackedSequence, seed: Tensor) -> rnn.PackedSequence:
        self._optimizer.zero_grad()
        output: rnn.PackedSequence = self._layer(inputs)[0]
        output.data.backward(seed)
        return output

    def results(self, batch: Batch) -> Arrays:
        seed = pack(batch, batch.output_gradient).data
        output = self._differentiate(pack(batch, batch.inputs), seed)
        results = {"output": batch.unpad(rnn.pad_packed_sequence(output)[0].numpy(force=True))}
        for name, weight in self._layer.named_parameters():
            results[name.removeprefix("cell.")] = self._turn(weight.grad.numpy())
        return results

    def prepare(self, batch: Batch) -> Callable[[], object]:
        inputs, seed = pack(batch, batch.inputs), pack(batch, batch.output_gradient).data

        def train() -> None:
            self._differentiate(inputs, seed)
            self._optimizer.step()

        return train


def wrapper_trainer(row: LayerSpec, weights: Arrays, threads: int) -> Trainer:
    torch.set_num_threads(threads)
    layer: torch.nn.Module
    turn: Callable[[Floats], Floats] = np.asarray
    if row.model == "bilstm":
        layer = lodrt.torch.LSTM(row.width, row.width, bidirectional=True)
    else:
        sizes = (row.width, row.width)
        layer = lodrt.torch.RNN(norm_lstm_cell(row.width), row.width, state_size=sizes)
        turn = np.transpose  # lr.nn.Linear has its inputs first, and PyTorch its outputs.
    layer.load_state_dict({name: torch.tensor(turn(w)) for name, w in weights.items()})
    return Trainer("lodrt", layer, turn)
