"""What is particular to the CUDA back end. tests/operators checks its values."""

import ctypes
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lodrt as lr

WORDS = list("abcdefg")


def tagger(optimizer=None):
    with lr.Program() as program:
        words = lr.data("words", dtype="int64", lod_level=1)
        tags = lr.data("tags", dtype="int64", lod_level=1)
        x = lr.dropout(lr.nn.Embedding(len(WORDS), 6)(words), 0.25)
        scores = lr.nn.Linear(3)(lr.nn.LSTM(5, bidirectional=True)(x)[0])
        loss = lr.mean(lr.cross_entropy(scores, tags))
        optimizer = optimizer or lr.optim.Adam(0.01, clip=lr.optim.ClipByGlobalNorm(0.1))
        return program, scores, loss, optimizer.minimize(loss)


def batch(rng, lengths):
    return {
        "words": [rng.integers(len(WORDS), size=n) for n in lengths],
        "tags": [rng.integers(3, size=n) for n in lengths],
    }


@pytest.mark.parametrize("optimizer", [None, lr.optim.SGD(lr.optim.LinearDecay(0.5, 6))])
def test_training_follows_the_cpu(rng, optimizer):
    program, _, loss, update = tagger(optimizer)
    cpu, cuda = lr.Executor("cpu", seed=3), lr.Executor("cuda", seed=3)
    for lengths in ([3, 0, 5], [], [1], [4, 4], [0], [2, 7, 1]):
        feed = batch(rng, lengths)
        want, got = (executor.run(program, feed, [loss, update])[0] for executor in (cpu, cuda))
        assert got == pytest.approx(want, rel=1e-4)
    state = cuda.state_dict()
    for name, want in cpu.state_dict().items():
        np.testing.assert_allclose(state[name], want, rtol=1e-3, atol=1e-5, err_msg=name)


def test_one_file_serves_both_devices_and_the_runner(rng, tmp_path, runner):
    program, scores, _, update = tagger()
    executor, path = lr.Executor("cuda"), tmp_path / "tagger.lodrt"
    executor.run(program, batch(rng, [3, 2]), [update])
    lr.save(path, program, executor, {"scores": scores})
    words = [[1, 2, 3], [], [6]]
    want = lr.load(path).run({"words": words})["scores"].values
    np.testing.assert_allclose(
        lr.load(path, "cuda").run({"words": words})["scores"].values, want, atol=1e-5
    )

    lines = "".join(json.dumps({"words": sample}) + "\n" for sample in words)
    output = subprocess.check_output([runner, path, "--device=cuda"], input=lines, text=True)
    rows = [row for line in output.splitlines() for row in json.loads(line)["scores"]]
    np.testing.assert_allclose(rows, want, atol=1e-5)


def test_weights_of_many_pieces_pass_between_the_gpu_and_files(rng, tmp_path):
    weights = rng.standard_normal((4099, 1031), "float32")  # Enough for a load to plan at once.
    with lr.Program() as program:
        y = lr.data("x", [4099]) @ lr.parameter("w", weights)
    executor, feed = lr.Executor("cuda"), {"x": np.eye(1, 4099, 4098)}
    lr.save(tmp_path / "model", program, executor, {"y": y})
    lr.save_checkpoint(tmp_path / "checkpoint", executor)
    executor.load_state_dict({"w": np.zeros_like(weights)}, strict=False)
    lr.load_checkpoint(tmp_path / "checkpoint", executor)
    np.testing.assert_array_equal(executor.state_dict()["w"], weights)
    np.testing.assert_array_equal(lr.load(tmp_path / "model", "cuda").run(feed)["y"], weights[-1:])


def test_fit_finds_nan_in_weights_on_the_gpu():
    with lr.Program() as program:
        loss = lr.mean(lr.data("x") * lr.parameter("w", 1.0))
        update = lr.optim.SGD(1).minimize(loss)
    with pytest.raises(lr.Error, match='"w" has come to hold NaN'):
        lr.fit(program, lr.Executor("cuda"), [{"x": [np.nan]}], loss=loss, update=update)


