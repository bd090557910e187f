"""PyTorch's ways to hold sequences, as the rows of one tensor and their layout."""

import dataclasses
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_sequence

from lodrt import _core
from lodrt._arguments import as_bool, as_instance, wrong_type
from lodrt._errors import InvalidValueError


@dataclasses.dataclass(frozen=True, eq=False)
class Padded:
    """Padded sequences with their lengths, which may be 0 and in any order.

    `data` has the shape (sequences, steps, ...) with `batch_first`, and (steps, sequences, ...)
    without. Padding is never read. In a result it is zeros, and `lengths` is a tensor.
    """

    data: Tensor
    lengths: Tensor | Sequence[int]
    batch_first: bool = dataclasses.field(kw_only=True)

    def to(self, *args: Any, **kwargs: Any) -> "Padded":
        """The same sequences with `data.to(...)`, as `PackedSequence.to` gives them."""
        return dataclasses.replace(self, data=self.data.to(*args, **kwargs))


class Argument:
    """A plain tensor, which has a row for each sample. Each subclass is a form of sequences."""

    layout: _core.Layout | None = None

    def __init__(self, rows: Tensor) -> None:
        self.rows = rows

    @property
    def samples(self) -> int:
        return self.rows.shape[0] if self.layout is None else self.layout.samples

    @property
    def kind(self) -> Hashable:
        """All that a trace knows of it."""
        return self.rows.dtype, self.rows.shape[1:], self.layout is None

    def wrap(self, rows: Tensor) -> Any:
        """A result that has this argument's layout."""
        return rows

    def arrange(self, rows: Tensor, lengths: list[int]) -> Any:
        """A result with other lengths, whose rows are in order, in this argument's form."""
        offsets = torch.tensor([0, *itertools.accumulate(lengths)], device=rows.device)
        return _jagged(rows, offsets, None, lengths)


class _Jagged(Argument):
    def __init__(self, value: Any) -> None:
        super().__init__(value.values())
        # PyTorch knows by these very tensors that a result has its input's shape.
        self._offsets, self._lengths = value.offsets(), value.lengths()
        starts = self._offsets.tolist()
        self._sizes = (self._offsets.diff() if self._lengths is None else self._lengths).tolist()
        self.layout = _core.Layout.spaced(self.rows.shape[0], self._sizes, starts, 1)

    def wrap(self, rows: Tensor) -> Tensor:
        return _jagged(rows, self._offsets, self._lengths, self._sizes)


def _jagged(rows: Tensor, offsets: Tensor, lengths: Tensor | None, sizes: list[int]) -> Tensor:
    # Without the longest length, PyTorch would pad each sequence to the sum of all.
    longest = max(sizes, default=0)
    return torch.nested.nested_tensor_from_jagged(rows, offsets, lengths, max_seqlen=longest)


class _Packed(Argument):
    def __init__(self, value: PackedSequence) -> None:
        super().__init__(value.data)
        self._structure = value[1:]
        ranks = [] if value.unsorted_indices is None else value.unsorted_indices.tolist()
        self.layout = _core.Layout.packed(self.rows.shape[0], value.batch_sizes.tolist(), ranks)

    def wrap(self, rows: Tensor) -> PackedSequence:
        return PackedSequence(rows, *self._structure)

    def arrange(self, rows: Tensor, lengths: list[int]) -> PackedSequence:
        if 0 in lengths:
            raise InvalidValueError(
                f"Sequence {lengths.index(0)} of a result is empty, which a PackedSequence cannot "
                "hold. Pass a jagged nested tensor or lodrt.torch.Padded instead."
            )
        # pack_sequence would put the lengths on the default device, where packing refuses them.
        padded = pad_sequence(rows.split(lengths))
        return pack_padded_sequence(padded, _on_host(lengths), enforce_sorted=False)


class _Padded(Argument):
    def __init__(self, value: Padded, what: str) -> None:
        data = as_instance(value.data, Tensor, f"{what}: the padded data")
        self._batch_first = as_bool(value.batch_first, f"{what}: batch_first")
        self._lengths = _as_lengths(value, what)
        self._axes = data.shape[:2]
        super().__init__(data.flatten(0, 1))
        gap, stride = (self._axes[1], 1) if self._batch_first else (1, self._axes[1])
        starts = [i * gap for i in range(len(self._lengths))]
        self.layout = _core.Layout.spaced(self.rows.shape[0], self._lengths, starts, stride)

    def wrap(self, rows: Tensor) -> Padded:
        return self._with(rows.view(*self._axes, *rows.shape[1:]), self._lengths)

    def arrange(self, rows: Tensor, lengths: list[int]) -> Padded:
        data = (
            pad_sequence(rows.split(lengths), self._batch_first)
            if lengths
            else rows[:, None][:, :0]
        )
        return self._with(data, lengths)

    def _with(self, data: Tensor, lengths: list[int]) -> Padded:
        return Padded(data, _on_host(lengths), batch_first=self._batch_first)


def _on_host(lengths: list[int]) -> Tensor:
    return torch.tensor(lengths, dtype=torch.int64, device="cpu")


def _as_lengths(value: Padded, what: str) -> list[int]:
    given, shape = value.lengths, tuple(value.data.shape)
    lengths = given.numpy(force=True) if isinstance(given, Tensor) else np.asarray(given)
    if lengths.ndim != 1 or (lengths.size and lengths.dtype.kind not in "iu"):
        raise wrong_type(given, f"{what}: lengths", "a list or a vector of integers")
    if len(shape) < 2 or shape[0 if value.batch_first else 1] != len(lengths):
        axes = "sequences, steps" if value.batch_first else "steps, sequences"
        raise InvalidValueError(
            f"{what} has {len(lengths)} lengths and data of shape {shape}. With "
            f"batch_first={value.batch_first}, the shape must be ({axes}, ...)."
        )
    numbers: list[int] = lengths.tolist()
    steps = shape[1 if value.batch_first else 0]
    for i, length in enumerate(numbers):
        if not 0 <= length <= steps:
            raise InvalidValueError(
                f"{what}: lengths[{i}] is {length}, but must be from 0 to the data's {steps} steps."
            )
    return numbers


def as_argument(value: object, what: str) -> Argument:
    argument = _in_its_form(value, what)
    rows = argument.rows
    # Under autocast, the layer before hands on half precision, and we go on in float32.
    if rows.dtype in (torch.float16, torch.bfloat16) and torch.is_autocast_enabled(
        rows.device.type
    ):
        argument.rows = rows.float()
    return argument


def _in_its_form(value: object, what: str) -> Argument:
    if isinstance(value, PackedSequence):
        return _Packed(value)
    if isinstance(value, Padded):
        return _Padded(value, what)
    if not isinstance(value, Tensor):
        raise wrong_type(value, what, "a tensor, a PackedSequence or a lodrt.torch.Padded")
    if value.is_nested:
        if value.layout is not torch.jagged or isinstance(value.shape[1], int):
            raise InvalidValueError(
                f"{what} is a nested tensor, so it needs layout=torch.jagged, and its ragged axis "
                "must be axis 1."
            )
        return _Jagged(value)
    if value.ndim == 0 or value.layout is not torch.strided:
        raise InvalidValueError(
            f"{what} must be a dense tensor whose first axis is the batch. For a number that all "
            "samples share, use tensor.expand(batch_size)."
        )
    return Argument(value)
