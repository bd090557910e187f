"""One call of a planned function, as a node of PyTorch's autograd graph."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.dlpack import from_dlpack, to_dlpack

from lodrt import _core


@dataclasses.dataclass
class Call:
    """The tensors of a call are its inputs, each with a layout or None, and then its state."""

    function: _core.Function
    device: torch.device
    layouts: Sequence[_core.Layout | None]
    forms: Sequence[int | _core.LoD] = ()  # Of each output: the input that it is like, or its LoD.

    def forward(self, tensors: Sequence[Tensor]) -> tuple[list[Tensor], _core.Paused]:
        lent = [to_dlpack(tensor.contiguous()) for tensor in tensors]
        outputs, self.forms, paused = self.function.forward(lent, self.layouts, _host(self.device))
        return list(map(from_dlpack, outputs)), paused

    def backward(self, paused: _core.Paused, gradients: Sequence[Tensor]) -> list[Tensor | None]:
        lent = [to_dlpack(g.contiguous()) for g in gradients if g.is_floating_point()]
        found = self.function.backward(paused, lent, _host(self.device))
        return [None if capsule is None else from_dlpack(capsule) for capsule in found]


class _Ticket(np.ndarray[Any, Any]):
    """One number, whose memory keeps the saved values alive.

    Autograd saves it as a tensor, and so frees those values when it frees its own: after the
    backward pass, unless the graph is retained, and at once under activation checkpointing.
    """

    paused: _core.Paused


_tickets: weakref.WeakValueDictionary[int, _Ticket] = weakref.WeakValueDictionary()
_ticket_numbers = itertools.count()


class Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        number = next(_ticket_numbers)
        ticket = _tickets[number] = np.array(number).view(_Ticket)
        outputs, ticket.paused = call.forward(tensors)
        ctx.call = call
        # The tensors are only borrowed, so autograd has to refuse them once they have changed.
        ctx.save_for_backward(torch.from_numpy(ticket), *tensors)
        return tuple(outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        number, *tensors = ctx.saved_tensors
        ticket = _tickets.get(int(number))
        # A hook that moves saved tensors elsewhere keeps only a copy of the number.
        paused = ctx.call.forward(tensors)[1] if ticket is None else ticket.paused
        return None, *ctx.call.backward(paused, gradients)


def _host(device: torch.device) -> _core.Host:
    if device.type == "cuda":
        return 1, 0, device.index, torch.cuda.current_stream(device).cuda_stream
    return torch.get_num_threads(), _start_team(), 0, 0


@functools.cache
def _start_team() -> int:
    """The address by which lodrt borrows PyTorch's threads, or 0 if they are not OpenMP's."""
    if not torch.backends.openmp.is_available():
        return 0
    # A look-up in a library also searches those that it loaded.
    start = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    return ctypes.cast(start, ctypes.c_void_p).value or 0
