"""PyTorch's side of the two-layer models, on dense batches of sequence, step and width."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from harness.rows import Arrays
from harness.workload import LEARNING_RATE, NORM_EPSILON, Batch, Floats
from models.model_spec import (
    HEADS,
    INNER,
    LAYERS,
    RANK,
    STATE_SIZE,
    WIDTH,
    first_weights,
    own_weights,
)

Mix = Callable[..., Tensor]  # Its result is by sequence, head and step.


def _by_head(x: Tensor) -> Tensor:
    return x.unflatten(-1, (HEADS, -1)).transpose(1, 2)


def _unit(x: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).sum(-1, keepdim=True) + NORM_EPSILON)


def deltanet(chunk: int, projected: Tensor) -> Tensor:
    """The chunkwise form of Yang and others (2024): matrix products, and a step for each chunk."""
    *vectors, gates = projected.split([WIDTH, WIDTH, WIDTH, HEADS], -1)
    q, k, v, beta = (
        _by_head(x).unflatten(2, (-1, chunk)).contiguous()
        for x in (*map(functional.silu, vectors), gates.sigmoid())
    )
    q, k = _unit(q), _unit(k)
    # Each step's change depends on the earlier changes of its chunk: a triangular system.
    u, w = torch.linalg.solve_triangular(
        (beta * k @ k.mT).tril(-1), beta * torch.cat([v, k], -1), upper=False, unitriangular=True
    ).chunk(2, -1)
    scores = (q @ k.mT).tril()
    state = q.new_zeros(len(q), HEADS, k.shape[-1], v.shape[-1])
    outputs = []
    for q_c, k_c, u_c, w_c, scores_c in zip(
        *(x.unbind(2) for x in (q, k, u, w, scores)), strict=True
    ):
        changes = u_c - w_c @ state
        outputs.append(q_c @ state + scores_c @ changes)
        state = state + k_c.mT @ changes
    return torch.cat(outputs, 2)


def self_attention(projected: Tensor) -> Tensor:
    q, k, v = map(_by_head, projected.chunk(3, -1))
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def mamba(projected: Tensor, *weights: Tensor) -> Tensor:
    """A loop over the steps. Each works out its own decay, which is faster than all at once."""
    filters, w_select, w_step, log_rates, vectors = weights
    u, gate = projected.chunk(2, -1)
    padded = functional.pad(u.mT, (len(filters) - 1, 0))
    u = functional.silu(functional.conv1d(padded, filters.T[:, None], vectors[0], groups=INNER).mT)
    dt, b, c = (u @ w_select).split([RANK, STATE_SIZE, STATE_SIZE], -1)
    dt, rates = functional.softplus(dt @ w_step + vectors[1]), -log_rates.exp()
    h, outputs = u.new_zeros(len(u), INNER, STATE_SIZE), []
    steps = (x.transpose(0, 1).contiguous().unbind() for x in (dt, dt * u, b, c))
    for dt_t, input_t, b_t, c_t in zip(*steps, strict=True):
        h = torch.addcmul((dt_t[..., None] * rates).exp() * h, input_t[..., None], b_t[:, None])
        outputs.append((c_t[:, None] @ h.mT)[:, 0])
    return ((torch.stack(outputs, 1) + u * vectors[2]) * functional.silu(gate))[:, None]


MIXES: dict[str, dict[str, Mix]] = {
    "deltanet": {f"chunks of {chunk}": partial(deltanet, chunk) for chunk in (16, 32, 64)},
    "self-attention": {"PyTorch SDPA": self_attention},
    "mamba": {"PyTorch loop": mamba},
}


class Trainer:
    def __init__(self, name: str, mix: str) -> None:
        self.name, self._mix, weights = name, mix, first_weights(mix)
        self._weights = {name: torch.tensor(w, requires_grad=True) for name, w in weights.items()}

    def results(self, batch: Batch) -> Arrays:
        output, gradients = self._both_passes(*self._dense(batch))
        named = {name: g.numpy() for name, g in zip(self._weights, gradients, strict=True)}
        return {"output": output.flatten(0, 1).numpy(force=True), **named}

    def prepare(self, batch: Batch) -> Callable[[], object]:
        return partial(self._step, *self._dense(batch))

    @staticmethod
    def _dense(batch: Batch) -> list[Tensor]:
        arrays: list[Floats] = [batch.inputs, batch.output_gradient]
        return [torch.tensor(rows).view(len(batch.lengths), -1, WIDTH) for rows in arrays]

    def _both_passes(self, x: Tensor, seed: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        for layer in range(LAYERS):
            normalized = functional.layer_norm(x, [WIDTH], eps=NORM_EPSILON)
            own = (self._weights[name] for name in own_weights(self._mix, layer))
            mixed = MIXES[self._mix][self.name](normalized @ self._weights[f"{layer}.w_in"], *own)
            x = x + mixed.transpose(1, 2).flatten(2) @ self._weights[f"{layer}.w_out"]
        return x, torch.autograd.grad(x, [*self._weights.values()], seed)

    def _step(self, x: Tensor, seed: Tensor) -> None:
        _, gradients = self._both_passes(x, seed)
        with torch.no_grad():
            torch._foreach_add_([*self._weights.values()], gradients, alpha=-LEARNING_RATE)


def trainers(mix: str, threads: int) -> list[Trainer]:
    torch.set_num_threads(threads)
    return [Trainer(name, mix) for name in MIXES[mix]]
