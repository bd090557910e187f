"""Forks and Ctrl-C. Each test has a process of its own, in which a failure is a hang."""

import subprocess
import sys

import pytest

PRELUDE = """
import os, signal, threading, time, numpy as np, lodrt as lr
lr.set_flags({"num_threads": 2})
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".

def press_ctrl_c_in_the_run():
    start = time.process_time()
    def press():
        while time.process_time() < start + 0.1:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=press).start()

def count_to(limit):
    return lr.while_loop(lambda n: n < limit, lambda n: n + 1, 0, max_iterations=2**40)
"""


def run(script):
    subprocess.run([sys.executable, "-c", PRELUDE + script], check=True, timeout=120)


# Each would take many minutes. The recurrence has two directions, so a worker must stop too.
ENDLESS = {
    "while_loop": "y, feed = count_to(2**40), {}",
    "recurrence": """
    _, y = lr.nn.GRU(1024, bidirectional=True)(lr.data("x", [1], lod_level=1))
    feed = {"x": np.ones((1, 2_000_000, 1), "float32")}""",
    "search": """
    layer = lr.nn.Linear(1024)
    layer(lr.data("x", [1024]))  # This makes its weights.
    never_end = lr.parameter("never_end", np.float32([-np.inf] + [0] * 1023))
    def step(ids, state):
        return lr.tanh(layer(state)) + never_end, state
    h = lr.data("h", [1024])
    y, _ = lr.beam_search(step, h, start=1, end=0, beam_size=64, max_length=10**5)
    feed = {"h": np.ones((4, 1024), "float32")}""",
    # In the rest, the time is spent within a few steps, or within one operator.
    "attention_in_a_step": """
    x = lr.data("x", [1], lod_level=1)
    _, y = lr.nn.RNN(lambda a, h: (h, lr.attention(h + a, x)[0]), state_size=1)(x)
    feed = {"x": np.ones((2, 10**7, 1), "float32")}""",
    "edit_distance": """
    y = lr.edit_distance(*(lr.data(name, (), "int32", 1) for name in "ab"))
    feed = dict.fromkeys("ab", np.ones((1, 10**6), "int32"))""",
    "fused_rows": """
    y = lr.data("x") * np.ones(50_000, "float32")
    y = lr.sum(lr.tanh(lr.sin(lr.tanh(y))), axis=-1)
    feed = {"x": np.ones(2 * 10**7, "float32")}""",
}


@pytest.mark.parametrize("case", ENDLESS)
def test_ctrl_c_stops_a_run_and_changes_nothing(case):
    run(f"""
with lr.Program() as program:
    w = lr.parameter("w", 0.0)
    update = lr.optim.SGD(1).minimize(-w)
    {ENDLESS[case].strip()}
    short = count_to(3)
executor = lr.Executor()
for updates in range(2):
    executor.explain(program, [y, update])
    press_ctrl_c_in_the_run()
    try:
        executor.run(program, feed, [y, update])
        raise AssertionError("the run ended")
    except KeyboardInterrupt:
        pass
    assert executor.run(program, fetch=[w, short, update])[0].tolist() == updates
    signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does for each cell.
""")


def test_a_handler_of_the_program_lets_the_run_finish():
    run("""
with lr.Program() as program:
    y = count_to(1000)
executor, pressed = lr.Executor(), []
signal.signal(signal.SIGINT, lambda *_: pressed.append(executor.state_dict()))
press_ctrl_c_in_the_run()
while not pressed:
    assert executor.run(program, fetch=[y])[0].tolist() == 1000
""")


def test_ctrl_c_leaves_the_runs_of_other_threads_alone():
    run("""
from concurrent.futures import ThreadPoolExecutor
with lr.Program() as program:
    short, endless = count_to(1000), count_to(2**40)
executor, stopped = lr.Executor(), threading.Event()
executor.run(program, fetch=[short])
def serve():
    stopped.wait()
    return executor.run(program, fetch=[short])[0].tolist()
with ThreadPoolExecutor() as pool:
    served = pool.submit(serve)
    press_ctrl_c_in_the_run()
    try:
        executor.run(program, fetch=[endless])
    except KeyboardInterrupt:
        stopped.set()
assert served.result() == 1000
""")


def test_a_child_forked_among_busy_threads_goes_on_training():
    run("""
with lr.Program() as program:
    y, _ = lr.nn.GRU(32, bidirectional=True)(lr.data("x", [32], lod_level=1))
    a, b = lr.parameter("a", np.zeros(50_000, "float32")), lr.parameter("b", 0.0)
    update = lr.optim.SGD(1).minimize(-lr.sum(a) - b)
executor, feed = lr.Executor(), {"x": np.ones((64, 20, 32), "float32")}
expected = executor.run(program, feed, [y])[0].values
def work(fetch):
    while True:
        executor.run(program, feed, fetch)
for fetch in ([y], [update], [y, update]):
    threading.Thread(target=work, args=[fetch], daemon=True).start()

for _ in range(20):
    time.sleep(0.005)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        lr.set_flags({"num_threads": 2})
        found, many, one, _ = executor.run(program, feed, [y, a, b, update])
        is_whole = (np.asarray(many) == np.asarray(one)).all()
        os._exit(0 if is_whole and (found.values == expected).all() else 1)
    assert os.waitpid(child, 0)[1] == 0
""")
