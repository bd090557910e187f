"""What Python's operators and subscripts on a Variable append."""

import numbers
from typing import Any

from lodrt._arguments import wrong_type
from lodrt.fluid._coverage import NotCoveredError, not_covered
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._layer import Layer, ints
from lodrt.fluid.layers._math import scale
from lodrt.fluid.layers._tensors import cast, fill_constant

_END = 2**31 - 1


def binary(type: str, x: Variable | float, y: Variable | float) -> Variable:
    for operand in (x, y):
        if not isinstance(operand, Variable | numbers.Real):
            raise wrong_type(operand, "The other operand", "a Variable or a number")
    if not isinstance(x, Variable):
        assert isinstance(y, Variable)
        # The result takes its LoD from the left, so a number there gets the shape of y first.
        x = scale(y, 0, x)
    if not isinstance(y, Variable):
        y = fill_constant([1], x.dtype, y)
    elif y.dtype != x.dtype:
        y = cast(y, x.dtype)
    # As in Paddle, a value for each sample lines up with the batch, and not with the last dims.
    by_sample = y.shape[:1] == (-1,) and len(y.shape) < len(x.shape)
    return Layer(type).op(type, {"X": x, "Y": y}, axis=0 if by_sample else -1)


def subscript(x: Variable, index: Any) -> Variable:
    axes, starts, ends, dropped = [], [], [], []
    for axis, part in enumerate(index if isinstance(index, tuple) else (index,)):
        if isinstance(part, numbers.Integral):
            dropped.append(axis)
            part = slice(part, int(part) + 1 or None)
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise NotCoveredError(not_covered(f"The subscript {part!r}"))
        if part.start is not None or part.stop is not None:
            axes.append(axis)
            starts.append(part.start or 0)
            ends.append(_END if part.stop is None else part.stop)
    if not axes:
        return x
    lists = {"axes": axes, "starts": starts, "ends": ends}
    attrs = {key: ints(values, "A subscript") for key, values in lists.items()}
    # Fluid has no scalars, so one number keeps the shape [1].
    attrs["decrease_axis"] = dropped[: len(x.shape) - 1]
    return Layer("slice").op("slice", {"Input": x}, None, **attrs)
