"""Any lodrt function or cell as a module."""

import inspect
import operator
from collections.abc import Callable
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
from lodrt.torch._hooks import refresh_weights
from lodrt.torch._layouts import Argument, Padded, as_argument
from lodrt.torch._trace import Trace, Traces, untraced

_Place = tuple[int, ...]  # Among the arguments, and then within each tuple.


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
        trace, arguments = self._trace(values)
        return trace(arguments, self._weights(trace), self.training)

    def explain(self, *values: Any) -> str:
        """The plan of a call with these arguments, in words, as `Executor.explain` gives it."""
        trace, arguments = self._trace(values)
        tensors = [*(argument.rows for argument in arguments), *self._weights(trace)]
        return trace.explain(tensors, self.training)

    def _weights(self, trace: Trace) -> list[Tensor]:
        for group in self.modules():
            if isinstance(group, _Group):
                refresh_weights(group)
        return [operator.attrgetter(name)(self) for name in trace.weight_names]

    def _named_weights(self) -> list[tuple[str, Tensor]]:
        return [(name, operator.attrgetter(name)(self)) for name in self._weight_names or []]

    def _apply_function(self, *values: Any) -> Any:
        with self._owner.adopting():
            return self._function(*values)

    def _trace(self, values: tuple[Any, ...]) -> tuple[Trace, list[Argument]]:
        found: dict[_Place, Argument] = {}
        tree = _convert(values, (), found, self._kind)
        arguments = list(found.values())
        key = (
            outline(tree),
            *((a.rows.dtype, a.rows.shape[1:], a.layout is None) for a in arguments),
        )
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

        trace = Trace(
            build,
            arguments,
            [names[first] + "".join(f"[{i}]" for i in rest) for first, *rest in places],
            self._kind,
        )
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
    """`lr.nn.RNN` as a module: `outputs, final = rnn(x, state=None)`.

    The rows of `x` have `input_size` elements. Each part of a state has a row for each sequence.
    For a cell with other inputs, pass `lr.nn.RNN(cell)` and examples to `Module`.

    >>> import lodrt.torch
    >>> def cell(x, h):
    ...     h = lr.tanh(lr.nn.Linear(8)(lr.concat([x, h])))
    ...     return h, h
    >>> rnn = lodrt.torch.RNN(cell, 4, state_size=8)
    >>> outputs, final = rnn(torch.nn.utils.rnn.pack_sequence([torch.ones(3, 4), torch.ones(2, 4)]))
    >>> outputs.data.shape, final.shape
    (torch.Size([5, 8]), torch.Size([2, 8]))
    """

    def __init__(
        self,
        cell: Cell,
        input_size: int,
        *,
        state_size: StateSize | None = None,
        reverse: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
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


def _convert(value: Any, place: _Place, found: dict[_Place, Argument], owner: str) -> Any:
    """As `map_leaves`, but a PackedSequence is a leaf, although it is a tuple."""
    if isinstance(value, tuple | list) and not isinstance(value, PackedSequence):
        branches = [_convert(item, (*place, i), found, owner) for i, item in enumerate(value)]
        return getattr(value, "_make", type(value))(branches)
    if value is not None:
        found[place] = as_argument(value, f"{owner}: argument {place[0]}")
    return found.get(place)


def _argument_names(function: Callable[..., Variable], count: int) -> list[str]:
    """For errors, the names that the function gives its first arguments."""
    named = [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    return [named[i] if i < len(named) else f"argument {i}" for i in range(count)]
