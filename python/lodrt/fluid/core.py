"""What scripts take from Paddle's extension module."""

from lodrt._errors import Error as EnforceNotMet
from lodrt.fluid._coverage import refuser
from lodrt.fluid._lod_tensor import LoDTensor, LoDTensorArray
from lodrt.fluid._lod_tensor import LoDTensor as Tensor
from lodrt.fluid._places import CPUPlace, CUDAPlace, is_compiled_with_cuda
from lodrt.fluid._predictor import (
    AnalysisConfig,
    NativeConfig,
    PaddleBuf,
    PaddleDType,
    PaddleTensor,
    create_paddle_predictor,
)
from lodrt.fluid._scope import Scope
from lodrt.fluid._types import VarDesc

__all__ = [
    "AnalysisConfig",
    "CPUPlace",
    "CUDAPlace",
    "EnforceNotMet",
    "LoDTensor",
    "LoDTensorArray",
    "NativeConfig",
    "PaddleBuf",
    "PaddleDType",
    "PaddleTensor",
    "Scope",
    "Tensor",
    "VarDesc",
    "create_paddle_predictor",
    "is_compiled_with_cuda",
]
__getattr__ = refuser(__name__)