@pytest.mark.parametrize(
    ("name", "message"), [("words", "embedding: the id 9"), ("tags", "pick: the label 9")]
)
def test_bad_data_in_a_kernel_names_its_line_and_changes_nothing(rng, name, message):
    program, _, loss, update = tagger()
    executor, feed = lr.Executor("cuda"), batch(rng, [3, 2])
    executor.run(program, feed, [update])
    before = executor.state_dict()
    with pytest.raises(IndexError, match=f"{message} .*test_device.py"):
        executor.run(program, feed | {name: [[0, 9, 0], [0, 0]]}, [update])
    np.testing.assert_equal(executor.state_dict(), before)
    assert np.isfinite(executor.run(program, feed, [loss, update])[0])


def test_the_executor_works_after_running_out_of_memory(flags):
    with lr.Program() as program:
        x = lr.data("x", [1], lod_level=1)
        wide = x * np.ones(2**20, "float32")
    executor = lr.Executor("cuda")

    def run(rows):
        return executor.run(program, {"x": [np.ones((rows, 1), "float32")]}, [wide])[0]

    with pytest.raises(MemoryError, match="were refused"):
        run(2**19)  # 2 TiB.
    flags(gpu_memory_limit_mb=256)
    with pytest.raises(MemoryError, match="raise gpu_memory_limit_mb"):
        run(100)
    assert run(1).values.sum() == 2**20


def test_emptying_the_cache_frees_all_but_weights_and_results(counters, rng):
    program, scores, _, _ = tagger()
    executor, feed = lr.Executor("cuda"), batch(rng, [3, 2])
    (before,) = executor.run(program, feed, [scores])
    allocations = counters.allocations
    executor.run(program, feed, [scores])
    assert counters.allocations == allocations
    lr.empty_cache("cuda")
    assert executor.run(program, feed, [scores])[0].tolist() == before.tolist()
    assert counters.allocations > allocations


