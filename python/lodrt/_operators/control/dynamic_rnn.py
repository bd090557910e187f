"""The loop over the steps of sequences."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import numpy.typing as npt

from lodrt import _core
from lodrt._arguments import as_bool, as_int, as_ints
from lodrt._data.arrays import as_dtype
from lodrt._errors import InvalidValueError, UsageError
from lodrt._graph.context import current_program
from lodrt._graph.program import Program
from lodrt._graph.variable import Operand, Variable, as_variable, constant, emit


class DynamicRNN:
    """A loop that runs one step for each entry of every sequence at `level`.

    Write the step once, inside `block()`. There a variable has one row for each sequence that is
    still running. Everything goes in and comes out in batch order.

    >>> with lr.Program() as program:
    ...     x, start = lr.data("x", lod_level=1), lr.data("start")
    ...     rnn = lr.DynamicRNN()
    ...     with rnn.block():
    ...         x_t = rnn.step_input(x)
    ...         total = rnn.memory(init=start)
    ...         rnn.update_memory(total, total + x_t)
    ...         rnn.output(total + x_t)
    ...     fetch = [rnn(), rnn.final(total)]
    >>> feed = {"x": [[1, 2], [], [3]], "start": [10, 20, 30]}
    >>> [y.tolist() for y in lr.Executor().run(program, feed, fetch)]
    [[[11.0, 13.0], [], [33.0]], [13.0, 20.0, 33.0]]

    With `reverse`, each sequence is read from its end. Outputs stay beside their inputs.
    """

    def __init__(self, level: int = 0, reverse: bool = False) -> None:
        self._level = as_int(level, "DynamicRNN: level")
        self._reverse = as_bool(reverse, "DynamicRNN: reverse")
        self._step: _Step | None = None

    def block(self) -> AbstractContextManager[None]:
        """The `with` that holds the step. If it raises, the program is left without the loop."""
        if self._step is not None and not self._step.dropped:
            raise UsageError("A DynamicRNN has one block(). Make another for a second loop.")
        self._step = _Step(current_program("DynamicRNN.block"), self._level, self._reverse)
        return self._step

    def step_input(self, x: Variable) -> Variable:
        """The current entry of each sequence of `x`. Step inputs must have equal lengths."""
        step = self._open("step_input")
        x_t = Variable(step.program, step.block.step_input(step.number(x, "step_input: x")))
        if step.float_dtype is None and x.dtype.kind == "f":
            step.float_dtype = x._type.dtype
        return x_t

    def static_input(self, x: Variable) -> Variable:
        """Each sequence's own entry of `x`, the same at every step.

        Using an outer variable in the step does the same. Only the result has lost the levels
        above the loop's, which matters to a function's `level` if that counts from 0.
        """
        step = self._open("static_input")
        return Variable(step.program, step.block.static_input(step.number(x, "static_input: x")))

    def memory(
        self,
        init: Operand | None = None,
        shape: int | Sequence[int] | None = None,
        value: float = 0,
        dtype: npt.DTypeLike | None = None,
    ) -> Variable:
        """A value that each step hands to the next through `update_memory`.

        It starts at `init`, which has one row for each sequence, or is a parameter or an array
        that starts them all. Otherwise it has `shape`, and starts filled with `value`. The dtype
        defaults to that of the first floating-point step input, or else to float32.
        """
        step = self._open("memory")
        sizes = None if shape is None else as_ints(shape, "memory: shape")
        name = None if dtype is None else as_dtype(dtype, "memory: dtype")
        default = name or step.float_dtype or "float32"
        if init is None:
            if sizes is None:
                raise InvalidValueError("memory: give its shape=, or its first value as init=.")
            fill = constant(step.program, value, default, "memory: value")
            init = emit("broadcast_to", fill, shape=sizes)
        elif np.any(value != 0):
            raise InvalidValueError("memory: give init= or value=, not both.")
        elif not isinstance(init, Variable):
            init = constant(step.program, init, default, "memory: init")
        if sizes not in (None, init.shape) or name not in (None, init._type.dtype):
            raise InvalidValueError(
                f"memory: init is {init!r}, which differs from the shape or dtype given beside "
                "it. Leave those out."
            )
        number = step.block.memory(step.number(init, "memory: init"))
        step.finals[number] = step.block.final(number)
        return Variable(step.program, number)

    def update_memory(self, memory: Variable, value: Variable) -> None:
        """Sets what `memory` holds at the next step. Each memory needs this once."""
        step = self._open("update_memory")
        step.block.update_memory(
            step.number(memory, "update_memory: memory"), step.number(value, "update_memory: value")
        )

    def output(self, *values: Variable) -> None:
        """Keeps each value at every step. Calling the DynamicRNN after its block returns them."""
        step = self._open("output")
        step.outputs += [step.block.stack(step.number(v, "output: the value")) for v in values]

    def final(self, memory: Variable) -> Variable:
        """What `memory` holds after each sequence's last step; for an empty one, its start."""
        step = self._finished("rnn.final()")
        number = step.finals.get(step.number(memory, "final: memory"))
        if number is None:
            raise InvalidValueError(
                f'final: "{memory.name}" is not a memory of this DynamicRNN. Pass the variable '
                "that rnn.memory() returned."
            )
        return Variable(step.program, number)

    def __call__(self) -> Any:
        """The outputs, grouped like the step inputs: one Variable, or a tuple of several."""
        step = self._finished("rnn()")
        if not step.outputs:
            raise UsageError(
                "This DynamicRNN has no outputs. Call rnn.output() in its block, or read a memory "
                "with rnn.final()."
            )
        outputs = tuple(Variable(step.program, number) for number in step.outputs)
        return outputs if len(outputs) > 1 else outputs[0]

    def _open(self, method: str) -> _Step:
        step = self._step
        if step is None or step.program._blocks[-1] is not step.block:
            raise UsageError(f"Call rnn.{method}() directly inside its own `with rnn.block():`.")
        step.program._block()
        return step

    def _finished(self, call: str) -> _Step:
        if self._step is None or not self._step.finished:
            raise UsageError(f"Call {call} after `with rnn.block():` has ended without an error.")
        return self._step


class _Step:
    """The block of a DynamicRNN, from its opening to its end."""

    def __init__(self, program: Program, level: int, reverse: bool) -> None:
        self.program = program
        self.block = _core.Step(program._block(), level, reverse)
        self.float_dtype: str | None = None
        self.outputs: list[int] = []
        self.finals: dict[int, int] = {}
        self.counter: Variable | None = None
        self.finished = False
        self.dropped = False

    def number(self, variable: Variable, what: str) -> int:
        return self.program._number(as_variable(variable, what))

    def steps_taken(self) -> Variable:
        """How many steps came before this one. Any block within the step may ask for it."""
        if self.counter is None:
            zero, one = (
                self.block.emit("constant", [], {"dtype": "int64", "shape": (), "data": data})[0]
                for data in (np.int64(0).tobytes(), np.int64(1).tobytes())
            )
            memory = self.block.memory(zero)
            self.block.update_memory(memory, self.block.emit("add", [memory, one], {})[0])
            self.counter = Variable(self.program, memory)
        return self.counter

    def __enter__(self) -> None:
        if self.finished or self.dropped or self.program._blocks[-1] is not self.block.parent:
            raise UsageError("Enter a block once, where it is made: `with rnn.block():`.")
        self.program._blocks.append(self.block)
        self.program._step_counters.append(self.steps_taken)

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        self.program._blocks.remove(self.block)
        self.program._step_counters.remove(self.steps_taken)
        self.dropped = True
        if kind is None:
            self.block.finish()
            self.finished, self.dropped = True, False
