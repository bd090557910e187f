"""Fluid's names for devices."""

import functools
from typing import TypeAlias

from lodrt._errors import Error
from lodrt._runtime.executor import Executor
from lodrt.fluid._coverage import NotCoveredError, not_covered


class CPUPlace:
    """The CPU."""

    _device = "cpu"


class CUDAPlace:
    """The first GPU that the process can see. Choose another with CUDA_VISIBLE_DEVICES."""

    _device = "cuda"

    def __init__(self, id: int = 0) -> None:
        if id != 0:
            raise NotCoveredError(not_covered("A CUDAPlace other than 0"))


Place: TypeAlias = CPUPlace | CUDAPlace


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """So many places, or one. They are all the same CPU."""
    return [CPUPlace() for _ in range(1 if device_count is None else device_count)]


@functools.cache
def is_compiled_with_cuda() -> bool:
    """Whether `CUDAPlace(0)` works on this machine, which is what scripts ask it for."""
    try:
        Executor(CUDAPlace._device)
    except Error:
        return False
    return True
