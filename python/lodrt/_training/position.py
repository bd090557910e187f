"""How far `fit` has come, and how it goes on from a checkpoint."""

import dataclasses
import os
import zlib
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
from lodrt._training.checkpoints import read_checkpoint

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

    @property
    def loss(self) -> float:
        return ratio(self.loss_total, self.loss_weight)

    def is_finished(self, epochs: int) -> bool:
        return self.stopped or len(self.history) >= epochs


def describe_setup(program: Program, batches: Batches) -> dict[str, int | None]:
    """What has to stay the same for a position to keep its meaning."""
    state = sorted((s.name, s.type.dtype, *s.type.shape) for s in program._native.states())
    names = "\n".join(" ".join(map(str, fields)) for fields in state)
    return {"model or optimizer": zlib.crc32(names.encode()), **batches._identity()}


def require_same_setup(setup: dict[str, int | None], ranks: Ranks) -> None:
    first, *others = ranks.all_gather("start fit", setup)
    for rank, other in enumerate(others, 1):
        for key in first:
            if other[key] != first[key]:
                raise InvalidValueError(
                    f"fit: rank {rank} differs from rank 0 in its {key}. Give all ranks the same "
                    "model and the whole data set, which fit then shards."
                )


def resume(
    file: bytes, exe: Executor, start: Position, update: Variable, batches: Batches, epochs: int
) -> Position:
    """Loads the checkpoint into `exe` and returns its position, or `start` if there is none."""
    ranks = exe._ranks
    # Only rank 0 reads the file, which it may have written to a disk of its own.
    with ranks.collective():
        state, metadata = _read_if_there(file) if ranks.rank == 0 else ({}, None)
    metadata = ranks.broadcast("resume", lambda: metadata)
    if metadata is None:
        return start
    at = _checked_position(os.fsdecode(file), metadata, start)

    # The ranks' first run takes its state from rank 0. So if an update comes next, the state that
    # it works on need not be sent here as well.
    trains_next = not at.is_finished(epochs) and at.batches_done < len(
        batches._cut(len(at.history))
    )
    sent_later = _operands(update) if trains_next else set()
    rest = {name: value for name, value in state.items() if name not in sent_later}
    state |= ranks.broadcast("load a checkpoint", lambda: rest)
    with ranks.collective():
        # The setup vouches for this program's names. The executor may serve other programs too.
        exe.load_state_dict(state, strict=False)
    return at


def _read_if_there(file: bytes) -> tuple[dict[str, Array], dict[str, Any] | None]:
    if os.path.exists(file):
        return read_checkpoint(file)
    if not os.path.isdir(os.path.dirname(file) or b"."):
        shown = os.fsdecode(file)
        raise MissingFileError(f'fit: the folder of the checkpoint "{shown}" does not exist.')
    return {}, None


def _checked_position(shown: str, metadata: dict[str, Any], start: Position) -> Position:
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


def _operands(update: Variable) -> set[str]:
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
