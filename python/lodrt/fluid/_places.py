"""Fluid's names for devices."""

from typing import TypeAlias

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
