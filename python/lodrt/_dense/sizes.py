"""Sizes that are only known when the program runs, and arithmetic on them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from lodrt._dense.scope import UnsupportedError, aligned, check_size, current_scope, spread
from lodrt._graph.variable import Variable, emit
from lodrt._operators.sequence.sequences import sequence_lengths

_serials = itertools.count()


class Size:
    """An integer for each sample, between `least` and `most`.

    Arithmetic gives the same object for the same result, so `is` compares sizes: `time * 4 // 4`
    and `time + 2 - 2` are `time`. Sizes that are not the same object may still be equal.

    Attributes:
        like: A variable whose sequences have this length, if there is one.
        counters: Variables that number the steps of those sequences.
        coefficient, symbols: It is the product of these. Most sizes are their own symbol.
        base, offset: It is the sum of these.
        quotients: `(self + rest) // divisor`, by (divisor, rest).
    """

    def __init__(
        self,
        name: str,
        compute: Callable[[], Variable] | None,
        least: float = -math.inf,
        most: float = math.inf,
    ) -> None:
        self.name, self.least, self.most = name, least, most
        self.is_batch = False
        self.like: Variable | None = None
        self.counters: set[Variable] = set()
        self.coefficient = 1
        self.symbols: tuple[Size, ...] = (self,)
        self.base, self.offset = self, 0
        self.quotients: dict[tuple[int, int], Dim] = {}
        self._compute = compute
        self._serial = next(_serials)
        self._derived: dict[object, Size] = {}

    def __repr__(self) -> str:
        return self.name

    def variable(self) -> Variable:
        """Its value, as one int64 for each sample."""
        if self._compute is None:
            raise UnsupportedError(f"computes with the size of the {self} axis")
        return self._compute()

    def __add__(self, other: Dim) -> Dim:
        if isinstance(other, Size):
            return _sum(self, other, 1)
        offset = self.offset + int(other)
        if offset == 0:
            return self.base
        least, most = self.base.least + offset, self.base.most + offset
        result = _derive("add", "+", self.base, offset, least, most)
        result.base, result.offset = self.base, offset
        return result

    __radd__ = __add__

    def __sub__(self, other: Dim) -> Dim:
        return _sum(self, other, -1) if isinstance(other, Size) else self + -int(other)

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __neg__(self) -> Dim:
        return self * -1

    def __mul__(self, other: Dim) -> Dim:
        coefficient, symbols = _factors(other)
        return _product(self.coefficient * coefficient, (*self.symbols, *symbols))

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return remainder(self, other)

    def __rmod__(self, other: int) -> Dim:
        return remainder(other, self)


Dim: TypeAlias = int | Size


def batch_size() -> Size:
    """The number of samples. No sample's result may depend on it."""
    size = Size("batch", None, least=1)
    size.is_batch = True
    return size


def length_of(sequences: Variable, least: float = 1) -> Size:
    """The length of each sample's sequence. Dense tensors are taken to have at least one step."""
    size = Size("time", lambda: sequence_lengths(sequences), least)
    size.like = sequences
    return size


def sequences_of(length: Size) -> Variable:
    """Sequences of that length, or empty ones where it is negative. They are made if need be."""
    if length.like is None:
        if not current_scope().makes_sequences:
            raise UnsupportedError(f"makes an axis whose length is {length}")
        check_size([int(max(length.least, 0))])
        steps = as_variable(maximum(length, 0))
        length.like = emit("sequence_range", spread(steps, current_scope().samples()))
    return length.like


def bounds(size: Dim) -> tuple[float, float]:
    return (size.least, size.most) if isinstance(size, Size) else (size, size)


def as_variable(size: Dim) -> Variable:
    return size.variable() if isinstance(size, Size) else current_scope().store(np.array(size))


def product(sizes: Sequence[Dim]) -> Dim:
    result: Dim = 1
    for size in sizes:
        result = result * size
    return result


