"""Checks on arguments. Each returns the plain value, or raises an error that names `what`."""

import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from lodrt import _core
from lodrt._errors import InvalidValueError, WrongTypeError

T = TypeVar("T")


def wrong_type(value: object, what: str, expected: str) -> WrongTypeError:
    shown = "None" if value is None else f"{reprlib.repr(value)} ({type(value).__name__})"
    return WrongTypeError(f"{what} must be {expected}, but it is {shown}.")


def as_instance(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise wrong_type(value, what, f"a {kind.__name__}")
    return value


def as_bool(value: object, what: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(value, what, "True or False")
    return bool(value)


def as_int(value: object, what: str, minimum: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise wrong_type(value, what, "an integer")
    number = int(value)
    if not -(2**63) <= number < 2**63:
        raise InvalidValueError(f"{what} does not fit in 64 bits.")
    if minimum is not None and number < minimum:
        raise InvalidValueError(f"{what} must be at least {minimum}, but it is {number}.")
    return number


def as_count(value: object, what: str, things: str) -> int:
    """How many of something to build. The core would refuse too many only once they all exist."""
    count = as_int(value, what, 1)
    if count > _core.MAX_LISTED:
        raise InvalidValueError(
            f"{what} asks for {count} {things}, and the limit is {_core.MAX_LISTED}."
        )
    return count


def as_float(value: object, what: str, minimum: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(value, what, "a number")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise InvalidValueError(f"{what} must be finite, but it is {number}.")
    if number < minimum:
        raise InvalidValueError(f"{what} must be at least {minimum}, but it is {number}.")
    return number


def as_positive(value: object, what: str) -> float:
    number = as_float(value, what)
    if number <= 0:
        raise InvalidValueError(f"{what} must be above 0, but it is {number}.")
    return number


def as_fraction(value: object, what: str) -> float:
    number = as_float(value, what)
    if not 0 <= number < 1:
        raise InvalidValueError(f"{what} must be at least 0 and below 1, but it is {number}.")
    return number


def as_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise wrong_type(value, what, "a string")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InvalidValueError(f"{what} is {value!r}, which is not valid Unicode.") from None
    return str(value)


def as_name(value: object, what: str) -> str:
    name = as_text(value, what)
    if not name:
        raise InvalidValueError(f"{what} must not be empty.")
    return name


def as_list(value: object, what: str, expected: str) -> list[Any]:
    """The items of an ordered collection. A set has no order, and a string is one value."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    unfit = (str, bytes, set, frozenset, Mapping)
    if isinstance(value, unfit) or not isinstance(value, Iterable):
        raise wrong_type(value, what, expected)
    return list(value)


def as_dict(value: object, what: str) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise wrong_type(value, what, "a dict from names to values")
    return dict(value)


def as_ints(value: object, what: str) -> tuple[int, ...]:
    """A shape or a list of axes. One integer stands for a list of one."""
    if isinstance(value, int | np.integer):
        return (as_int(value, what),)
    items = as_list(value, what, "an integer or a list of integers")
    return tuple(as_int(item, f"{what}[{i}]") for i, item in enumerate(items))


def as_axis(value: object, shape: tuple[int, ...], function: str) -> int:
    axis = as_int(value, f"{function}: axis")
    if not -len(shape) <= axis < len(shape):
        raise InvalidValueError(
            f"{function}: there is no axis {axis} in the row shape {shape}. Axes count within "
            "one row; to work along a sequence, use a sequence function such as sequence_pool."
        )
    return axis % len(shape)
