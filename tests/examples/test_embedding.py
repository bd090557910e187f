import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lodrt as lr

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/cmake"

EXPECTED = """\
state total
input x
[ 1 3 ][ ][ 3 ]
[ 4 6 ][ ][ 6 ]
{"sums":[7.0],"total":7.0}
"""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A copy of the example, built against an installation that has since been moved."""
    if not (BUILD / "liblodrt.so").exists():
        pytest.skip("it installs from the folder that `make build` makes")
    folder = tmp_path_factory.mktemp("embedding")
    run("cmake", "--install", BUILD, "--prefix", folder / "staged")
    prefix = (folder / "staged").rename(folder / "prefix")
    source = shutil.copytree(ROOT / "examples/embedding", folder / "source")
    strict = "-Wall -Wextra -Wpedantic -Werror"
    settings = {
        "PREFIX_PATH": prefix,
        "C_FLAGS": f"{strict} -std=c99",
        "CXX_FLAGS": f"{strict} -std=c++17",
        "NO_SYSTEM_FROM_IMPORTED": "ON",
    }
    run("cmake", source, "-B", folder, *(f"-DCMAKE_{k}={v}" for k, v in settings.items()))
    run("cmake", "--build", folder)
    run(sys.executable, source / "save_model.py", folder / "sums.lodrt")
    return folder


def test_only_the_public_files_are_installed(folder):
    assert {path.name for path in (folder / "prefix").iterdir()} <= {"include", "lib", "lib64"}
    assert {path.name for path in (folder / "prefix/include").iterdir()} == {"lodrt.h", "lodrt.hpp"}


@pytest.mark.parametrize("program", ["sums_c", "sums_cpp"])
def test_the_example_streams_and_reports_a_failure(folder, program):
    assert run(folder / program, folder / "sums.lodrt") == EXPECTED
    failed = subprocess.run([folder / program, folder / "absent"], capture_output=True, text=True)
    assert failed.returncode == 1
    assert "No such file" in failed.stderr


def test_the_python_package_is_enough_to_build_against(folder, tmp_path):
    run("cmake", folder / "source", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={lr.__path__[0]}")
    run("cmake", "--build", tmp_path, "--target", "sums_c")
    assert lr.__path__[0] in run("ldd", tmp_path / "sums_c")
    assert run(tmp_path / "sums_c", folder / "sums.lodrt") == EXPECTED
