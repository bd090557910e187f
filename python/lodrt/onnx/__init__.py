"""Runs ONNX models: in the place of ONNX Runtime, on ragged batches, or as streams.

It needs the `onnx` package. [onnx.md](onnx.md) is the guide.
"""

from importlib.util import find_spec as _find_spec

from lodrt._errors import MissingPackageError as _MissingPackageError

if _find_spec("onnx") is None:
    raise _MissingPackageError(
        "lodrt.onnx needs the onnx package. Install it with `pip install onnx`.", name="onnx"
    )

from lodrt.onnx._load import load
from lodrt.onnx._session import InferenceSession, SessionOptions, get_available_providers

__all__ = ["InferenceSession", "SessionOptions", "get_available_providers", "load"]
