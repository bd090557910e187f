"""Measures what two one-thread ranks gain on the tagger, beside two independent processes.

Run it with no arguments. It starts one job of two ranks, which take these turns again and again:

  whole        rank 0 trains on the whole batches with a plain executor, while rank 1 sleeps
  alone        the same, on just its shards
  independent  both train on their own shards, each with a plain executor
  together     both train on the same shards, as ranks

So a machine's changing speed falls on all four alike.
"""

import argparse
import itertools
import os
import statistics
import sys
import time

import numpy as np

import lodrt as lr
from harness.rows import Feed
from jobs.job_data import tag, treebank
from lodrt.distributed import all_reduce, rank, shard

MODES = ("whole", "alone", "independent", "together")


def measure(tokens: int, steps: int, rounds: int) -> None:
    data = treebank()
    sentences = {key: [s for feed in data.training for s in feed[key]] for key in ("words", "tags")}
    feeds = itertools.cycle(lr.Batches(sentences, max_tokens=tokens).epoch(0))
    with lr.Program() as program:
        loss, _ = tag.tagger(*data.vocabularies)
        update = lr.optim.Adam(1e-3, clip=lr.optim.ClipByGlobalNorm(5.0)).minimize(loss)
    plain, joint = lr.Executor(), lr.distributed.Executor()

    def speed(mode: str, batches: list[Feed]) -> float:
        """The tokens that the machine trains on in a second."""
        exe = joint if mode == "together" else plain
        mine = batches if mode == "whole" else [*map(shard, batches)]
        if mode in ("whole", "alone") and rank() == 1:
            mine = []
        all_reduce(0)
        start = time.perf_counter()
        for feed in mine:
            exe.run(program, feed, [loss, update])
        seconds = time.perf_counter() - start
        words = sum(len(sentence) for feed in mine for sentence in feed["words"])
        # Each process counts at its own speed, so independent ones lose nothing by waiting.
        return float(all_reduce(words / seconds if words else 0.0))

    speeds = []
    for _ in range(1 + rounds):  # The first warms up.
        batches = [*itertools.islice(feeds, steps)]
        speeds.append([speed(mode, batches) for mode in MODES])
    if rank() == 0:
        print(f"{data.source}\nBatches of {tokens} tokens, {rounds} rounds of {steps} steps:")
        report(np.array(speeds[1:]))


def report(speeds: np.ndarray) -> None:
    whole, alone, independent, together = speeds.T
    for mode, own in zip(MODES, speeds.T, strict=True):
        print(
            f"  {mode:12} {np.median(own):7,.0f} tokens/s, {np.median(own / alone):.2f} times alone"
        )
    low, middle, high = statistics.quantiles(together / independent)
    print(f"Ranks reach {middle:.1%} of independent processes (quartiles {low:.1%}, {high:.1%}),")
    print(f"and {np.median(together / whole):.2f} times one process on the same batches.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tokens", type=int, default=1024, help="in a batch of both ranks")
    parser.add_argument("--steps", type=int, default=10, help="in a turn")
    parser.add_argument("--rounds", type=int, default=25)
    args = parser.parse_args()
    lr.set_flags({"num_threads": 1})
    if lr.distributed.size() == 2:
        measure(args.tokens, args.steps, args.rounds)
    else:
        treebank()  # So that the ranks do not both write its cache.
        os.execvp("mpirun", ["mpirun", "-n", "2", sys.executable, *sys.argv])