def test_large_results_outlive_later_runs_and_a_fork():
    """They lie in pinned memory, which a child process does not inherit as it does any other."""
    script = """
import os, numpy as np, lodrt as lr
with lr.Program() as program:
    y = lr.data("x", [100_000]) * 2
exe = lr.Executor("cuda")
results = [exe.run(program, {"x": np.full((3, 100_000), i, "float32")}, y)[0] for i in range(3)]
if os.fork() == 0:
    intact = (results[1] == 2).all()
    results[1][:] = 9
    os._exit(0 if intact else 1)
assert os.wait()[1] == 0
assert [set(result.flat) for result in results] == [{0}, {2}, {4}]
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)


def test_products_are_true_float32_unless_tf32_is_allowed(rng, flags):
    a, w = rng.standard_normal((2, 128, 128)).astype("float32")
    with lr.Program() as program:
        y = lr.data("x", [128]) @ lr.parameter("w", w)
    executor = lr.Executor("cuda")

    def error():
        return np.abs(executor.run(program, {"x": a}, [y])[0] - a.astype("float64") @ w).max()

    assert error() < 1e-4
    flags(allow_tf32=True)
    assert 1e-3 < error() < 1e-1


def test_rows_too_wide_for_shared_memory(rng):
    with lr.Program() as program:
        y = lr.log_softmax(lr.data("x", [20_001]))
    feed = {"x": rng.standard_normal((3, 20_001), "float32")}
    want, got = (lr.Executor(device).run(program, feed, [y])[0] for device in ("cpu", "cuda"))
    np.testing.assert_allclose(got, want, rtol=1e-5)


def test_a_batch_past_one_group_and_one_chunk(rng):
    lengths = [*rng.integers(0, 6, 9000), 40]
    with lr.Program() as program:
        x = lr.data("x", [2], "float64", lod_level=1)
        outputs, final = lr.nn.GRU(2, name="rnn")(x)
        weights = program.var("rnn.0.forward.w_hidden")
        fetch = [final, *lr.gradients(lr.sum(outputs), [weights])]
    feed = {"x": lr.LoDTensor(rng.standard_normal((sum(lengths), 2)), lengths=[lengths])}
    want, got = (lr.Executor(device).run(program, feed, fetch) for device in ("cpu", "cuda"))
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-12)


def test_threads_share_the_device_and_keep_their_own_errors(rng):
    program, scores, _, _ = tagger()
    executor = lr.Executor("cuda")
    feeds = [[[i % 9] * 3, [1]] for i in range(36)]

    def run(words):
        try:
            return executor.run(program, {"words": words}, [scores])[0].tolist()
        except IndexError as error:
            return str(error)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, feeds)) == list(map(run, feeds))


def calls_of_run(counters, executor, program, feed, fetch):
    executor.run(program, feed, fetch)
    before = {name: getattr(counters, name) for name, _ in counters._fields_}
    executor.run(program, feed, fetch)
    return {name: getattr(counters, name) - count for name, count in before.items()}


# A product and a row program each way. A GRU's gradient has one more addition after its product.
@pytest.mark.parametrize(
    ("layer", "trains", "per_step"),
    [(lr.nn.LSTM, False, 2), (lr.nn.GRU, False, 2), (lr.nn.LSTM, True, 4), (lr.nn.GRU, True, 5)],
)
@pytest.mark.parametrize("jit", [False, True])
def test_a_step_has_few_launches_and_never_waits(counters, flags, jit, layer, trains, per_step):
    flags(cuda_jit=jit)
    with lr.Program() as program:
        outputs, _ = layer(4)(lr.data("x", [4], lod_level=1))
        fetch = [lr.optim.SGD(0.1).minimize(lr.sum(outputs)) if trains else outputs]
    executor = lr.Executor("cuda")
    short, long = (
        calls_of_run(counters, executor, program, {"x": [np.ones((n, 4)), np.ones((3, 4))]}, fetch)
        for n in (40, 90)
    )
    launches = short["launches"] + (0 if jit else 50 * per_step)
    assert long == short | {"launches": launches, "allocations": 0}


def test_attention_and_an_inner_loop_never_wait_either(counters):
    with lr.Program() as program:
        keys = lr.data("keys", [2], lod_level=1)
        rnn = lr.DynamicRNN()
        with rnn.block():
            _, query = lr.nn.GRU(2)(lr.dropout(rnn.step_input(lr.data("x", [2], lod_level=2)), 0.5))
            h = rnn.memory(shape=[2])
            weights = lr.sequence_softmax(lr.sequence_expand(query + h, keys) * keys)
            rnn.update_memory(h, lr.sequence_pool(weights * keys, "max"))
        fetch = [lr.optim.SGD(0.1).minimize(lr.sum(rnn.final(h)))]
    executor, rows = lr.Executor("cuda"), np.ones((3, 2))
    short, long = (
        calls_of_run(counters, executor, program, {"x": [[rows] * n], "keys": [rows]}, fetch)
        for n in (2, 9)
    )
    assert long["launches"] > short["launches"]
    assert long["waits"] == short["waits"]


def test_the_host_cannot_read_emulated_device_memory(counters):
    """The suites rely on this: a kernel left on the host would otherwise pass them."""
    script = """
import ctypes, lodrt
lodrt.Executor("cuda")
library, block = ctypes.CDLL("liblodrt_cuda.so"), ctypes.c_void_p()
assert library.cudaSetDevice(0) == 0
assert library.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(4)) == 0
ctypes.string_at(block, 4)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -11


def test_another_librarys_choice_of_gpu_is_left_alone(counters, rng):
    library, current = ctypes.CDLL("liblodrt_cuda.so"), ctypes.c_int()
    program, _, loss, update = tagger()

    def run():
        library.cudaSetDevice(1)
        value = lr.Executor("cuda").run(program, batch(rng, [300]), [loss, update])[0]
        library.cudaGetDevice(ctypes.byref(current))
        return value

    with ThreadPoolExecutor(1) as pool:
        assert np.isfinite(pool.submit(run).result())
    assert current.value == 1
