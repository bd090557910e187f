"""Adds to a repaired wheel the licences of all the code in it that is not ours.

Usage: python scripts/add_licences.py WHEEL

The texts are those of the installed packages, so they match what was built.
"""

import importlib.metadata
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# In a toolkit from NVIDIA's installer, and in one made of its Python packages.
CUDA_LICENCES = [
    "EULA.txt",
    "**/nvidia_cuda_runtime-*/**/License.txt",
    "**/nvidia_cuda_cccl-*/**/License.txt",
]


def owners(files: list[str]) -> set[str]:
    found = subprocess.check_output(["dpkg-query", "--search", *files], text=True)
    return {line.partition(":")[0] for line in found.splitlines()}


def copied_packages(libraries: Path) -> set[str]:
    """Where auditwheel's copies come from. Its own list misses those in /lib, such as liblzma."""
    files = ["*/" + re.sub(r"-[0-9a-f]{8}\.", ".", copy.name) for copy in libraries.iterdir()]
    return owners(files)


def compiled_packages() -> set[str]:
    """Those whose headers put code into our own libraries."""
    groups = f"libraries|{platform.machine()}"
    lines = re.findall(f"^(?:{groups}):(.*)", (ROOT / "debian-packages.txt").read_text(), re.M)
    # libboost-dev only points to the package that has the headers, and their licence.
    boost = owners(["/usr/include/boost/beast.hpp"])
    return {name for line in lines for name in line.split() if name.endswith("-dev")} | boost


def add_debian_licence(package: str, folder: Path) -> None:
    notice = Path(shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / package))
    # A notice only points to the text of a common licence.
    for name in re.findall(r"/usr/share/(common-licenses/[\w.+-]*\w)", notice.read_text()):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(Path("/usr/share", name), folder / name)


def add_nanobind_licences(folder: Path) -> None:
    files = {file.name: file for file in importlib.metadata.files("nanobind") or ()}
    (folder / "nanobind").write_text(files["LICENSE"].read_text())
    # The licence of the hash map in it is the first comment of that header.
    (folder / "robin-map").write_text(files["robin_map.h"].read_text().partition("#ifndef")[0])


def add_cuda_licences(folder: Path) -> None:
    """The CUDA back end holds NVIDIA's runtime, and code from CCCL."""
    cache = (ROOT / "build/cmake/CMakeCache.txt").read_text()
    toolkit = Path(re.findall(r"^CUDAToolkit_BIN_DIR:PATH=(.*)", cache, flags=re.M)[0]).parent
    texts = [path for pattern in CUDA_LICENCES for path in toolkit.glob(pattern)]
    if not texts:
        print(f"{toolkit} has no EULA.txt. Add it before you pass the wheel on.", file=sys.stderr)
        return
    (folder / "cuda").write_text("\n".join(dict.fromkeys(path.read_text() for path in texts)))


def main(wheel: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tool = [sys.executable, "-m", "wheel"]
        subprocess.run([*tool, "unpack", "--dest", scratch, wheel], check=True)
        (dist_info,) = Path(scratch).glob("*/*.dist-info")
        folder = dist_info / "licenses"
        folder.mkdir(exist_ok=True)
        for package in copied_packages(dist_info.parent / "lodrt.libs") | compiled_packages():
            add_debian_licence(package, folder)
        add_nanobind_licences(folder)
        if (dist_info.parent / "lodrt/liblodrt_cuda.so").exists():
            add_cuda_licences(folder)
        subprocess.run([*tool, "pack", "--dest-dir", wheel.parent, dist_info.parent], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
