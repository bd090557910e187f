"""Trained modules as lodrt layers."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lodrt import nn
from lodrt._arguments import as_instance, as_name, wrong_type
from lodrt._data.arrays import Array
from lodrt._errors import InvalidValueError
from lodrt._graph.context import current_program
from lodrt._graph.parameters import ParamAttr, pretrained
from lodrt._graph.program import Program
from lodrt.nn._layers import Layer
from lodrt.torch._hooks import FORWARD, evaluating, refresh_weights, refuse_hooks
from lodrt.torch._module import RNN, Module
from lodrt.torch._recurrent import GRU, LSTM
from lodrt.torch._trace import dtype_name


def to_lodrt(module: torch.nn.Module, *, name: str | None = None) -> Any:
    """A lodrt layer that starts at a copy of a module's weights, for `lr.save` or more training.

    It takes an LSTM or a GRU, PyTorch's or ours, a `torch.nn.Embedding` or `torch.nn.Linear`, and
    gives the `lr.nn` layer of that name. A `Module` gives its function, and keeps its names.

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
    else:
        expected = "an LSTM, a GRU, an Embedding, a Linear or a lodrt.torch.Module"
        raise wrong_type(module, "to_lodrt: module", expected)
    return layer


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
