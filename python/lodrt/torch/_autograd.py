"""One call of a planned function, as a node of PyTorch's autograd graph."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import itertools
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack, to_dlpack

from lodrt import _core
from lodrt._errors import UsageError

_PROCESS = os.getpid()


@dataclasses.dataclass
class Call:
    """The tensors of a call are its inputs, each with a layout or None, and then its state."""

    function: _core.Function
    replan: Callable[[tuple[int, ...]], _core.Function]  # For gradients on just those outputs.
    fills_gradients: bool  # Whether an output that has none gets zeros instead.
    device: torch.device
    layouts: Sequence[_core.Layout | None]
    forms: Sequence[int | _core.LoD] = ()  # Of each output: the input that it is like, or its LoD.

    def forward(
        self, function: _core.Function, tensors: Sequence[Tensor]
    ) -> tuple[list[Tensor], _core.Paused]:
        lent = list(map(_lend, tensors))
        outputs, self.forms, paused = function.forward(lent, self.layouts, _host(self.device))
        return _take(outputs, self.device), paused


class _Ticket(np.ndarray[Any, Any]):
    """One number, whose memory keeps the saved values alive.

    Autograd saves it as a tensor, and so frees those values when it frees its own: after the
    backward pass, unless the graph is retained, and at once under activation checkpointing.
    """

    paused: _core.Paused
    addresses: list[int]  # Of the tensors that it borrows.


_tickets: weakref.WeakValueDictionary[int, _Ticket] = weakref.WeakValueDictionary()
_ticket_numbers = itertools.count()


class Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        number = next(_ticket_numbers)
        ticket = _tickets[number] = np.array(number).view(_Ticket)
        outputs, ticket.paused = call.forward(call.function, tensors)
        ticket.addresses = _addresses(tensors)
        ctx.call = call
        ctx.set_materialize_grads(call.fills_gradients)
        # The tensors are only borrowed, so autograd has to refuse them once they have changed.
        ctx.save_for_backward(torch.from_numpy(ticket), *tensors)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        number, *tensors = ctx.saved_tensors
        given = {i: g for i, g in enumerate(gradients) if g is not None and g.is_floating_point()}
        call, ticket = ctx.call, _tickets.get(int(number))
        function = call.replan(tuple(given))
        # The saved values are of no use to another plan, or once a weight has moved. They are gone
        # if a hook has kept only a copy of the number.
        if (
            function is call.function
            and ticket is not None
            and ticket.addresses == _addresses(tensors)
        ):
            paused = ticket.paused
        else:
            paused = call.forward(function, tensors)[1]
        capsules = function.backward(paused, list(map(_lend, given.values())), _host(call.device))
        taken = iter(_take([capsule for capsule in capsules if capsule is not None], call.device))
        found = [None if capsule is None else next(taken) for capsule in capsules]
        if torch.is_grad_enabled():
            return None, *_LastDerivative.apply(found, *tensors, *given.values())
        return None, *found


class _LastDerivative(torch.autograd.Function):
    """Ties gradients to what they depend on, so that a second derivative is no silent zero."""

    @staticmethod
    def forward(ctx: Any, gradients: list[Tensor | None], *sources: Tensor) -> Any:
        return tuple(gradients)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> NoReturn:
        raise UsageError("A lodrt module has no second derivative. Use PyTorch's layer for that.")


def _addresses(tensors: Sequence[Tensor]) -> list[int]:
    return list(map(Tensor.data_ptr, tensors))


def _lend(tensor: Tensor) -> object:
    """Autograd may hand on a sparse gradient, or zeros that have no memory."""
    if tensor.layout is not torch.strided or tensor.is_neg() or not tensor.data_ptr():
        tensor = tensor.to_dense()
        tensor = tensor.resolve_neg() if tensor.data_ptr() else torch.zeros_like(tensor)
    return to_dlpack(tensor.contiguous())


def _take(capsules: Sequence[object], device: torch.device) -> list[Tensor]:
    """On a GPU results move to PyTorch's memory, as `record_stream` protects no other."""
    ours = list(map(from_dlpack, capsules))
    if device.type != "cuda":
        return ours
    theirs = [tensor.clone() for tensor in ours]
    torch.cuda.current_stream(device).synchronize()  # Any thread may reuse ours from here on.
    return theirs


def _host(device: torch.device) -> _core.Host:
    if device.type == "cuda":
        return 1, 0, device.index, torch.cuda.current_stream(device).cuda_stream
    # GCC's OpenMP hangs in a forked child, where our own pool starts anew.
    return torch.get_num_threads(), _start_team() if os.getpid() == _PROCESS else 0, 0, 0


@functools.cache
def _start_team() -> int:
    """The address by which lodrt borrows PyTorch's threads, or 0 if they are not OpenMP's."""
    if not torch.backends.openmp.is_available():
        return 0
    # A look-up in a library also searches those that it loaded.
    start = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    return ctypes.cast(start, ctypes.c_void_p).value or 0
