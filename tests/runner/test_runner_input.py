import gzip
import json
import math

import numpy as np
import pytest

import lodrt as lr

LINES = '{"x":[1]}\n{"x":[]}\n'
DEEP = 1_000_000

SAME_SAMPLES = {
    "byte_order_mark": "\ufeff" + LINES,
    "crlf": LINES.replace("\n", "\r\n"),
    "no_last_line_end": LINES.rstrip(),
    "blank_lines": "\n" + LINES.replace("\n", "\n \t\r\n"),
    "whole_floats": '{"x":[1.0]}\n{"x":[]}\n',
    "exponents": '{"x":[0.1e1]}\n{"x":[]}\n',
    "not_finite_in_an_extra_key": '{"x":[1],"y":[NaN,-Infinity]}\n{"y":Infinity,"x":[]}\n',
    "extra_keys": '{"id":{"x":[null,{}]},"x":[1],"y":2}\n{"x":[],"z":{"x":3}}\n',
    "deep_extra_key": '{"x":[1],"y":' + '[{"a":' * DEEP + "0" + "}]" * DEEP + '}\n{"x":[]}\n',
}

BAD_LINES = {
    "cut_short": (b'{"x":[1', "not valid JSON"),
    "two_objects": (b'{"x":[1]} {"x":[1]}', "not valid JSON"),
    "cr_alone": (b'{"x":[1]}\r{"x":[1]}', "LF or CRLF"),
    "not_an_object": (b"[1]", 'not a JSON object. Write one sample on each line, as {"x": ...}'),
    "missing_key": (b'{"y":[1]}', 'feed "x" is missing'),
    "key_twice": (b'{"x":[1],"x":[2]}', "more than once"),
    "too_flat": (b'{"x":1}', "x: expected a list"),
    "too_deep": (b'{"x":' + b"[" * DEEP, "x[0]: expected an integer, but found a list"),
    "null": (b'{"x":[1,null]}', "x[1]: expected an integer, but found null"),
    "object": (b'{"x":[{}]}', "found an object"),
    "fraction": (b'{"x":[1.5]}', "expected an integer, but found the float 1.5"),
    "inexact_float": (b'{"x":[9007199254740993.0]}', "expected an integer"),
    "past_int64": (b'{"x":[9223372036854775808]}', "out of range for int64"),
    "past_float64": (b'{"x":[1e999]}', "overflow"),
    "nan": (b'{"x":[NaN]}', "x[0]: expected an integer, but found the float nan"),
    "misspelled_nan": (b'{"x":[1],"y":NInf}', "at byte 14, near `NInf}`: expected a value"),
    "nan_with_a_fraction": (b'{"x":[1],"y":NaN.5}', "expected a value"),
    "just_past_float64": (b'{"x":[1],"y":1.8e308}', "overflow"),
    "single_quotes": (b"{'x':[1]}", "at byte 2, near `'x':[1]}`: expected a key in double quotes"),
    "half_a_surrogate": (rb'{"x":[1],"y":"\udc00"}', "half a surrogate pair"),
    "cut_within_a_character": (b'{"x":[1],"y":"\xf0', "no closing quote"),
    "latin_1": (b'{"x":[1],"y":"\xe9"}', "UTF-8"),
    "utf_16": ('{"x":[1]}'.encode("utf-16"), "UTF-16"),
    "zero_byte": (b'{"x":[1]}\0', "zero byte"),
}


@pytest.mark.parametrize("case", SAME_SAMPLES)
def test_other_spellings_give_the_same_results(runner, case):
    runner.save_identity(dtype="int64", lod_level=1)
    assert runner.run(SAME_SAMPLES[case]) == (0, LINES, "")


@pytest.mark.parametrize("text", ["", "\n", "\ufeff"])
def test_no_samples_give_no_results(runner, text):
    runner.save_identity()
    assert runner.run(text) == (0, "", "")


def test_floats_that_are_not_finite_may_be_written_as_python_does(runner):
    runner.save_identity(lod_level=1)
    results = runner.results([{"x": [math.nan, math.inf, -math.inf]}])
    assert results == [{"x": ["NaN", "Infinity", "-Infinity"]}]


def test_each_spelling_of_a_float_gives_the_nearest_one(runner):
    numbers = ["5e-324", "2e-324", "-1e-999", "1e-99999", "-0.0", "1E+2", "1.7976931348623157e308"]
    numbers += [
        "9007199254740993.0000000001",
        "0." + "0" * 400 + "1e400",
        "2.2250738585072011e-308",
    ]
    runner.save_identity(dtype="float64", lod_level=1)
    _, output, _ = runner.run('{"x":[' + ",".join(numbers) + "]}")
    assert [x.hex() for x in json.loads(output)["x"]] == [float(x).hex() for x in numbers]


