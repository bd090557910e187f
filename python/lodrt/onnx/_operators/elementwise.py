"""Arithmetic, comparisons and activations."""

import functools
import math
from collections.abc import Callable

import numpy as np

from lodrt import _dense as dense
from lodrt._dense import Tensor, UnsupportedError, apply, where
from lodrt.onnx._node import Node, Value, as_dtype, operator

_SAME_AS = {
    "Add": "add",
    "Sub": "sub",
    "Mul": "mul",
    "Neg": "neg",
    "Abs": "abs",
    "Sign": "sign",
    "Exp": "exp",
    "Log": "log",
    "Sqrt": "sqrt",
    "Sin": "sin",
    "Cos": "cos",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
    "Floor": "floor",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Equal": "equal",
    "And": "logical_and",
    "Or": "logical_or",
    "Xor": "logical_xor",
    "Not": "logical_not",
}


@operator(*_SAME_AS)
def _same(node: Node) -> Tensor:
    return apply(_SAME_AS[node.type], *node.tensors())


def clip(x: Tensor, low: Tensor | float | None, high: Tensor | float | None) -> Tensor:
    x = x if low is None else apply("maximum", x, low)
    return x if high is None else apply("minimum", x, high)


def _round(x: Tensor) -> Tensor:
    """To the nearest whole number, and from halfway to the even one."""
    low = apply("floor", x)
    is_odd = apply("equal", apply("remainder", low, 2), 1)
    goes_up = apply("logical_and", apply("equal", x - low, 0.5), is_odd)
    return where(apply("logical_or", x - low > 0.5, goes_up), low + 1, low)


def _atan(x: Tensor) -> Tensor:
    size = apply("abs", x)
    slope = apply("minimum", size, 1 / size)
    # The guess is within 0.005. Each step subtracts the tangent of the error, and so cubes that.
    angle = slope / (1 + 0.28 * slope * slope)
    for _ in range(2):
        sin, cos = apply("sin", angle), apply("cos", angle)
        angle = angle - (sin - slope * cos) / (cos + slope * sin)
    return apply("sign", x) * where(size > 1, math.pi / 2 - angle, angle)


def _asin(x: Tensor) -> Tensor:
    return _atan(x / apply("sqrt", (1 - x) * (1 + x)))


def _cosh(x: Tensor) -> Tensor:
    return (apply("exp", x) + apply("exp", -x)) / 2


def _log1p(x: Tensor) -> Tensor:
    """log(1 + x), corrected for what the sum rounds away."""
    total = 1 + x
    exact = apply("logical_or", apply("equal", total, 1), apply("equal", x, math.inf))
    return where(exact, x, apply("log", total) * (x / (total - 1)))


def _asinh(x: Tensor) -> Tensor:
    size = apply("abs", x)
    return apply("sign", x) * _log1p(
        size + size / (1 / size + apply("sqrt", 1 + 1 / (size * size)))
    )


def _hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return clip(x * alpha + beta, 0, 1)


# Each takes the node's inputs.
_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Greater": lambda a, b: apply("less", b, a),
    "GreaterOrEqual": lambda a, b: apply("less_equal", b, a),
    "Div": lambda a, b: a / b if a.dtype.kind == "f" else dense.truncated_divide(a, b),
    "Pow": dense.power,
    "Where": where,
    "PRelu": lambda x, a: (
        apply("leaky_relu", x, a) if x.dtype.kind == "f" else where(x < 0, x * a, x)
    ),
    "Relu": lambda x: apply("relu", x) if x.dtype.kind == "f" else clip(x, 0, None),
    "Reciprocal": lambda x: 1 / x,
    "Ceil": lambda x: -apply("floor", -x),
    "Round": _round,
    "Erf": lambda x: 2 * apply("normal_cdf", x * math.sqrt(2)) - 1,
    "Tan": lambda x: apply("sin", x) / apply("cos", x),
    "Atan": _atan,
    "Asin": _asin,
    "Acos": lambda x: 2 * _atan(apply("sqrt", (1 - x) / (1 + x))),
    "Cosh": _cosh,
    "Sinh": lambda x: _cosh(x) * apply("tanh", x),
    "Asinh": _asinh,
    "Acosh": lambda x: apply("log", x + apply("sqrt", x - 1) * apply("sqrt", x + 1)),
    "Atanh": lambda x: (_log1p(x) - _log1p(-x)) / 2,
    "Softsign": lambda x: x / (1 + apply("abs", x)),
    "Mish": lambda x: x * apply("tanh", apply("softplus", x)),
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5),
    "IsNaN": lambda x: apply("not_equal", x, x),
    "Sum": lambda *xs: functools.reduce(functools.partial(apply, "add"), xs),
    "Mean": lambda *xs: functools.reduce(functools.partial(apply, "add"), xs) / len(xs),
    "Max": lambda *xs: functools.reduce(functools.partial(apply, "maximum"), xs),
    "Min": lambda *xs: functools.reduce(functools.partial(apply, "minimum"), xs),
}

