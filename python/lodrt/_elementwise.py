"""Functions of single elements. Two operands broadcast their row shapes, as in NumPy."""

import numpy.typing as npt

from lodrt._arrays import as_dtype
from lodrt._variable import Operand, Variable, as_variable, binary, emit


def abs(x: Variable) -> Variable:
    """The absolute value."""
    return emit("abs", x)


def sign(x: Variable) -> Variable:
    """-1, 0 or 1."""
    return emit("sign", x)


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


def cast(x: Variable, dtype: npt.DTypeLike) -> Variable:
    """Converts to another dtype. No other function does, so operands must agree."""
    name = as_dtype(dtype, "cast: dtype")
    return x if as_variable(x, "cast: x").dtype == name else emit("cast", x, dtype=name)
