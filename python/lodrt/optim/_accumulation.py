"""Averages the gradients of several runs, for one update in the last of them."""

from collections.abc import Callable
from typing import TypeAlias

from lodrt import _core
from lodrt._graph.variable import Variable, emit
from lodrt._operators.dense.elementwise import cast, minimum, relu

# Declares zeroed state from a key, a dtype and a shape.
Declare: TypeAlias = Callable[[str, str, tuple[int, ...]], Variable]


class Accumulation:
    """`due` is 1 in the run that completes the mean, and else 0. `updates` keep the totals."""

    def __init__(self, runs: int, declare: Declare) -> None:
        self._weight = 1 / runs
        held = declare("accumulated_runs", "float64", ())
        # Not an equality, since a checkpoint may come from a longer accumulation.
        self.due = minimum(relu(held + (2 - runs)), 1)
        self._waits = 1 - self.due
        self.updates = [emit("assign", held, (held + 1) * self._waits)]

    def add(self, gradient: Variable, declare: Declare) -> Variable:
        """The mean gradient, if it is due."""
        dtype = gradient._type.dtype
        held = declare("accumulated", dtype, gradient.shape)
        if gradient._type.kind is _core.Kind.SPARSE_ROWS:
            used = declare("accumulated_rows", "bool", gradient.shape[:1])
            total = emit("add_held_rows", held, used, gradient, self.due, weight=self._weight)
            self.updates.append(emit("hold_rows", held, used, total, self.due))
            return total
        total = held + gradient * self._weight
        # A product with 0 would turn an infinity, which clipping by value forgives, into NaN.
        kept = emit("if_positive", cast(self._waits, dtype), total)
        self.updates.append(emit("assign", held, kept))
        return total
