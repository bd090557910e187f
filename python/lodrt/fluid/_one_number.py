"""Fluid has no scalars, so scripts call `float` on a shape of (1,), which NumPy 2.4 refuses."""

from typing import Any

import numpy as np

from lodrt._data.arrays import Array


class OneNumber(np.ndarray[Any, Any]):
    """An array that `float` and `int` take if it has one element. It is otherwise a plain one."""

    def __float__(self) -> float:
        return float(self._as_scalar())

    def __int__(self) -> int:
        return int(self._as_scalar())

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return convertible(np.asarray(array)) if array.ndim else np.asarray(array)[()]

    def _as_scalar(self) -> Array:
        return np.asarray(self).reshape(() if self.size == 1 else self.shape)


def convertible(array: Array) -> Array:
    return array.view(OneNumber) if array.size == 1 else array
