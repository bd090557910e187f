"""Constant values with the rows, the LoD and the row shape of a variable."""

import numpy.typing as npt

from lodrt._data.arrays import Array, as_dtype
from lodrt._graph.variable import Variable, as_variable, broadcast_to, constant, emit, program_for


def full_like(
    x: Variable, fill_value: float | Array, dtype: npt.DTypeLike | None = None
) -> Variable:
    """`fill_value` in the place of every element of x, in `dtype` or else in that of x.

    >>> with lr.Program() as program:
    ...     y = lr.full_like(lr.data("x", lod_level=1), 7, "int64")
    >>> lr.Executor().run(program, {"x": [[0.5, np.nan], []]}, [y])[0].tolist()
    [[7, 7], []]
    """
    return _fill("full_like", x, fill_value, dtype)


def zeros_like(x: Variable, dtype: npt.DTypeLike | None = None) -> Variable:
    """`full_like` with 0."""
    return _fill("zeros_like", x, 0, dtype)


def ones_like(x: Variable, dtype: npt.DTypeLike | None = None) -> Variable:
    """`full_like` with 1."""
    return _fill("ones_like", x, 1, dtype)


def _fill(function: str, x: Variable, value: object, dtype: npt.DTypeLike | None) -> Variable:
    as_variable(x, f"{function}: x")
    name = as_dtype(x.dtype if dtype is None else dtype, f"{function}: dtype")
    row = broadcast_to(constant(program_for(x), value, name, f"{function}: fill_value"), x.shape)
    return emit("broadcast_rows", row, x) if x._type.has_rows else row
