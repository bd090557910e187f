import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import lodrt as lr

SERVER = """
import threading, numpy as np, lodrt as lr
with lr.Program() as program:
    y, _ = lr.nn.GRU(32)(lr.data("x", [32], lod_level=1))
executor, started = lr.Executor(), threading.Event()
def serve():
    while True:
        executor.run(program, {"x": np.ones((4, 50, 32), "float32")}, [y])
        started.set()
threading.Thread(target=serve, daemon=True).start()
started.wait()
"""


def test_python_exits_cleanly_while_a_daemon_thread_runs():
    for _ in range(3):
        assert subprocess.run([sys.executable, "-c", SERVER], check=False).returncode == 0


# Counts the threads that a run starts, in a process whose pool is still empty.
WORKERS = """
import os, pathlib, time, numpy as np, lodrt as lr
with lr.Program() as program:
    y, _ = lr.nn.GRU(32, bidirectional=True)(lr.data("x", [32], lod_level=1))
def workers(sequences, steps):
    before = set(os.listdir("/proc/self/task"))
    lr.Executor().run(program, {"x": np.ones((sequences, steps, 32), "float32")}, [y])
    return set(os.listdir("/proc/self/task")) - before
"""


def run_with_workers(script):
    subprocess.run([sys.executable, "-c", WORKERS + script], check=True, timeout=120)


def test_only_enough_work_starts_a_thread():
    run_with_workers("""
lr.set_flags({"num_threads": 2})
assert len(workers(1, 3)) == 0
assert len(workers(64, 20)) == 1
""")


def test_the_default_follows_the_affinity_of_the_moment():
    run_with_workers("""
workers(1, 1)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
assert len(workers(64, 20)) == 0
""")


def test_a_worker_goes_to_sleep_after_a_run_and_stays_asleep():
    run_with_workers("""
lr.set_flags({"num_threads": 2})
(worker,) = workers(64, 20)
def status():
    lines = pathlib.Path(f"/proc/self/task/{worker}/status").read_text().splitlines()
    return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]
before = None
while "sleeping" not in (now := status())[0] or now != before:
    before = now
    time.sleep(0.05)
""")


def test_an_update_gets_its_turn_among_busy_readers(flags):
    flags(num_threads=1)
    with lr.Program() as program:
        y, _ = lr.nn.GRU(64)(lr.data("x", [64], lod_level=1))
        update = lr.optim.SGD(1).minimize(lr.parameter("w", 0.0))
    executor, feed = lr.Executor(), {"x": np.ones((8, 1000, 64), "float32")}
    started, updated = threading.Barrier(5), threading.Event()

    def read():
        """Whether the update came before this reader gave up."""
        for run in range(200):
            executor.run(program, feed, [y])
            if run == 0:
                started.wait()
            if updated.is_set():
                return True
        return False

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read) for _ in range(4)]
        started.wait()
        executor.run(program, fetch=[update])
        updated.set()
    assert all(reader.result() for reader in readers)
