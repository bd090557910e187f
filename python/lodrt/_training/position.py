"""How far `fit` has come, and how it goes on from a checkpoint."""

import dataclasses
import functools
import itertools
import os
import sys
import warnings
import zlib
from collections.abc import Iterator
from typing import Any, TypeAlias

from lodrt import _core
from lodrt._data.arrays import Array
from lodrt._data.batches import Batches
from lodrt._errors import InvalidValueError, MissingFileError
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable
from lodrt._runtime.executor import Executor
from lodrt._runtime.ranks import Ranks
from lodrt._training.averages import ratio
from lodrt._training.checkpoints import load_state, open_checkpoint
from lodrt._training.sources import Batch, Feeds, Source, identity

Record: TypeAlias = dict[str, float]


@dataclasses.dataclass
class Position:
    """How far training has come. The fields are the keys of a checkpoint's metadata."""

    setup: dict[str, int | None]
    history: list[Record] = dataclasses.field(default_factory=list)
    stopped: bool = False
    # Of the epoch in progress.
    batches_done: int = 0
    loss_total: float = 0.0
    loss_weight: float = 0.0
    # What job_checksums gives, and the last batch's own. Earlier releases saved neither.
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)
    feeds_checksum: int = 0

    @property
    def loss(self) -> float:
        return ratio(self.loss_total, self.loss_weight)

    def is_finished(self, epochs: int) -> bool:
        return self.stopped or len(self.history) >= epochs

    def advance(self, total: float, weight: float, checksum: int) -> None:
        self.batches_done += 1
        self.loss_total += total
        self.loss_weight += weight
        self.feeds_checksum = checksum

    def after_epoch(self, record: Record, stopped: bool) -> "Position":
        history = [*self.history, record]
        return dataclasses.replace(
            self, history=history, stopped=stopped, batches_done=0, loss_total=0.0, loss_weight=0.0
        )


def describe_setup(program: Program, batches: Batches | Feeds) -> dict[str, int | None]:
    """What has to stay the same for a position to keep its meaning."""
    state = sorted((s.name, s.type.dtype, *s.type.shape) for s in program._native.states())
    names = "\n".join(" ".join(map(str, fields)) for fields in state)
    return {"model or optimizer": zlib.crc32(names.encode()), **identity(batches)}


def require_same_setup(setup: dict[str, int | None], ranks: Ranks) -> None:
    first, *others = ranks.all_gather("start fit", setup)
    for rank, other in enumerate(others, 1):
        for key in first:
            if other.get(key) != first[key]:
                raise InvalidValueError(
                    f"fit: rank {rank} differs from rank 0 in its {key}. Give all ranks the same "
                    "model and the whole data set, which fit then shards."
                )


def resume(
    file: bytes, exe: Executor, start: Position, update: Variable, source: Source, epochs: int
) -> tuple[Position, Iterator[Batch]] | None:
    """Loads the checkpoint, if there is one. Returns its position and the rest of its epoch."""
    ranks = exe._ranks
    shown = os.fsdecode(file)
    # Only rank 0 reads the file, which it may have written to a disk of its own.
    with ranks.collective():
        checkpoint, metadata = _open_if_there(file) if ranks.rank == 0 else (None, None)
    metadata = ranks.broadcast("resume", lambda: metadata)
    if metadata is None:
        return None
    at = _checked_position(shown, metadata, start)
    remaining, feeds_checksum = _catch_up(source, at)
    changes = [key for key, now in start.checksums.items() if at.checksums.get(key, now) != now]
    if feeds_checksum != at.feeds_checksum:
        changes.append("feeds, or their order")
    if changes:
        _warn_of_change(shown, changes[0], at.is_finished(epochs))

    # The ranks' first run takes its state from rank 0. So if an update surely comes next, the state
    # that it works on need not be sent here as well.
    count = source.count(len(at.history))
    trains_next = not at.is_finished(epochs) and at.batches_done < (count or 0)
    _load_on_all_ranks(checkpoint, exe, updated_state(update) if trains_next else set())
    if ranks.rank == 0:
        print(_announcement(shown, at, epochs), file=sys.stderr, flush=True)
    at.checksums, at.feeds_checksum = start.checksums, feeds_checksum
    return at, remaining


