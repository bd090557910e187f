"""Random inputs and weights for each cell, in the ranges that a model's gates would give."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.rows import Arrays
from harness.workload import Floats

LENGTHS = (700, 300, 24)
AUDIO_LENGTHS = (48_000,)
HEADS = 4


@dataclass(frozen=True)
class CellData:
    lengths: Sequence[int]
    output_shape: tuple[int, ...]  # Of one row.
    inputs: Arrays  # One row a step, sequence after sequence.
    weights: Arrays = field(default_factory=dict)


class _Rows:
    """Draws arrays of a row for each step."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self._rng = np.random.default_rng(6)
        self._count = sum(lengths)

    def normal(self, *shape: int) -> Floats:
        return self._rng.standard_normal((self._count, *shape), np.float32)

    def unit(self, *shape: int) -> Floats:
        vectors = self.normal(*shape)
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    def between(self, low: float, high: float, *shape: int) -> Floats:
        return self._rng.uniform(low, high, (self._count, *shape)).astype(np.float32)


def mamba(lengths: Sequence[int] = LENGTHS) -> CellData:
    rows, channels, states = _Rows(lengths), 512, 16
    inputs = {
        "x": rows.normal(channels),
        "delta": rows.between(0.001, 0.1, channels),
        "b": rows.normal(states),
        "c": rows.normal(states),
    }
    rates = np.random.default_rng(7).uniform(1, states, (channels, states)).astype(np.float32)
    weights = {"a": -rates, "skip": np.ones(channels, np.float32)}
    return CellData(lengths, (channels,), inputs, weights)


def gated_delta(lengths: Sequence[int] = LENGTHS) -> CellData:
    rows, shape = _Rows(lengths), (HEADS, 64)
    inputs = {
        "q": rows.unit(*shape),
        "k": rows.unit(*shape),
        "v": rows.normal(*shape),
        "alpha": rows.between(0.9, 1, HEADS),
        "beta": rows.between(0, 1, HEADS),
    }
    return CellData(lengths, shape, inputs)


def mlstm(lengths: Sequence[int] = LENGTHS) -> CellData:
    rows, keys, values = _Rows(lengths), 48, 96
    inputs = {
        "q": rows.normal(HEADS, keys),
        "k": rows.unit(HEADS, keys),
        "v": rows.normal(HEADS, values),
        "log_input": rows.normal(HEADS),
        "log_forget": rows.between(-0.1, 0, HEADS),
    }
    return CellData(lengths, (HEADS, values), inputs)


def rwkv7(lengths: Sequence[int] = LENGTHS) -> CellData:
    rows, shape = _Rows(lengths), (HEADS, 64)
    inputs = {
        "r": rows.normal(*shape),
        "w": rows.between(0.55, 1, *shape),
        "k": rows.normal(*shape),
        "v": rows.normal(*shape),
        "kappa": rows.unit(*shape),
        "a": rows.between(0, 1, *shape),
    }
    return CellData(lengths, shape, inputs)


def lstm(width: int, lengths: Sequence[int] = AUDIO_LENGTHS) -> CellData:
    rng, bound = np.random.default_rng(7), width**-0.5
    shapes = {"w_input": (1, 4 * width), "w_hidden": (width, 4 * width), "bias": (4 * width,)}
    weights = {
        f"lstm.0.forward.{name}": rng.uniform(-bound, bound, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    return CellData(lengths, (width,), {"x": _Rows(lengths).normal(1)}, weights)
