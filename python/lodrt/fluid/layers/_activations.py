"""Functions of each element."""

from typing import Protocol

from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._layer import apply


class _Plain(Protocol):
    def __call__(self, x: Variable, name: str | None = None) -> Variable: ...


def _plain(type: str, formula: str) -> _Plain:
    def layer(x: Variable, name: str | None = None) -> Variable:
        return apply(type, x, name)

    layer.__name__ = layer.__qualname__ = type
    layer.__doc__ = f"{formula}, for each element."
    return layer


abs = _plain("abs", "|x|")
ceil = _plain("ceil", "x rounded up")
cos = _plain("cos", "cos x")
exp = _plain("exp", "e to the power x")
floor = _plain("floor", "x rounded down")
gelu = _plain("gelu", "x times the normal distribution function of x")
log = _plain("log", "ln x")
logsigmoid = _plain("logsigmoid", "ln sigmoid(x)")
reciprocal = _plain("reciprocal", "1 / x")
relu = _plain("relu", "max(x, 0)")
round = _plain("round", "x rounded to the nearest integer")
rsqrt = _plain("rsqrt", "1 / sqrt(x)")
sigmoid = _plain("sigmoid", "1 / (1 + exp(-x))")
sin = _plain("sin", "sin x")
softplus = _plain("softplus", "ln(1 + exp(x))")
softsign = _plain("softsign", "x / (1 + |x|)")
sqrt = _plain("sqrt", "The square root of x")
square = _plain("square", "x * x")
tanh = _plain("tanh", "tanh x")
tanh_shrink = _plain("tanh_shrink", "x - tanh x")


def brelu(x: Variable, t_min: float = 0, t_max: float = 24, name: str | None = None) -> Variable:
    """clip(x, t_min, t_max)."""
    return apply("brelu", x, name, t_min=float(t_min), t_max=float(t_max))


def clip(x: Variable, min: float, max: float, name: str | None = None) -> Variable:
    """Each element, brought within `min` and `max`."""
    return apply("clip", x, name, min=float(min), max=float(max))


def elu(x: Variable, alpha: float = 1.0, name: str | None = None) -> Variable:
    """x from 0 upwards, and alpha * (exp(x) - 1) below."""
    return apply("elu", x, name, alpha=float(alpha))


def hard_sigmoid(
    x: Variable, slope: float = 0.2, offset: float = 0.5, name: str | None = None
) -> Variable:
    """clip(slope * x + offset, 0, 1)."""
    return apply("hard_sigmoid", x, name, slope=float(slope), offset=float(offset))


def hard_swish(
    x: Variable, threshold: float = 6, scale: float = 6, offset: float = 3, name: str | None = None
) -> Variable:
    """x * clip(x + offset, 0, threshold) / scale."""
    attrs = {"threshold": float(threshold), "scale": float(scale), "offset": float(offset)}
    return apply("hard_swish", x, name, **attrs)


def leaky_relu(x: Variable, alpha: float = 0.02, name: str | None = None) -> Variable:
    """x above 0, and alpha * x below."""
    return apply("leaky_relu", x, name, alpha=float(alpha))


def pow(x: Variable, factor: float = 1.0, name: str | None = None) -> Variable:
    """x to the power `factor`."""
    return apply("pow", x, name, factor=float(factor))


def relu6(x: Variable, threshold: float = 6.0, name: str | None = None) -> Variable:
    """clip(x, 0, threshold)."""
    return apply("relu6", x, name, threshold=float(threshold))


def soft_relu(x: Variable, threshold: float = 40.0, name: str | None = None) -> Variable:
    """ln(1 + exp(clip(x, -threshold, threshold)))."""
    return apply("soft_relu", x, name, threshold=float(threshold))


def stanh(
    x: Variable, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None
) -> Variable:
    """scale_b * tanh(scale_a * x)."""
    return apply("stanh", x, name, scale_a=float(scale_a), scale_b=float(scale_b))


def swish(x: Variable, beta: float = 1.0, name: str | None = None) -> Variable:
    """x * sigmoid(x). As in Paddle 1.8, on which old weights depend, `beta` has no effect."""
    return apply("swish", x, name)


def thresholded_relu(x: Variable, threshold: float = 1.0) -> Variable:
    """x above `threshold`, and otherwise 0."""
    return apply("thresholded_relu", x, None, threshold=float(threshold))
