"""Fluid's one enum for the types of elements and the kinds of variables."""

import enum
from typing import Any, TypeAlias

import numpy as np

from lodrt._data.arrays import as_dtype
from lodrt._errors import WrongTypeError
from lodrt.fluid._errors import WrongKindError, widening

DType: TypeAlias = Any  # A VarType, or whatever NumPy takes for a dtype.

GRADIENT_SUFFIX = "@GRAD"


class VarType(enum.IntEnum):
    """The numbers are those of Fluid's files."""

    BOOL = 0
    INT16 = 1
    INT32 = 2
    INT64 = 3
    FP16 = 4
    FP32 = 5
    FP64 = 6
    LOD_TENSOR = 7
    SELECTED_ROWS = 8
    FEED_MINIBATCH = 9
    FETCH_LIST = 10
    STEP_SCOPES = 11
    LOD_RANK_TABLE = 12
    LOD_TENSOR_ARRAY = 13
    PLACE_LIST = 14
    READER = 15
    CHANNEL = 16
    RAW = 17
    TUPLE = 18
    SIZE_T = 19
    UINT8 = 20
    INT8 = 21
    BF16 = 22
    COMPLEX64 = 23
    COMPLEX128 = 24


class VarDesc:
    """Holds `VarType`, the enum that `Variable.dtype` and `Variable.type` give."""

    VarType = VarType


_ELEMENTS = {
    "bool": VarType.BOOL,
    "int32": VarType.INT32,
    "int64": VarType.INT64,
    "float32": VarType.FP32,
    "float64": VarType.FP64,
}
_NAMES = {element: name for name, element in _ELEMENTS.items()}


def dtype_name(dtype: DType) -> str:
    """NumPy's name for it."""
    if isinstance(dtype, VarType):
        dtype = _NAMES.get(dtype, dtype.name)
    with widening(WrongTypeError, WrongKindError):
        return as_dtype(dtype, "dtype")


def element_type(dtype: DType) -> VarType:
    return _ELEMENTS[dtype_name(dtype)]


def is_float(dtype: DType) -> bool:
    return np.dtype(dtype_name(dtype)).kind == "f"


def grad_var_name(var_name: str) -> str:
    """The name under which a run fetches the gradient of that variable."""
    return var_name + GRADIENT_SUFFIX
