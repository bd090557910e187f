"""lr.Profiler and the trace file."""

import json
from collections import Counter

import pytest

import lodrt as lr

FEED = {"x": [[1, 2, 3], [], [4]]}


def loop():
    with lr.Program() as program:
        rnn = lr.DynamicRNN()
        with rnn.block():
            x_t, h = rnn.step_input(lr.data("x", lod_level=1)), rnn.memory(shape=())
            rnn.update_memory(h, lr.tanh(h + x_t))
        return program, rnn.final(h)


def test_a_profile_counts_the_runs_inside_it_with_their_steps(device):
    program, y = loop()
    executor = lr.Executor(device)
    (plain,) = executor.run(program, FEED, y)
    with lr.Profiler() as outer:
        executor.run(program, FEED, y)
        with lr.Profiler() as inner:
            assert executor.run(program, FEED, y)[0].tolist() == plain.tolist()
    executor.run(program, FEED, y)
    for profiler, runs in ((inner, 1), (outer, 2)):
        (step,) = (row for row in profiler.rows() if row["place"] == "each step")
        assert (step["operator"], step["calls"]) == ("row_program{add, tanh}", 3 * runs)
        assert step["source"] == f"test_profiler.py:{loop.__code__.co_firstlineno + 5}"
        seconds = [row["seconds"] for row in profiler.rows()]
        assert seconds == sorted(seconds, reverse=True)
        assert seconds[-1] >= 0
    assert str(outer).startswith("2 runs, ")
    assert "row_program{add, tanh}" in str(outer)
    assert "row_program" in outer._repr_html_()


def test_a_trace_grows_with_each_run_and_nests_steps_in_their_loop(device, flags, tmp_path):
    program, y = loop()
    path = tmp_path / "trace.json"
    path.write_text("An older file.")
    flags(tracer_profile_fname=str(path))
    for runs in (1, 2):
        lr.Executor(device).run(program, FEED, y)
        events = json.loads(path.read_text())["traceEvents"]
        names = Counter(event["name"] for event in events)
        assert (names["run"], names["row_program{add, tanh}"]) == (runs, 3 * runs)
    last = {event["name"]: event for event in events}
    whole, step = last["dynamic_rnn"], last["row_program{add, tanh}"]
    assert whole["ts"] <= step["ts"] <= step["ts"] + step["dur"] <= whole["ts"] + whole["dur"]


def test_a_long_run_is_traced_whole_and_a_file_name_stays_text(flags, tmp_path):
    source = 'a"b\\c.py'
    names = {"loop": loop, "lr": lr}
    exec(compile("p, y = loop()\nwith p: y = lr.cumsum(y * [1, 1], 0)", source, "exec"), names)
    flags(tracer_profile_fname=str(tmp_path / "trace.json"))
    lr.Executor().run(names["p"], {"x": [[0] * 70_000]}, names["y"])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "row_program{add, tanh}" for event in events) == 70_000
    assert f"{source}:2" in {event.get("args", {}).get("source") for event in events}


def test_a_trace_that_cannot_be_written_is_an_error(flags, tmp_path):
    program, y = loop()
    flags(tracer_profile_fname=str(tmp_path / "absent" / "trace.json"))
    with pytest.raises(OSError, match=r"No such file .* tracer_profile_fname"):
        lr.Executor().run(program, FEED, y)
