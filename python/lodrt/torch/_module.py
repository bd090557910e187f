"""Any lodrt function or cell as a module."""

import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from lodrt import nn
from lodrt._arguments import as_int, wrong_type
from lodrt._errors import InvalidValueError
from lodrt._graph.ownership import Owner
from lodrt._graph.trees import outline, with_leaves
from lodrt._graph.variable import Variable, program_for
from lodrt._runtime.executor import Executor
from lodrt.nn._recurrent import Cell, StateSize
from lodrt.torch._cell import CellLoop
from lodrt.torch._hooks import refresh_weights
from lodrt.torch._layouts import Argument, Padded, as_argument
from lodrt.torch._trace import Trace, Traces, untraced

_Place = tuple[int, ...]  # Among the arguments, and then within each tuple.
_Prepared = tuple[Trace, list[Argument], list[Tensor], bool]  # With weights, and whether it trains.


class _Group(torch.nn.Module):
    """The weights that share a part of their names."""

    @property
    def forward(self) -> Any:
        # PyTorch then looks among the submodules, where a direction of an LSTM has this name.
        raise AttributeError("forward")


class Module(torch.nn.Module):
    """A function of lodrt variables, as a module whose weights are `torch.nn.Parameter`s.

    The function is called at once with a variable like each of `examples`, which settles the
    weights. They have their lodrt names, and `torch.manual_seed` decides their first values.

    An argument is a PackedSequence, a jagged nested tensor, a `Padded`, or a plain tensor with a
    row for each sample; or None, or a tuple of such. Only its dtype and the shape of a row are
    fixed. Sequences come back in the form of the argument that they came from.

    >>> import lodrt.torch
    >>> def summarize(words):
    ...     scores = lr.nn.Linear(1, name="score")(words)
    ...     return lr.sequence_pool(words * lr.sequence_softmax(scores), "sum")
    >>> words = lodrt.torch.Padded(torch.ones(2, 3, 4), [3, 0], batch_first=True)
    >>> module = lodrt.torch.Module(summarize, words)
    >>> list(module.state_dict())
    ['score.weight', 'score.bias']
    >>> module(words).detach().round(decimals=4)
    tensor([[1., 1., 1., 1.],
            [0., 0., 0., 0.]])
    """

    def __init__(self, function: Callable[..., Any], *examples: Any) -> None:
        super().__init__()
        self._kind = type(self).__name__
        if not callable(function) or isinstance(function, torch.nn.Module):
            raise wrong_type(function, f"{self._kind}: function", "a function of lodrt variables")
        self._function = function
        self._owner = Owner("module", None)
        self._traces = Traces()
        self._weight_names: list[str] | None = None
        trace, arguments = self._trace(examples)
        self._weight_names = trace.weight_names

        seed = int(torch.empty((), dtype=torch.int64, device="cpu").random_())
        values = Executor(seed=seed).run(trace.program, fetch=self._weight_names)
        for spec, value in zip(trace.weights, values, strict=True):
            tensor = torch.tensor(value, device=arguments[0].rows.device)
            self._add_weight(spec.name, torch.nn.Parameter(tensor, spec.trainable))

    @untraced
    def forward(self, *values: Any) -> Any:
        trace, arguments, weights, training = self._prepare(values)
        return trace(arguments, weights, training)

    def explain(self, *values: Any) -> str:
        """The plan of a call with these arguments, in words, as `Executor.explain` gives it."""
        trace, arguments, weights, training = self._prepare(values)
        return trace.explain([*(argument.rows for argument in arguments), *weights], training)

    def _prepare(self, values: tuple[Any, ...]) -> _Prepared:
        trace, arguments = self._trace(values)
        for group in self.modules():
            if isinstance(group, _Group):
                refresh_weights(group)
        weights = [operator.attrgetter(name)(self) for name in trace.weight_names]
        return trace, arguments, weights, self.training

    def _named_weights(self) -> list[tuple[str, Tensor]]:
        return [(name, operator.attrgetter(name)(self)) for name in self._weight_names or []]

    def _apply_function(self, *values: Any) -> Any:
        with self._owner.adopting():
            return self._function(*values)

    def _trace(self, values: tuple[Any, ...]) -> tuple[Trace, list[Argument]]:
        found: dict[_Place, Argument] = {}
        tree = _convert(values, (), found, self._kind)
        arguments = list(found.values())
        key = (outline(tree), *(argument.kind for argument in arguments))
        if key not in self._traces:
            self._traces[key] = self._new_trace(tree, arguments, list(found))
        return self._traces[key], arguments

    def _new_trace(self, tree: Any, arguments: list[Argument], places: list[_Place]) -> Trace:
        if not arguments:
            raise InvalidValueError(f"{self._kind}: give at least one tensor, as an argument.")
        names = _argument_names(self._function, len(tree))
        known = self._weight_names

        def build(inputs: list[Variable]) -> Any:
            # Or a new layer would be given the name, and so the weights, of an earlier one.
            taken = (part for name in known or [] for part in name.split("."))
            program_for(inputs[0])._layer_names.update(taken)
            return self._apply_function(*with_leaves(tree, inputs))

        trace = Trace(build, arguments, _leaf_names(names, places), self._kind)
        if known is not None and (new := set(trace.weight_names) - set(known)):
            raise InvalidValueError(
                f'{self._kind}: these arguments need the weight "{min(new)}", which the examples '
                "did not. Make the module with examples that use all of its weights."
            )
        return trace

    def _add_weight(self, name: str, weight: torch.nn.Parameter) -> None:
        """Each part of a dotted name is a submodule, so that the state dict has that name."""
        *path, last = name.split(".")
        home: torch.nn.Module = self
        try:
            for part in path:
                if part not in home._modules:
                    home.add_module(part, _Group())
                home = home.get_submodule(part)
            home.register_parameter(last, weight)
        except KeyError as error:
            raise InvalidValueError(
                f'{self._kind}: PyTorch cannot have a weight named "{name}": {error.args[0]}. '
                "Give its layer another name=."
            ) from None


