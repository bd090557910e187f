"""The rows that run LAC's Chinese word segmenter, a Fluid model, beside Paddle's own predictor."""

import functools
import itertools
import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness.rows import DATA_DIR, ROOT, Arrays, Contender, Row
from lac.paddle_peer import VARIANTS, PaddlePeer, Turn

FOLDER = DATA_DIR / "fluid" / "lac_seg"
SENTENCES = 128


@functools.cache
def _why_no_paddle() -> str | None:
    if not shutil.which("micromamba"):
        return "installing Paddle 1.8.5 takes micromamba, which is not on PATH"
    failed = subprocess.run([ROOT / "scripts" / "install_paddle.sh"]).returncode
    return "scripts/install_paddle.sh could not install Paddle 1.8.5" if failed else None


class Segmenter:
    name = "lodrt"

    def __init__(self) -> None:
        import lodrt as lr

        lr.set_flags({"num_threads": 1})
        self._model = lr.load(FOLDER / "model")

    def results(self, turn: Turn) -> Arrays:
        return {"tags": np.concatenate(self.prepare(turn)())}

    def prepare(self, turn: Turn) -> Callable[[], list[np.ndarray]]:
        import lodrt as lr

        batches = [(np.array(ids, np.int64), [offsets]) for ids, offsets in turn]
        run, output = self._model.run, self._model.outputs[0].name
        return lambda: [
            run({"words": lr.LoDTensor(ids, offsets=lod)})[output].values for ids, lod in batches
        ]


@dataclass(frozen=True)
class LacRow(Row):
    """A token is a character. The one "batch" is a whole turn, which Paddle gets as one message."""

    name: str
    batch_size: int
    target: float = 2
    most_threads = 1

    def why_skipped(self) -> str | None:
        return _why_no_paddle() if FOLDER.exists() else f"{FOLDER} is absent"

    def describe_data(self) -> str:
        return f"LAC: the first {SENTENCES} sentences of {FOLDER / 'input.jsonl'}."

    def batches(self) -> list[Turn]:
        lines = (FOLDER / "input.jsonl").read_text().splitlines()[:SENTENCES]
        sentences = [json.loads(line)["words"] for line in lines]
        starts = range(0, len(sentences), self.batch_size)
        groups = [sentences[start : start + self.batch_size] for start in starts]
        return [[([*itertools.chain(*g)], [0, *itertools.accumulate(map(len, g))]) for g in groups]]

    def tokens(self, batch: Turn) -> int:
        return sum(len(ids) for ids, _ in batch)

    def lodrt(self, threads: int) -> Contender:
        return Segmenter()

    def peers(self, threads: int) -> list[Contender]:
        return [PaddlePeer(FOLDER / "model", variant) for variant in VARIANTS]


ROWS = [LacRow("infer-lac-b1", 1), LacRow("infer-lac-b32", 32)]
