"""What one translation shares: its samples, its weights and its limits."""

from __future__ import annotations

import contextlib
import contextvars
import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from lodrt._data.arrays import Array
from lodrt._errors import InvalidValueError
from lodrt._graph.context import current_program
from lodrt._graph.parameters import ParamAttr, parameter
from lodrt._graph.variable import Variable, constant, emit
from lodrt._operators.sequence.sequences import sequence_expand, sequence_lengths

MAX_ELEMENTS = 2**26

# A smaller constant stays in the program, where the passes can read it.
_SMALLEST_WEIGHT = 64


class UnsupportedError(InvalidValueError):
    """Rows cannot express something. The message completes "It ...", as in "It mixes samples"."""


class Scope:
    """The `with` in which tensors are used, inside that of their program.

    `samples` is any variable with an entry for each sample. With `weight_prefix`, large constants
    become parameters whose names start with it, so that a saved file holds them as weights. With
    `makes_sequences`, any size that the run computes can be the length of a time axis.
    """

    def __init__(
        self, samples: Variable, weight_prefix: str | None = None, makes_sequences: bool = False
    ) -> None:
        self.makes_sequences = makes_sequences
        self._samples = samples
        self._weight_prefix = weight_prefix
        self._weights: dict[object, Variable] = {}

    def __enter__(self) -> Scope:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)

    def samples(self) -> Variable:
        """A variable with one row for each sample."""
        return sequence_lengths(self._samples, 0) if self._samples.lod_level else self._samples

    @contextlib.contextmanager
    def within(self, samples: Variable) -> Iterator[None]:
        """For the step of a loop, where the sequences that still run are the samples."""
        outer = self._samples, self.makes_sequences
        self._samples, self.makes_sequences = samples, False
        try:
            yield
        finally:
            self._samples, self.makes_sequences = outer

    def store(self, values: Array) -> Variable:
        """A variable with no rows that holds `values`."""
        values = np.asarray(values, storage_dtype(values.dtype), order="C")
        small = values.size < _SMALLEST_WEIGHT
        if small or self._weight_prefix is None or values.dtype.kind != "f":
            return constant(current_program("A constant"), values, values.dtype.name, "A constant")
        key = (values.dtype, values.shape, hashlib.sha256(values.data).digest())
        if key not in self._weights:
            name = f"{self._weight_prefix}{len(self._weights)}"
            self._weights[key] = parameter(name, values, ParamAttr(trainable=False))
        return self._weights[key]


_current = contextvars.ContextVar[Scope]("dense scope")


def current_scope() -> Scope:
    return _current.get()


def storage_dtype(dtype: npt.DTypeLike) -> np.dtype[Any]:
    """The dtype of the variables that hold `dtype`. Narrow integers are held as int64."""
    given = np.dtype(dtype)
    if given.name in ("float32", "float64", "int32", "int64", "bool"):
        return given
    if given.name in ("int8", "uint8", "int16", "uint16", "uint32"):
        return np.dtype("int64")
    raise UnsupportedError(f"computes in {given}, which lodrt does not have")


def check_size(sizes: Iterable[int]) -> None:
    """Call this before building a tensor that may be larger than its operands."""
    shape = tuple(map(int, sizes))
    if min(shape, default=0) < 0:
        raise UnsupportedError(f"asks for the shape {shape}, which has a negative size")
    if math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
        raise UnsupportedError(
            f"needs a tensor of the shape {shape}, but the limit is {MAX_ELEMENTS:,} elements"
        )


def spread(x: Variable, like: Variable) -> Variable:
    """`x` with a row for each row of `like`, if it has only one for each sample, or none."""
    if not x._type.has_rows:
        return emit("broadcast_rows", x, like) if like._type.has_rows else x
    return sequence_expand(x, like) if x.lod_level < like.lod_level else x


def aligned(xs: Sequence[Variable]) -> list[Variable]:
    """Operands for a row-wise operator, which takes those with no rows as they are."""
    deepest = max(xs, key=lambda x: x.lod_level)
    return [spread(x, deepest) if x._type.has_rows else x for x in xs]
