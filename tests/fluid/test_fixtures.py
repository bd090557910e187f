"""Models that real Paddle saved, against the results that it gave for them."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lodrt as lr

FIXTURES = Path(__file__).with_name("fixtures")

# Paddle's answer here is an accident that depends on the batch. See the last test.
DIFFERENT = {"ctc_align_keeps_nothing"}
CASES = sorted(path.name for path in FIXTURES.iterdir() if path.name not in DIFFERENT)

DEPEND_ON_THE_BATCH = {
    "beam_search_step",
    "concat_rows",
    "cond",
    "conditional_block",
    "dynamic_rnn_without_reorder",
    "if_else",
    "lod_reset_to_constant",
    "ranges",
    "rank_table_operators",
    "reductions_over_the_batch",
    "sequence_pad_to_longest",
    "split_and_merge",
    "split_and_merge_inner_level",
    "static_rnn_that_mixes_samples",
    "switch",
    "time_major_results",
    "while_until_small",
}


def recorded(case):
    return json.loads((FIXTURES / case / "expected.json").read_text())


def as_array(tensor):
    return np.array(tensor["values"], tensor["dtype"]).reshape(tensor["shape"])


def as_feed(model, run):
    feed = {}
    for port in model.inputs:
        tensor = run["feed"][port.name]
        values = as_array(tensor).reshape(-1, *port.shape)
        feed[port.name] = lr.LoDTensor(values, offsets=tensor["lod"]) if tensor["lod"] else values
    return feed


def check(model, case):
    record = recorded(case)
    for run in record["runs"]:
        results = model.run(as_feed(model, run))
        for label, got, want in zip(record["labels"], results.values(), run["fetch"], strict=True):
            has_lod = isinstance(got, lr.LoDTensor)
            values, expected = got.values if has_lod else got, as_array(want)
            levels = [list(level) for level in got.offsets] if has_lod else []
            # Where Paddle drops a LoD, we keep it.
            assert levels[len(levels) - len(want["lod"]) :] == want["lod"], label
            assert values.dtype == expected.dtype, label
            assert values.shape in our_forms(expected, levels), label
            np.testing.assert_allclose(
                values.ravel(), expected.ravel(), rtol=1e-5, atol=2e-6, err_msg=label
            )


def our_forms(array, levels):
    """Ids lose their last dim of 1, and a padded dim that the run decides is a level."""
    forms = [array.shape]
    if array.dtype.kind == "i" and array.shape[1:] == (1,):
        forms.append(array.shape[:1])
    if levels and array.ndim > 1 and set(np.diff(levels[-1])) == {array.shape[1]}:
        forms.append((levels[-1][-1], *array.shape[2:]))
    return forms


def convert(runner, case, path):
    command = [runner, FIXTURES / case, f"--convert={path}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_a_model_gives_paddles_results(case, optimize, device, flags):
    flags(optimize=optimize)
    check(lr.load(FIXTURES / case, device), case)


@pytest.mark.parametrize("case", sorted(set(CASES) - DEPEND_ON_THE_BATCH))
def test_a_converted_model_gives_them_too(case, runner, tmp_path):
    done = convert(runner, case, tmp_path / "model.lodrt")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    check(lr.load(tmp_path / "model.lodrt"), case)


@pytest.mark.parametrize("case", sorted(DEPEND_ON_THE_BATCH))
def test_a_model_that_depends_on_its_batch_is_not_converted(case, runner, tmp_path):
    done = convert(runner, case, tmp_path / "model.lodrt")
    assert done.returncode == 1
    assert "mixes samples" in done.stderr
    assert ("need_reorder=False" in done.stderr) == (case == "dynamic_rnn_without_reorder")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if case.startswith("dynamic_rnn")]
    + ["attention_decoder", "static_rnn", "static_rnn_of_two_inputs", "time_major_results"],
)
def test_an_rnn_runs_on_the_engine(case):
    plan = lr.load(FIXTURES / case).explain()
    assert "At each step" in plan
    assert "while" not in plan


def test_ctc_align_gives_empty_sequences_where_paddle_gives_minus_one():
    model = lr.load(FIXTURES / "ctc_align_keeps_nothing")
    run = recorded("ctc_align_keeps_nothing")["runs"][0]
    assert run["fetch"][0]["values"] == [-1]
    (ids,) = model.run(as_feed(model, run)).values()
    assert ids.tolist() == [[], [], [], []]
