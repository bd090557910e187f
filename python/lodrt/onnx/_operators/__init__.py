"""The ONNX operators, by family. Each is a function from a `Node` to dense tensors."""

import importlib
import pkgutil


def register_all() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
