"""Trained modules as lodrt layers."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parametrize

from lodrt import nn
from lodrt._arguments import as_instance, as_name, wrong_type
from lodrt._data.arrays import Array
from lodrt._errors import InvalidValueError
from lodrt._graph.context import current_program
from lodrt._graph.ownership import Owner
from lodrt._graph.parameters import ParamAttr, parameter_spec, pretrained
from lodrt._graph.program import Program
from lodrt._graph.trees import leaves
from lodrt._graph.variable import Variable
from lodrt.nn._layers import Layer
from lodrt.torch._cell import TracedModule
from lodrt.torch._hooks import FORWARD, evaluating, refresh_weights, refuse_hooks
from lodrt.torch._module import RNN, Module
from lodrt.torch._recurrent import GRU, LSTM
from lodrt.torch._trace import dtype_name
from lodrt.torch._tracing.guards import Guards


def to_lodrt(module: torch.nn.Module, *, name: str | None = None) -> Any:
    """A lodrt layer that starts at a copy of a module's weights, for `lr.save` or more training.

    An LSTM or a GRU, PyTorch's or ours, a `torch.nn.Embedding` or a `torch.nn.Linear` gives the
    `lr.nn` layer of that name. A `Module` or an `RNN` gives its function. Any other module, such as
    a cell or a `Sequential`, is traced in `eval()`, and takes each row as one sample of its batch.
    `name` is put before the names of the weights.

    >>> import lodrt.torch
    >>> head = torch.nn.Linear(2, 1)
    >>> with lr.Program() as program:
    ...     y = lodrt.torch.to_lodrt(head)(lr.data("x", [2]))
    >>> lr.Executor().run(program, {"x": [[0, 0]]}, [y])[0].item() == head.bias.item()
    True
    """
    as_instance(module, torch.nn.Module, "to_lodrt: module")
    with evaluating(module), torch.enable_grad():
        for path, part in module.named_modules(prefix="module"):
            refuse_hooks(part, FORWARD, f"to_lodrt: {path}")
            refresh_weights(part)
        return _convert(module, name)


def _runs_as(module: torch.nn.Module, *kinds: type[torch.nn.Module]) -> bool:
    """Whether it is of one of these kinds, and has no `forward` of its own."""
    forward = getattr(module.forward, "__func__", None)
    return any(isinstance(module, kind) and forward is kind.forward for kind in kinds)


def _convert(module: torch.nn.Module, name: str | None) -> Any:
    if _runs_as(module, RNN) and module._loop is not None:
        return _traced(module.cell, name, module._loop.run)
    if _runs_as(module, Module, RNN):
        return _with_weights(module, "" if name is None else as_name(name, "to_lodrt: name") + ".")
    layer: Layer
    if _runs_as(module, torch.nn.LSTM, torch.nn.GRU, LSTM, GRU):
        _refuse("proj_size", module.proj_size)
        kind = nn.LSTM if isinstance(module, torch.nn.LSTM) else nn.GRU
        both = bool(module.bidirectional)
        layer = kind(module.hidden_size, module.num_layers, both, dropout=module.dropout, name=name)
        layer._starts = _recurrent_weights(module)
    elif _runs_as(module, torch.nn.Embedding):
        _refuse("max_norm", module.max_norm)
        table = _copy(module.weight)
        layer = nn.Embedding(len(table), table.shape[1], dtype=table.dtype, name=name)
        layer._starts = {"weight": table}
    elif _runs_as(module, torch.nn.Linear):
        bias = {} if module.bias is None else {"bias": _copy(module.bias)}
        layer = nn.Linear(module.out_features, bias=bool(bias), name=name)
        layer._starts = {"weight": _copy(module.weight).T, **bias}
    elif isinstance(module, torch.nn.RNNBase | Module):
        expected = "an LSTM, a GRU or a lodrt.torch.Module with that class's own forward"
        raise wrong_type(module, "to_lodrt: a module that runs along time", expected)
    else:
        return _traced(module, name, TracedModule.__call__)
    return layer


def _traced(module: torch.nn.Module, name: str | None, run: Callable[..., Any]) -> Any:
    """Only a call tells the shapes to trace with, so the module must not change until then."""
    for path, part in module.named_modules():
        if isinstance(part, torch.nn.RNNBase | Module):
            raise InvalidValueError(
                f"to_lodrt: the submodule {path} of {type(module).__name__} runs along time. "
                "Convert each layer by itself, or export the model to ONNX and use lodrt.onnx."
            )
    owner = Owner.create(type(module).__name__, name)
    with parametrize.cached():
        guards = Guards(module)
        copies = [tensor.detach().clone() for tensor in guards.tensors()]

    def function(*values: Any, **named: Any) -> Any:
        program = current_program("to_lodrt")
        if not leaves(values):
            raise InvalidValueError("to_lodrt: give the layer at least one Variable, by place.")

        def declare(key: str, tensor: Tensor) -> Variable:
            place = traced.weights[key]
            start = _copy(copies[place] if isinstance(place, int) else place)
            attr = ParamAttr(start, trainable=tensor.requires_grad)
            with pretrained(program, {key: attr}):
                spec = parameter_spec(key, start.shape, start.dtype.name, attr, start)
            return owner.declare(program, spec)

        traced = TracedModule(guards, declare, "to_lodrt", f"{owner.name_in(program)}.", False)
        with evaluating(module), parametrize.cached():
            if changed := guards.change():
                raise InvalidValueError(
                    f"to_lodrt: {changed} has changed since the module was converted. Call "
                    "to_lodrt again."
                )
            return run(traced, *values, **named)

    return function


def _refuse(option: str, value: object) -> None:
    if value:
        raise InvalidValueError(f"to_lodrt: this kind of layer cannot have {option}={value!r}.")


def _copy(tensor: Tensor) -> Array:
    dtype_name(tensor, "to_lodrt: a weight")
    values: Array = tensor.numpy(force=True).copy()
    return values


def _recurrent_weights(module: torch.nn.RNNBase) -> dict[str, Array]:
    """PyTorch transposes its matrices, and has two biases even where only their sum counts."""
    weights = {}
    directions = (
        {"forward": "", "backward": "_reverse"} if module.bidirectional else {"forward": ""}
    )
    for layer in range(module.num_layers):
        for direction, suffix in directions.items():
            ours, theirs = f"{layer}.{direction}", f"l{layer}{suffix}"
            w_input = weights[f"{ours}.w_input"] = _copy(getattr(module, f"weight_ih_{theirs}")).T
            weights[f"{ours}.w_hidden"] = _copy(getattr(module, f"weight_hh_{theirs}")).T
            on_input, on_hidden = (
                _copy(getattr(module, f"bias_{side}_{theirs}"))
                if module.bias
                else np.zeros_like(w_input[0])
                for side in ("ih", "hh")
            )
            if isinstance(module, torch.nn.GRU):
                weights[f"{ours}.bias_hidden"] = on_hidden[-module.hidden_size :].copy()
                on_hidden[-module.hidden_size :] = 0
            weights[f"{ours}.bias"] = on_input + on_hidden
    return weights


def _with_weights(module: Module, prefix: str) -> Callable[..., Any]:
    attrs = {
        name: ParamAttr(_copy(weight), trainable=weight.requires_grad)
        for name, weight in module._named_weights()
    }
    programs: weakref.WeakSet[Program] = weakref.WeakSet()

    def function(*values: Any) -> Any:
        program = current_program("to_lodrt")
        # A program keeps the first declaration of a weight, so this one's values would be lost.
        for name in () if program in programs else attrs:
            if program._native.find(prefix + name) is not None:
                raise InvalidValueError(
                    f'to_lodrt: the program has a "{prefix}{name}" already, and so has the module. '
                    "Give each its own name, as in to_lodrt(module, name=...)."
                )
        programs.add(program)
        with pretrained(program, attrs, prefix):
            return module._apply_function(*values)

    return function