def quotient(a: Dim, b: Dim) -> Dim | None:
    """a / b, if that is sure to be whole."""
    (top, symbols), (bottom, divisors) = _factors(a), _factors(b)
    left = list(symbols)
    for divisor in divisors:
        if divisor not in left:
            return None
        left.remove(divisor)
    return _product(top // bottom, left) if bottom and top % bottom == 0 else None


def floor_divide(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b else 0
    if (exact := quotient(a, b)) is not None:
        return exact
    if isinstance(a, int) or isinstance(b, Size) or b <= 0:
        least = 0 if bounds(a)[0] >= 0 and bounds(b)[0] > 0 else -math.inf
        return _derive("floor_divide", "//", a, b, least, math.inf)
    # Exporters spell one length in several ways, as (time + 1) // 2 and (time - 1) // 2 + 1.
    whole, rest = divmod(a.offset, b)
    if (b, rest) not in a.base.quotients:
        least, most = (end if math.isinf(end) else end // b for end in bounds(a))
        a.base.quotients[b, rest] = _derive("floor_divide", "//", a, b, least, most) - whole
    return a.base.quotients[b, rest] + whole


def remainder(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a % b if b else 0
    if quotient(a, b) is not None:
        return 0
    low, high = bounds(b)
    return _derive("remainder", "%", a, b, min(low + 1, 0), max(high - 1, 0))


def maximum(a: Dim, b: Dim) -> Dim:
    if (known := is_less(a, b, or_equal=True)) is not None:
        return b if known else a
    if is_less(b, a, or_equal=True):
        return a
    return _derive("maximum", "max", a, b, *map(max, bounds(a), bounds(b)))


def minimum(a: Dim, b: Dim) -> Dim:
    if (known := is_less(a, b, or_equal=True)) is not None:
        return a if known else b
    if is_less(b, a, or_equal=True):
        return b
    return _derive("minimum", "min", a, b, *map(min, bounds(a), bounds(b)))


def is_less(a: Dim, b: Dim, or_equal: bool = False) -> bool | None:
    """None if it depends on the sample."""
    least, most = bounds(b - a + int(or_equal))
    return True if least > 0 else False if most <= 0 else None


def is_equal(a: Dim, b: Dim) -> bool | None:
    least, most = bounds(b - a)
    return True if least == most == 0 else False if least > 0 or most < 0 else None


def _factors(size: Dim) -> tuple[int, tuple[Size, ...]]:
    return (size.coefficient, size.symbols) if isinstance(size, Size) else (int(size), ())


def _sum(a: Size, b: Size, sign: int) -> Dim:
    if a.base.symbols == b.base.symbols:
        coefficient = a.base.coefficient + sign * b.base.coefficient
        return _product(coefficient, a.base.symbols) + (a.offset + sign * b.offset)
    if sign > 0:
        return _derive("add", "+", a, b, a.least + b.least, a.most + b.most)
    return _derive("sub", "-", a, b, a.least - b.most, a.most - b.least)


def _product(coefficient: int, symbols: Sequence[Size]) -> Dim:
    if coefficient == 0 or not symbols:
        return coefficient
    *others, last = ordered = sorted(symbols, key=lambda symbol: symbol._serial)
    if coefficient == 1 and not others:
        return last
    rest = _product(coefficient, others)
    ends = [x * y if x and y else 0 for x in bounds(rest) for y in bounds(last)]
    result = _derive("mul", "*", rest, last, min(ends), max(ends))
    result.coefficient, result.symbols = coefficient, tuple(ordered)
    return result


def _derive(operator: str, sign: str, a: Dim, b: Dim, least: float, most: float) -> Size:
    owner = a if isinstance(a, Size) else b
    assert isinstance(owner, Size)
    if (operator, a, b) not in owner._derived:
        name = f"({a} {sign} {b})"
        owner._derived[operator, a, b] = Size(
            name if len(name) < 80 else "a computed size",
            lambda: emit(operator, *aligned([as_variable(a), as_variable(b)])),
            least,
            most,
        )
    return owner._derived[operator, a, b]
