"""The layers that run a cell along sequences."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from lodrt._arguments import as_bool, as_count, as_fraction, as_int, wrong_type
from lodrt._errors import InvalidValueError
from lodrt._graph.parameters import ParamAttr, as_attr
from lodrt._graph.trees import leaves, map_leaves, outline, with_leaves
from lodrt._graph.variable import (
    Operand,
    Variable,
    as_variable,
    broadcast_to,
    constant,
    program_for,
)
from lodrt._operators.control.dynamic_rnn import DynamicRNN
from lodrt._operators.dense.neural import dropout
from lodrt._operators.dense.rows import concat, split
from lodrt.nn._cells import GatedCell, GRUCell, LSTMCell
from lodrt.nn._layers import Layer

Cell: TypeAlias = Callable[[Any, Any], tuple[Any, Any]]
StateSize: TypeAlias = int | tuple["StateSize", ...]


class RNN(Layer):
    """Runs any function `(x_t, state) -> (output, state)` along sequences.

    The input, the output and the state may each be a tuple, nested as you like. Layers that the
    cell makes while it runs keep their weights from one call of this layer to the next.

    A state that is left out starts at zeros of `state_size`: a width, or a tuple of widths. That
    defaults to the cell's own `state_size` attribute. With `reverse`, sequences are read from
    their ends.

    >>> def running_sum(x_t, total):
    ...     return total + x_t, total + x_t
    >>> with lr.Program() as program:
    ...     fetch = lr.nn.RNN(running_sum, reverse=True)(lr.data("x", lod_level=1), state=0.0)
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [[1, 2, 3], [], [4]]}, fetch)]
    [[[6.0, 5.0, 3.0], [], [4.0]], [6.0, 0.0, 4.0]]
    """

    def __init__(
        self, cell: Cell, *, state_size: StateSize | None = None, reverse: bool = False
    ) -> None:
        super().__init__(None)
        if not callable(cell):
            raise wrong_type(cell, "RNN: cell", "a function (x_t, state) -> (output, state)")
        self._cell = cell
        self._state_size = map_leaves(
            lambda size: as_int(size, "RNN: state_size", 0),
            getattr(cell, "state_size", None) if state_size is None else state_size,
        )
        self._reverse = as_bool(reverse, "RNN: reverse")

    def __call__(self, x: Any, state: Any = None, level: int = -1) -> tuple[Any, Any]:
        """Returns the outputs of all steps, and the last state of each sequence of `level`.

        Each part of `state` has one row for each sequence, or is a parameter, an array or a number
        that starts them all.
        """
        inputs = [as_variable(leaf, "RNN: the input") for leaf in leaves(x)]
        if not inputs:
            raise wrong_type(x, "RNN: the input", "a Variable or a tuple of them")
        if state is None and self._state_size is None:
            raise InvalidValueError(
                "RNN: the size of the cell's state is not known. Give it as "
                "RNN(cell, state_size=...), or pass the first state as layer(x, state)."
            )
        rnn = DynamicRNN(level, self._reverse)
        with program_for(inputs[0]), rnn.block():
            x_t = map_leaves(rnn.step_input, x)
            if state is None:
                memories = map_leaves(lambda size: rnn.memory(shape=size), self._state_size)
            else:
                memories = map_leaves(rnn.memory, state)
            output, updates = self.step(x_t, memories)
            for memory, update in zip(leaves(memories), leaves(updates), strict=True):
                rnn.update_memory(memory, update)
            rnn.output(*leaves(output))
        stacked = leaves(rnn()) if leaves(output) else []
        return with_leaves(output, stacked), map_leaves(rnn.final, memories)

    def step(self, x_t: Any, state: Any) -> tuple[Any, Any]:
        """Runs the cell once, with this layer's weights, as a decoding step needs to."""
        given = outline(state)
        with self._owner.adopting():
            # A copy, since a cell may assign to the items of a list.
            result = self._cell(x_t, with_leaves(state, leaves(state)))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise wrong_type(result, "RNN: what the cell returns", "a pair (output, state)")
        if outline(result[1]) != given:
            raise InvalidValueError(
                f"RNN: the cell was given a state of the form {given}, but returned one of the "
                f"form {outline(result[1])}. They must agree."
            )
        return result[0], result[1]

    def _settings(self) -> dict[str, object]:
        return {"cell": self._cell, "state_size": self._state_size, "reverse": self._reverse}


