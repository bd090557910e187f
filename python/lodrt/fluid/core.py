"""What scripts take from Paddle's extension module."""

from lodrt.fluid._coverage import refuser
from lodrt.fluid._lod_tensor import LoDTensor
from lodrt.fluid._places import CPUPlace, CUDAPlace
from lodrt.fluid._predictor import AnalysisConfig, PaddleTensor, create_paddle_predictor
from lodrt.fluid._scope import Scope
from lodrt.fluid._types import VarDesc

__all__ = [
    "AnalysisConfig",
    "CPUPlace",
    "CUDAPlace",
    "LoDTensor",
    "PaddleTensor",
    "Scope",
    "VarDesc",
    "create_paddle_predictor",
]
__getattr__ = refuser(__name__)