def test_rounded_integers_are_warned_of_once(runner):
    runner.save_identity(lod_level=1)
    status, output, error = runner.run('{"x":[1,1700000030]}\n' * 3, "--batch_size=1")
    assert (status, [*map(json.loads, output.splitlines())]) == (0, [{"x": [1, 1.7e9]}] * 3)
    assert error.count('Integers in "x" were rounded to float32') == 1
    assert "x[1], where 1700000030 became 1700000000" in error
    assert runner.run('{"x":[1700000000,1700000030.0,1e15]}')[2] == ""


def test_the_nesting_of_a_line_counts_against_the_memory_cap(runner):
    runner.save_identity(dtype="int64", lod_level=1)
    line = '{"x":[1],"y":' + "[" * 2**20 + "]" * 2**20 + "}"
    status, _, error = runner.run(line, "--cpu_memory_limit_mb=4")
    assert (status, "cpu_memory_limit_mb" in error) == (1, True)


def test_gzip_is_named(runner):
    runner.save_identity(dtype="int64", lod_level=1)
    status, output, error = runner.run(gzip.compress(LINES.encode()))
    assert (status, output) == (1, "")
    assert "compressed with gzip" in error


@pytest.mark.parametrize("case", BAD_LINES)
def test_a_bad_line_is_named_after_all_earlier_results(runner, case):
    line, message = BAD_LINES[case]
    runner.save_identity(dtype="int64", lod_level=1)
    status, output, error = runner.run(LINES.encode() + b"\n" + line + b"\n" + LINES.encode())
    assert (status, output) == (1, LINES)
    assert error.startswith("lodrt-run: line 4: ")
    assert message in error


@pytest.mark.parametrize("batch_size", [1, 2, 64])
@pytest.mark.parametrize(
    ("line", "operator"), [('{"ids":[2],"x":[0]}', "embedding"), ('{"ids":[0],"x":[]}', "add")]
)
def test_a_line_that_fails_in_the_model_is_found(runner, line, operator, batch_size):
    with lr.Program() as program:
        ids = lr.data("ids", dtype="int64", lod_level=1)
        y = lr.embedding(lr.parameter("table", np.float32([[5], [6]])), ids)
        y = y + lr.data("x", lod_level=1)
    runner.save(program, y=y)
    text = '{"ids":[1],"x":[1]}\n' * 3 + line + "\nnot JSON\n"
    status, output, error = runner.run(text, f"--batch_size={batch_size}")
    assert (status, output) == (1, '{"y":[[7.0]]}\n' * 3)
    assert error.startswith("lodrt-run: line 4: ")
    assert operator in error


@pytest.mark.parametrize("batch_size", [1, 3, 64])
def test_keep_going_answers_each_bad_line_with_a_record(runner, batch_size):
    with lr.Program() as program:
        y = lr.embedding(lr.parameter("table", np.float32([[5], [6]])), lr.data("x", dtype="int64"))
    runner.save(program, y=y)
    text = b'\xe9"\n{"x":0}\n{"x":1}\n\n{"x":2}\n{}\n{"x":1}\n'
    status, output, error = runner.run(text, "--keep_going", f"--batch_size={batch_size}")
    records = [json.loads(line) for line in output.splitlines()]
    assert [record.get("y") or record["line"] for record in records] == [1, [5], [6], 5, 6, [6]]
    assert "embedding" in records[3]["error"]
    assert status == 1
    assert "3 of the lines failed" in error
    assert runner.run('{"x":0}', "--keep_going") == (0, '{"y":[5.0]}\n', "")


def test_a_batch_too_large_for_memory_runs_line_by_line(runner):
    with lr.Program() as program:
        wide = lr.data("x", lod_level=1) * lr.parameter("w", np.ones(1000, np.float32))
        y = lr.sum(lr.sequence_pool(wide, "max"), axis=-1)
    runner.save(program, y=y)
    results = runner.results([{"x": [2] * 200}] * 64, "--cpu_memory_limit_mb=8")
    assert results == [{"y": 2000}] * 64


def test_a_line_past_the_limit_is_refused(runner):
    runner.save_identity(dtype="int64", lod_level=1)
    path = runner.model.with_name("long.jsonl")
    with path.open("w") as file:
        file.write(LINES)
        file.seek(257 << 20)
        file.write("\n" + LINES + "{}")
    status, output, error = runner.run("", f"--input={path}")
    assert (status, output) == (1, LINES)
    assert "line 3: it is longer than the limit of 256 MiB" in error
    _, output, _ = runner.run("", f"--input={path}", "--keep_going")
    numbers = [json.loads(line).get("line") for line in output.splitlines()]
    assert numbers == [None, None, 3, None, None, 6]
