"""Random models, on random signals that are cut at random places, give the bits of the whole."""

import contextlib
import re
import subprocess

import numpy as np
import pytest

import lodrt as lr
from tests.streams.callers import FromC, FromPython, FromRunner
from tests.streams.random_models import RandomModel
from tests.support.harness import SEEDS

SEQUENCES = ("x", "ids")


class Case:
    def __init__(self, seed, folder, device="cpu"):
        self.model = RandomModel(seed, looks_ahead=seed % 4 != 0)
        self.rng = self.model.rng
        self.path = folder / "stream.lodrt"
        exe = lr.Executor(device, seed=seed)
        lr.save(self.path, self.model.program, exe, self.model.outputs, stream=True)
        lr.save(folder / "whole.lodrt", self.model.program, exe, self.model.outputs)
        self.whole = FromPython(folder / "whole.lodrt", device)
        self.ports = lr.load(self.path).outputs
        self.keys = {port.source for port in self.whole.model.inputs}

    def signals(self, *lengths):
        samples = map(self.model.signal, lengths)
        return [{key: sample[key] for key in self.keys} for sample in samples]

    def chunks(self, signal, count):
        """Some are empty. After the one that ends the stream come more, as in a longer batch."""
        length = len(signal.get("x", signal.get("ids")))
        last = self.rng.integers(count - 3, count)
        cuts = [0, *sorted(self.rng.integers(length + 1, size=last)), *[length] * (count - last)]
        for i in range(count):
            rows = {key: signal[key][cuts[i] : cuts[i + 1]] for key in SEQUENCES if key in signal}
            says_end = i == last or (i > last and self.rng.random() < 0.5)
            yield signal | rows | ({"stream_end": True} if says_end else {})

    def check(self, caller, tolerance=0):
        signals = self.signals(0, self.rng.integers(1, 5), *self.rng.integers(5, 60, 2), 530)
        states, replies = [{} for _ in signals], []
        with contextlib.closing(caller):
            for batch in zip(*(self.chunks(signal, 12) for signal in signals), strict=True):
                replies.append(caller.run([a | b for a, b in zip(batch, states, strict=True)]))
                keys = [port.name for port in self.ports if port.is_state]
                states = [{key: reply[key] for key in keys} for reply in replies[-1]]
        for i, whole in enumerate(self.whole.run(signals)):
            for port in self.ports[: len(whole)]:
                parts = [reply[i][port.name] for reply in replies]
                joined = [row for part in parts for row in part] if port.depth else parts[-1]
                got, want = (np.array(rows, port.dtype) for rows in (joined, whole[port.name]))
                np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=port.name)
                assert tolerance or got.tobytes() == want.tobytes()


@pytest.mark.parametrize("seed", SEEDS)
def test_from_python(device, tmp_path, seed):
    if device != "cpu" and seed % 10 != 1:
        pytest.skip("A few models cover the GPU's kernels.")
    case = Case(seed, tmp_path, device)
    case.check(FromPython(case.path, device), 0 if device == "cpu" else 1e-3)


@pytest.mark.parametrize("seed", SEEDS[:20])
def test_from_the_runner(runner, tmp_path, seed):
    case = Case(seed, tmp_path)
    case.check(FromRunner(case.path, runner))


@pytest.mark.parametrize("seed", SEEDS[20:40])
def test_from_c(tmp_path, seed):
    case = Case(seed, tmp_path)
    case.check(FromC(case.path))


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_rows_come_by_the_stated_delay_and_states_stop_growing(runner, tmp_path, seed):
    case = Case(seed, tmp_path)
    text = subprocess.run([runner, case.path, "--describe"], capture_output=True, text=True).stdout
    stride, delay = re.search(r"y0: .*lod_level 1(?:, stride (\S+))?, delay (\d+)", text).groups()
    stride, delay = float(stride or 1), int(delay)
    assert delay == case.ports[0].delay
    assert case.model.looks_ahead or delay == 0

    model, (signal,) = lr.load(case.path), case.signals(300)
    states, given, sizes = {}, 0, []
    for now in range(300):
        feed = {k: [v[now : now + 1] if k in SEQUENCES else v] for k, v in signal.items()}
        results = model.run(feed | states)
        states = {port.name: results[port.name] for port in case.ports if port.is_state}
        given += len(results["y0"].values)
        assert given * stride * (1 + 1e-5) + delay > now  # The next row is not yet due.
        sizes.append(sum(getattr(state, "values", state).size for state in states.values()))
    assert max(sizes[150:]) <= max(sizes[:150])
