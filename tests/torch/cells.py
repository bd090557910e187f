"""Cells in the styles that people write, and the Python loop that defines their results."""

import math

import torch
from tests.torch import forms
from torch import nn
from torch.nn import functional

import lodrt.torch
from lodrt._graph.trees import leaves, map_leaves

INPUT, WIDTH, HEADS = 6, 8, 2
HEAD = WIDTH // HEADS


def weight(*shape):
    return nn.Parameter(torch.randn(shape) / 2)


class Elman(nn.Module):
    state_size = WIDTH

    def __init__(self):
        super().__init__()
        self.input, self.hidden = nn.Linear(INPUT, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x, h):
        h = torch.tanh(self.input(x) + self.hidden(h))
        return h, h


class PeepholeLSTM(nn.Module):
    state_size = (WIDTH, WIDTH)

    def __init__(self):
        super().__init__()
        self.w, self.u = weight(INPUT, 4 * WIDTH), weight(WIDTH, 4 * WIDTH)
        self.peepholes = weight(3, WIDTH)

    def forward(self, x, state):
        h, c = state
        gates = x @ self.w + h @ self.u
        i, f, g, o = (gates[:, n * WIDTH : (n + 1) * WIDTH] for n in range(4))
        c = torch.sigmoid(f + self.peepholes[0] * c) * c + torch.sigmoid(
            i + self.peepholes[1] * c
        ) * torch.tanh(g)
        h = torch.sigmoid(o + self.peepholes[2] * c) * torch.tanh(c)
        return h, (h, c)


class LayerNormLSTM(nn.Module):
    state_size = (WIDTH, WIDTH)

    def __init__(self):
        super().__init__()
        self.gates = nn.Sequential(nn.Linear(INPUT + WIDTH, 4 * WIDTH), nn.LayerNorm(4 * WIDTH))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x, state):
        i, f, g, o = self.gates(torch.cat([x, state[0]], -1)).chunk(4, 1)
        c = self.norm(f.sigmoid() * state[1] + i.sigmoid() * g.tanh())
        h = o.sigmoid() * c.tanh()
        return h, (h, c)


class InPlaceLSTM(nn.Module):
    state_size = (WIDTH, WIDTH)

    def __init__(self):
        super().__init__()
        self.input, self.hidden = nn.Linear(INPUT, 4 * WIDTH), nn.Linear(WIDTH, 4 * WIDTH)

    def forward(self, x, state):
        gates = self.input(x)
        gates += self.hidden(state[0])
        gates[:, WIDTH : 2 * WIDTH] += 1
        new = gates[:, 3 * WIDTH :].tanh()
        gates[:, : 3 * WIDTH].sigmoid_()
        i, f, o, _ = gates.split(WIDTH, 1)
        c = (f * state[1]).addcmul_(i, new)
        h = o * c.tanh()
        return h, (h, c)


