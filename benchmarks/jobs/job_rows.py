"""The rows that run a whole job of examples/, from lists of strings to an update or an answer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.rows import Contender, Feed, Row

if TYPE_CHECKING:
    from jobs.lodrt_jobs import Job


@dataclass(frozen=True)
class JobRow(Row):
    """A token is a word: one to pronounce, or one of a sentence to tag."""

    name: str
    model: str
    batch_count: int
    target: float

    @property
    def trains(self) -> bool:
        return self.name.startswith("train")

    def job(self) -> "Job":
        from jobs.lodrt_jobs import JOBS

        return JOBS[self.model]()

    def describe_data(self) -> str:
        return self.job().data.source

    def batches(self) -> list[Feed]:
        data = self.job().data
        return (data.training if self.trains else data.held_out)[: self.batch_count]

    def tokens(self, batch: Feed) -> int:
        return sum(map(len, batch["words"])) if "words" in batch else len(batch["letters"])

    def lodrt(self, threads: int) -> Contender:
        from jobs.lodrt_jobs import Searcher, Trainer

        return (Trainer if self.trains else Searcher)(self.job(), threads)

    def peers(self, threads: int) -> list[Contender]:
        from jobs.torch_jobs import searchers, trainers

        return [*(trainers if self.trains else searchers)(self.job(), threads)]


ROWS = [
    JobRow("train-g2p", "g2p", batch_count=12, target=3),
    JobRow("train-tagger", "tagger", batch_count=4, target=3),
    JobRow("train-attention", "attention", batch_count=8, target=3),
    JobRow("infer-beam", "attention", batch_count=6, target=4),
]
