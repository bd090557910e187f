"""A save that is cut short leaves the earlier file whole, and the next one tidies up."""

import os
import signal
import subprocess
import sys
import time

import pytest

import lodrt as lr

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


def temporary_files(folder):
    return set(folder.glob(".lodrt-*.tmp"))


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
    assert len(temporary_files(tmp_path)) == 1
    lr.save_checkpoint(tmp_path / "another", lr.Executor())
    assert not temporary_files(tmp_path)


@pytest.mark.parametrize("kind", SAVES)
def test_no_room(kind, tmp_path):
    assert "File too large. Nothing was changed." in save_twice(kind, "SIG_IGN", tmp_path).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"saved", "earlier"}


def test_the_file_of_a_live_save_stays(tmp_path):
    script = """
import numpy as np, lodrt as lr
exe = lr.Executor()
exe.load_state_dict({"w": np.ones(2**20)})
while True:
    lr.save_checkpoint("saved", exe)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as child:
        try:
            live = set()
            while not live:  # Pause it at a time when it has begun to write.
                assert child.poll() is None
                child.send_signal(signal.SIGCONT)
                time.sleep(0.003)
                child.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                live = {path for path in temporary_files(tmp_path) if path.stat().st_size}
            lr.save_checkpoint(tmp_path / "another", lr.Executor())
            assert temporary_files(tmp_path) == live
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("name", "age", "stays"),
    [
        (".lodrt-0123456789abcdef.tmp", 60, True),  # An earlier release, which took no lock.
        (".lodrt-0123456789abcdef.tmp", 7200, False),
        (".lodrt-000000000123456789abcdef.tmp", 60, True),  # Another machine.
        (".lodrt-000000000123456789abcdef.tmp", 7200, False),
        (".lodrt-notes.tmp", 7200, True),
        (".lodrt-.tmp", 7200, True),
    ],
)
def test_a_file_from_elsewhere_goes_once_it_is_old(name, age, stays, tmp_path):
    (tmp_path / name).touch()
    os.utime(tmp_path / name, (time.time() - age,) * 2)
    lr.save_checkpoint(tmp_path / "saved", lr.Executor())
    assert (tmp_path / name).exists() == stays
