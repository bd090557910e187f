"""Cells as a user of PyTorch writes them, and the Python loop that would run them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

import lodrt.torch
from harness.rows import Arrays
from harness.workload import NORM_EPSILON
from layers.layer_spec import HEADS, LayerSpec
from layers.wrapper_contender import Trainer

Pair = tuple[Tensor, Tensor]


class NormLSTM(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.input = nn.Linear(width, 4 * width, bias=False)
        self.hidden = nn.Linear(width, 4 * width, bias=False)
        self.gate_norm = nn.LayerNorm(4 * width, NORM_EPSILON)
        self.cell_norm = nn.LayerNorm(width, NORM_EPSILON)
        self.state_size = (torch.Size([width]),) * 2

    def forward(self, x: Tensor, state: Pair) -> tuple[Tensor, Pair]:
        h, c = state
        i, f, g, o = self.gate_norm(self.input(x) + self.hidden(h)).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * self.cell_norm(c).tanh()
        return h, (h, c)


class GRUD(nn.Module):
    """Half of a row has measurements. The other has each one's age, or at most 0 if it is new."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fading = nn.Parameter(torch.empty(width // 2))
        self.decay = nn.Linear(width // 2, width, bias=False)
        self.input = nn.Linear(width, 3 * width)
        self.hidden = nn.Linear(width, 3 * width, bias=False)
        self.state_size = (torch.Size([width]), torch.Size([width // 2]))

    def forward(self, row: Tensor, state: Pair) -> tuple[Tensor, Pair]:
        (x, age), (h, last) = row.chunk(2, 1), state
        is_new, age = age <= 0, age.relu()
        last = torch.where(is_new, x, last)
        x = last * torch.exp(-(age * self.fading).relu())
        h = h * torch.exp(-self.decay(age).relu())
        reset_x, keep_x, new_x = self.input(torch.cat([x, is_new.float()], 1)).chunk(3, 1)
        reset_h, keep_h, new_h = self.hidden(h).chunk(3, 1)
        new = torch.tanh(new_x + torch.sigmoid(reset_x + reset_h) * new_h)
        h = new + torch.sigmoid(keep_x + keep_h) * (h - new)
        return h, (h, last)


class DeltaRule(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.input = nn.Linear(width, 3 * width, bias=False)
        self.gates = nn.Linear(width, 2 * HEADS, bias=False)
        self.state_size = (torch.Size([HEADS, width // HEADS, width // HEADS]),)

    def forward(self, x: Tensor, state: tuple[Tensor]) -> tuple[Tensor, tuple[Tensor]]:
        q, k, v = (part.unflatten(1, (HEADS, -1)) for part in self.input(x).chunk(3, 1))
        keep, write = self.gates(x).sigmoid().chunk(2, 1)
        k = functional.rms_norm(k, k.shape[-1:], eps=NORM_EPSILON) * k.shape[-1] ** -0.5
        s = keep[:, :, None, None] * state[0]
        change = write[:, :, None] * (v - torch.einsum("bhvk,bhk->bhv", s, k))
        s = s + torch.einsum("bhv,bhk->bhvk", change, k)
        return torch.einsum("bhvk,bhk->bhv", s, q).flatten(1), (s,)


class Loop(nn.Module):
    """It drops each sequence when that ends, so it computes nothing on padding."""

    def __init__(self, cell: Any) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, x: PackedSequence) -> tuple[PackedSequence]:
        steps, outputs = x.data.split(x.batch_sizes.tolist()), []
        state = tuple(x.data.new_zeros(len(steps[0]), *shape) for shape in self.cell.state_size)
        for x_t in steps:
            if len(x_t) < len(state[0]):
                state = tuple(part[: len(x_t)] for part in state)
            output, state = self.cell(x_t, state)
            outputs.append(output)
        return (x._replace(data=torch.cat(outputs)),)


def _cell(row: LayerSpec, weights: Arrays, threads: int) -> nn.Module:
    torch.set_num_threads(threads)
    cell = {"normlstm": NormLSTM, "grud": GRUD, "delta": DeltaRule}[row.model](row.width)
    cell.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})
    return cell


def traced_trainer(row: LayerSpec, weights: Arrays, threads: int) -> Trainer:
    return Trainer("lodrt", lodrt.torch.RNN(_cell(row, weights, threads)))


def loop_trainer(row: LayerSpec, weights: Arrays, threads: int) -> Trainer:
    return Trainer("PyTorch loop", Loop(_cell(row, weights, threads)))
