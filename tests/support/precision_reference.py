"""Products in int8 and bf16, as docs/precision.md defines them, in NumPy."""

import ml_dtypes
import numpy as np


def int8_scales(values, axis):
    """One for each index that is left after `axis` is reduced."""
    scales = np.maximum(np.abs(values).max(axis, keepdims=True) / np.float32(127), 2.0**-120)
    fractions, exponents = np.frexp(scales.astype("float64"))
    return np.ldexp(np.ceil(fractions * 2**16), exponents - 16).astype("float32")


def to_bf16(values):
    return values.astype(ml_dtypes.bfloat16).astype("float32")


def rounded(values, precision, axis):
    if precision == "bf16":
        return to_bf16(values)
    scales = int8_scales(values, axis)
    return np.rint(values / scales) * scales


def product(x, weights, precision):
    if precision == "bf16":
        return np.einsum("ik,kj->ij", to_bf16(x), to_bf16(weights), dtype="float64")
    rows, columns = int8_scales(x, 1), int8_scales(weights, 0)
    codes = np.rint(x * (1 / rows)).astype("int64"), np.rint(weights / columns).astype("int64")
    return np.einsum("ik,kj->ij", *codes).astype("float32") * columns * rows
