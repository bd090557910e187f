"""The ways to make a LoDTensor, under the path by which some scripts import them."""

from lodrt.fluid._coverage import refuser
from lodrt.fluid._lod_tensor import create_lod_tensor, create_random_int_lodtensor

__all__ = ["create_lod_tensor", "create_random_int_lodtensor"]
__getattr__ = refuser(__name__)
