"""The build for 64-bit Arm under qemu, which `make test-arm` makes. It shows nothing of speed."""

import json
import subprocess

import numpy as np
import pytest
from tests.support.harness import approximately
from tests.support.paths import ROOT

import lodrt as lr

# That of a Raspberry Pi 4, which has no dot products, and that of Graviton 2.
CPUS = {"cortex-a72": "NEON", "neoverse-n1": "Arm's dot products"}
FIXTURES = sorted((ROOT / "tests/formats").glob("format_*"))


@pytest.fixture
def emulate(request):
    build = request.config.getoption("--arm-build")
    if build is None:
        pytest.skip("make test-arm runs this")

    def emulate(program, *arguments, cpu="neoverse-n1", text=""):
        libraries = f"LD_LIBRARY_PATH={build}/root/usr/lib/aarch64-linux-gnu"
        qemu = ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu", "-E", libraries]
        command = [*qemu, build / program, *arguments]
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return emulate


def run(emulate, model, feed, *flags, **options):
    """The runner's results, as a list for each output."""
    samples = zip(*feed.values(), strict=True)
    text = "".join(json.dumps(dict(zip(feed, sample, strict=True))) + "\n" for sample in samples)
    lines = emulate("runner/lodrt-run", model, *flags, text=text, **options).splitlines()
    results = [json.loads(line) for line in lines]
    return {name: [result[name] for result in results if name in result] for name in results[0]}


@pytest.mark.parametrize("cpu", CPUS)
def test_the_kernels(emulate, cpu):
    output = emulate("tests/lodrt_kernel_tests", cpu=cpu)
    assert f"The first int8 kernel is {CPUS[cpu]}." in output


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
def test_a_released_file_gives_its_results(emulate, folder):
    expected = json.loads((folder / "expected.json").read_text())
    results = run(emulate, folder / "model.lodrt", expected["feed"])
    assert list(results) == list(expected["results"])
    for name, want in expected["results"].items():
        # A rank table is on the first line alone, and an output with no rows is on every line.
        assert approximately(want) in (results[name], results[name][0]), name


def cell(x, h):
    gate, new = lr.split(lr.nn.LayerNorm()(lr.nn.Linear(2 * 37)(lr.concat([x, h]))), 2)
    h = lr.where(gate > 9, h, h + lr.sigmoid(gate) * (lr.tanh(new) - h))
    return lr.log_softmax(h) + lr.sqrt(lr.exp(h)), h


@pytest.mark.parametrize("simd", ["neon", "portable"])
@pytest.mark.parametrize("precision", ["float32", "bf16", "int8"])
def test_a_model_gives_the_results_of_this_cpu(emulate, tmp_path, rng, simd, precision):
    with lr.Program() as program:
        x = lr.data("x", [33], lod_level=1)
        convolved = lr.nn.SequenceConv(45, 3)(x)
        filtered = lr.nn.SequenceConv(45, 4, groups=45)(convolved)
        states, _ = lr.nn.RNN(cell, state_size=37)(lr.nn.LSTM(35, bidirectional=True)(filtered)[0])
    path = tmp_path / "model"
    fetch = {"convolved": convolved, "states": states}
    lr.save(path, program, lr.Executor(seed=0), fetch, precision=precision)
    feed = {"x": [rng.standard_normal((n, 33)).tolist() for n in (5, 0, 1, 9, 3, 3, 2, 4)]}

    want, got = lr.load(path).run(feed), run(emulate, path, feed, f"--simd={simd}")
    assert got["convolved"] == approximately(want["convolved"].tolist())
    if precision == "int8":
        assert got["convolved"] == want["convolved"].tolist()
    # After an activation, a last bit that differs may round to another code.
    rows = [row for sample in got["states"] for row in sample]
    tolerance = 1e-4 if precision == "float32" else 0.05
    np.testing.assert_allclose(rows, want["states"].values, rtol=0, atol=tolerance)
    assert run(emulate, path, feed, f"--simd={simd}", "--batch_size=1") == got
