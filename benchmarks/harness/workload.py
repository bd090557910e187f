"""The sentence lengths, and the batches of random rows that the layers run."""

import functools
import gzip
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.rows import DATA_DIR

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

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


@functools.cache
def sentence_lengths() -> tuple[Ints, str]:
    """Gives shuffled lengths, and a few words on where they came from."""
    corpus = DATA_DIR / "ud-ewt" / "dev.conllu.gz"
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


def describe_lengths() -> str:
    return f"Lengths: {sentence_lengths()[1]}."
