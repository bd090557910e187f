"""Stops `fit` once its weights are no longer finite."""

import math
import os

from lodrt import _core
from lodrt._data.arrays import Array
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Variable
from lodrt._runtime.executor import Executor
from lodrt._training.position import Position, updated_state

_SHOWN_SAMPLES = 8


class DivergenceGuard:
    """Looks through the state that an update changes. That reads all of it, so not at every step.

    NaN is always a fault. An infinity is one only in a weight that training has put it into: the
    user may forbid a move of a CRF with one, and clipping by value forgives one in an accumulator.
    Rank 0 looks for all ranks, and its error stops them all.
    """

    def __init__(self, exe: Executor, update: Variable, checkpoint: bytes | None) -> None:
        self._exe, self._program, self._checkpoint = exe, update._program._native, checkpoint
        names = updated_state(update)
        # An FP8 history records whatever it saw, and its scale ignores what is not finite.
        self._specs = [
            spec
            for spec in self._program.states()
            if spec.name in names and (spec.is_parameter or ".fp8." not in spec.name)
        ]
        self._infinities: dict[str, int] = {}

    def accept(self, when: str, mend: str) -> None:
        """Starts from the state as the user or a checkpoint has left it, unless that has NaN."""

        def look() -> None:
            counts = self._count()
            for name, (nans, _) in counts.items():
                if nans:
                    raise InvalidValueError(f'fit: "{name}" holds NaN {when}. {mend}')
            self._infinities = {name: infinities for name, (_, infinities) in counts.items()}

        self._exe._ranks.broadcast("check the weights", look)

    def check(self, at: Position, clue: str = "") -> None:
        """All ranks call it. `clue` is what describe_batch says of the last batch."""
        self._exe._ranks.broadcast("check the weights", lambda: self.check_alone(at, clue))

    def check_alone(self, at: Position, clue: str = "") -> None:
        """The same for rank 0 on its own."""
        fault = self._find_fault()
        if fault is None:
            return
        where = f"by batch {at.batches_done} of epoch {len(at.history) + 1}"
        message = (
            f"fit: training has diverged. {fault} {where}{clue}. Try a lower learning rate or "
            "clip=lr.optim.ClipByGlobalNorm(1.0), and look for NaN in the data. The flag "
            "check_nan_inf names the operator that makes the first NaN."
        )
        if self._checkpoint is not None and os.path.exists(self._checkpoint):
            shown = os.fsdecode(self._checkpoint)
            message += f' The checkpoint "{shown}" keeps the last finite weights that were saved.'
        raise InvalidValueError(message)

    def _count(self) -> dict[str, tuple[int, int]]:
        return _core.count_non_finite(self._exe._native, self._program, self._specs)

    def _find_fault(self) -> str | None:
        counts = self._count()
        for spec in sorted(self._specs, key=lambda spec: not spec.is_parameter):
            nans, infinities = counts.get(spec.name, (0, 0))
            if nans:
                return f'"{spec.name}" has come to hold NaN'
            if spec.is_parameter and infinities > self._infinities.get(spec.name, 0):
                return f'"{spec.name}" has come to hold an infinity'
        return None


def describe_batch(loss: float, samples: Array | None) -> str:
    if samples is None:
        return f", which had the loss {loss}"
    more = ", ..." if len(samples) > _SHOWN_SAMPLES else ""
    shown = ", ".join(map(str, samples[:_SHOWN_SAMPLES]))
    return f", whose samples [{shown}{more}] had the loss {loss}"


def is_alarming(loss: float, total_before: float) -> bool:
    """Whether a batch's loss calls for a check. CTC may give infinity all through an epoch."""
    return math.isnan(loss) or (math.isinf(loss) and math.isfinite(total_before))
