import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lodrt as lr

ASK_FOR_CUDA = """
import lodrt as lr
try:
    lr.Executor("cuda")
except lr.Error as error:
    print(error)
lr.Executor("cpu")
"""


def ask_for_cuda(**variables):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "LD_LIBRARY_PATH": ""} | variables
    return subprocess.check_output([sys.executable, "-c", ASK_FOR_CUDA], env=environment, text=True)


def test_without_a_gpu_cuda_is_an_error():
    assert 'or use the device "cpu"' in ask_for_cuda()


def test_without_the_cuda_library_cuda_is_an_error(tmp_path):
    without = shutil.ignore_patterns("liblodrt_cuda.so")
    shutil.copytree(Path(lr.__file__).parent, tmp_path / "lodrt", ignore=without)
    assert "The CUDA back end cannot be loaded" in ask_for_cuda(PYTHONPATH=str(tmp_path))


def test_the_cpu_loads_nothing_of_cuda():
    script = "import lodrt; lodrt.Executor('cpu'); print(open('/proc/self/maps').read())"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "liblodrt.so" in loaded
    assert "liblodrt_cuda" not in loaded
    assert "libcublas" not in loaded


def test_an_unknown_device_is_an_error():
    with pytest.raises(ValueError, match='no device "gpu". Use "cpu" or "cuda"'):
        lr.Executor("gpu")
