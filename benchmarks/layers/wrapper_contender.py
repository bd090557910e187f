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


def _pack(batch: Batch, rows: Floats) -> rnn.PackedSequence:
    return rnn.pack_sequence(torch.tensor(rows).split(batch.lengths.tolist()), enforce_sorted=False)


class WrapperContender:
    name = "lodrt"

    def __init__(self, row: LayerSpec, weights: Arrays, threads: int) -> None:
        torch.set_num_threads(threads)
        self._layer: torch.nn.Module
        # lr.nn.Linear has its inputs first, and PyTorch its outputs.
        self._turn: Callable[[Floats], Floats] = np.asarray
        if row.model == "bilstm":
            self._layer = lodrt.torch.LSTM(row.width, row.width, bidirectional=True)
        else:
            sizes = (row.width, row.width)
            self._layer = lodrt.torch.RNN(norm_lstm_cell(row.width), row.width, state_size=sizes)
            self._turn = np.transpose
        self._layer.load_state_dict({n: torch.tensor(self._turn(w)) for n, w in weights.items()})
        self._optimizer = torch.optim.SGD(self._layer.parameters(), LEARNING_RATE)

    def _differentiate(self, inputs: rnn.PackedSequence, seed: Tensor) -> rnn.PackedSequence:
        self._optimizer.zero_grad()
        output: rnn.PackedSequence = self._layer(inputs)[0]
        output.data.backward(seed)
        return output

    def results(self, batch: Batch) -> Arrays:
        seed = _pack(batch, batch.output_gradient).data
        output = self._differentiate(_pack(batch, batch.inputs), seed)
        results = {"output": batch.unpad(rnn.pad_packed_sequence(output)[0].numpy(force=True))}
        for name, weight in self._layer.named_parameters():
            results[name] = self._turn(weight.grad.numpy())
        return results

    def prepare(self, batch: Batch) -> Callable[[], object]:
        inputs, seed = _pack(batch, batch.inputs), _pack(batch, batch.output_gradient).data

        def train() -> None:
            self._differentiate(inputs, seed)
            self._optimizer.step()

        return train
