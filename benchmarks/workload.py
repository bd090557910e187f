"""The batches and weights that every contender gets, and the form in which it runs them."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from rows import Row

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Arrays = dict[str, Floats]

NORM_EPSILON = 1e-5
# A real step, so that no contender can keep weights packed from the last one, yet small enough
# that thousands of steps leave the gates far from saturation.
LEARNING_RATE = 1e-6


@dataclass(frozen=True)
class Batch:
    lengths: Ints
    inputs: Floats  # One row a token, sequence after sequence.
    output_gradient: Floats  # The loss is the sum of the outputs times this.

    def live(self) -> NDArray[np.bool_]:
        """Tells, by sequence and step, where a padded batch holds a token."""
        return np.arange(self.lengths.max()) < self.lengths[:, None]

    def pad(self, rows: Floats) -> Floats:
        """Lays rows out by step and sequence, with zeros after each sequence's end."""
        padded = np.zeros((self.lengths.max(), len(self.lengths), rows.shape[1]), np.float32)
        padded.swapaxes(0, 1)[self.live()] = rows
        return padded

    def unpad(self, padded: Floats) -> Floats:
        rows: Floats = padded.swapaxes(0, 1)[self.live()]
        return rows


class Contender(Protocol):
    name: str

    def results(self, batch: Batch) -> Arrays:
        """Gives "output", laid out as the inputs are, and in training each weight's gradient."""

    def prepare(self, batch: Batch) -> Callable[[], object]:
        """Does what is not timed, and returns the call that is."""


def sentence_lengths(corpus: Path) -> tuple[Ints, str]:
    """Gives shuffled lengths, and a few words on where they came from."""
    rng = np.random.default_rng(0)
    if corpus.exists():
        with gzip.open(corpus, "rt", encoding="utf-8") as file:
            sentences = file.read().strip().split("\n\n")
        # Only a word has a whole number for its id; comments, ranges and empty nodes do not.
        counts = [sum(line.split("\t")[0].isdigit() for line in s.split("\n")) for s in sentences]
        lengths, source = np.array(counts), f"the sentences of {corpus}"
    else:
        drawn = rng.lognormal(sigma=0.75, size=2000)
        drawn *= 12.6 / drawn.mean()
        lengths, source = drawn.round().clip(1, 75), f"a seeded log-normal, as {corpus} is absent"
    summary = f"{source} (mean {lengths.mean():.1f}, longest {lengths.max():.0f})"
    return rng.permutation(lengths.astype(np.int64)), summary


def make_batches(row: Row, lengths: Ints) -> list[Batch]:
    """Cuts the lengths into batches, and picks as many as the row asks for."""
    cuts = lengths[: len(lengths) - len(lengths) % row.batch_size].reshape(-1, row.batch_size)
    # The longest sequence sets what padding costs, so a few batches stand for all of them only
    # if they are spread evenly over that length.
    by_longest = np.argsort(cuts.max(axis=1), kind="stable")
    middles = (2 * np.arange(row.batches) + 1) * len(cuts) // (2 * row.batches)
    rng = np.random.default_rng(1)
    return [
        Batch(
            cut,
            rng.standard_normal((cut.sum(), row.width), np.float32),
            rng.standard_normal((cut.sum(), row.directions * row.width), np.float32),
        )
        for cut in cuts[np.sort(by_longest[middles])]
    ]


def make_weights(row: Row) -> Arrays:
    """Draws the weights, with PyTorch's shapes and gate order, and its names where it has them."""
    rng = np.random.default_rng(2)
    wide = row.gates * row.width

    def draw(*shape: int) -> Floats:
        bound = row.width**-0.5
        return rng.uniform(-bound, bound, shape).astype(np.float32)

    if row.model == "normlstm":
        return {
            "input.weight": draw(wide, row.width),
            "hidden.weight": draw(wide, row.width),
            "gate_norm.weight": draw(wide) + np.float32(1),
            "gate_norm.bias": draw(wide),
            "cell_norm.weight": draw(row.width) + np.float32(1),
            "cell_norm.bias": draw(row.width),
        }
    weights = {}
    for direction in ("l0", "l0_reverse"):
        weights[f"weight_ih_{direction}"] = draw(wide, row.width)
        weights[f"weight_hh_{direction}"] = draw(wide, row.width)
        weights[f"bias_ih_{direction}"] = draw(wide)
        weights[f"bias_hh_{direction}"] = draw(wide)
    return weights
