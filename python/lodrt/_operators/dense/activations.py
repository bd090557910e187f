"""Activations beyond `tanh`, `sigmoid` and `relu`. None overflows, and NaN stays NaN."""

from lodrt._arguments import as_float, as_positive
from lodrt._graph.variable import Operand, Variable, as_floats, as_variable, binary, emit
from lodrt._operators.dense.elementwise import clip, maximum

# From here on, softsign rounds to 1 even in float64, and the square of this still fits float32.
_SOFTSIGN_LIMIT = 1e18


def leaky_relu(x: Variable, negative_slope: Operand = 0.01) -> Variable:
    """x where it is positive, and `negative_slope` * x elsewhere. The slope may be a parameter."""
    return binary("leaky_relu", as_variable(x, "leaky_relu: x"), negative_slope)


def elu(x: Variable, alpha: Operand = 1.0) -> Variable:
    """x where it is positive, and `alpha` * (exp(x) - 1) elsewhere."""
    return binary("elu", as_variable(x, "elu: x"), alpha)


def gelu(x: Variable) -> Variable:
    """x times the standard normal distribution function at x: the exact form, not that of tanh."""
    return emit("gelu", x)


def silu(x: Variable) -> Variable:
    """x * sigmoid(x), also known as swish."""
    return emit("silu", x)


def softplus(x: Variable) -> Variable:
    """log(1 + exp(x)).

    >>> with lr.Program() as program:
    ...     y = lr.softplus(lr.data("x"))
    >>> lr.Executor().run(program, {"x": [-1000, 1000]}, [y])[0].tolist()
    [0.0, 1000.0]
    """
    return emit("softplus", x)


def log_sigmoid(x: Variable) -> Variable:
    """The logarithm of `sigmoid`, which stays finite where that rounds to 0."""
    return -softplus(-as_floats(x, "log_sigmoid: x"))


def softsign(x: Variable) -> Variable:
    """x / (1 + |x|)."""
    x = clip(as_floats(x, "softsign: x"), -_SOFTSIGN_LIMIT, _SOFTSIGN_LIMIT)
    return x / (1 + abs(x))


def relu6(x: Variable) -> Variable:
    """`relu`, but never above 6."""
    return clip(emit("relu", as_floats(x, "relu6: x")), max=6)


def hard_sigmoid(x: Variable, *, slope: float = 0.2, offset: float = 0.5) -> Variable:
    """clip(`slope` * x + `offset`, 0, 1). PyTorch's has the slope 1/6."""
    scaled = as_floats(x, "hard_sigmoid: x") * as_positive(slope, "hard_sigmoid: slope")
    return clip(scaled + as_float(offset, "hard_sigmoid: offset"), 0, 1)


def hard_swish(x: Variable) -> Variable:
    """x * clip(x + 3, 0, 6) / 6."""
    return maximum(as_floats(x, "hard_swish: x"), -3) * (relu6(x + 3) / 6)
