"""DataFeeder, under the path by which some scripts import it."""

from lodrt.fluid._coverage import refuser
from lodrt.fluid._lod_tensor import DataFeeder

__all__ = ["DataFeeder"]
__getattr__ = refuser(__name__)