class RNN(Module):
    """Runs a cell along sequences: `outputs, final = rnn(x, state=None)`.

    The cell is a `torch.nn.Module` with `forward(x, state) -> (output, state)`, or one of PyTorch's
    own cells. It becomes the submodule `cell`, and is traced at the first call, and again when
    something that it reads has changed. `x`, the output and the state may be tuples.

    Each part of a state has a row for each sequence. If it is left out, it starts at zeros of
    `state_size`: a width, a `torch.Size` for a matrix, or a tuple of those. That defaults to the
    cell's own `state_size` attribute. `device` and `dtype` move the cell.

    >>> import lodrt.torch
    >>> x = torch.nn.utils.rnn.pack_sequence([torch.ones(3, 4), torch.ones(2, 4)])
    >>> outputs, final = lodrt.torch.RNN(torch.nn.GRUCell(4, 8), 4)(x)
    >>> outputs.data.shape, final.shape
    (torch.Size([5, 8]), torch.Size([2, 8]))

    The cell may also be a function of lodrt variables, as for `lr.nn.RNN`. That needs `input_size`,
    the width of the rows of `x`. If it has other inputs, pass `lr.nn.RNN(cell)` to `Module`.

    >>> def cell(x, h):
    ...     h = lr.tanh(lr.nn.Linear(8)(lr.concat([x, h])))
    ...     return h, h
    >>> list(lodrt.torch.RNN(cell, 4, state_size=8).state_dict())
    ['linear_0.weight', 'linear_0.bias']
    """

    _loop: CellLoop | None = None  # For a cell that is a module.

    def __init__(
        self,
        cell: torch.nn.Module | Cell,
        input_size: int | None = None,
        *,
        state_size: StateSize | None = None,
        reverse: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if isinstance(cell, torch.nn.Module):
            torch.nn.Module.__init__(self)
            self._loop = CellLoop(cell, input_size, state_size, reverse)
            self.cell = cell.to(device=device, dtype=dtype)
            return
        shape = (0, 0, as_int(input_size, "RNN: input_size", 1))
        example = Padded(torch.empty(shape, device=device, dtype=dtype), [], batch_first=True)
        super().__init__(nn.RNN(cell, state_size=state_size, reverse=reverse), example)

    def forward(self, x: Any, state: Any = None) -> Any:
        if isinstance(x, Tensor) and not x.is_nested:
            raise InvalidValueError(
                "RNN: x is a plain tensor, which does not say where its sequences are. Pass "
                "lodrt.torch.Padded(x, lengths, batch_first=...), a PackedSequence or a jagged "
                "nested tensor."
            )
        return super().forward(x, state)

    def _prepare(self, values: tuple[Any, ...]) -> _Prepared:
        if self._loop is None:
            return super()._prepare(values)
        found: dict[_Place, Argument] = {}
        tree, arguments = _convert(values, (), found, "RNN"), list(found.values())
        names = _leaf_names(("x", "state"), found)
        trace, weights = self._loop.prepare(self.cell, tree, arguments, names)
        # The trace has each submodule's own mode in it, so any dropout that it has applies.
        return trace, arguments, weights, trace.draws


def _convert(value: Any, place: _Place, found: dict[_Place, Argument], owner: str) -> Any:
    """As `map_leaves`, but a PackedSequence is a leaf, although it is a tuple."""
    if isinstance(value, tuple | list) and not isinstance(value, PackedSequence):
        branches = [_convert(item, (*place, i), found, owner) for i, item in enumerate(value)]
        return getattr(value, "_make", type(value))(branches)
    if value is not None:
        found[place] = as_argument(value, f"{owner}: argument {place[0]}")
    return found.get(place)


def _leaf_names(names: Sequence[str], places: Iterable[_Place]) -> list[str]:
    return [names[first] + "".join(f"[{i}]" for i in rest) for first, *rest in places]


def _argument_names(function: Callable[..., Variable], count: int) -> list[str]:
    """For errors, the names that the function gives its first arguments."""
    named = [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    return [named[i] if i < len(named) else f"argument {i}" for i in range(count)]