class GRUD(nn.Module):
    """Its input has measurements, whether each was made, and the time since the last."""

    state_size = (WIDTH, INPUT // 3)

    def __init__(self):
        super().__init__()
        size = INPUT // 3
        self.input_decay, self.hidden_decay = weight(size), nn.Linear(size, WIDTH)
        self.gru = nn.GRUCell(2 * size, WIDTH)
        self.register_buffer("mean", torch.randn(size))

    def forward(self, inputs, state):
        (x, mask, delta), (h, last) = inputs.view(len(inputs), 3, -1).unbind(1), state
        mask, delta = (mask > 0).float(), delta.abs()
        decay = torch.exp(-torch.max(torch.zeros_like(delta), delta * self.input_decay))
        last = torch.where(mask.bool(), x, last)
        x = mask * x + (1 - mask) * (decay * last + (1 - decay) * self.mean)
        h = self.gru(torch.cat((x, mask), 1), h * torch.exp(-self.hidden_decay(delta).relu()))
        return h, (h, last)


class LiquidTimeConstant(nn.Module):
    state_size, unfolds = WIDTH, 2

    def __init__(self):
        super().__init__()
        self.senses = nn.ParameterList(weight(INPUT, WIDTH) for _ in range(4))
        self.synapses = nn.ParameterList(weight(WIDTH, WIDTH) for _ in range(4))
        self.leak, self.rest, self.capacity = (weight(WIDTH) for _ in range(3))

    @staticmethod
    def currents(v, strength, sigma, mu, reversal):
        active = functional.softplus(strength) * torch.sigmoid(sigma * (v.unsqueeze(-1) - mu))
        return (active * reversal).sum(1), active.sum(dim=1)

    def forward(self, x, v):
        top, bottom = self.currents(x, *self.senses)
        capacity = functional.softplus(self.capacity) * self.unfolds
        leak = functional.softplus(self.leak)
        for _ in range(self.unfolds):
            more, total = self.currents(v, *self.synapses)
            v = (capacity * v + leak * self.rest + top + more) / (capacity + leak + bottom + total)
        return v, v


class SLSTM(nn.Module):
    state_size = (WIDTH,) * 4

    def __init__(self):
        super().__init__()
        self.input, self.mixing = nn.Linear(INPUT, 4 * WIDTH), weight(4, HEADS, HEAD, HEAD)
        self.norm = nn.GroupNorm(HEADS, WIDTH)

    def forward(self, x, state):
        h, c, n, m = state
        mixed = torch.einsum("bhi,ghio->bgho", h.view(-1, HEADS, HEAD), self.mixing)
        z, i, f, o = (self.input(x) + mixed.reshape(x.size(0), -1)).chunk(4, -1)
        f = functional.logsigmoid(f) + m
        m = torch.maximum(f, i)
        i, f = torch.exp(i - m), torch.exp(f - m)
        c, n = f * c + i * z.tanh(), f * n + i
        h = o.sigmoid() * c / n
        return self.norm(h), (h, c, n, m)


class MLSTM(nn.Module):
    state_size = (torch.Size([HEADS, HEAD, HEAD]), torch.Size([HEADS, HEAD]), HEADS)

    def __init__(self):
        super().__init__()
        self.vectors, self.gates = nn.Linear(INPUT, 4 * WIDTH), nn.Linear(INPUT, 2 * HEADS)

    def forward(self, x, state):
        c, n, before = state
        q, k, v, o = self.vectors(x).view(x.shape[0], 4, HEADS, HEAD).unbind(1)
        k = k / math.sqrt(HEAD)
        i, f = self.gates(x).chunk(2, -1)
        m = torch.max(f + before, i)
        i, f = torch.exp(i - m)[..., None], torch.exp(f + before - m)[..., None]
        c = f[..., None] * c + i[..., None] * (v.unsqueeze(-1) @ k.unsqueeze(-2))
        n = f * n + i * k
        scale = (n * q).sum(-1, keepdim=True).abs().clamp(min=1)
        h = o.sigmoid() * (c @ q.unsqueeze(-1)).squeeze(-1) / scale
        return h.flatten(1), (c, n, m)


class SelectiveScan(nn.Module):
    """Mamba's step, with the window of its convolution as a second state."""

    state_size = (torch.Size([WIDTH, 3]), torch.Size([WIDTH, 4]))

    def __init__(self):
        super().__init__()
        self.input, self.select = nn.Linear(INPUT, 2 * WIDTH), nn.Linear(WIDTH, 2 + 2 * 4)
        self.conv, self.step = nn.Conv1d(WIDTH, WIDTH, 3, groups=WIDTH), nn.Linear(2, WIDTH)
        self.log_rates, self.skip, self.norm = weight(WIDTH, 4), weight(WIDTH), nn.RMSNorm(WIDTH)

    def forward(self, x, state):
        u, gate = self.input(x).chunk(2, dim=-1)
        window = torch.roll(state[0], shifts=-1, dims=-1)
        window[:, :, -1] = u
        u = functional.silu((window * self.conv.weight.squeeze(1)).sum(-1) + self.conv.bias)
        dt, b, c = torch.split(self.select(u), [2, 4, 4], dim=-1)
        dt = functional.softplus(self.step(dt))
        decay = torch.exp(torch.einsum("bd,dn->bdn", dt, -self.log_rates.float().exp()))
        h = state[1] * decay + torch.einsum("bd,bn,bd->bdn", dt, b, u)
        y = torch.einsum("bdn,bn->bd", h, c) + self.skip * u
        return self.norm(y * functional.silu(gate)), (window, h)


class FastWeights(nn.Module):
    state_size = (WIDTH, torch.Size([WIDTH, WIDTH]))

    def __init__(self):
        super().__init__()
        self.slow = nn.Linear(INPUT + WIDTH, WIDTH)

    def forward(self, x, state):
        h, fast = state
        key = functional.normalize(h, dim=-1)  # At the first step this is a norm of zeros.
        fast = torch.baddbmm(fast, key[:, :, None], key[:, None], beta=0.9, alpha=0.5)
        start = self.slow(torch.cat([x, h], 1))
        h = torch.tanh(start + torch.bmm(start.relu()[:, None], fast).squeeze(1))
        return h, (h, fast)


class OrderedNeurons(nn.Module):
    state_size = WIDTH

    def __init__(self):
        super().__init__()
        self.gates = nn.Linear(INPUT + WIDTH, WIDTH + 2 * HEAD)

    def forward(self, x, h):
        new, *masters = self.gates(torch.hstack([x, h])).split([WIDTH, HEAD, HEAD], 1)
        keep, skip = (m.softmax(-1).cumsum(-1).repeat_interleave(HEADS, 1) for m in masters)
        h = keep * h + (1 - skip) * new.tanh()
        return (h, keep.mean(1)), h


class Spiking(nn.Module):
    state_size = WIDTH

    def __init__(self):
        super().__init__()
        self.input, self.decay = nn.Linear(INPUT, WIDTH), nn.Parameter(torch.tensor(0.8))

    def forward(self, x, v):
        v = self.decay * v + self.input(x)
        soft = torch.sigmoid(4 * (v - 0.5))
        spikes = (v > 0.5).to(v.dtype) + (soft - soft.detach())
        with torch.no_grad():
            reset = spikes * v
        return spikes, v - reset


class ConvGRU(nn.Module):
    state_size = torch.Size([2, 2, 3])

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3, padding=1)

    def forward(self, x, h):
        gate, new = self.conv(torch.cat([x.view(-1, 1, 2, 3), h], 1)).chunk(2, 1)
        h = torch.lerp(h, new.tanh(), gate.sigmoid())
        return h, h


