import ctypes
from pathlib import Path

import pytest

import lodrt as lr


@pytest.fixture(autouse=True)
def _needs_cuda(device):
    if device != "cuda":
        pytest.skip("runs with --device=cuda")


class Counters(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("launches", "copies", "waits", "allocations", "on_default", "on_side_stream")
    ]


@pytest.fixture
def counters():
    """What the host has asked of the emulated GPU so far."""
    lr.Executor("cuda")
    loaded = Path("/proc/self/maps").read_text().split()
    library = ctypes.CDLL(next(path for path in loaded if path.endswith("liblodrt_cuda.so")))
    if not hasattr(library, "lodrt_emulation_counters"):
        pytest.skip("only the emulated GPU counts calls")
    return Counters.in_dll(library, "lodrt_emulation_counters")
