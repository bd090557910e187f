"""How the startup program gives a parameter its first values.

Random values depend on the parameter's name and on a seed: the initializer's or, if that is 0, the
startup program's `random_seed`. They are not the numbers that Paddle would draw.
"""

import abc
import math

import numpy as np

from lodrt import initializers
from lodrt._data.arrays import Array
from lodrt._graph.parameters import ParamAttr, parameter_spec
from lodrt._graph.program import Program
from lodrt._runtime.executor import Executor
from lodrt.fluid._coverage import refuser

__all__ = [
    "Constant",
    "ConstantInitializer",
    "Normal",
    "NormalInitializer",
    "NumpyArrayInitializer",
    "Uniform",
    "UniformInitializer",
    "Xavier",
    "XavierInitializer",
]
__getattr__ = refuser(__name__)


class Initializer(abc.ABC):
    _seed = 0

    @abc.abstractmethod
    def _start(self, shape: tuple[int, ...]) -> initializers.Initializer | Array:
        """What `lr.ParamAttr` takes for an initializer."""

    def _draw(self, name: str, shape: tuple[int, ...], dtype: str, seed: int) -> Array:
        program = Program()
        spec = parameter_spec(name, shape, dtype, ParamAttr(), self._start(shape))
        program._block().find_or_add_state(spec)
        values: Array = Executor(seed=self._seed or seed).run(program, fetch=name)[0]
        return values


class ConstantInitializer(Initializer):
    """Every element is `value`."""

    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        self._constant = initializers.Constant(value)

    def _start(self, shape: tuple[int, ...]) -> initializers.Initializer:
        return self._constant


class UniformInitializer(Initializer):
    """Uniform between `low` and `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        self._uniform, self._seed = initializers.Uniform(low, high), seed

    def _start(self, shape: tuple[int, ...]) -> initializers.Initializer:
        return self._uniform


class NormalInitializer(Initializer):
    """Normal, with the mean `loc` and the standard deviation `scale`."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self._normal, self._seed = initializers.Normal(loc, scale), seed

    def _start(self, shape: tuple[int, ...]) -> initializers.Initializer:
        return self._normal


class XavierInitializer(Initializer):
    """Uniform or normal, with the variance 2 / (fan_in + fan_out). The default for weights."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: int | None = None,
        fan_out: int | None = None,
        seed: int = 0,
    ) -> None:
        self._uniform, self._fans, self._seed = uniform, (fan_in, fan_out), seed

    def _start(self, shape: tuple[int, ...]) -> initializers.Initializer:
        if len(shape) > 2:  # Taken for a convolution's filter.
            fan_in, fan_out = (size * math.prod(shape[2:]) for size in (shape[1], shape[0]))
        else:
            fan_in, fan_out = (shape[0], shape[-1]) if shape else (1, 1)
        variance = 2 / max((self._fans[0] or fan_in) + (self._fans[1] or fan_out), 1)
        if self._uniform:
            return initializers.Uniform(-math.sqrt(3 * variance), math.sqrt(3 * variance))
        return initializers.Normal(0, math.sqrt(variance))


class NumpyArrayInitializer(Initializer):
    """A copy of `value`, which has the parameter's shape."""

    def __init__(self, value: Array) -> None:
        self._value = np.array(value)

    def _start(self, shape: tuple[int, ...]) -> Array:
        return self._value


Constant = ConstantInitializer
Normal = NormalInitializer
Uniform = UniformInitializer
Xavier = XavierInitializer
