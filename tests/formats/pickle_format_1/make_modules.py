"""Wrote modules.pickle with lodrt 0.1.0. Every later release must read that file, so keep it.

It holds what lodrt.torch can pickle, and the outputs that each module gave.
"""

import pickle
from pathlib import Path

import torch

import lodrt as lr
import lodrt.torch


def objects():
    torch.manual_seed(0)
    x = lodrt.torch.Padded(torch.randn(2, 3, 4), [3, 1], batch_first=True)
    modules = [
        lodrt.torch.LSTM(4, 2, num_layers=2, bidirectional=True),
        lodrt.torch.GRU(4, 2),
        lodrt.torch.RNN(lr.nn.GRUCell(2), 4),
        lodrt.torch.Module(lr.nn.LSTM(2), x),
    ]
    return {
        "names": {name: getattr(lodrt.torch, name) for name in lodrt.torch.__all__},
        "x": x,
        "modules": modules,
        "outputs": [module(x)[0].data.detach() for module in modules],
        "layers": [lodrt.torch.to_lodrt(module) for module in modules[:2]],
    }


if __name__ == "__main__":
    Path(__file__).with_name("modules.pickle").write_bytes(pickle.dumps(objects(), 4))