class SlotMemory(nn.Module):
    """Attention over the slots of its state, which it then shifts."""

    state_size = torch.Size([3, WIDTH])

    def __init__(self):
        super().__init__()
        self.input = nn.Linear(INPUT, WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)

    def forward(self, x, slots):
        query = self.input(x)[:, None]
        y = query + self.attention(query, slots, slots)[0]
        y = y + functional.scaled_dot_product_attention(y[:, None], *[slots[:, None]] * 2)[:, 0]
        return y[:, 0], torch.cat([slots[:, 1:], y.tanh()], 1)


class Step(nn.Module):
    """A cell whose output is `function(x, *layers)`, and whose state stays as it is."""

    state_size = 1

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x, h):
        return self.function(x, *self.layers), h


ALL = [
    PeepholeLSTM,
    LayerNormLSTM,
    InPlaceLSTM,
    GRUD,
    LiquidTimeConstant,
    SLSTM,
    MLSTM,
    SelectiveScan,
    FastWeights,
    OrderedNeurons,
    Spiking,
    ConvGRU,
    SlotMemory,
]


def states(sizes, make):
    if isinstance(sizes, int | torch.Size):
        return make(*([sizes] if isinstance(sizes, int) else sizes))
    return tuple(states(size, make) for size in sizes)


def loop(cell, sequences, start, reverse=False):
    """Each sequence by itself. Gives each part of the output and of the final state."""
    outputs, finals = [], []
    for i, sequence in enumerate(sequences):
        state, steps = map_leaves(lambda part, i=i: part[i : i + 1], start), []
        for x in sequence.flip(0) if reverse else sequence:
            output, state = cell(x[None], state)
            steps.append(leaves(output))
        outputs += steps[::-1] if reverse else steps
        finals.append(leaves(state))
    return [torch.cat(parts) for rows in (outputs, finals) for parts in zip(*rows, strict=True)]


def call(rnn, sequences, start=None, form=forms.batch_first):
    """As `loop`, through lodrt."""
    outputs, final = rnn(form(sequences), start)
    outputs = outputs if type(outputs) in (tuple, list) else [outputs]
    return [*(torch.cat(forms.unpack(y)) for y in outputs), *leaves(final)]


def assert_follows(rnn, extra=()):
    """That it has the outputs and the gradients of its cell's loop from zeros."""
    sequences = forms.random_sequences([3, 0, 2], INPUT)
    zeros = states(rnn.cell.state_size, lambda *shape: torch.zeros(3, *shape))
    sources = [*sequences, *(p for p in rnn.parameters() if p.requires_grad), *extra]
    got = forms.with_gradients(call(rnn, sequences), sources)
    forms.assert_same(got, forms.with_gradients(loop(rnn.cell, sequences, zeros), sources))


def run(cell):
    return lodrt.torch.RNN(cell)(forms.packed([torch.randn(2, INPUT)]))
