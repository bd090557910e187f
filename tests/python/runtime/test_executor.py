import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lodrt as lr

FEED = {"ids": [[1, 2, 3], [], [4, 1]]}


def build():
    with lr.Program() as program:
        x = lr.nn.Embedding(5, 4)(lr.data("ids", (), "int64", 1))
        outputs, _ = lr.nn.LSTM(6, 2, bidirectional=True, dropout=0.3)(x)
        loss = lr.mean((outputs - 1) ** 2)
        update = lr.optim.Adam(lr.optim.CosineDecay(0.05, 10)).minimize(loss)
    return program, outputs, update


def train(exe, steps):
    program, _, update = build()
    for _ in range(steps):
        exe.run(program, FEED, [update])
    return exe.state_dict()


def test_training_is_bit_identical_in_a_new_process(tmp_path):
    script = (
        "import runpy, sys, numpy, lodrt; train = runpy.run_path(sys.argv[1])['train'];"
        "numpy.savez(sys.argv[2], **train(lodrt.Executor(seed=7), 10))"
    )
    subprocess.run([sys.executable, "-c", script, __file__, tmp_path / "state.npz"], check=True)
    with np.load(tmp_path / "state.npz") as theirs:
        np.testing.assert_equal(train(lr.Executor(seed=7), 10), dict(theirs))
        other = train(lr.Executor(seed=8), 10)
        assert not np.array_equal(other["embedding_0.weight"], theirs["embedding_0.weight"])


def test_resuming_from_a_state_dict_is_exact(device):
    first, resumed = lr.Executor(device, seed=1), lr.Executor(device, seed=2)
    resumed.load_state_dict(train(first, 3))
    np.testing.assert_equal(train(resumed, 3), train(first, 3))


def test_state_is_copied_in_both_directions(device):
    with lr.Program() as program:
        y = lr.data("x", [1]) @ lr.parameter("w", [[1, 2]])
    exe, given = lr.Executor(device), np.float32([[3, 0, 4]])
    exe.run(program, {"x": [[1]]}, [y])
    exe.state_dict()["w"][:] = 0
    assert exe.run(program, {"x": [[1]]}, [y])[0].tolist() == [[1, 2]]
    exe.load_state_dict({"w": given[:, ::2]})
    given[:] = 0
    assert exe.run(program, {"x": [[1]]}, [y])[0].tolist() == [[3, 4]]


@pytest.mark.parametrize(
    ("state", "kind", "message"),
    [
        ({"a": np.float32(5)}, KeyError, '"b"'),
        ({"a": np.float32(5), "b": np.float32(5), "c": np.float32(5)}, KeyError, '"c"'),
        ({"a": np.float32(5), "b": np.float32([5])}, ValueError, r'"b".*\(1,\)'),
        ({"a": np.float32(5), "b": np.float64(5)}, ValueError, '"b".*float64'),
        ({"a": np.float32(5), "b": "five"}, TypeError, '"b"'),
        ({1: np.float32(5)}, TypeError, "must be a string"),
        ([], TypeError, "must be a dict"),
    ],
)
def test_a_refused_state_dict_changes_nothing(state, kind, message):
    with lr.Program() as program:
        total = lr.parameter("a", 1) + lr.parameter("b", 2)
    exe = lr.Executor()
    exe.run(program, fetch=[total])
    with pytest.raises(kind, match=message) as caught:
        exe.load_state_dict(state)
    assert isinstance(caught.value, lr.Error)
    assert exe.run(program, fetch=[total]) == [3]
    exe.load_state_dict({"a": np.float32(5)}, strict=False)
    assert exe.run(program, fetch=[total]) == [7]


def test_threads_share_an_executor_and_a_model(tmp_path, device, rng):
    (program, outputs, _), exe = build(), lr.Executor(device)
    lr.save(tmp_path / "model", program, exe, {"y": outputs})
    model = lr.load(tmp_path / "model", device)
    feeds = [{"ids": [rng.integers(5, size=n) for n in rng.integers(9, size=4)]} for _ in range(64)]

    def both(feed):
        return exe.run(program, feed, [outputs])[0].tolist(), model.run(feed)["y"].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(both, feeds)) == list(map(both, feeds))


def test_updates_from_many_threads_all_count():
    with lr.Program() as program:
        update = lr.optim.SGD(1).minimize(lr.parameter("w", 0))
    exe = lr.Executor()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: exe.run(program, fetch=[update]), range(400)))
    assert exe.state_dict()["w"] == -400


def test_a_run_lets_other_python_threads_go_on():
    (program, outputs, _), exe = build(), lr.Executor()
    feed, go, ran = {"ids": [[1] * 1000]}, threading.Event(), []
    exe.run(program, feed, [outputs])
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So that the thread gets the GIL only if a run gives it up.
    try:
        thread.start()
        go.set()
        assert any(exe.run(program, feed, [outputs]) and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda program: lr.Executor("tpu"), 'no device "tpu"'),
        (lambda program: lr.Executor(seed=0.5), "seed must be an integer"),
        (lambda program: lr.Executor().run({}), "must be a Program"),
        (lambda program: lr.Executor().run(program, [1]), "feed must be a dict"),
        (lambda program: lr.Executor().run(program, {}, [None]), "a Variable or its name"),
        (lambda program: lr.Executor().run(program, {}, 3), "a list of Variables"),
        (lambda program: lr.Executor().run(program, {}, ["loss"]), 'no variable "loss"'),
        (lambda program: lr.Executor().run(program, training="no"), "True or False"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(lr.Error, match=message):
        call(lr.Program())


def test_flags_are_set_all_or_none(flags):
    flags(FLAGS_num_threads=np.int64(3), optimize=False)
    for refused in ({"optimize": "maybe"}, {"no_such": 1}, {"optimize": 1.5}, {"simd": "none"}):
        with pytest.raises(lr.Error, match=next(iter(refused))):
            lr.set_flags({"num_threads": 5} | refused)
    assert lr.get_flags("num_threads") == {"num_threads": 3}
    assert lr.get_flags()["optimize"] is False
    with pytest.raises(ValueError, match="no flag"):
        lr.get_flags(["flagfile"])


@pytest.mark.parametrize(("value", "printed"), [("3", "{'num_threads': 3}"), ("many", "FLAGS_")])
def test_import_reads_the_environment(value, printed):
    script = "try: import lodrt; print(lodrt.get_flags('num_threads'))\n"
    script += "except ValueError as error: print(error)"
    environment = os.environ | {"FLAGS_num_threads": value}
    assert printed in subprocess.check_output(
        [sys.executable, "-c", script], env=environment, text=True
    )
