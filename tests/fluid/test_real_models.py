"""Two published models, which are kept outside the project."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lodrt as lr

DATA = Path(__file__).parents[3] / "shared/data/fluid"

pytestmark = [
    pytest.mark.skipif(not DATA.exists(), reason=f"the models are not in {DATA}"),
    pytest.mark.parametrize("name", ["lac_seg", "rumor_lstm"]),
]


def read_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def check(name, results):
    expected = read_lines((DATA / name / "expected.jsonl").read_text())
    if name == "lac_seg":
        assert results == expected
    else:
        np.testing.assert_allclose(results, expected, rtol=0, atol=1e-5)


def run(runner, *arguments):
    return subprocess.run([runner, *arguments], capture_output=True, check=True, timeout=60).stdout


def test_from_python(name):
    samples = read_lines((DATA / name / "input.jsonl").read_text())
    model = lr.load(DATA / name / "model")
    (result,) = model.run({"words": [sample["words"] for sample in samples]}).values()
    check(name, result.tolist())


def test_from_the_runner_before_and_after_converting(name, runner, tmp_path):
    samples = f"--input={DATA / name / 'input.jsonl'}"
    text = run(runner, DATA / name / "model", samples)
    check(name, [result for line in read_lines(text) for result in line.values()])
    run(runner, DATA / name / "model", f"--convert={tmp_path / 'model.lodrt'}")
    assert run(runner, tmp_path / "model.lodrt", samples) == text
