"""A training script for test_jobs.py: `train.py CHECKPOINT [STEP]`.

With STEP, the last rank is killed before that step.
"""

import json
import os
import signal
import sys

import numpy as np

import lodrt as lr


class Mortal(lr.distributed.Executor):
    steps_left = -1

    def run(self, *arguments, **options):
        if self.steps_left == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        self.steps_left -= 1
        return super().run(*arguments, **options)


def train(exe, checkpoint):
    rng = np.random.default_rng(0)
    words = [rng.integers(9, size=length).tolist() for length in rng.integers(8, size=24)]
    with lr.Program() as program:
        ids = lr.data("words", dtype="int64", lod_level=1)
        states, _ = lr.nn.GRU(4)(lr.dropout(lr.nn.Embedding(9, 4, dtype="float64")(ids), 0.25))
        loss = lr.mean(lr.cross_entropy(lr.nn.Linear(9)(states), ids))
        update = lr.optim.Adam(0.05, clip=lr.optim.ClipByGlobalNorm(0.1)).minimize(loss)
    return lr.fit(
        program, exe, lr.Batches({"words": words}, size=6), loss=loss, update=update, epochs=3,
        checkpoint=checkpoint, checkpoint_seconds=0, progress=False,
    )  # fmt: skip


if __name__ == "__main__":
    exe = Mortal()
    if len(sys.argv) > 2 and lr.distributed.rank() == lr.distributed.size() - 1:
        exe.steps_left = int(sys.argv[2])
    print(json.dumps(train(exe, sys.argv[1])))
