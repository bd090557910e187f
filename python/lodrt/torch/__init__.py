"""lodrt's cells and functions as PyTorch modules. `import lodrt` alone does not import this."""

import importlib.util

from lodrt._errors import MissingPackageError

if importlib.util.find_spec("torch") is None:
    raise MissingPackageError(
        "lodrt.torch needs PyTorch. Install it with: pip install torch", name="torch"
    )

from lodrt.torch._export import to_lodrt
from lodrt.torch._layouts import Padded
from lodrt.torch._module import RNN, Module
from lodrt.torch._recurrent import GRU, LSTM

__all__ = ["GRU", "LSTM", "RNN", "Module", "Padded", "to_lodrt"]
