"""Rules for dropout and for random numbers. lodrt draws only masks, so all are made of those."""

import math

import numpy as np

from lodrt import _dense as dense
from lodrt._dense import Tensor, apply
from lodrt._dense.tensor import Operand
from lodrt._operators.dense import neural
from lodrt.torch._tracing.arithmetic import detached
from lodrt.torch._tracing.rules import RefusalError, rule, rules

# With one more for the half that is added, a float32 holds so many binary digits exactly.
_DIGITS = 23
_ANGLE_DIGITS = 13  # An angle has no tail to resolve.


def _dropped(x: Tensor, rate: float) -> Tensor:
    if x.batch_axis is None:
        raise RefusalError(
            "draws once for the whole batch. To drop weights or add noise to them, do it in a "
            "parametrization, which runs once for each call"
        )
    return dense.from_rows(neural.dropout(x.full_rows(), rate), x.axes)


def _mask(like: Tensor, chance: float) -> Tensor:
    ones = dense.expand_as(dense.constant(1, "float32"), like)
    return (ones * chance if chance in (0, 1) else _dropped(ones, 1 - chance)) > 0


def _fraction(like: Tensor, digits: int = _DIGITS) -> Tensor:
    """Each binary digit is a mask. It is never 0 or 1, so its logarithm is finite."""
    halves = dense.constant(0.5 ** np.arange(2, digits + 2), "float32")  # Dropout doubles them.
    terms = dense.expand_as(dense.unsqueeze(halves, range(1, like.ndim + 1)), like)
    return dense.reduce("sum", _dropped(terms, 0.5), [0]) + 0.5 ** (digits + 1)


def _uniform(like: Tensor, low: float = 0, high: float = 1) -> Tensor:
    return _fraction(like) * (high - low) + low


def _exponential(like: Tensor, lambd: float = 1) -> Tensor:
    return apply("log", _fraction(like)) / -lambd


def _normal(like: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    """The method of Box and Muller, which makes two numbers from a radius and an angle."""
    size = like.shape[-1] if like.ndim else 1
    half = dense.narrow(like, -1, 0, size // 2) if isinstance(size, int) and size % 2 == 0 else like
    radius = apply("sqrt", _exponential(half, 0.5)) * std
    angle = _fraction(half, _ANGLE_DIGITS) * (2 * math.pi)
    functions = ["cos"] if half is like else ["cos", "sin"]
    return dense.concat([radius * apply(name, angle) for name in functions], -1) + mean


@rule("bernoulli", draws=True)
def _bernoulli(x: Tensor, p: Operand | None = None) -> Tensor:
    """Dropout on the CPU multiplies by this mask, and so does zoneout."""
    chances = x if p is None else p if isinstance(p, Tensor) else dense.constant(p)
    if chances.is_constant and not np.ptp(chances.cells):
        return _mask(x, float(chances.cells.item(0)))
    return dense.cast(_fraction(x), chances.dtype) < detached(chances)


@rule("native_dropout", draws=True)
def _dropout(x: Tensor, p: float, train: bool | None) -> list[Tensor]:
    keep = 1 if train is False else 1 - p
    mask = _mask(x, keep)
    return [x * (dense.cast(mask, x.dtype) / (keep or 1)), mask]


rules(
    {
        "bernoulli_": lambda x, p=0.5: _bernoulli(x, p),
        "rand_like uniform_": _uniform,
        "rand": lambda size: _uniform(dense.expand(dense.constant(0), size)),
        "randn_like normal_": _normal,
        "randn": lambda size: _normal(dense.expand(dense.constant(0), size)),
        "exponential_": _exponential,
    },
    draws=True,
)
