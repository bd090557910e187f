import json
import subprocess

import pytest

import lodrt as lr


@pytest.fixture
def summer(runner):
    with lr.Program() as program:
        start = lr.data("total")
        sums, total = lr.nn.RNN(lambda x, h: (h + x, h + x))(lr.data("x", lod_level=1), start)
    lr.save(runner.model, program, lr.Executor(), {"sums": sums}, state={start: total})
    return runner


def test_each_line_of_a_batch_gives_its_state_or_starts_at_zero(summer):
    samples = [
        {"x": [1, 2]},
        {"x": [4], "total": 3},
        {"total": None, "x": [5]},
        {"x": [], "total": "-Infinity", "sums": [None]},
        {"x": []},
    ]
    assert summer.results(samples) == [
        {"sums": [1, 3], "total": 3},
        {"sums": [7], "total": 7},
        {"sums": [5], "total": 5},
        {"sums": [], "total": "-Infinity"},
        {"sums": [], "total": 0},
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"total": 1}', 'The feed "x" is missing'),
        ('{"x": null}', "x: expected a list, but found null"),
        ('{"x": [], "total": [1]}', "total: expected a number, but found a list"),
        ('{"x": [], "total": null, "total": 1}', 'The key "total" is given more than once'),
        ("null", "it is not a JSON object"),
    ],
)
def test_a_bad_line_is_named(summer, line, message):
    status, output, error = summer.run('{"x": [1]}\n' + line)
    assert (status, output) == (1, '{"sums":[1.0],"total":1.0}\n')
    assert f"line 2: {message}" in error


def test_two_streams_through_one_pipe_equal_their_wholes_bit_for_bit(runner, rng):
    with lr.Program() as program:
        h0, c0 = lr.data("h", [17]), lr.data("c", [17])
        y, (h, c) = lr.nn.LSTM(17)(lr.data("x", [2], lod_level=1), (h0, c0))
    lr.save(runner.model, program, lr.Executor(), {"y": y}, state={h0: h, c0: c})
    signals = [rng.standard_normal((n, 2), "float32").tolist() for n in (3000, 333)]

    replies, joined = [{}, {}], [[], []]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(runner.command(), **pipes) as process:
        for start in range(0, 3000, 70):
            for i, signal in enumerate(signals):
                request = replies[i] | {"x": signal[start : start + 70]}
                print(json.dumps(request), file=process.stdin, flush=True)
                replies[i] = json.loads(process.stdout.readline())
                joined[i] += replies[i]["y"]
    assert process.returncode == 0
    whole = lr.load(runner.model).run({"x": signals})
    assert joined == whole["y"].tolist()
    assert [reply["c"] for reply in replies] == whole["c"].tolist()
