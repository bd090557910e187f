"""The `fill` of a sequence function: what stands where a sequence has no entry."""

from collections.abc import Sequence
from typing import TypeAlias

from lodrt._errors import InvalidValueError
from lodrt._graph.variable import (
    Operand,
    Variable,
    broadcast_to,
    constant,
    emit,
    program_for,
    symbol_id,
    vocabulary_of,
)

Fill: TypeAlias = Operand | str | None


def fill_rows(function: str, x: Variable, fill: Fill, shape: Sequence[int], level: int) -> Variable:
    """`fill` as one row of `shape` for each sequence of `level`, unless it has rows of its own."""
    what = f"{function}: fill"
    if isinstance(fill, str):
        fill = symbol_id(fill, vocabulary_of(x), what)
    if not isinstance(fill, Variable):
        fill = constant(program_for(x), fill, x._type.dtype, what)
    sizes = zip(reversed(fill.shape), reversed(shape), strict=False)
    if len(fill.shape) > len(shape) or any(size not in (1, wanted) for size, wanted in sizes):
        raise InvalidValueError(
            f"{what} has the shape {fill.shape}, which does not broadcast to {tuple(shape)}."
        )
    fill = broadcast_to(fill, shape)
    if fill._type.has_rows:
        return fill
    return emit("broadcast_rows", fill, emit("sequence_lengths", x, level=level))
