"""PyTorch's LSTM and GRU, with lodrt's engine behind their `forward`."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from lodrt import _core, nn
from lodrt._arguments import wrong_type
from lodrt._errors import InvalidValueError, WrongTypeError
from lodrt._graph.trees import leaves
from lodrt._graph.variable import Variable, linear, program_for
from lodrt._operators.dense.rows import split
from lodrt.nn._cells import gru_step, lstm_step
from lodrt.nn._recurrent import run_stack
from lodrt.torch._layouts import Argument, Padded, as_argument
from lodrt.torch._trace import Trace, Traces, dtype_name, untraced

Weights = dict[str, Variable]


class _LodrtRNNBase(torch.nn.RNNBase):
    """PyTorch keeps the arguments, the weights and the state dict."""

    _STATES: ClassVar[tuple[str, ...]]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._traces = Traces()
        dtype_name(self.weight_ih_l0, self.mode)
        if self.dropout == 1:
            raise InvalidValueError(f"{self.mode}: lodrt lacks dropout=1. Use a rate below 1.")

    def flatten_parameters(self) -> None:
        """Does nothing: only cuDNN needs the weights in one block."""

    def _step(self, weights: Weights, x: Variable, state: list[Variable]) -> list[Variable]:
        raise NotImplementedError

    def _run(self, given: Any, hx: list[Tensor] | None) -> tuple[Any, list[Tensor]]:
        is_plain = isinstance(given, Tensor) and not given.is_nested
        if is_plain and given.ndim == 2:
            if hx and any(h.ndim != 2 for h in hx):
                raise InvalidValueError(
                    f"{self.mode}: input has no batch axis, so hx needs 2 axes."
                )
            states = hx and [h[:, None] for h in hx]
            output, finals = self._run_batch(
                Padded(given[None], [len(given)], batch_first=True), states
            )
            return output.data[0], [_own(final[:, 0]) for final in finals]
        if is_plain and given.ndim == 3:
            count, steps = given.shape[:2] if self.batch_first else given.shape[1::-1]
            whole = Padded(given, [steps] * count, batch_first=self.batch_first)
            output, finals = self._run_batch(whole, hx)
            return output.data, finals
        if is_plain:
            raise InvalidValueError(f"{self.mode}: input has {given.ndim} axes, but needs 2 or 3.")
        return self._run_batch(given, hx)

    def _run_batch(self, given: Any, hx: list[Tensor] | None) -> tuple[Any, list[Tensor]]:
        x = as_argument(given, f"{self.mode}: input")
        if (shape := tuple(x.rows.shape[1:])) != (self.input_size,):
            raise InvalidValueError(
                f"{self.mode}: the rows of input have the shape {shape}, but input_size is "
                f"{self.input_size}."
            )
        arguments = [x, *map(self._as_rows, hx or [], self._STATES, self._sizes, [x.samples] * 2)]
        # A parametrization, such as weight_norm, computes a weight when it is read.
        weights = [getattr(self, name) for name in self._flat_weights_names]
        for name, argument in zip(("input", *self._STATES), arguments, strict=False):
            if argument.rows.dtype != weights[0].dtype:
                raise WrongTypeError(
                    f"{self.mode}: {name} has dtype={argument.rows.dtype}, but the weights have "
                    f"{weights[0].dtype}. Convert one of them."
                )

        # Structured pruning may have changed the layer since its last call.
        form = (self._sizes, self.num_layers, self.bidirectional, self.bias, self.dropout)
        key = (x.rows.dtype, hx is None, form, *(weight.shape for weight in weights))
        if key not in self._traces:
            names = ["input", *self._STATES][: len(arguments)]
            self._traces[key] = Trace(
                lambda inputs: self._build(weights, *inputs), arguments, names, self.mode
            )
        # As in PyTorch's own, unused results get zeros, so one plan serves every use.
        output, *finals = self._traces[key](arguments, weights, self.training, fills_gradients=True)
        return output, [_own(y.unflatten(1, (self._cells, -1)).transpose(0, 1)) for y in finals]

    @property
    def _cells(self) -> int:
        return int(self.num_layers * (2 if self.bidirectional else 1))

    @property
    def _sizes(self) -> tuple[int, ...]:
        return (self.proj_size or self.hidden_size, self.hidden_size)[: len(self._STATES)]

    def _as_rows(self, state: Tensor, name: str, size: int, samples: int) -> Argument:
        """A state as `lr.nn.LSTM` has it, with one row for each sequence."""
        if state.shape != (self._cells, samples, size):
            raise InvalidValueError(
                f"{self.mode}: {name} has the shape {tuple(state.shape)}, but needs "
                f"{(self._cells, samples, size)}: layers times directions, sequences and size."
            )
        return as_argument(state.transpose(0, 1).flatten(1), name)

    def _build(self, tensors: list[Tensor], x: Variable, *states: Variable) -> list[Variable]:
        program, dtype = program_for(x), x._type.dtype
        declared = {}
        for name, tensor in zip(self._flat_weights_names, tensors, strict=True):
            spec = _core.StateSpec(name, dtype, tuple(tensor.shape), is_parameter=True)
            declared[name] = Variable(program, program._block().find_or_add_state(spec))

        both = bool(self.bidirectional)

        def run_cell(
            layer: int, reverse: bool, x: Variable, start: tuple[Variable, ...]
        ) -> tuple[Variable, Any]:
            names = self._all_weights[2 * layer + reverse if both else layer]
            weights = {name.partition("_l")[0]: declared[name] for name in names}

            def cell(x_t: Variable, state: Any) -> Any:
                updated = self._step(weights, x_t, leaves(state))
                return updated[0], updated

            return nn.RNN(cell, state_size=self._sizes, reverse=reverse)(x, start or None)

        parts = [split(state, self._cells) for state in states]
        output, finals = run_stack(run_cell, x, parts, self.num_layers, both, self.dropout)
        return [output, *finals]

    def _tensor(self, state: object, name: str) -> Tensor:
        if not isinstance(state, Tensor):
            raise wrong_type(state, f"{self.mode}: {name}", "a tensor")
        return state


def _own(view: Tensor) -> Tensor:
    """A final state must be no view, or `detach_` would refuse it."""
    return view.clone(memory_format=torch.contiguous_format)


def _times(x: Variable, weight: Variable) -> Variable:
    """PyTorch keeps a matrix with its outputs first."""
    return linear(x, weight, transpose=1)


class LSTM(_LodrtRNNBase, torch.nn.LSTM):
    """`torch.nn.LSTM` on lodrt, with its arguments, its state dict and its results.

    The input may also be a jagged nested tensor or a `Padded`, whose lengths may be 0. The final
    state of an empty sequence is its first.

    >>> import lodrt.torch
    >>> theirs = torch.nn.LSTM(4, 8, num_layers=2, bidirectional=True)
    >>> ours = lodrt.torch.LSTM(4, 8, num_layers=2, bidirectional=True)
    >>> ours.load_state_dict(theirs.state_dict())
    <All keys matched successfully>
    >>> x = torch.randn(5, 3, 4)
    >>> torch.allclose(ours(x)[0], theirs(x)[0], atol=1e-5)
    True
    """

    _STATES = ("h_0", "c_0")

    @untraced
    def forward(self, input: Any, hx: Any = None) -> tuple[Any, tuple[Tensor, Tensor]]:
        if hx is not None and (not isinstance(hx, tuple | list) or len(hx) != 2):
            raise wrong_type(hx, "LSTM: hx", "a pair (h_0, c_0)")
        output, (h, c) = self._run(input, hx and list(map(self._tensor, hx, self._STATES)))
        return output, (h, c)

    def _step(self, weights: Weights, x: Variable, state: list[Variable]) -> list[Variable]:
        gates = _times(x, weights["weight_ih"]) + _times(state[0], weights["weight_hh"])
        if self.bias:
            gates += weights["bias_ih"] + weights["bias_hh"]
        h, c = lstm_step(gates, state[1])
        return [_times(h, weights["weight_hr"]) if self.proj_size else h, c]


class GRU(_LodrtRNNBase, torch.nn.GRU):
    """`torch.nn.GRU` on lodrt, as `LSTM` is `torch.nn.LSTM`."""

    _STATES = ("h_0",)

    @untraced
    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Tensor]:
        output, (h,) = self._run(input, None if hx is None else [self._tensor(hx, "hx")])
        return output, h

    def _step(self, weights: Weights, x: Variable, state: list[Variable]) -> list[Variable]:
        from_x, from_h = _times(x, weights["weight_ih"]), _times(state[0], weights["weight_hh"])
        if self.bias:
            from_x, from_h = from_x + weights["bias_ih"], from_h + weights["bias_hh"]
        return [gru_step(from_x, from_h, state[0])]
