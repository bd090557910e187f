"""Rules for functions of single elements, and for reductions.

Where a function has a kink, these have PyTorch's gradient there. States start at zero, so a cell
meets such points at its first step.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lodrt import _dense as dense
from lodrt._dense import Tensor, apply, where
from lodrt._dense.tensor import Operand
from lodrt.torch._tracing.rules import RefusalError, axis_size, rule, rules

Axes = int | Sequence[int] | None


def _named(function: str) -> Callable[..., Tensor]:
    return functools.partial(apply, function)


def _scaled(x: Tensor, factor: float) -> Tensor:
    """It also takes a number."""
    return x if factor == 1 else x * factor


def detached(x: Tensor) -> Tensor:
    return apply("stop_gradient", x) if x.dtype.kind == "f" else x


def _clamp(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    x = x if min is None else apply("maximum", x, min)
    return x if max is None else apply("minimum", x, max)


def _hardtanh(x: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    """Unlike `_clamp`, it has no gradient on a bound."""
    return apply("minimum", max_val, apply("maximum", min_val, x))


def _extreme(function: str, a: Tensor, b: Tensor) -> Tensor:
    """lodrt gives the gradient of a tie to the first operand, and PyTorch half to each."""
    if a.dtype.kind != "f":
        return apply(function, a, b)
    return apply(function, a, b) * 0.5 + apply(function, b, a) * 0.5


def _root(x: Tensor) -> Tensor:
    """A square root whose gradient at 0 is 0, as that of a norm is."""
    is_zero = apply("equal", x, 0)
    return where(is_zero, 0, apply("sqrt", where(is_zero, 1, x)))


def _expm1(x: Tensor) -> Tensor:
    """This form loses no digits near 0."""
    return apply("tanh", x * 0.5) * (apply("exp", x) + 1)


def _log1p(x: Tensor) -> Tensor:
    """Near 0, a step of Newton's method restores the digits that 1 + x loses."""
    y = apply("log", x + 1)
    return y - detached(where(apply("abs", x) < 0.5, (_expm1(y) - x) / (x + 1), 0))


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    y = _scaled(apply("softplus", _scaled(x, beta)), 1 / beta)
    # Above 20 the two sides agree in float32.
    return y if threshold >= 20 and x.dtype == "float32" else where(x * beta > threshold, x, y)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    y = apply("elu", _scaled(x, input_scale), alpha)
    return _scaled(y if input_scale == 1 else where(x > 0, x, y), scale)


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return apply("gelu", x)
    return x * apply("sigmoid", (x + x * x * x * 0.044715) * math.sqrt(8 / math.pi))


def _power(x: Operand, exponent: Operand) -> Tensor:
    return dense.power(x, exponent) if isinstance(x, Tensor) else apply("pow", x, exponent)


