"""The examples' data, cut into batches as the examples cut it."""

import functools
import itertools
import pickle
import string
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

import lodrt as lr
from harness.rows import BUILD_DIR, DATA_DIR, ROOT, Feed
from harness.workload import sentence_lengths

sys.path.append(str(ROOT / "examples"))
import attend
import pronounce
import tag

__all__ = ["Data", "attend", "cached", "lexicon", "pronounce", "tag", "treebank"]

T = TypeVar("T")

KEPT_BATCHES = 300


@dataclass(frozen=True)
class Data:
    source: str
    training: list[Feed]  # The first batches of an epoch.
    held_out: list[Feed]
    vocabularies: tuple[list[str], ...] = ()


def cached(name: str, make: Callable[[], T]) -> T:
    """Keeps what takes seconds to make, and would crowd a profile, until its recipe changes."""
    path = BUILD_DIR / "bench-cache" / f"{name}.pickle"
    recipes = [*ROOT.glob("examples/*.py"), *Path(__file__).parent.glob("*.py")]
    if not path.exists() or path.stat().st_mtime < max(file.stat().st_mtime for file in recipes):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        draft.write_bytes(pickle.dumps(make()))
        draft.replace(path)
    kept: T = pickle.loads(path.read_bytes())
    return kept


def _first(batches: lr.Batches) -> list[Feed]:
    return [*itertools.islice(batches.epoch(0), KEPT_BATCHES)]


@functools.cache
def lexicon(batch_size: int) -> Data:
    def read() -> Data:
        train, held_out = pronounce.hold_out(pronounce.read_lexicon())
        return Data(
            "Words to pronounce: the CMU dictionary.",
            _first(lr.Batches(train, size=batch_size)),
            _first(lr.Batches({"letters": list(held_out)}, size=batch_size)),
        )

    return cached(f"lexicon-{batch_size}", read)


def _invent_treebank() -> Feed:
    """Words of random letters and Zipf's frequencies, of which the frequent ones are short."""
    rng = np.random.default_rng(3)
    ranks = np.arange(1, 20_001)
    sizes = 1 + rng.poisson(0.7 * np.log(ranks) + 0.3)
    words = ["".join(rng.choice(list(string.ascii_lowercase), size)) for size in sizes]
    lengths = np.tile(sentence_lengths()[0], 6)
    drawn = rng.choice(len(words), lengths.sum(), p=1 / ranks / (1 / ranks).sum())
    sentences = np.split(drawn, lengths.cumsum()[:-1])
    return {
        "words": [[words[i] for i in sentence] for sentence in sentences],
        "tags": [[f"T{i % 17}" for i in sentence] for sentence in sentences],
    }


@functools.cache
def treebank() -> Data:
    corpus = DATA_DIR / "ud-ewt" / "train.conllu.gz"
    real = corpus.exists()

    def read() -> Data:
        train = tag.read_treebank(corpus) if real else _invent_treebank()
        source = f"those of {corpus}" if real else f"seeded and synthetic, as {corpus} is absent"
        vocabularies = (
            tag.vocabulary(train["words"]),
            tag.vocabulary(map("".join, train["words"])),
            sorted({name for tags in train["tags"] for name in tags}),
        )
        batches = _first(lr.Batches(train, max_tokens=512))
        return Data(f"Sentences to tag: {source}.", batches, [], vocabularies)

    return cached("treebank" if real else "invented-treebank", read)
