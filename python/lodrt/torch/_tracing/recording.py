"""Runs a module's `forward` on tensors with no values, and records the ATen operators it calls.

`make_fx` can keep the batch size symbolic, but then `len(x)` fixes it, and tracing is slow. So we
record twice, with a small batch and a large one. A size that differs between the two in proportion
is a multiple of the batch size. Any other difference means that a sample depends on its batch.
"""

import dataclasses
import inspect
import linecache
import os
import random
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, fx
from torch._subclasses import FakeTensor
from torch.nn import attention, functional
from torch.overrides import TorchFunctionMode

from lodrt._errors import Error, InvalidValueError
from lodrt._graph.trees import leaves, with_leaves
from lodrt.torch._hooks import BACKWARD, FORWARD, refuse_hooks, without_weight_hooks
from lodrt.torch._tracing.guards import Guards

BATCH_SIZES = (3, 1031)

_LIBRARIES = tuple(
    folder + os.sep for folder in (os.path.dirname(torch.__file__), __file__.rsplit(os.sep, 3)[0])
)
_lock = threading.RLock()  # While it traces, make_fx patches torch.nn.Module.

ON_BATCH_SIZE = (
    "depends on the size of the batch, so a sample's result would depend on its neighbours. Use "
    "that size only as the first size of a shape"
)
READS_A_VALUE = (
    "reads a tensor's value in Python, as a branch on it does, but forward runs only while it is "
    "traced. Keep the value a tensor, and choose with torch.where"
)
_ALONG_TIME = "runs a layer along time. Within a cell, use torch.nn.LSTMCell or GRUCell"
_READERS = "item tolist numpy data_ptr equal allclose is_nonzero"
_CONVERSIONS = "__array__ __bool__ __contains__ __float__ __index__ __int__"

# By the name of PyTorch's function. The graph would show none of these for what they are.
_REFUSALS = {
    **dict.fromkeys(f"{_READERS} {_CONVERSIONS}".split(), READS_A_VALUE),
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _ALONG_TIME),
    **dict.fromkeys(
        ("register_hook", "retain_grad"),
        "watches a gradient, which lodrt cannot do at each step. Watch that of a parameter, an "
        "input or an output instead",
    ),
    "__set__": "assigns to a tensor's attribute. Do that before the call",
}


@dataclasses.dataclass(frozen=True)
class Line:
    """The user's line from which an operator came."""

    file: str
    number: int

    @property
    def location(self) -> str:
        return f"{os.path.basename(self.file)}:{self.number}"

    def refuse(self, owner: str, reason: str) -> NoReturn:
        source = linecache.getline(self.file, self.number).strip()
        quoted = f" (`{source}`)" if source else ""
        raise InvalidValueError(f"{owner}: {self.location}{quoted} {reason.rstrip('.')}.")


@dataclasses.dataclass(frozen=True)
class Recording:
    """A graph for each of `BATCH_SIZES`, with the same operators.

    The `meta` of a node has its "line", and "has_gradient", which is false under `no_grad`.

    Attributes:
        results: What `forward` returned for the small batch.
    """

    small: fx.GraphModule
    large: fx.GraphModule
    results: Any


def record(
    guards: Guards,
    arguments: Any,
    types: Sequence[tuple[tuple[int, ...], torch.dtype]],
    owner: str,
) -> Recording:
    """Calls the module with a tree like `arguments`, whose leaves have these rows and dtypes."""
    for name, part in guards.modules.items():
        what = f"{owner}: {f'the submodule {name}' if name else 'the module'}"
        refuse_hooks(part, FORWARD + BACKWARD, what)
        if isinstance(part, torch.jit.ScriptModule):
            raise InvalidValueError(f"{what} is TorchScript. Pass the module that it came from.")
    device = next((p.device for p in guards.module.parameters()), torch.device("cpu"))
    runs: list[_Run] = []
    with (
        _lock,
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        torch.backends.opt_einsum.flags(enabled=False),  # Its order would depend on the batch.
        # Or activation checkpointing around the call would count what the trace saves.
        torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: None),
        attention.sdpa_kernel(attention.SDPBackend.MATH),
        warnings.catch_warnings(),
    ):
        # PyTorch causes this one itself, and hides it only where warnings are no errors.
        warnings.filterwarnings("ignore", "The .grad attribute of a Tensor that is not a leaf")
        for size in BATCH_SIZES:
            examples = [torch.empty((), dtype=d, device=device).expand(size, *s) for s, d in types]
            runs.append(_Run(owner, runs[0].lines if runs else None))
            runs[-1].trace(guards, arguments, examples)
    small, large = runs
    for a, b in zip(small.graph.graph.nodes, large.graph.graph.nodes, strict=False):
        if a.target != b.target:
            a.meta.get("line", small.line).refuse(owner, ON_BATCH_SIZE)
    return Recording(small.graph, large.graph, small.results)


