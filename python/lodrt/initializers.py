"""How a parameter gets its first values. Pass one to `lr.ParamAttr(initializer=...)`.

Random values depend only on the executor's seed and the parameter's name.

>>> attr = lr.ParamAttr(initializer=lr.initializers.Constant(0.5))
>>> with lr.Program() as program:
...     y = lr.nn.Linear(1, bias=False, weight_attr=attr)(lr.data("x", [2]))
>>> lr.Executor().run(program, {"x": [[2, 4]]}, [y])
[array([[3.]], dtype=float32)]
"""

import abc
import dataclasses
import math

from lodrt._arguments import as_float
from lodrt._core import Draw

__all__ = ["Constant", "GlorotUniform", "Initializer", "Normal", "Uniform"]


class Initializer(abc.ABC):
    """The type of the classes in this module."""

    @abc.abstractmethod
    def _distribution(self, shape: tuple[int, ...]) -> tuple[Draw, float, float]:
        """The kind of draw and its two numbers."""


@dataclasses.dataclass(frozen=True)
class Constant(Initializer):
    """Every element is `value`."""

    value: float = 0.0

    def __post_init__(self) -> None:
        as_float(self.value, "Constant: value")

    def _distribution(self, shape: tuple[int, ...]) -> tuple[Draw, float, float]:
        return Draw.CONSTANT, self.value, 0.0


@dataclasses.dataclass(frozen=True)
class Uniform(Initializer):
    """Uniform between `low` and `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        as_float(self.high, "Uniform: high", as_float(self.low, "Uniform: low"))

    def _distribution(self, shape: tuple[int, ...]) -> tuple[Draw, float, float]:
        return Draw.UNIFORM, self.low, self.high


@dataclasses.dataclass(frozen=True)
class Normal(Initializer):
    """Normal, with the standard deviation `std`."""

    mean: float = 0.0
    std: float = 1.0

    def __post_init__(self) -> None:
        as_float(self.mean, "Normal: mean")
        as_float(self.std, "Normal: std", 0)

    def _distribution(self, shape: tuple[int, ...]) -> tuple[Draw, float, float]:
        return Draw.NORMAL, self.mean, self.std


@dataclasses.dataclass(frozen=True)
class GlorotUniform(Initializer):
    """Uniform within sqrt(6 / (inputs + outputs)) of 0, for a matrix of that shape."""

    def _distribution(self, shape: tuple[int, ...]) -> tuple[Draw, float, float]:
        bound = math.sqrt(6 / max(shape[0] + shape[-1], 1))
        return Draw.UNIFORM, -bound, bound