def _divide(a: Tensor, b: Operand, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return a / b
    if rounding_mode == "floor":
        return apply("floor_divide", a, b)
    if a.dtype.kind == "f":
        return _truncate(a / b)
    return dense.truncated_divide(a, b if isinstance(b, Tensor) else dense.constant(b, a.dtype))


def _floor(x: Tensor) -> Tensor:
    return apply("floor", x) if x.dtype.kind == "f" else x


def _truncate(x: Tensor) -> Tensor:
    return apply("sign", x) * _floor(apply("abs", x))


def _round(x: Tensor, decimals: int = 0) -> Tensor:
    """Halves go to the even neighbour."""
    x = _scaled(x, 10**decimals)
    low = _floor(x)
    is_up = where(apply("equal", x - low, 0.5), apply("remainder", low, 2), x - low) > 0.5
    return _scaled(low + dense.cast(is_up, x.dtype), 10**-decimals)


def _logit(x: Tensor, eps: float | None = None) -> Tensor:
    x = x if eps is None else _clamp(x, eps, 1 - eps)
    return apply("log", x / (1 - x))


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    return _logsumexp(dense.stack([dense.expand_as(a, b), dense.expand_as(b, a)], -1), -1)


_SAME_NAME = "mul neg abs sign exp log sqrt rsqrt sin cos tanh sigmoid relu silu remainder"
rules({name: _named(name) for name in _SAME_NAME.split()}, promotes=True)
rules(
    {
        "add": lambda a, b, alpha=1: a + _scaled(b, alpha),
        "sub": lambda a, b, alpha=1: a - _scaled(b, alpha),
        "rsub": lambda a, b, alpha=1: b - _scaled(a, alpha),
        "div": _divide,
        "floor_divide": _named("floor_divide"),
        "reciprocal": lambda x: 1 / x,
        "pow": _power,
        "addcmul": lambda x, a, b, value=1: x + _scaled(a, value) * b,
        "addcdiv": lambda x, a, b, value=1: x + _scaled(a, value) / b,
        "lerp": lambda start, end, weight: start + (end - start) * weight,
        "maximum": functools.partial(_extreme, "maximum"),
        "minimum": functools.partial(_extreme, "minimum"),
        "clamp clamp_min": _clamp,
        "clamp_max": lambda x, max: _clamp(x, None, max),
        "sgn": _named("sign"),
        "floor": _floor,
        "ceil": lambda x: -_floor(-x),
        "trunc": _truncate,
        "round": _round,
        "expm1": _expm1,
        "log1p": _log1p,
        "exp2": lambda x: apply("exp", x * math.log(2)),
        "log2": lambda x: apply("log", x) / math.log(2),
        "log10": lambda x: apply("log", x) / math.log(10),
        "logaddexp": _logaddexp,
        "logit": _logit,
        "hardshrink": lambda x, lambd=0.5: where(apply("less_equal", apply("abs", x), lambd), 0, x),
        "erf": lambda x: apply("normal_cdf", x * math.sqrt(2)) * 2 - 1,
        "tan": lambda x: apply("sin", x) / apply("cos", x),
        "sinh": lambda x: (_expm1(x) - _expm1(-x)) * 0.5,
        "cosh": lambda x: (apply("exp", x) + apply("exp", -x)) * 0.5,
        "softplus": _softplus,
        "log_sigmoid_forward": lambda x: [-apply("softplus", -x), x],
        "leaky_relu": lambda x, negative_slope=0.01: apply("leaky_relu", x, negative_slope),
        "_prelu_kernel": _named("leaky_relu"),
        "elu": _elu,
        "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
        "gelu": _gelu,
        "mish": lambda x: x * apply("tanh", apply("softplus", x)),
        "hardtanh": _hardtanh,
        "hardsigmoid": lambda x: _hardtanh(x + 3, 0, 6) / 6,
        "hardswish": lambda x: x * _hardtanh(x + 3, 0, 6) / 6,
        "softshrink": lambda x, lambd=0.5: x - _clamp(x, -lambd, lambd),
        "threshold": lambda x, limit, value: where(apply("less_equal", x, limit), value, x),
    },
    promotes=True,
)


def promoted(*operands: Operand) -> list[Tensor]:
    """In their common dtype, as PyTorch finds it: floats beat integers, and tensors numbers."""

    def rank(x: Operand) -> tuple[int, int, int]:
        if not isinstance(x, Tensor):
            return "bif".index(np.asarray(x).dtype.kind), 0, 0
        return "bif".index(x.dtype.kind.replace("u", "i")), 1 + (x.ndim > 0), x.dtype.itemsize

    lead = max(operands, key=rank)
    dtype = lead.dtype if isinstance(lead, Tensor) else ("bool", "int64", "float32")[rank(lead)[0]]
    return [dense.cast(x if isinstance(x, Tensor) else dense.constant(x), dtype) for x in operands]


def _logical(function: str) -> Callable[..., Tensor]:
    return lambda *xs: apply(function, *(dense.cast(x, bool) for x in promoted(*xs)))


def _bitwise(function: str) -> Callable[..., Tensor]:
    def on_bools(*xs: Tensor) -> Tensor:
        if any(x.dtype != bool for x in promoted(*xs)):
            raise RefusalError("works on the bits of integers. Use bools, or // and %")
        return _logical(function)(*xs)

    return on_bools


for _name in ("and", "or", "xor", "not"):
    rule(f"logical_{_name}")(_logical(f"logical_{_name}"))
    rule(f"bitwise_{_name}")(_bitwise(f"logical_{_name}"))
rules(
    {
        "lt": lambda a, b: apply("less", *promoted(a, b)),
        "le": lambda a, b: apply("less_equal", *promoted(a, b)),
        "gt": lambda a, b: apply("less", *promoted(b, a)),
        "ge": lambda a, b: apply("less_equal", *promoted(b, a)),
        "eq": lambda a, b: apply("equal", *promoted(a, b)),
        "ne": lambda a, b: apply("not_equal", *promoted(a, b)),
        "isnan": lambda x: apply("not_equal", x, x),
        "isinf": lambda x: apply("equal", *promoted(apply("abs", x), math.inf)),
        "where": lambda condition, a, b: where(condition, *promoted(a, b)),
        "masked_fill": lambda x, mask, value: where(mask, *promoted(value, x)),
    }
)


@rule("nan_to_num")
def _nan_to_num(
    x: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    most = float(np.finfo(x.dtype).max)
    x = where(apply("equal", x, x), x, nan or 0)
    x = where(x > most, most if posinf is None else posinf, x)
    return where(x < -most, -most if neginf is None else neginf, x)


def _axes(x: Tensor, dim: Axes) -> Sequence[int]:
    """No axes means all of them."""
    return [dim] if isinstance(dim, int) else dim or range(x.ndim)


def _reduce(kind: str, x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    return dense.reduce(kind, x, _axes(x, dim), keepdim)


def _logsumexp(x: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    most = float(np.finfo(x.dtype).max)
    shift = detached(_clamp(_reduce("max", x, dim, True), -most, most))
    y = apply("log", _reduce("sum", apply("exp", x - shift), dim, True)) + shift
    return y if keepdim else dense.squeeze(y, _axes(x, dim))


@rule("_safe_softmax", promotes=True)
def _safe_softmax(x: Tensor, dim: int, dtype: object = None) -> Tensor:
    """Attention gives zeros where everything is masked."""
    is_masked = apply("equal", _reduce("max", x, dim, True), -math.inf)
    return where(is_masked, 0, dense.softmax(where(is_masked, 0, x), [dim]))


def _variance(
    x: Tensor, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> Tensor:
    centred = x - _reduce("mean", x, dim, True)
    count = math.prod(x.cells.shape[axis] for axis in _axes(x, dim))
    freedom = count - (1 if correction is None else correction)
    return _reduce("sum", centred * centred, dim, keepdim) / max(freedom, 0)


def _norm(x: Tensor, ord: float = 2, dim: Axes = None, keepdim: bool = False) -> Tensor:
    if ord == 2:
        return _root(_reduce("sum", x * x, dim, keepdim))
    kinds = {1: "sum", math.inf: "max", -math.inf: "min"}
    if ord not in kinds:
        raise RefusalError(f"takes a norm of order {ord}. Write it with abs, pow and sum")
    return _reduce(kinds[ord], apply("abs", x), dim, keepdim)


@rule("cumprod", promotes=True)
def _cumprod(x: Tensor, dim: int) -> Tensor:
    """Each round doubles the number of factors that an element has."""
    reach = 1
    while reach < axis_size(x, dim):
        ends = dense.narrow(x, dim, reach, None) * dense.narrow(x, dim, 0, -reach)
        x, reach = dense.concat([dense.narrow(x, dim, 0, reach), ends], dim), 2 * reach
    return x


def _position(smallest: bool, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is None:
        return dense.squeeze(dense.argmax(dense.reshape(x, [-1]), 0, smallest), [0])
    position = dense.argmax(x, dim, smallest)
    return position if keepdim else dense.squeeze(position, [dim])


def _best(kind: str, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """With an axis it has positions too, and all of the gradient goes to the first of equals."""
    if dim is None:
        return _reduce(kind, x)
    return [
        y if keepdim else dense.squeeze(y, [dim]) for y in dense.top_k(x, 1, dim, kind == "min")
    ]


rules(
    {
        **{kind: functools.partial(_reduce, kind) for kind in ("sum", "mean", "prod")},
        "amax any": functools.partial(_reduce, "max"),
        "amin all": functools.partial(_reduce, "min"),
        "logsumexp": _logsumexp,
        "var": _variance,
        "std": lambda *args, **options: _root(_variance(*args, **options)),
        "var_mean": lambda x, dim=None, correction=None, keepdim=False: [
            _variance(x, dim, correction, keepdim),
            _reduce("mean", x, dim, keepdim),
        ],
        "linalg_vector_norm": _norm,
        "cumsum": dense.cumsum,
        "_softmax": lambda x, dim, half_to_float: dense.softmax(x, [dim]),
        "_log_softmax": lambda x, dim, half_to_float: dense.softmax(x, [dim], log=True),
    },
    promotes=True,
)
rules(
    {
        "max": functools.partial(_best, "max"),
        "min": functools.partial(_best, "min"),
        "argmax": functools.partial(_position, False),
        "argmin": functools.partial(_position, True),
        "topk": lambda x, k, dim=-1, largest=True, sorted=True: dense.top_k(x, k, dim, not largest),
        "sort": lambda x, dim=-1, descending=False, stable=None: dense.top_k(
            x, x.cells.shape[dim], dim, not descending
        ),
    }
)
