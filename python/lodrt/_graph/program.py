"""A program under construction."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from lodrt import _core
from lodrt._arguments import as_text, wrong_type
from lodrt._errors import InvalidValueError, MissingKeyError, UsageError
from lodrt._graph.context import entered, user_location
from lodrt._graph.variable import Attribute, Variable


class Program:
    """A list of operators, which functions and layers add to while it is current.

    A program is current within its `with`, for that thread, and may be entered again to add more.
    One thread at a time may add to it; any number may run it.

    >>> with lr.Program() as program:
    ...     y = lr.data("x") * 2
    >>> copy = lr.Program.parse(program.serialize())
    >>> lr.Executor().run(copy, {"x": [1, 4]}, [y, "x"])
    [array([2., 8.], dtype=float32), array([1., 4.], dtype=float32)]
    """

    def __init__(self) -> None:
        self._start(_core.Program(), None)

    def _start(self, native: _core.Program, source: int | None) -> None:
        self._native = native
        # The root block, and then the steps that are open.
        self._blocks = [_core.Block(native)]
        # For each loop that is open, what counts its steps. A while_loop has nothing that does.
        self._step_counters: list[Callable[[], Variable] | None] = []
        # Who declared each piece of state, and how many layers of each kind have been named.
        self._owners: dict[str, object] = {}
        self._layer_names = {part for spec in native.states() for part in spec.name.split(".")}
        self._layer_counts: dict[str, int] = {}
        # A checksum of the first value of each parameter that was trained elsewhere.
        self._pretrained: dict[str, bytes] = {}
        # The inputs that read each feed key. A parsed program lists only those added since.
        self._readers: dict[str, list[int]] = {}
        # A parsed copy knows its original by the hash of the bytes between them. The original
        # notes how many variables it had at the time.
        self._source = source
        self._serialized: dict[int | None, int] = {}

    def __enter__(self) -> Program:
        entered.programs.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        entered.programs.pop()

    def __str__(self) -> str:
        return str(self._native)

    def __repr__(self) -> str:
        sizes = [math.prod(spec.type.shape) for spec in self._native.states() if spec.is_parameter]
        return (
            f"<Program: variables {self._native.num_vars:,}, parameters {len(sizes):,}, "
            f"numbers in them {sum(sizes):,}>"
        )

    def __reduce__(self) -> tuple[object, ...]:
        return Program.parse, (self.serialize(),)

    def var(self, name: str) -> Variable:
        """The variable of that name: an input, a parameter, or the output of an operator."""
        number = self._native.find(as_text(name, "Program.var: name"))
        if number is None:
            raise MissingKeyError(
                f'The program has no variable "{name}". print(program) lists those that it has.'
            )
        return Variable(self, number)

    def to_dot(self) -> str:
        """The program as a Graphviz graph. `Executor.explain` gives the same after the passes.

        >>> with lr.Program() as program:
        ...     y = lr.tanh(lr.data("x"))
        >>> program.to_dot().splitlines()[0]
        'digraph program {'
        """
        self._require_no_step("Program.to_dot")
        return self._native.to_dot()

    def serialize(self) -> bytes:
        """The program as a protobuf message. It holds how weights start, but no trained values."""
        self._require_no_step("Program.serialize")
        data = self._native.serialize()
        self._serialized[hash(data)] = self._native.num_vars
        return data

    @staticmethod
    def parse(data: bytes | bytearray | memoryview) -> Program:
        """Reads and checks what `serialize` wrote. The copy takes its original's variables too."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise wrong_type(data, "Program.parse: data", "the bytes that serialize() returned")
        data = bytes(data)
        program = Program.__new__(Program)
        program._start(_core.Program.parse(data), hash(data))
        return program

    def _number(self, variable: Variable | str) -> int:
        """The number under which this program knows a variable or a name."""
        if isinstance(variable, Variable):
            if variable._program is self:
                return variable._number
            if variable._number < variable._program._serialized.get(self._source, 0):
                return self.var(variable.name)._number
            raise InvalidValueError(
                f'The variable "{variable.name}" belongs to another program. Each program needs '
                "its own variables; to share weights, call the same layer in both."
            )
        if isinstance(variable, str):
            return self.var(variable)._number
        raise wrong_type(variable, "A fetch", "a Variable or its name")

    def _block(self) -> _core.Block:
        """The block that is being built, set to stamp new operators with the user's line."""
        block = self._blocks[-1]
        block.set_location(user_location())
        return block

    def _emit(
        self, operator: str, inputs: Sequence[Variable], attributes: Mapping[str, Attribute]
    ) -> list[Variable]:
        numbers = self._block().emit(operator, [self._number(x) for x in inputs], dict(attributes))
        return [Variable(self, number) for number in numbers]

    def _require_no_step(self, function: str) -> None:
        if len(self._blocks) > 1:
            raise UsageError(
                f"{function} cannot be called inside a step, a while_loop or a cond. Call it after "
                "the block."
            )
