"""The effect of each debugging flag, and the three ways to set one."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import lodrt as lr

RUN_MODEL = "import lodrt as lr, sys; {}; lr.load(sys.argv[1]).run(dict(x=[[1, -1]]))"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with lr.Program() as program:
        rnn = lr.DynamicRNN()
        with rnn.block():
            x_t = rnn.step_input(lr.data("x", lod_level=1))
            total = rnn.memory(shape=())
            rnn.update_memory(total, total + lr.log(x_t))
        y = lr.where(rnn.final(total) > 0, 1, 0)
    path = tmp_path_factory.mktemp("flags") / "model.lodrt"
    lr.save(path, program, lr.Executor(), {"y": y})
    return path


@pytest.fixture(params=["environment", "set_flags", "runner"])
def errors_with(request, model, runner):
    """Runs a model in a new process under some flags, and returns its standard error."""

    def run(model=model, **flags):
        variables = {
            "GLOG_v" if name == "v" else f"FLAGS_{name}": value for name, value in flags.items()
        }
        environment = dict(os.environ)
        if request.param == "environment":
            environment |= {name: str(value) for name, value in variables.items()}
        setting = f"lr.set_flags({variables})" if request.param == "set_flags" else "pass"
        command = [sys.executable, "-c", RUN_MODEL.format(setting), model]
        if request.param == "runner":
            command = [runner, model, *(f"--{name}={value}" for name, value in variables.items())]
        line = '{"x": [1, -1]}'
        done = subprocess.run(command, input=line, env=environment, capture_output=True, text=True)
        assert done.returncode in (0, 1)
        return done.stderr

    return run


def test_check_nan_inf(errors_with):
    assert "is NaN at sequence 0, time step 1" in errors_with(check_nan_inf=True)


def test_benchmark_reports_when_the_process_ends(errors_with):
    report = errors_with(benchmark=True)
    assert report.startswith("1 run, ")
    assert "each step" in report
    assert "Tensors took at most" in report


def test_the_log_shows_shapes_and_lods(errors_with):
    assert "(x: float32 (2,) lengths [[2]]) -> " in errors_with(v=1)


def test_a_trace_is_whole_when_the_process_ends(errors_with, tmp_path):
    assert not errors_with(tracer_profile_fname=str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"run", "dynamic_rnn"} <= {event["name"] for event in events}


def test_a_trace_may_be_named_by_a_path(model, flags, tmp_path):
    flags(tracer_profile_fname=tmp_path / "trace.json")
    lr.load(model).run({"x": [[1]]})
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_an_error_says_as_much_as_call_stack_level_asks(errors_with):
    assert "built at" not in errors_with(check_nan_inf=True, call_stack_level=0)
    assert "C++ stack" in errors_with(check_nan_inf=True, call_stack_level=2)


def test_tensors_that_are_kept_count_against_the_cap(errors_with, tmp_path):
    with lr.Program() as program:
        y = lr.data("x", lod_level=1) * lr.parameter("w", np.ones(2**16, "float32"))
        for _ in range(20):
            y = lr.tanh(y)  # Half a MiB each.
        y = lr.sum(y, axis=-1)
    lr.save(tmp_path / "wide.lodrt", program, lr.Executor(), {"y": y})
    capped = {"model": tmp_path / "wide.lodrt", "optimize": False, "cpu_memory_limit_mb": 4}
    assert not errors_with(**capped)
    assert "the cap of 4 MiB" in errors_with(**capped, eager_delete_tensor_gb=-1)


@pytest.mark.parametrize("name", ["cpu_deterministic", "init_allocated_mem", "selected_gpus", "v"])
def test_a_bad_value_is_named_however_it_is_set(errors_with, name):
    assert f'The flag {name} cannot be "much"' in errors_with(**{name: "much"})


def test_the_second_level_of_the_log_adds_the_steps(model, flags, capfd):
    lines = []
    for level in range(3):
        flags(v=level, optimize=False)
        lr.load(model).run({"x": [[1, 2, 3], [4]]})
        lines.append([line for line in capfd.readouterr().err.splitlines() if "] log [" in line])
    assert [len(found) for found in lines] == [0, 0, 3]
    assert "float32 (2,)" in lines[2][0]
    assert "float32 (1,)" in lines[2][1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("check_nan_inf", "on"),
        ("cpu_deterministic", 2),
        ("call_stack_level", 3),
        ("eager_delete_tensor_gb", "much"),
        ("eager_delete_tensor_gb", float("nan")),
        ("selected_gpus", "0,"),
        ("selected_gpus", "-1"),
        ("selected_gpus", "0;1"),
        ("tracer_profile_fname", "a\0b"),
        ("v", "loud"),
    ],
)
def test_a_bad_value_is_an_error(name, value):
    before = lr.get_flags()
    with pytest.raises(ValueError, match=f"The flag {name} cannot be"):
        lr.set_flags({"benchmark": True, name: value})
    assert lr.get_flags() == before


def train(rng_seed, dtype):
    with lr.Program() as program:
        words = lr.data("words", dtype="int64", lod_level=1)
        x = lr.dropout(lr.nn.Embedding(20, 32, dtype=dtype)(words), 0.1)
        states = lr.nn.LSTM(32, bidirectional=True)(x)[0]
        loss = lr.mean(lr.cross_entropy(lr.nn.Linear(20)(states), words))
        update = lr.optim.Adam(0.01, clip=lr.optim.ClipByGlobalNorm(0.1)).minimize(loss)
    rng, executor = np.random.default_rng(rng_seed), lr.Executor()
    for batch in (48, 3, 1):
        feed = {"words": [rng.integers(20, size=n) for n in rng.integers(40, size=batch)]}
        executor.run(program, feed, update)
    return b"".join(value.tobytes() for value in executor.state_dict().values())


@pytest.mark.parametrize(
    ("optimize", "dtype"), [(True, "float32"), (False, "float32"), (True, "float64")]
)
def test_cpu_deterministic_gives_the_same_weights_on_any_threads(optimize, dtype, flags):
    def outcomes(deterministic):
        found = set()
        for threads in (1, 2, 3, 11):
            flags(num_threads=threads, cpu_deterministic=deterministic, optimize=optimize)
            found.add(train(0, dtype))
        return len(found)

    assert outcomes(False) > 1
    assert outcomes(True) == 1


def test_eager_delete_tensor_gb_decides_how_long_dead_tensors_take_memory(device, flags):
    with lr.Program() as program:
        y = lr.data("x", shape=[1024])
        for _ in range(40):
            y = y + 1
    feed = {"x": np.zeros((1024, 1024), "float32")}  # 4 MiB for each of the 40 values.
    flags(optimize=False, cpu_memory_limit_mb=128)
    if device == "cuda":
        flags(gpu_memory_limit_mb=8)
        feed["x"] = feed["x"][:64]
    for gib in (0, 0.001 if device == "cuda" else 0.01):
        flags(eager_delete_tensor_gb=gib)
        assert (lr.Executor(device).run(program, feed, y)[0] == 40).all()
    for gib in (-1, 0.5):
        flags(eager_delete_tensor_gb=gib)
        with pytest.raises(MemoryError, match="memory_limit_mb"):
            lr.Executor(device).run(program, feed, y)


def test_init_allocated_mem_changes_no_result(flags):
    plain = train(1, "float32")
    flags(init_allocated_mem=True)
    assert train(1, "float32") == plain


def test_call_stack_level(flags):
    with lr.Program() as program:
        y = lr.nn.Embedding(4, 2)(lr.data("ids", dtype="int64"))
    messages = []
    for level in range(3):
        flags(call_stack_level=level)
        with pytest.raises(IndexError) as caught:
            lr.Executor().run(program, {"ids": [9]}, y)
        messages.append(str(caught.value))
    bare, located, full = messages
    assert "built at" not in bare
    assert located.startswith(bare + " (built at test_debugging_flags.py:")
    assert full.startswith(located + "\nC++ stack")
    assert full.count("C++ stack") == 1
    assert "lodrt::Executor::Run" in full


def test_help_lists_our_flags_and_no_others(runner):
    text = subprocess.check_output([runner, "--help"], text=True)
    assert all(f"--{name}=" in text for name in lr.get_flags())
    assert not any(foreign in text for foreign in ("flagfile", "logtostderr", "vmodule"))
