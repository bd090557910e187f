"""The rules by which outside numbers take one of the five dtypes."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from lodrt._arguments import wrong_type
from lodrt._caller import warn
from lodrt._errors import InvalidValueError, WrongTypeError

Array: TypeAlias = npt.NDArray[Any]

_DTYPES = "float32, float64, int32, int64 or bool"
# By dtype, since NumPy takes microseconds to work out a dtype's name.
_NAMES = {np.dtype(name): name for name in ("float32", "float64", "int32", "int64", "bool")}


def as_dtype(value: Any, what: str) -> str:
    """The name of a dtype that is given in any of NumPy's ways."""
    try:
        name = "" if value is None else _NAMES.get(np.dtype(value)) or str(np.dtype(value).name)
    except (TypeError, ValueError, SyntaxError):
        name = ""
    if name not in _NAMES.values():
        raise WrongTypeError(f"{what} is {name or repr(value)}. Use {_DTYPES}.")
    return name


def as_numbers(value: object, what: str, expected: str = "an array of numbers") -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        raise wrong_type(value, what, f"{expected}, with rows of one shape") from None
    if array.dtype.kind not in "biuf":
        raise wrong_type(value, what, expected)
    return array


def as_array(value: object, what: str, its_dtype: str) -> Array:
    """`value` as an array, which must have one of the five dtypes by itself."""
    if type(value) is np.ndarray and value.dtype in _NAMES:
        return value
    array = as_numbers(value, what)
    as_dtype(array.dtype, its_dtype)
    return array


def convert(value: object, dtype: str, what: str) -> Array:
    """`value` as an aligned, contiguous array of `dtype`, copied only if it is not one already.

    Floats may round, and integers with a warning. Whatever else would change a number is an error.
    """
    given = array = as_numbers(value, what)
    target = np.dtype(dtype)
    if array.size and array.dtype != target and not np.can_cast(array.dtype, target):
        if target.kind == "f":
            with np.errstate(over="ignore"):
                rounded = array.astype(target)
            _refuse_misfits(array, np.isinf(rounded) & ~np.isinf(array), dtype, what)
            array = rounded
        elif array.dtype.kind == "f":
            raise WrongTypeError(
                f"{what} is {array.dtype.name}, where {dtype} is needed, and floats are never "
                "rounded for you. Convert one side first."
            )
        else:
            low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            _refuse_misfits(array, (array < low) | (array > high), dtype, what)
    converted = np.asarray(array, target, order="C")
    if given.dtype.kind in "iu" and target.kind == "f":
        _warn_of_rounding(given, converted, what)
    return converted if converted.flags.aligned else converted.copy()


def _warn_of_rounding(integers: Array, floats: Array, what: str) -> None:
    with np.errstate(invalid="ignore"):  # The largest integers round to beyond their own range.
        if (floats.astype(integers.dtype) == integers).all():
            return
    warn(
        f"{what} has integers that were rounded to {floats.dtype}, which holds them all only up to "
        f"2^{np.finfo(floats.dtype).nmant + 1}. Subtract an offset first, use a dtype that holds "
        "them or, if rounding is what you want, give floats."
    )


def _refuse_misfits(array: Array, misfits: Array, dtype: str, what: str) -> None:
    if misfits.any():
        index = np.unravel_index(misfits.argmax(), array.shape)
        path = "".join(f"[{i}]" for i in index)
        raise InvalidValueError(f"{what}{path} is {array[index]}, which does not fit {dtype}.")


def simplify(value: object) -> Array | list[Any] | None:
    """Part of a feed as a contiguous array of one of our dtypes, as a list, or else as None.

    The extension calls this for whatever it does not read itself.
    """
    if not hasattr(value, "__array__"):
        is_bytes = isinstance(value, bytes | bytearray | memoryview)
        return list(value) if isinstance(value, Sequence) and not is_bytes else None
    if hasattr(value, "to_pylist") and getattr(value, "null_count", None):
        return list(value.to_pylist())  # NumPy would make a NaN of each of Arrow's nulls.
    array = np.asarray(value)
    if array.dtype.name in _NAMES.values():
        return convert(array, array.dtype.name, "The feed")
    if array.dtype.kind in "iuf" and array.dtype.itemsize < 8:
        return convert(array, "float32" if array.dtype.kind == "f" else "int64", "The feed")
    if array.dtype.kind in "uUTO" and array.ndim:
        return list(array.tolist())
    return convert(array, "int64", "The feed") if array.dtype.kind == "u" else None