class _Stack(Layer):
    """Layers of one kind of cell, each in one direction or in both."""

    _CELL: ClassVar[type[GatedCell]]

    def __init__(
        self,
        size: int,
        num_layers: int = 1,
        bidirectional: bool = False,
        *,
        dropout: float = 0.0,
        name: str | None = None,
        weight_attr: ParamAttr | None = None,
        bias_attr: ParamAttr | None = None,
    ) -> None:
        super().__init__(name)
        self._size = as_int(size, f"{self._kind}: size", 1)
        self._num_layers = as_count(num_layers, f"{self._kind}: num_layers", "layers")
        both = as_bool(bidirectional, f"{self._kind}: bidirectional")
        self._directions = ("forward", "backward") if both else ("forward",)
        self._dropout = as_fraction(dropout, f"{self._kind}: dropout")
        self._weight_attr = as_attr(weight_attr, f"{self._kind}: weight_attr")
        self._bias_attr = as_attr(bias_attr, f"{self._kind}: bias_attr")

    def _settings(self) -> dict[str, object]:
        return {
            "size": self._size,
            "num_layers": self._num_layers,
            "bidirectional": len(self._directions) > 1,
            "dropout": self._dropout,
        }

    def _run(
        self, x: Variable, state: list[Operand] | None, level: int | None
    ) -> tuple[Variable, list[Variable]]:
        """`state` and the finals list the parts of a cell's state, each joined over all cells.

        With no `level`, it takes one step.
        """
        x = self._features(x)
        if level is None and len(self._directions) > 1:
            raise InvalidValueError(
                f"{self._kind}.step: a bidirectional layer needs whole sequences. Call the layer."
            )
        if len(x.shape) != 1:
            raise InvalidValueError(
                f'{self._kind}: "{x.name}" has the row shape {x.shape}, but needs one axis. Use '
                "lr.reshape(x, -1), or declare ids with no shape."
            )
        name = self._owner.name_in(program_for(x))
        attrs = {"weight_attr": self._weight_attr, "bias_attr": self._bias_attr}

        def run_cell(
            layer: int, reverse: bool, x: Variable, start: tuple[Variable, ...]
        ) -> tuple[Variable, Any]:
            place = f"{layer}.{self._directions[reverse]}"
            cell: Any = self._CELL(self._size, name=f"{name}.{place}", **attrs)
            rnn = RNN(cell, reverse=reverse)
            first = start[0] if len(start) == 1 else start or None
            return rnn.step(x, first) if level is None else rnn(x, first, level)

        parts = [self._cut(part, x) for part in state or []]
        both = len(self._directions) > 1
        with self._owner.adopting(), self._pretrained(program_for(x)):
            return run_stack(run_cell, x, parts, self._num_layers, both, self._dropout)

    def _cut(self, state: Operand, x: Variable) -> list[Variable]:
        cells = self._num_layers * len(self._directions)
        if not isinstance(state, Variable):
            state = constant(program_for(x), state, x._type.dtype, f"{self._kind}: the state")
            state = state if state.shape else broadcast_to(state, (cells * self._size,))
        if state.shape != (cells * self._size,):
            raise InvalidValueError(
                f"{self._kind}: the state has the row shape {state.shape}, but needs "
                f"({cells * self._size},): {self._size} for each layer and direction."
            )
        return split(state, cells) if cells > 1 else [state]


def run_stack(
    run_cell: Callable[[int, bool, Variable, tuple[Variable, ...]], tuple[Variable, Any]],
    x: Variable,
    state: list[list[Variable]],
    num_layers: int,
    bidirectional: bool,
    dropout_rate: float,
) -> tuple[Variable, list[Variable]]:
    """The outputs of the top layer, and each part of the final state, joined over all cells.

    `run_cell(layer, reverse, x, start)` gives one cell's outputs and final state. `state` has each
    part of the first state, such as h and c, cut into one piece for each cell. It may be empty.
    """
    finals: list[list[Variable]] = []
    for layer in range(num_layers):
        if layer:
            x = dropout(x, dropout_rate)
        outputs = []
        for reverse in (False, True) if bidirectional else (False,):
            start = tuple(pieces[len(finals)] for pieces in state)
            output, final = run_cell(layer, reverse, x, start)
            outputs.append(output)
            finals.append(leaves(final))
        x = _join(outputs)
    return x, [_join(list(pieces)) for pieces in zip(*finals, strict=True)]


def _join(parts: list[Variable]) -> Variable:
    return concat(parts) if len(parts) > 1 else parts[0]


class LSTM(_Stack):
    """Stacked LSTMs: `outputs, (h, c) = layer(x, state=None, level=-1)`.

    The outputs are those of the top layer, with the forward direction before the backward one.
    `h` and `c`, going in and coming out, have one row for each sequence. It joins `size` elements
    of every cell: layer 0 forward, layer 0 backward, layer 1 forward and so on. `dropout` acts
    between the layers.

    >>> with lr.Program():
    ...     outputs, (h, c) = lr.nn.LSTM(4, 3, bidirectional=True)(lr.data("x", [5], lod_level=2))
    ...     top = h[-8:]
    >>> (outputs.shape, outputs.lod_level), (h.shape, h.lod_level)
    (((8,), 2), ((24,), 1))
    """

    _CELL = LSTMCell

    def __call__(
        self, x: Variable, state: tuple[Operand, Operand] | None = None, level: int = -1
    ) -> tuple[Variable, tuple[Variable, Variable]]:
        parts = None if state is None else self._pair(state)
        outputs, (h, c) = self._run(x, parts, as_int(level, "LSTM: level"))
        return outputs, (h, c)

    def step(
        self, x_t: Variable, state: tuple[Operand, Operand]
    ) -> tuple[Variable, tuple[Variable, Variable]]:
        """Takes one step through all layers, as a decoding step needs to."""
        output, (h, c) = self._run(x_t, self._pair(state), None)
        return output, (h, c)

    @staticmethod
    def _pair(state: tuple[Operand, Operand]) -> list[Operand]:
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise wrong_type(state, "LSTM: the state", "a pair (h, c)")
        return list(state)


class GRU(_Stack):
    """Stacked GRUs: `outputs, h = layer(x, state=None, level=-1)`, laid out as in `LSTM`.

    >>> with lr.Program() as program:
    ...     fetch = lr.nn.GRU(2)(lr.data("x", [5], lod_level=1))
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [[]]}, fetch)]
    [[[]], [[0.0, 0.0]]]
    """

    _CELL = GRUCell

    def __call__(
        self, x: Variable, state: Operand | None = None, level: int = -1
    ) -> tuple[Variable, Variable]:
        parts = None if state is None else [state]
        outputs, (h,) = self._run(x, parts, as_int(level, "GRU: level"))
        return outputs, h

    def step(self, x_t: Variable, state: Operand) -> tuple[Variable, Variable]:
        """Takes one step through all layers, as a decoding step needs to."""
        output, (h,) = self._run(x_t, [state], None)
        return output, h