class _Run(TorchFunctionMode):
    """One recording. It sees each call of PyTorch's Python API, and so knows the user's line."""

    def __init__(self, owner: str, earlier: list[Line] | None) -> None:
        super().__init__()
        self._owner, self._earlier = owner, earlier
        self.lines: list[Line] = []
        self.line = _user_line()[0]
        self._custom: Line | None = None  # The first line within an autograd Function.

    def trace(self, guards: Guards, arguments: Any, examples: list[Tensor]) -> None:
        # These take seconds to import, which those who trace nothing need not wait.
        from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx

        def call(*inputs: Tensor) -> list[Tensor]:
            self._nodes = get_proxy_mode().tracer.graph.nodes
            copies = [x.clone(memory_format=torch.contiguous_format) for x in inputs]
            with self:
                self.results = guards.module(*with_leaves(arguments, copies))
            self._stamp()
            for result in leaves(self.results):
                if not isinstance(result, Tensor):
                    raise InvalidValueError(
                        f"{self._owner}: forward returns a {type(result).__name__}. Return "
                        "tensors, or tuples of them."
                    )
            return leaves(self.results)

        generators = _python_generators()
        try:
            with guards.undoing_changes() as changed, without_weight_hooks(guards.module):
                self.graph = make_fx(call, None, "fake", _allow_non_fake_inputs=True)(*examples)
        except Error:
            raise
        except Exception as error:
            shapes = ", ".join(str(tuple(x.shape)) for x in examples)
            raise InvalidValueError(
                f"{self._owner}: forward fails after {self.line.location}, on tensors of the "
                f"shapes {shapes}: {str(error).strip()}\nIt must take a batch of any size. Check "
                "the sizes, and pass what has a row for each sample in the input or the state."
            ) from error
        finally:
            if self._custom:
                self._custom.refuse(
                    self._owner,
                    "runs a torch.autograd.Function, whose backward lodrt cannot call. For a "
                    "surrogate gradient, write hard.detach() + (soft - soft.detach()). To "
                    "checkpoint, do so around the whole RNN",
                )
        if changed:
            raise InvalidValueError(
                f"{self._owner}: forward changes {changed[0]}, but runs only while it is traced. "
                "Set that before the call, or return it in the output or the state."
            )
        if generators != _python_generators():
            raise InvalidValueError(
                f"{self._owner}: forward draws from Python's or NumPy's generator, but runs only "
                "while it is traced. Use dropout, or pass the random numbers as an input."
            )

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.line, is_custom = _user_line()
        self._stamp()  # A TorchScript function's operators come with no call that we see.
        self.lines.append(self.line)
        # At once, as a Python loop over the large batch would take long.
        if self._earlier is not None and self.line not in self._earlier[len(self.lines) - 1 :][:1]:
            self.line.refuse(self._owner, ON_BATCH_SIZE)
        # Parts of a Function run where an exception aborts PyTorch, so its refusal has to wait.
        if is_custom:
            self._custom = self._custom or self.line
        elif reason := _REFUSALS.get(getattr(func, "__name__", "")):
            self.line.refuse(self._owner, reason)
        options = {key: _without_values(value) for key, value in (kwargs or {}).items()}
        result = _SUBSTITUTES.get(func, func)(*map(_without_values, args), **options)
        self._stamp()
        return result

    def _stamp(self) -> None:
        for node in reversed(self._nodes):
            if "line" in node.meta:
                break
            node.meta["line"], node.meta["has_gradient"] = self.line, torch.is_grad_enabled()


def _without_values(value: Any) -> Any:
    """Given only real tensors, PyTorch would really do `self.count += 1`, even while it traces."""
    is_real = isinstance(value, Tensor) and not isinstance(value, FakeTensor)
    return torch.ops.aten.alias(value) if is_real else value


def _user_line() -> tuple[Line, bool]:
    """The innermost line outside the libraries, and whether an autograd Function has called it."""
    frames, frame = [], inspect.currentframe()
    while frame:
        frames.append(frame)
        frame = frame.f_back
    user = next((f for f in frames if not f.f_code.co_filename.startswith(_LIBRARIES)), frames[-1])
    codes = [f.f_code for f in frames]
    inside = codes[: codes.index(record.__code__)]
    line = Line(user.f_code.co_filename, user.f_lineno)
    return line, torch.autograd.Function.apply.__code__ in inside


def _python_generators() -> object:
    _, key, *position = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), position


def _lstm_cell(x: Tensor, state: Sequence[Tensor], *weights: Tensor) -> tuple[Tensor, Tensor]:
    gates = functional.linear(x, *weights[::2]) + functional.linear(state[0], *weights[1::2])
    i, f, g, o = gates.chunk(4, 1)
    c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def _gru_cell(x: Tensor, h: Tensor, *weights: Tensor) -> Tensor:
    reset_x, keep_x, new_x = functional.linear(x, *weights[::2]).chunk(3, 1)
    reset_h, keep_h, new_h = functional.linear(h, *weights[1::2]).chunk(3, 1)
    new = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh()
    return new + (keep_x + keep_h).sigmoid() * (h - new)


# PyTorch's cells would record other operators on each device, and `.data` none at all.
_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    torch.lstm_cell: _lstm_cell,
    torch.gru_cell: _gru_cell,
    Tensor.data.__get__: Tensor.detach,
}
