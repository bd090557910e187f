"""Installs the peers in an environment of their own, and moves into it."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

# The same minor version as this interpreter, so that it can load the lodrt built for this one.
PYTHON_VERSION = sysconfig.get_python_version()
# TorchScript is deprecated, so PyTorch is held to releases known to have it.
TORCH_VERSIONS = "<2.14"
OTHER_PACKAGES = ["onnxruntime", "onnx", "numpy"]
# From PyPI, without what they depend on. That leaves out OpenVINO's telemetry and Silero's audio
# libraries. PyTorch's ONNX exporter needs the last two.
BARE_PACKAGES = ["openvino", "silero-vad==6.3", "onnxscript", "onnx-ir"]

# Set only in the peers' interpreter: the folders in which lodrt and its runner are installed.
SITE_VARIABLE = "LODRT_BENCH_SITE"
SCRIPTS_VARIABLE = "LODRT_BENCH_SCRIPTS"

SETTINGS = {
    # OpenMP workers spin this many milliseconds after their work. That is far longer than any
    # gap within a turn, and a tenth of the default, which every turn would have to wait out.
    "KMP_BLOCKTIME": "20",
    # lodrt and ONNX Runtime pool their memory. These make glibc do so for PyTorch, which would
    # otherwise take page faults on its large buffers in every call.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
}


def install_peers(build_dir: Path) -> Path:
    """Gives the peers' interpreter, and installs them first unless that is done."""
    python = _install_environment(build_dir)
    stamp = python.parents[1] / "bare-packages.txt"
    if not stamp.exists() or stamp.read_text() != " ".join(BARE_PACKAGES):
        install = [python, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*install, *BARE_PACKAGES], check=True)
        stamp.write_text(" ".join(BARE_PACKAGES))
    return python


def _install_environment(build_dir: Path) -> Path:
    prefix = build_dir / f"peers-{PYTHON_VERSION}"
    python = prefix / "bin" / "python"
    stamp = prefix / "packages.txt"  # Written last, so an interrupted installation starts anew.
    wanted = " ".join([f"torch{TORCH_VERSIONS}", *OTHER_PACKAGES])
    if stamp.exists() and stamp.read_text() == wanted:
        return python

    if prefix.exists():
        shutil.rmtree(prefix)
    if shutil.which("micromamba"):
        print(f"Installing the peers from conda-forge into {prefix}.", flush=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        packages = [f"python={PYTHON_VERSION}", f"pytorch-cpu{TORCH_VERSIONS}", *OTHER_PACKAGES]
        subprocess.run([*create, *channel, *packages], check=True)
    else:
        print(
            f"Installing the peers from PyPI into {prefix}. PyTorch there takes several gigabytes;"
            " with micromamba on PATH, its smaller CPU build is used.",
            flush=True,
        )
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        subprocess.run([python, "-m", "pip", "install", *wanted.split()], check=True)
    stamp.write_text(wanted)
    return python


def restart_in(python: Path) -> NoReturn:
    """Replaces this process with the same command in the peers' interpreter."""
    folders = {
        SITE_VARIABLE: sysconfig.get_path("platlib"),
        SCRIPTS_VARIABLE: sysconfig.get_path("scripts"),
    }
    os.execve(python, [str(python), *sys.argv], {**SETTINGS, **os.environ, **folders})


def restarted() -> bool:
    return SITE_VARIABLE in os.environ


def find_lodrt() -> None:
    if restarted():
        # Searched last, so that the peers keep their own NumPy and protobuf.
        site.addsitedir(os.environ[SITE_VARIABLE])


def runner_path() -> Path:
    return Path(os.environ.get(SCRIPTS_VARIABLE, sysconfig.get_path("scripts")), "lodrt-run")


def without_settings() -> dict[str, str]:
    """The environment for a process whose memory is measured, which they would make hoard it."""
    return {name: value for name, value in os.environ.items() if name not in SETTINGS}