def _catch_up(source: Source, at: Position) -> tuple[Iterator[Batch], int]:
    """The batches that are left of the epoch, and the checksum that the one before them has now."""
    remaining = source.epoch(len(at.history))
    done: Iterator[Batch] = itertools.islice(remaining, at.batches_done)
    if at.history and not at.batches_done:
        done = source.epoch(len(at.history) - 1)
    checksum = 0
    for batch in done:
        checksum = batch.checksum
    return remaining, checksum


def _open_if_there(file: bytes) -> tuple[_core.Checkpoint | None, dict[str, Any] | None]:
    if os.path.exists(file):
        return open_checkpoint(file)
    if not os.path.isdir(os.path.dirname(file) or b"."):
        shown = os.fsdecode(file)
        raise MissingFileError(f'fit: the folder of the checkpoint "{shown}" does not exist.')
    return None, None


def _load_on_all_ranks(
    checkpoint: _core.Checkpoint | None, exe: Executor, sent_later: set[str]
) -> None:
    """Rank 0 has the checkpoint, and sends one tensor at a time."""
    ranks = exe._ranks

    def load() -> list[str]:
        assert checkpoint is not None
        # The setup vouches for this program's names. The executor may serve other programs too.
        load_state(checkpoint, exe, strict=False)
        return [name for name in checkpoint.names() if name not in sent_later]

    def read(name: str) -> dict[str, Array]:
        assert checkpoint is not None
        return {name: checkpoint.read(name)}

    names = ranks.broadcast("load a checkpoint", load)
    for name in names if ranks.size > 1 else ():
        state = ranks.broadcast("send a checkpoint", functools.partial(read, name))
        with ranks.collective():
            if ranks.rank != 0:
                exe.load_state_dict(state, strict=False)


def _warn_of_change(shown: str, change: str, is_finished: bool) -> None:
    outcome = (
        "That run has finished, so nothing is trained, and the weights and the history are its own"
        if is_finished
        else "Training goes on from that run's weights and history"
    )
    warnings.warn(
        f'fit: the checkpoint "{shown}" is of a run that differs in its {change}. {outcome}. '
        "Delete the file to start afresh, or give fit another.",
        stacklevel=4,
    )


def _announcement(shown: str, at: Position, epochs: int) -> str:
    done = len(at.history)
    if not at.is_finished(epochs):
        return (
            f'fit: resuming from the checkpoint "{shown}" in epoch {done + 1} of {epochs}, after '
            f"{at.batches_done} of its batches."
        )
    how = "finished early, as after_epoch asked," if at.stopped else "finished"
    mend = "" if at.stopped else "raise epochs or "
    return (
        f'fit: the run in the checkpoint "{shown}" {how} after epoch {done}, so nothing is left to '
        f"train. To train, {mend}delete the file."
    )


def _checked_position(shown: str, metadata: dict[str, Any], start: Position) -> Position:
    metadata = {"checksums": {}, "feeds_checksum": 0, **metadata}
    if any(type(metadata.get(key)) is not type(value) for key, value in vars(start).items()):
        raise InvalidValueError(
            f'fit: the checkpoint "{shown}" was not saved by fit, so it has no position in the '
            "data. To start from it, call lr.load_checkpoint, and give fit another file."
        )
    position = Position(**{key: metadata[key] for key in vars(start)})
    for key, value in start.setup.items():
        if position.setup.get(key) != value:
            raise InvalidValueError(
                f'fit: the checkpoint "{shown}" is of a run that differs in its {key}. Delete it '
                "to start afresh, or give fit another file."
            )
    return position


def updated_state(update: Variable) -> set[str]:
    """The names of the state that an update takes directly, such as weights and moments."""
    native = update._program._native
    names, pending = set(), [update._number]
    while pending:
        number = pending.pop()
        producer = native.producer(number)
        if producer is None:
            names.add(native.name(number))
        elif native.type(number).kind is _core.Kind.UPDATE:
            pending += producer[1]
    return names
