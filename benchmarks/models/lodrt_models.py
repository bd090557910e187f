"""lodrt's side of the two-layer models, written with its public API alone."""

from collections.abc import Callable

import numpy as np

import lodrt as lr
from harness.rows import Arrays
from harness.workload import LEARNING_RATE, NORM_EPSILON, Batch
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

Variables = tuple[lr.Variable, ...]


def _unit(x: lr.Variable) -> lr.Variable:
    return x / lr.sqrt(lr.sum(x * x, axis=-1, keepdims=True) + NORM_EPSILON)


def deltanet(projected: lr.Variable) -> lr.Variable:
    def cell(step: Variables, s: lr.Variable) -> Variables:
        q, k, v, beta = step
        error = v - (s @ k[..., None])[..., 0]
        s = s + (beta[:, None] * error)[:, :, None] * k[:, None, :]
        return (s @ q[..., None])[..., 0], s

    *vectors, gates = lr.split(projected, [WIDTH, WIDTH, WIDTH, HEADS])
    q, k, v = (lr.reshape(lr.silu(x), [HEADS, -1]) for x in vectors)
    start = np.zeros((*v.shape, k.shape[-1]))
    return lr.nn.RNN(cell)((_unit(q), _unit(k), v, lr.sigmoid(gates)), start)[0]


def self_attention(projected: lr.Variable) -> lr.Variable:
    q, k, v = (lr.reshape(x, [HEADS, -1]) for x in lr.split(projected, 3))
    return lr.self_attention(q, k, v, causal=True)


def mamba(projected: lr.Variable, *weights: lr.Variable) -> lr.Variable:
    filters, w_select, w_step, log_rates, vectors = weights

    def cell(step: Variables, h: lr.Variable) -> Variables:
        u, dt, b, c = step
        h = lr.exp(dt[:, None] * -lr.exp(log_rates)) * h + (dt * u)[:, None] * b
        return h @ c, h

    u, gate = lr.split(projected, 2)
    u = lr.silu(lr.sequence_conv(u, filters[:, None], vectors[0], padding="causal", groups=INNER))
    dt, b, c = lr.split(u @ w_select, [RANK, STATE_SIZE, STATE_SIZE])
    steps = (u, lr.softplus(dt @ w_step + vectors[1]), b, c)
    y, _ = lr.nn.RNN(cell)(steps, np.zeros(log_rates.shape))
    return (y + u * vectors[2]) * lr.silu(gate)


MIXES: dict[str, Callable[..., lr.Variable]] = {
    "deltanet": deltanet,
    "self-attention": self_attention,
    "mamba": mamba,
}


class Trainer:
    name = "lodrt"

    def __init__(self, mix: str, threads: int) -> None:
        lr.set_flags({"num_threads": threads})
        with lr.Program() as self._program:
            weights = {name: lr.parameter(name, w) for name, w in first_weights(mix).items()}
            x = lr.data("x", [WIDTH], lod_level=1)
            for layer in range(LAYERS):
                normalized = lr.layer_norm(x, epsilon=NORM_EPSILON)
                own = (weights[name] for name in own_weights(mix, layer))
                mixed = MIXES[mix](normalized @ weights[f"{layer}.w_in"], *own)
                x = x + lr.reshape(mixed, -1) @ weights[f"{layer}.w_out"]
            loss = lr.sum(x * lr.data("factors", [WIDTH], lod_level=1))
            self._output = x
            self._gradients = dict(zip(weights, lr.gradients(loss, weights.values()), strict=True))
            self._update = lr.optim.SGD(LEARNING_RATE).minimize(loss)
        self._executor = lr.Executor()

    def results(self, batch: Batch) -> Arrays:
        output, *gradients = self._run(batch, [self._output, *self._gradients.values()])
        return {"output": output.values, **dict(zip(self._gradients, gradients, strict=True))}

    def prepare(self, batch: Batch) -> Callable[[], object]:
        return lambda: self._run(batch, [self._update])

    def _run(self, batch: Batch, fetch: list[lr.Variable]) -> list[lr.LoDTensor]:
        rows = {"x": batch.inputs, "factors": batch.output_gradient}
        feed = {name: lr.LoDTensor(x, lengths=[batch.lengths]) for name, x in rows.items()}
        return self._executor.run(self._program, feed, fetch)
