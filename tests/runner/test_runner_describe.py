import json
import subprocess
from pathlib import Path

import pytest

import lodrt as lr

TESTS = Path(__file__).parents[1]


def test_inputs_and_outputs_are_listed(runner):
    with lr.Program() as program:
        declared = {"dtype": "int64", "source": "tokens"}
        letters = lr.data("letters", lod_level=2, symbols="abcde", **declared)
        words = lr.data("words", lod_level=1, symbols=["<unk>", "é", "cab"], **declared)
        h, keep = lr.data("h", [2]), lr.data("keep", [1, 2], dtype="bool")
        fetch = {"letters": letters, "ranks": lr.lod_rank_table(words), "keep": keep}
        fetch["w"], following = lr.parameter("w", 1.0), h + 1
    lr.save(runner.model, program, lr.Executor(), fetch, state={h: following})
    assert runner.run("", "--describe")[1].splitlines() == [
        "Inputs:",
        '  tokens: int64, shape (), lod_level 2, read as "letters", 5 symbols: "a" "b" "c" "d" ...',
        '  tokens: int64, shape (), lod_level 1, read as "words", 3 symbols: "<unk>" "é" "cab"',
        "  h: float32, shape (2,), lod_level 0, a state",
        "  keep: bool, shape (1, 2), lod_level 0",
        "Outputs:",
        '  letters: int64, shape (), lod_level 2, 5 symbols: "a" "b" "c" "d" ...',
        "  ranks: a rank table",
        "  keep: bool, shape (1, 2), lod_level 0",
        "  w: float32, shape (), the same for every sample",
        "  h: float32, shape (2,), lod_level 0, a state",
        "A sample line:",
        '{"tokens": ["cab", "cab"], "keep": [[false, false]]}',
    ]


@pytest.mark.parametrize(
    "model",
    ["formats/format_1/model.lodrt", "formats/format_1_decoding/model.lodrt", "fluid/fixtures/crf"],
)
def test_the_sample_line_runs(runner, model):
    command = [runner.program, TESTS / model]
    sample = subprocess.check_output([*command, "--describe"]).splitlines()[-1]
    assert json.loads(subprocess.check_output(command, input=sample))


def test_a_sample_too_large_to_show_is_not_made(runner):
    runner.save_identity(shape=[1 << 20, 1 << 10])
    status, output, _ = runner.run("", "--describe")
    assert status == 0
    assert output.endswith('No made-up sample runs: "x" is too large to show.\n')
