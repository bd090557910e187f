"""Learning rates that change with the step. Any function of the step variable is one too."""

import abc
import math

from lodrt._arguments import as_float, as_int
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Variable, as_variable
from lodrt._operators.dense.elementwise import cos, maximum, minimum


class _Decay(abc.ABC):
    def __init__(
        self, rate: float, steps: int, *, warmup_steps: int = 0, final_rate: float = 0.0
    ) -> None:
        kind = type(self).__name__
        self._rate = as_float(rate, f"{kind}: rate", 0)
        self._steps = as_int(steps, f"{kind}: steps", 1)
        self._warmup_steps = as_int(warmup_steps, f"{kind}: warmup_steps", 0)
        self._final_rate = as_float(final_rate, f"{kind}: final_rate", 0)
        if self._warmup_steps >= self._steps:
            raise InvalidValueError(
                f"{kind}: steps is {steps} and includes the warm-up, so it must be above "
                f"warmup_steps, which is {warmup_steps}."
            )

    def __call__(self, step: Variable) -> Variable:
        as_variable(step, f"{type(self).__name__}: step")
        progress = (step - self._warmup_steps) / (self._steps - self._warmup_steps)
        remaining = self._remaining(minimum(maximum(progress, 0), 1))
        rate = self._final_rate + (self._rate - self._final_rate) * remaining
        return rate * minimum((step + 1) / self._warmup_steps, 1) if self._warmup_steps else rate

    @abc.abstractmethod
    def _remaining(self, progress: Variable) -> Variable:
        """Falls from 1 to 0 as `progress` goes from 0 to 1."""


class LinearDecay(_Decay):
    """Climbs to `rate` over `warmup_steps`, falls in a line to `final_rate` at `steps`, and stays.

    >>> with lr.Program() as program:
    ...     rate = lr.optim.LinearDecay(1.0, 6, warmup_steps=2)(lr.data("step", dtype="float64"))
    >>> lr.Executor().run(program, {"step": range(8)}, [rate])[0].tolist()
    [0.5, 1.0, 1.0, 0.75, 0.5, 0.25, 0.0, 0.0]
    """

    def _remaining(self, progress: Variable) -> Variable:
        return 1 - progress


class CosineDecay(_Decay):
    """As `LinearDecay`, but falls along half a cosine wave."""

    def _remaining(self, progress: Variable) -> Variable:
        return (1 + cos(math.pi * progress)) / 2
