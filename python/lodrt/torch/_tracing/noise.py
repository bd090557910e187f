"""Rules for dropout and for random numbers. lodrt draws only masks, so all are made of those."""

import math

import numpy as np

from lodrt import _dense as dense
from lodrt._dense import Tensor, apply
from lodrt._dense.tensor import Operand
from lodrt._operators.dense import neural
from lodrt.torch._tracing.arithmetic import detached
from lodrt.torch._tracing.rules import RefusalError, rule, rules

_BITS = 23  # With one more for the half that is added, a float32 holds them exactly.


def _mask(like: Tensor, chance: float) -> Tensor:
    if like.batch_axis is None:
        raise RefusalError(
            "draws once for the whole batch. To drop weights or add noise to them, do it in a "
            "parametrization, which runs once for each call"
        )
    ones = dense.expand_as(dense.constant(1, "float32"), like)
    if chance in (0, 1):
        return ones * chance > 0
    return dense.from_rows(neural.dropout(ones.full_rows(), 1 - chance), like.axes) > 0


def _uniform(like: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """Each binary digit is a mask. By default it is never 0 or 1, so its logarithm is finite."""
    values = dense.constant(0.5 ** np.arange(1, _BITS + 1), "float32")
    digits = _mask(dense.expand(dense.unsqueeze(like, [-1]), values.shape), 0.5)
    total = dense.reduce("sum", dense.where(digits, values, 0), [-1]) + 0.5 ** (_BITS + 1)
    return total if (low, high) == (0, 1) else total * (high - low) + low


def _exponential(like: Tensor, lambd: float = 1) -> Tensor:
    return apply("log", _uniform(like)) / -lambd


def _normal(like: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    """The method of Box and Muller."""
    radius = apply("sqrt", _exponential(like, 0.5))
    return radius * apply("cos", _uniform(like, 0, 2 * math.pi)) * std + mean


@rule("bernoulli", draws=True)
def _bernoulli(x: Tensor, p: Operand | None = None) -> Tensor:
    """Dropout on the CPU multiplies by this mask, and so does zoneout."""
    chances = x if p is None else p if isinstance(p, Tensor) else dense.constant(p)
    if chances.is_constant and not np.ptp(chances.cells):
        return _mask(x, float(chances.cells.item(0)))
    return dense.cast(_uniform(x), chances.dtype) < detached(chances)


@rule("native_dropout", draws=True)
def _dropout(x: Tensor, p: float, train: bool | None) -> list[Tensor]:
    keep = 1 if train is False else 1 - p
    mask = _mask(x, keep)
    return [x * (dense.cast(mask, x.dtype) / (keep or 1)), mask]


rules(
    {
        "rand_like uniform_": _uniform,
        "rand": lambda size: _uniform(dense.expand(dense.constant(0), size)),
        "randn_like normal_": _normal,
        "randn": lambda size: _normal(dense.expand(dense.constant(0), size)),
        "exponential_": _exponential,
    },
    draws=True,
)
