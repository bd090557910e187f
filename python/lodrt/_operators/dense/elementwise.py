"""Functions of single elements. Two operands broadcast their row shapes, as in NumPy."""

import numpy as np
import numpy.typing as npt

from lodrt._data.arrays import as_dtype
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Operand, Variable, as_operands, as_variable, binary, emit


def abs(x: Variable) -> Variable:
    """The absolute value."""
    return emit("abs", x)


def sign(x: Variable) -> Variable:
    """-1, 0 or 1."""
    return emit("sign", x)


def floor(x: Variable) -> Variable:
    """The largest whole number that is not above x, in the dtype of x. Its gradient is 0."""
    return x if as_variable(x, "floor: x").dtype.kind == "i" else emit("floor", x)


def square(x: Variable) -> Variable:
    """x * x."""
    return as_variable(x, "square: x") * x


def sqrt(x: Variable) -> Variable:
    """The square root."""
    return emit("sqrt", x)


def exp(x: Variable) -> Variable:
    """e to the power x."""
    return emit("exp", x)


def log(x: Variable) -> Variable:
    """The natural logarithm."""
    return emit("log", x)


def sin(x: Variable) -> Variable:
    """The sine of an angle in radians."""
    return emit("sin", x)


def cos(x: Variable) -> Variable:
    """The cosine of an angle in radians."""
    return emit("cos", x)


def tanh(x: Variable) -> Variable:
    """The hyperbolic tangent."""
    return emit("tanh", x)


def sigmoid(x: Variable) -> Variable:
    """1 / (1 + exp(-x))."""
    return emit("sigmoid", x)


def relu(x: Variable) -> Variable:
    """x where it is positive, and 0 elsewhere."""
    return emit("relu", x)


def maximum(a: Operand, b: Operand) -> Variable:
    """The larger of each pair of elements."""
    return binary("maximum", a, b)


def minimum(a: Operand, b: Operand) -> Variable:
    """The smaller of each pair of elements."""
    return binary("minimum", a, b)


def clip(x: Variable, min: Operand | None = None, max: Operand | None = None) -> Variable:
    """x, raised to `min` and then lowered to `max`. Either may be left out.

    NaN stays NaN. An element that lies exactly on a bound keeps its gradient.

    >>> with lr.Program() as program:
    ...     y = lr.clip(lr.data("x"), -1, 1)
    >>> lr.Executor().run(program, {"x": [-np.inf, 0.5, 3, np.nan]}, [y])[0].tolist()
    [-1.0, 0.5, 1.0, nan]
    """
    as_variable(x, "clip: x")
    bounds = {"maximum": min, "minimum": max}
    given = {operator: bound for operator, bound in bounds.items() if bound is not None}
    _, *limits = as_operands("clip", [x, *given.values()])
    number = float | int | np.number
    if isinstance(min, number) and isinstance(max, number) and min > max:
        raise InvalidValueError(f"clip: min is {min}, which is above max, {max}.")
    for operator, limit in zip(given, limits, strict=True):
        x = emit(operator, x, limit)
    return x


def stop_gradient(x: Variable) -> Variable:
    """x, which gradients take for a constant.

    >>> with lr.Program() as program:
    ...     x = lr.data("x")
    ...     rounded = x + lr.stop_gradient(lr.floor(x) - x)
    ...     fetch = [rounded, *lr.gradients(rounded, [x])]
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [2.5]}, fetch)]
    [[2.0], [1.0]]
    """
    return emit("stop_gradient", x)


def cast(x: Variable, dtype: npt.DTypeLike) -> Variable:
    """Converts to another dtype. Arithmetic never does, so its operands must agree.

    A float becomes an integer by dropping its fraction. One out of range gives the nearest integer
    there is, and NaN gives 0. Any number but 0 is true. Gradients pass between the float dtypes.
    """
    name = as_dtype(dtype, "cast: dtype")
    return x if as_variable(x, "cast: x").dtype == name else emit("cast", x, dtype=name)
