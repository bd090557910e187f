"""The ways to clip gradients. A table's repeated rows have been added up before any of them."""

import dataclasses
from typing import TypeAlias

from lodrt._arguments import as_float, as_positive
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Variable, emit

# A gradient, and a float64 factor that its update has yet to apply, which saves a pass over it.
Scaled: TypeAlias = tuple[Variable, Variable]


@dataclasses.dataclass(frozen=True)
class ClipByValue:
    """Clamps each element of a gradient to `max_value` and `min_value`, by default its negative.

    Infinities are clamped, and NaN passes through. Rows of a table that the batch did not use stay
    untouched, even if 0 is out of range.

    >>> with lr.Program() as program:
    ...     w = lr.parameter("w", [0, 0, 0])
    ...     update = lr.optim.SGD(1, clip=lr.optim.ClipByValue(2)).minimize(w * [1, -3, np.inf])
    >>> exe = lr.Executor()
    >>> _ = exe.run(program, fetch=[update])
    >>> exe.state_dict()["w"]
    array([-1.,  2., -2.], dtype=float32)
    """

    max_value: float
    min_value: float | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.min_value is None:
            as_positive(self.max_value, "ClipByValue: without min_value, max_value")
            return
        low = as_float(self.min_value, "ClipByValue: min_value")
        if low > as_float(self.max_value, "ClipByValue: max_value"):
            raise InvalidValueError(
                f"ClipByValue: min_value is {low}, which is above max_value, {self.max_value}."
            )

    def _apply(self, gradients: list[Variable], one: Variable) -> list[Scaled]:
        high = float(self.max_value)
        low = -high if self.min_value is None else float(self.min_value)
        return [(emit("clip_gradient", g, min=low, max=high), one) for g in gradients]


@dataclasses.dataclass(frozen=True)
class ClipByNorm:
    """Scales each parameter's gradient alone, so that its Euclidean norm is at most `max_norm`.

    If a norm is not finite, the run raises an error and changes nothing.
    """

    max_norm: float

    def __post_init__(self) -> None:
        as_positive(self.max_norm, "ClipByNorm: max_norm")

    def _apply(self, gradients: list[Variable], one: Variable) -> list[Scaled]:
        return [(gradient, _scale([gradient], self.max_norm)) for gradient in gradients]


@dataclasses.dataclass(frozen=True)
class ClipByGlobalNorm:
    """Scales all gradients alike, so that their joint Euclidean norm is at most `max_norm`.

    A parameter with `need_clip=False` takes no part. If the norm is not finite, the run raises an
    error and changes nothing.
    """

    max_norm: float

    def __post_init__(self) -> None:
        as_positive(self.max_norm, "ClipByGlobalNorm: max_norm")

    def _apply(self, gradients: list[Variable], one: Variable) -> list[Scaled]:
        scale = _scale(gradients, self.max_norm) if gradients else one
        return [(gradient, scale) for gradient in gradients]


Clip: TypeAlias = ClipByGlobalNorm | ClipByNorm | ClipByValue


def _scale(gradients: list[Variable], max_norm: float) -> Variable:
    norms = [emit("squared_norm", gradient) for gradient in gradients]
    return emit("clip_scale", *norms, max_norm=float(max_norm))
