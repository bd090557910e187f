"""A save that is cut short leaves the earlier file whole."""

import signal
import subprocess
import sys

import pytest

# A limit on the size of files stops the write halfway. Its signal kills the process on the spot
# or, if it is ignored, the write fails as on a full disk.
SAVE_TWICE = """
import resource, shutil, signal, numpy as np, lodrt as lr
with lr.Program() as program:
    y = lr.data("x") * lr.parameter("w", np.zeros(10_000, "float32"))
exe = lr.Executor()
exe.run(program, fetch=["w"])
{save}
shutil.copy("saved", "earlier")
exe.load_state_dict(dict(w=np.ones(10_000, "float32")), strict=False)
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
{save}
"""
SAVES = {
    "model": 'lr.save("saved", program, exe, dict(y=y))',
    "checkpoint": 'lr.save_checkpoint("saved", exe)',
}


def save_twice(kind, action, folder):
    script = SAVE_TWICE.format(save=SAVES[kind], action=action)
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert (folder / "saved").read_bytes() == (folder / "earlier").read_bytes()
    return done


@pytest.mark.parametrize("kind", SAVES)
def test_a_kill(kind, tmp_path):
    assert save_twice(kind, "SIG_DFL", tmp_path).returncode == -signal.SIGXFSZ


@pytest.mark.parametrize("kind", SAVES)
def test_no_room(kind, tmp_path):
    assert "File too large. Nothing was changed." in save_twice(kind, "SIG_IGN", tmp_path).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"saved", "earlier"}
