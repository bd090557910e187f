"""The very code that Paddle was recorded with gives the same on `lodrt.fluid`."""

import json
from pathlib import Path

import numpy as np
import pytest

import lodrt as lr
from lodrt import fluid

FOLDER = Path(__file__).parents[1]
SCRIPT_RESULTS = json.loads((FOLDER / "script_results.json").read_text())
# These use a layer or an argument that is not covered, with the words of the error.
REFUSED = {
    "cond": "layers.cond is not covered",
    "lod_reset_to_constant": "layers.lod_append is not covered",
}
# Paddle makes up a row of -1 here, and lodrt gives empty sequences.
DIFFERENT = {"ctc_align_keeps_nothing"}
CASES = sorted({path.name for path in FOLDER.glob("fixtures/*")} - {*REFUSED, *DIFFERENT})


def read_expected(name):
    return json.loads((FOLDER / "fixtures" / name / "expected.json").read_text())


def check_runs(case, built, program, fetches, expected):
    for batch, run in zip(case.batches, expected["runs"], strict=True):
        feed = built.inputs.feed(batch)
        results = fluid.Executor().run(program, feed, fetches, return_numpy=False)
        for label, got, want in zip(expected["labels"], results, run["fetch"], strict=True):
            values = np.array(got)
            described = (label, values.dtype, got.shape(), got.lod())
            assert described == (label, want["dtype"], want["shape"], want["lod"])
            np.testing.assert_allclose(values.ravel(), want["values"], 1e-4, 1e-5, err_msg=label)


@pytest.mark.parametrize("name", CASES)
def test_a_script_has_paddles_parameters_and_results_and_keeps_them_when_saved(
    name, recorded, tmp_path
):
    cases, tools, _ = recorded
    expected, built = read_expected(name), tools.build(cases[name])
    assert {p.name: list(p.shape) for p in built.main.all_parameters()} == expected["parameters"]

    executor, targets = fluid.Executor(), list(built.results.values())
    executor.run(built.startup)
    tools.set_weights(built.main)
    check_runs(cases[name], built, built.main.clone(for_test=True), targets, expected)

    names = list(built.inputs.declared)
    fluid.io.save_inference_model(tmp_path, names, targets, executor, built.main)
    with fluid.scope_guard(fluid.Scope()):
        program, feeds, fetches = fluid.io.load_inference_model(tmp_path, executor)
        assert feeds == names
        check_runs(cases[name], built, program, fetches, expected)


@pytest.mark.parametrize("name", REFUSED)
def test_a_script_that_is_not_covered_is_refused(name, recorded):
    cases, tools, _ = recorded
    with pytest.raises(lr.Error, match=REFUSED[name]):
        tools.build(cases[name])


@pytest.mark.parametrize("name", SCRIPT_RESULTS)
def test_training_and_metrics_follow_paddle_from_step_to_step(name, recorded):
    *_, scripts = recorded
    results = scripts.run(scripts.SCRIPTS[name])
    for step, (got, want) in enumerate(zip(results, SCRIPT_RESULTS[name], strict=True)):
        for label in want:
            np.testing.assert_allclose(
                got[label], want[label], 1e-4, 1e-6, err_msg=f"{label} {step}"
            )
