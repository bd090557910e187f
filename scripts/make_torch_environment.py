"""Makes build/torch, an environment with the benchmark's PyTorch and this one's packages."""

import subprocess
import sys
import sysconfig
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))

from harness.peer_environment import install_peers, runner_path
from harness.rows import BUILD_DIR


def packages_of(python):
    ask = "import sysconfig; print(sysconfig.get_path('platlib'))"
    return subprocess.check_output([python, "-c", ask], text=True).strip()


def main():
    peers, folder = install_peers(BUILD_DIR), BUILD_DIR / "torch"
    subprocess.run([peers, "-m", "venv", "--clear", "--without-pip", folder], check=True)
    # PyTorch's come first, so that it keeps its own NumPy.
    sites = [packages_of(peers), sysconfig.get_path("platlib")]
    links = "".join(f"import site; site.addsitedir({site!r})\n" for site in sites)
    Path(packages_of(folder / "bin/python"), "links.pth").write_text(links)
    (folder / "bin/lodrt-run").symlink_to(runner_path())


if __name__ == "__main__":
    main()