# Each takes the input, and then the attributes that are listed. Recurrent layers name these too.
ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "LeakyRelu": (lambda x, alpha: apply("leaky_relu", x, alpha), ("alpha",)),
    "Elu": (lambda x, alpha: apply("elu", x, alpha), ("alpha",)),
    "Celu": (lambda x, alpha: apply("elu", x / alpha, 1) * alpha, ("alpha",)),
    "Selu": (lambda x, alpha, gamma: apply("elu", x, alpha) * gamma, ("alpha", "gamma")),
    "ThresholdedRelu": (lambda x, alpha: where(x > alpha, x, 0), ("alpha",)),
    "HardSigmoid": (_hard_sigmoid, ("alpha", "beta")),
    "Swish": (lambda x, alpha: x * apply("sigmoid", x * alpha), ("alpha",)),
    "Shrink": (
        lambda x, bias, edge: where(x < -edge, x + bias, where(x > edge, x - bias, 0)),
        ("bias", "lambd"),
    ),
}


@operator(*_FORMULAS)
def _formula(node: Node) -> Tensor:
    return _FORMULAS[node.type](*node.tensors())


@operator(*ACTIVATIONS)
def _activation(node: Node) -> Tensor:
    function, names = ACTIVATIONS[node.type]
    return function(node[0], *map(node.attribute, names))


@operator("Gelu")
def _gelu(node: Node) -> Tensor:
    x = node[0]
    if node.attribute("approximate") == "none":
        return apply("gelu", x)
    return 0.5 * x * (1 + apply("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


@operator("Clip")
def _clip(node: Node) -> Tensor:
    x = node[0]
    return clip(x, node.operand("min", x.dtype), node.operand("max", x.dtype))


@operator("Mod")
def _mod(node: Node) -> Tensor:
    a, b = node.tensors()
    if not node.attribute("fmod"):
        return apply("remainder", a, b)
    if a.dtype.kind != "f":
        return a - dense.truncated_divide(a, b) * b
    return apply("remainder", apply("abs", a), apply("abs", b)) * apply("sign", a)


@operator("IsInf")
def _is_inf(node: Node) -> Tensor:
    ends = [
        math.inf if node.attribute("detect_positive") else math.nan,
        -math.inf if node.attribute("detect_negative") else math.nan,
    ]
    return apply("logical_or", *(apply("equal", node[0], end) for end in ends))


@operator("Cast", "CastLike")
def _cast(node: Node) -> Tensor:
    node.ignore("saturate", "round_mode")  # They are for 8-bit floats.
    dtype = as_dtype(node.attribute("to")) if node.type == "Cast" else node[1].dtype
    return dense.cast(node[0], dtype)


@operator("Identity")
def _identity(node: Node) -> Value:
    value = node.inputs[0]
    return node[0] if value is None else value


@operator("Dropout")
def _dropout(node: Node) -> tuple[Tensor, Tensor]:
    node.ignore("ratio", "seed")
    x, training = node[0], node.array("training_mode")
    if training is not None and training.any() and np.any(node.array("ratio") != 0):
        raise UnsupportedError("draws at random, as in training. Export the model in eval mode")
    return x, dense.expand(dense.constant(True, x.dtype if node.version < 10 else bool), x.shape)
