"""Made training.checkpoint and expected.json, with the release that introduced format 1.

The checkpoint is from the middle of an epoch and of an accumulation. Every later release must go on
from that very file and reach these results, so never replace the two. For a new format, write a new
pair into another folder:

    python tests/formats/checkpoint_format_1/make_checkpoint.py FOLDER
"""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np

import lodrt as lr

DATA = {"ids": [[0, 1], [], [2], [3, 3, 0], [1], [4, 2]], "y": [1, 0, -1, 2, 0.5, -2]}


def train(exe, checkpoint=None):
    with lr.Program() as program:
        table = lr.parameter("table", np.float32([0.5, -1, 2, 0.25, 1]))
        rows = lr.embedding(table, lr.data("ids", dtype="int64", lod_level=1))
        guess = lr.sequence_pool(rows, "sum") + lr.parameter("bias", 0.0)
        loss = lr.mean((guess - lr.data("y")) ** 2)
        update = lr.optim.AdamW(lr.optim.LinearDecay(0.1, 10), accumulate=3).minimize(loss)
    batches = lr.Batches(DATA, max_tokens=3, seed=7)
    options = {"checkpoint": checkpoint, "checkpoint_seconds": 0, "progress": False}
    history = lr.fit(program, exe, batches, loss=loss, update=update, epochs=4, **options)
    return {"history": history, "state": {k: v.tolist() for k, v in exe.state_dict().items()}}


class Interrupted(lr.Executor):
    def run(self, *arguments):
        if self.state_dict()["lodrt.random"][1] == 7:
            raise KeyboardInterrupt
        return super().run(*arguments)


def main(folder):
    (folder / "expected.json").write_text(json.dumps(train(lr.Executor())) + "\n")
    with contextlib.suppress(KeyboardInterrupt):
        train(Interrupted(), folder / "training.checkpoint")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
