"""Each cell as a user would write it from its paper, with no thought for the engine.

A function takes the inputs of cell_data.py by name, and gives the outputs of all steps.
"""

import numpy as np

import lodrt as lr
from harness.rows import Arrays

Variables = tuple[lr.Variable, ...]


def outer(column: lr.Variable, row: lr.Variable) -> lr.Variable:
    return column[..., :, None] * row[..., None, :]


def apply(matrix: lr.Variable, vector: lr.Variable) -> lr.Variable:
    """Each head's matrix times its vector."""
    return (matrix @ vector[..., None])[..., 0]


def mamba(weights: Arrays, **inputs: lr.Variable) -> lr.Variable:
    """The selective scan of Gu and Dao (2023). The state is channels by states."""
    a, skip = (lr.parameter(name, weights[name]) for name in ("a", "skip"))

    def cell(step: Variables, h: lr.Variable) -> Variables:
        x, delta, b, c = step
        h = lr.exp(delta[:, None] * a) * h + outer(delta * x, b)
        return h @ c + skip * x, h

    return lr.nn.RNN(cell)((*inputs.values(),), np.zeros(a.shape))[0]


def gated_delta(weights: Arrays, **inputs: lr.Variable) -> lr.Variable:
    """The gated delta rule of Yang, Kautz and Hatamizadeh (2024). The state is values by keys."""

    def cell(step: Variables, s: lr.Variable) -> Variables:
        q, k, v, alpha, beta = step
        s = alpha[:, None, None] * s
        s = s + outer(beta[:, None] * (v - apply(s, k)), k)
        return apply(s, q), s

    start = np.zeros((*inputs["v"].shape, inputs["k"].shape[-1]))
    return lr.nn.RNN(cell)((*inputs.values(),), start)[0]


def gated_delta_by_keys(weights: Arrays, **inputs: lr.Variable) -> lr.Variable:
    """The same rule as code often has it: keys by values, and sums in place of products."""

    def cell(step: Variables, s: lr.Variable) -> Variables:
        q, k, v, alpha, beta = step
        s = alpha[:, None, None] * s
        s = s + outer(k, beta[:, None] * (v - lr.sum(s * k[..., None], axis=-2)))
        return lr.sum(s * q[..., None], axis=-2), s

    start = np.zeros((*inputs["k"].shape, inputs["v"].shape[-1]))
    return lr.nn.RNN(cell)((*inputs.values(),), start)[0]


def mlstm(weights: Arrays, **inputs: lr.Variable) -> lr.Variable:
    """The mLSTM of Beck and others (2024), with its stabilizer. The state is values by keys."""

    def cell(step: Variables, state: Variables) -> tuple[lr.Variable, Variables]:
        q, k, v, log_input, log_forget = step
        c, n, last = state
        m = lr.maximum(log_forget + last, log_input)
        i, f = lr.exp(log_input - m), lr.exp(log_forget + last - m)
        c = f[:, None, None] * c + i[:, None, None] * outer(v, k)
        n = f[:, None] * n + i[:, None] * k
        divisor = lr.maximum(lr.abs(lr.sum(n * q, axis=-1)), lr.exp(-m))
        return apply(c, q) / divisor[:, None], (c, n, m)

    (heads, keys), values = inputs["k"].shape, inputs["v"].shape[-1]
    start = (np.zeros((heads, values, keys)), np.zeros((heads, keys)), np.zeros(heads))
    return lr.nn.RNN(cell)((*inputs.values(),), start)[0]


def rwkv7(weights: Arrays, **inputs: lr.Variable) -> lr.Variable:
    """The state update of RWKV-7, by Peng and others (2025). The state is values by keys."""

    def cell(step: Variables, s: lr.Variable) -> Variables:
        r, w, k, v, kappa, a = step
        s = s * w[:, None, :] - outer(apply(s, kappa), a * kappa) + outer(v, k)
        return apply(s, r), s

    start = np.zeros((*inputs["v"].shape, inputs["k"].shape[-1]))
    return lr.nn.RNN(cell)((*inputs.values(),), start)[0]


def lstm(weights: Arrays, x: lr.Variable) -> lr.Variable:
    return lr.nn.LSTM(len(weights["lstm.0.forward.w_hidden"]), name="lstm")(x)[0]
