"""Fluid's tensor, whose values and LoD are set one after the other, and ways to make one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from lodrt._arguments import as_list
from lodrt._data import tensor as _tensor
from lodrt._data.arrays import Array, as_numbers, convert
from lodrt._errors import Error, InvalidValueError
from lodrt.fluid._coverage import Partial
from lodrt.fluid._errors import MismatchError, WrongKindError, widening
from lodrt.fluid._places import Place
from lodrt.fluid._program import Program, as_program
from lodrt.fluid._types import dtype_name
from lodrt.fluid._variable import Variable


class LoDTensor(Partial):
    """An array with a LoD. A run checks that they fit. `numpy.array(t)` gives the values.

    >>> t = LoDTensor()
    >>> t.set(np.arange(3), fluid.CPUPlace())
    >>> t.set_recursive_sequence_lengths([[2, 0, 1]])
    >>> t.lod(), np.array(t)
    ([[0, 2, 2, 3]], array([0, 1, 2]))
    """

    def __init__(self) -> None:
        self._values: Array = np.zeros(0, np.float32)
        self._lod: list[list[int]] = []

    def set(self, array: npt.ArrayLike, place: Place | None = None) -> None:
        """Takes a copy of `array`."""
        self._values = as_numbers(array, "LoDTensor.set: array").copy()

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Sets the LoD from offsets, whose levels must fit each other."""
        levels = [[int(offset) for offset in level] for level in lod]
        if levels:
            # Rows without elements take no memory, however many the last level claims.
            rows = np.empty((min(max([0, *levels[-1]]), 2**60), 0), np.float32)
            _tensor.LoDTensor(rows, offsets=levels)
        self._lod = levels

    def set_recursive_sequence_lengths(self, lengths: Sequence[Sequence[int]]) -> None:
        """Sets the LoD from lengths."""
        self.set_lod([[0, *itertools.accumulate(level)] for level in lengths])

    def lod(self) -> list[list[int]]:
        """The LoD as offsets."""
        return [list(level) for level in self._offsets()]

    def recursive_sequence_lengths(self) -> list[list[int]]:
        """The LoD as lengths."""
        return [
            [end - start for start, end in itertools.pairwise(level)] for level in self._offsets()
        ]

    def has_valid_recursive_sequence_lengths(self) -> bool:
        """Whether the LoD fits the values."""
        try:
            _tensor.LoDTensor(self._read(), offsets=self._offsets())
        except Error:
            return False
        return True

    def shape(self) -> list[int]:
        """The shape of the values."""
        return list(self._read().shape)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._read(), dtype)

    def __repr__(self) -> str:
        return f"LoDTensor({self._read()!r}, lod={self._offsets()})"

    def _read(self) -> Array:
        return self._values

    def _offsets(self) -> list[list[int]]:
        return self._lod


class LoDTensorArray(list[LoDTensor]):
    """The value of a tensor array: a list of LoDTensors."""


class LoDRankTable(Partial):
    """The value of a rank table."""

    def __init__(self, items: list[tuple[int, int]]) -> None:
        self._items = items

    def items(self) -> list[tuple[int, int]]:
        """The index and the length of each sequence, longest first."""
        return list(self._items)


def wrap(values: Array, offsets: list[list[int]]) -> LoDTensor:
    tensor = LoDTensor()
    tensor._values, tensor._lod = values, offsets
    return tensor


def create_lod_tensor(
    data: Array | LoDTensor | list[Sequence[Any]],
    recursive_seq_lens: Sequence[Sequence[int]],
    place: Place | None = None,
) -> LoDTensor:
    """A copy of an array with these lengths. A list of sequences of numbers becomes [N, 1].

    >>> create_lod_tensor([[7, 8], [], [9]], [[2, 0, 1]], fluid.CPUPlace()).shape()
    [3, 1]
    """
    if isinstance(data, list):
        lengths = [len(sequence) for sequence in data]
        if [lengths] != [list(level) for level in recursive_seq_lens[-1:]]:
            raise MismatchError(
                f"create_lod_tensor: the sequences have the lengths {lengths}, but "
                f"recursive_seq_lens is {recursive_seq_lens}."
            )
        rows = [row for sequence in data for row in sequence]
        values = as_numbers(rows or np.zeros(0, np.int64), "create_lod_tensor: data")[..., None]
    else:
        values = np.array(data)
    with widening(InvalidValueError, MismatchError):
        return wrap(values, _tensor.LoDTensor(values, lengths=recursive_seq_lens).offsets)


def create_random_int_lodtensor(
    recursive_seq_lens: Sequence[Sequence[int]],
    base_shape: Sequence[int],
    place: Place | None,
    low: int,
    high: int,
) -> LoDTensor:
    """Rows of `base_shape` with int64s from `low` to `high` inclusive, from `numpy.random`."""
    shape = (sum(recursive_seq_lens[-1]), *base_shape)
    values = np.random.randint(low, high + 1, shape, np.int64)
    return create_lod_tensor(values, recursive_seq_lens, place)


class DataFeeder(Partial):
    """Turns a list of samples, each with one field for each input of `feed_list`, into a feed."""

    def __init__(
        self,
        feed_list: Sequence[Variable | str],
        place: Place | None = None,
        program: Program | None = None,
    ) -> None:
        block = as_program(program, "DataFeeder: program").global_block()
        items = as_list(feed_list, "DataFeeder: feed_list", "a list of Variables")
        if not all(isinstance(item, Variable | str) for item in items):
            raise WrongKindError(f"DataFeeder: feed_list is {items}. Give Variables or names.")
        self._inputs = [item if isinstance(item, Variable) else block.var(item) for item in items]

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, LoDTensor]:
        """The feed for `Executor.run`. A field is nested once for each level of its input."""
        samples = list(iterable)
        for i, sample in enumerate(samples):
            if len(sample) != len(self._inputs):
                raise MismatchError(
                    f"DataFeeder.feed: sample {i} has {len(sample)} fields, but the inputs are "
                    f"{[variable.name for variable in self._inputs]}."
                )
        return {
            variable.name: _pack(variable, [sample[field] for sample in samples])
            for field, variable in enumerate(self._inputs)
        }


def _pack(variable: Variable, entries: list[Any]) -> LoDTensor:
    what = f'DataFeeder.feed: "{variable.name}"'
    offsets = []
    for _ in range(variable.lod_level):
        entries = [as_list(entry, what, "a sequence in each sample") for entry in entries]
        offsets.append([0, *itertools.accumulate(map(len, entries))])
        entries = [item for entry in entries for item in entry]
    values = convert(entries, dtype_name(variable.dtype), what)
    row_shape = variable.shape[1:]
    # Samples often leave out an axis of 1, or hold a row flat.
    if -1 not in row_shape and values.size == len(entries) * math.prod(row_shape):
        values = values.reshape(len(entries), *row_shape)
    elif values.ndim != len(variable.shape) and variable.shape.count(-1) < 2:
        try:
            values = values.reshape(variable.shape)
        except ValueError:
            raise InvalidValueError(
                f"{what} was declared as {list(variable.shape)}, but its samples make an array of "
                f"shape {list(values.shape)}."
            ) from None
    return wrap(values, offsets)
