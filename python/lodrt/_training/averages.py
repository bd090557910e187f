"""Averages variables over batches of unequal sizes."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from lodrt import _core
from lodrt._data.tensor import LoDTensor
from lodrt._errors import WrongTypeError
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable
from lodrt._runtime.ranks import Ranks

_BATCH_SUMS = ("row_count", "sum_rows")


class Average:
    """What to fetch for one variable, and how the results of a batch count.

    Values with rows count once for each element. A quotient over a sum, as `lr.mean` is, counts as
    often as that sum says. Any other sum over the batch is shared among its samples.
    """

    def __init__(self, program: Program, variable: Variable | str, what: str) -> None:
        value = Variable(program, program._number(variable))
        if value._type.kind is not _core.Kind.TENSOR:
            raise WrongTypeError(f"{what} is {value!r}, but must hold numbers.")
        self._what = what
        self._has_rows = value._type.has_rows
        divisor = None if self._has_rows else _find_divisor(program, value._number)
        self._is_sum = divisor is None and _find_sum(program, value._number) is not None
        self.fetch = [value] if divisor is None else [value, Variable(program, divisor)]

    def weigh(self, results: Sequence[Any], samples: int, ranks: Ranks) -> tuple[float, float]:
        """What a batch adds to the total and to the weight, from the results on a shard of it."""
        value, symbols = results[0], None
        if isinstance(value, LoDTensor):
            symbols, value = value._symbols, value.values
        if symbols is not None or value.dtype.kind not in "biuf":
            raise WrongTypeError(f"{self._what} holds symbols, which have no mean.")
        total = float(value.sum(dtype=np.float64))
        if self._has_rows:
            total, elements = ranks.all_reduce([np.array([total, value.size])], "plus")[0].tolist()
            return total, elements
        mean = total / max(value.size, 1)
        if self._is_sum:
            return mean, samples
        weight = float(results[1].sum()) if len(results) > 1 else samples
        return (mean * weight if weight else 0.0), weight


def ratio(total: float, weight: float) -> float:
    return total / weight if weight else 0.0


def _rowless_sources(program: Program, number: int) -> list[tuple[int, str, list[int]]]:
    """The operators between a variable and the batch, nearest first: output, type and inputs."""
    found, seen, waiting = [], {number}, collections.deque([number])
    while waiting:
        output = waiting.popleft()
        producer = program._native.producer(output)
        if producer is None or program._native.type(output).has_rows:
            continue
        found.append((output, *producer))
        waiting.extend(source for source in producer[1] if source not in seen)
        seen.update(producer[1])
    return found


def _find_sum(program: Program, number: int) -> int | None:
    for output, operator, inputs in _rowless_sources(program, number):
        if operator in _BATCH_SUMS and program._native.type(inputs[0]).has_rows:
            return output
    return None


def _find_divisor(program: Program, number: int) -> int | None:
    for _, operator, inputs in _rowless_sources(program, number):
        if operator == "div" and (divisor := _find_sum(program, inputs[1])) is not None:
            return divisor
    return None
