"""The loop around a cell that is a PyTorch module."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parametrize

from lodrt import _core, nn
from lodrt._arguments import as_bool, as_int, wrong_type
from lodrt._caller import warn
from lodrt._errors import InvalidValueError
from lodrt._graph.trees import leaves, outline, with_leaves
from lodrt._graph.variable import Variable, as_variable, broadcast_to, constant, program_for
from lodrt.torch._hooks import refresh_weights
from lodrt.torch._layouts import Argument
from lodrt.torch._trace import Trace, Traces, dtype_name
from lodrt.torch._tracing.guards import Guards
from lodrt.torch._tracing.recording import record
from lodrt.torch._tracing.translation import translate

# How many traces are kept for one kind of arguments, such as one for train() and one for eval().
_MAX_TRACES = 8


class TracedModule:
    """A module as a function of variables. `declare(name, tensor)` gives each of its weights.

    Attributes:
        weights: By name, those that it has read: each as its place in `guards.tensors()`, or as
            itself if the guards did not find where it is kept.
    """

    def __init__(
        self,
        guards: Guards,
        declare: Callable[[str, Tensor], Variable],
        owner: str,
        prefix: str = "",
        may_draw: bool = True,
    ) -> None:
        self.guards, self._declare = guards, declare
        self._owner, self._prefix, self._may_draw = owner, prefix, may_draw
        self.weights: dict[str, int | Tensor] = {}

    def __call__(self, *arguments: Any) -> Any:
        inputs = [as_variable(x, f"{self._owner}: each argument") for x in leaves(arguments)]
        tensors = self.guards.tensors()
        places = {id(tensor): i for i, tensor in reversed(list(enumerate(tensors)))}
        declared: dict[int, Variable] = {}

        def weight(tensor: Tensor) -> Variable:
            if id(tensor) not in declared:
                place = places.get(id(tensor))
                name = "captured" if place is None else self.guards.tensor_names[place]
                name = self._prefix + name
                name += f"_{len(self.weights)}" if name in self.weights else ""
                self.weights[name] = tensor if place is None else place
                declared[id(tensor)] = self._declare(name, tensor)
            return declared[id(tensor)]

        types = [(x.shape, getattr(torch, x.dtype.name)) for x in inputs]
        recording = record(self.guards, arguments, types, self._owner)
        return translate(recording, inputs, weight, self._owner, self._may_draw)

    def current_weights(self) -> dict[str, Tensor]:
        tensors = self.guards.tensors()
        return {k: tensors[v] if isinstance(v, int) else v for k, v in self.weights.items()}


@dataclasses.dataclass(frozen=True)
class _Compiled:
    cell: TracedModule
    trace: Trace


class CellLoop:
    def __init__(
        self, cell: torch.nn.Module, input_size: int | None, state_size: Any, reverse: bool
    ) -> None:
        self._input_size = None if input_size is None else as_int(input_size, "RNN: input_size", 1)
        self._state_size = state_size
        self._reverse = as_bool(reverse, "RNN: reverse")
        self._traces = Traces()
        self._misses = 0  # How many calls in a row have had to trace.
        _map_shapes(tuple, self._sizes(cell))

    def prepare(
        self, cell: torch.nn.Module, tree: Any, arguments: Sequence[Argument], names: Sequence[str]
    ) -> tuple[Trace, list[Tensor]]:
        """A trace that holds for the cell as it is now, and the weights to call it with."""
        for part in cell.modules():
            refresh_weights(part)
        key = (outline(tree), repr(self._sizes(cell)), *(argument.kind for argument in arguments))
        known: list[_Compiled] = self._traces.setdefault(key, [])
        with parametrize.cached():
            compiled = next((each for each in known if _holds(each.cell.guards, cell)), None)
            self._misses = 0 if compiled else self._misses + 1
            if compiled is None:
                if known and self._misses == _MAX_TRACES:
                    warn(
                        f"RNN: {known[0].cell.guards.change() or 'the cell'} changes at each call, "
                        "so each traces the cell again, which is slow. Keep it in a buffer."
                    )
                compiled = self._compile(cell, tree, arguments, names)
                known[:] = [compiled, *known[: _MAX_TRACES - 1]]
            weights = compiled.cell.current_weights()
        return compiled.trace, [weights[name] for name in compiled.trace.weight_names]

    def run(self, cell: TracedModule, x: Any, state: Any = None) -> tuple[Any, Any]:
        """Emits the loop."""
        module, inputs = cell.guards.module, leaves(x)
        if not inputs:
            raise wrong_type(x, "RNN: x", "sequences, or a tuple of them")
        is_vector = isinstance(x, Variable) and x.dtype.kind == "f" and len(x.shape) == 1
        if is_vector and self._input_size not in (None, *x.shape):
            raise InvalidValueError(
                f"RNN: the rows of x have {x.shape[0]} elements, but input_size is "
                f"{self._input_size}."
            )
        if state is None:
            state = self._zeros(module, inputs)

        def step(x_t: Any, before: Any) -> tuple[Any, Any]:
            return _output_and_state(module, cell(x_t, before), before)

        return nn.RNN(step, reverse=self._reverse)(x, state)

    def _compile(
        self, cell: torch.nn.Module, tree: Any, arguments: Sequence[Argument], names: Sequence[str]
    ) -> _Compiled:
        def declare(name: str, tensor: Tensor) -> Variable:
            program, dtype = program_for(inputs[0]), dtype_name(tensor, f"RNN: {name}")
            spec = _core.StateSpec(name, dtype, tuple(tensor.shape), is_parameter=True)
            return Variable(program, program._block().find_or_add_state(spec))

        def build(variables: list[Variable]) -> Any:
            inputs.extend(variables)
            return self.run(traced, *with_leaves(tree, variables))

        inputs: list[Variable] = []
        traced = TracedModule(Guards(cell), declare, "RNN", "cell.")
        return _Compiled(traced, Trace(build, arguments, names, "RNN"))

    def _sizes(self, cell: torch.nn.Module) -> Any:
        if self._state_size is not None:
            return self._state_size
        if isinstance(cell, torch.nn.RNNCellBase) and not hasattr(cell, "state_size"):
            return (
                (cell.hidden_size,) * 2 if isinstance(cell, torch.nn.LSTMCell) else cell.hidden_size
            )
        return getattr(cell, "state_size", None)

    def _zeros(self, cell: torch.nn.Module, inputs: list[Variable]) -> Any:
        if (sizes := self._sizes(cell)) is None:
            raise InvalidValueError(
                "RNN: the size of the cell's state is not known. Give it as "
                "RNN(cell, state_size=...), or pass the first state as rnn(x, state)."
            )
        floats = [x.dtype.name for x in inputs if x.dtype.kind == "f"]
        floats += [
            dtype_name(p, "RNN: a weight") for p in cell.parameters() if p.is_floating_point()
        ]
        zero = constant(program_for(inputs[0]), np.zeros(()), [*floats, "float32"][0], "RNN")
        return _map_shapes(lambda shape: broadcast_to(zero, shape), sizes)


def _holds(guards: Guards, cell: torch.nn.Module) -> bool:
    return guards.module is cell and guards.change() is None


def _map_shapes(function: Callable[[tuple[int, ...]], Any], sizes: Any) -> Any:
    """As `map_leaves`, but a width is a shape, and so is a `torch.Size`, although it is a tuple."""
    if sizes is None:
        return None
    if isinstance(sizes, tuple | list) and not isinstance(sizes, torch.Size):
        return getattr(sizes, "_make", type(sizes))([_map_shapes(function, s) for s in sizes])
    shape = sizes if isinstance(sizes, torch.Size) else [sizes]
    return function(tuple(as_int(size, "RNN: state_size", 0) for size in shape))


def _output_and_state(cell: torch.nn.Module, result: Any, before: Any) -> tuple[Any, Any]:
    if isinstance(cell, torch.nn.RNNCellBase) and outline(result) == outline(before):
        result = leaves(result)[0], result
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    if not is_pair or outline(result[1]) != outline(before):
        raise InvalidValueError(
            f"RNN: forward returns {outline(result)}, but must return (output, state), with a "
            f"state of the form that it was given: {outline(before)}."
        )
    for old, new in zip(leaves(before), leaves(result[1]), strict=True):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise InvalidValueError(
                f"RNN: forward takes a state with {old.dtype} rows of the shape {old.shape}, but "
                f"returns {new.dtype} rows of the shape {new.shape}. They must agree. For a "
                "matrix, give state_size a torch.Size."
            )
    return result[0], result[1]
