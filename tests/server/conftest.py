import contextlib
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import lodrt as lr

pytest.register_assert_rewrite("tests.support.serving")

from tests.support.serving import ENDLESS, Server  # noqa: E402

WORDS = ["a", "cat", "sleeps", 'é"\n']


def counter(scale=1):
    """A running sum. It first counts to `turns`, so a small request can take any time. If `turns`
    is negative, it fails as it runs."""
    x, total = lr.data("x", lod_level=1), lr.data("total")
    turns = lr.data("turns", dtype="int64")
    (counted,) = lr.while_loop(
        lambda n: n < turns, lambda n: (n + 1,), (0,), max_iterations=ENDLESS
    )
    checked = lr.nn.Embedding(1, 1)(lr.minimum(turns, 0))
    sums, last = lr.nn.RNN(lambda x, s: (s + x * scale,) * 2, state_size=())(x, total)
    return {"fetch": {"sums": sums, "counted": counted, "checked": checked}, "state": {total: last}}


def ahead():
    """It looks two rows ahead, so its last rows need `stream_end`."""
    hidden, _ = lr.nn.GRU(8)(lr.nn.SequenceConv(4, 5)(lr.data("x", [3], lod_level=1)))
    return {"fetch": {"y": lr.nn.Linear(2)(hidden)}, "stream": True}


def echo():
    inputs = {
        "words": lr.data("words", dtype="int64", lod_level=1, symbols=WORDS),
        "grid": lr.data("grid", [2, 3], lod_level=1),
        "wide": lr.data("wide", [2], dtype="float64"),
        "count": lr.data("count", dtype="int32"),
        "flags": lr.data("flags", [2], dtype="bool"),
    }
    return {"fetch": inputs}


def nested():
    x = lr.data("x", lod_level=2)
    return {"fetch": {"same": x, "sums": lr.sequence_pool(x, "sum")}}


def history():
    """Its states have one and two LoD levels, and rows of an odd number of bytes."""
    x, rows = (
        lr.data("x", [3], dtype="bool", lod_level=1),
        lr.data("rows", [3], dtype="bool", lod_level=1),
    )
    now, last = (lr.data(name, dtype="int32", lod_level=2) for name in ("now", "last"))
    return {
        "fetch": {"before": rows, "sums": lr.sequence_pool(last, "sum")},
        "state": {rows: x, last: now},
    }


def ranked():
    return {"fetch": {"order": lr.lod_rank_table(lr.data("x", lod_level=1))}}


def layers():
    """Both are large enough to be rounded."""
    hidden = lr.tanh(lr.nn.Linear(64, name="first")(lr.data("x", [64])))
    return {"fetch": {"y": lr.nn.Linear(64, name="second")(hidden)}}


def wide():
    """Its answer is a thousand times the size of its request."""
    return {"fetch": {"y": lr.data("x", [1], lod_level=1) * np.ones(1000, np.float32)}}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The folder of the saved models."""
    folder = tmp_path_factory.mktemp("models")
    builders = {
        build.__name__: build
        for build in (counter, ahead, echo, nested, history, ranked, layers, wide)
    }
    for name, build in (builders | {"doubler": lambda: counter(2)}).items():
        with lr.Program() as program:
            options = build()
        lr.save(folder / f"{name}.lodrt", program, lr.Executor("cpu", seed=0), **options)
    return folder


@pytest.fixture(scope="session")
def program(request):
    installed = Path(sysconfig.get_path("scripts"), "lodrt-serve")
    return Path(request.config.getoption("--server") or installed).absolute()


@pytest.fixture(autouse=True)
def same_kernels(request, flags, monkeypatch):
    """TSan's build has only the portable kernels, whose last bits differ from the others'. So the
    package and the runner use those too, when they are its reference."""
    if request.config.getoption("--server"):
        flags(simd="portable")
        monkeypatch.setenv("FLAGS_simd", "portable")


@contextlib.contextmanager
def starter(program, models, tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            """Takes flags, paths, and the names of the models above."""
            names = {path.stem: path for path in models.iterdir()}
            log = tmp_path_factory.mktemp("server") / "log"
            server = Server(program, [names.get(word, word) for word in arguments], log)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def serve(program, models, tmp_path_factory):
    with starter(program, models, tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="session")
def server(program, models, tmp_path_factory):
    """One with the default flags, for the tests that leave nothing behind."""
    with starter(program, models, tmp_path_factory) as start:
        yield start("counter", "ahead", "echo", "nested", "ranked")
