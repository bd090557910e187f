import pytest


@pytest.fixture(autouse=True)
def model(runner):
    runner.save_identity(lod_level=1)


@pytest.mark.parametrize(
    "value",
    [
        "123456789012345678901234567890",
        "1.10",
        r'"a\"é\u00e9}"',
        "null",
        '{"id": [1, {}], "x": 2}',
        "[ ]",
    ],
)
def test_a_value_is_copied_as_it_is_written(runner, value):
    lines = f'{{"id" : {value} , "x": [1]}}\r\n{{"x": [], "id":{value}}}'
    expected = f'{{"id":{value},"x":[1.0]}}\n{{"id":{value},"x":[]}}\n'
    assert runner.run(lines, "--copy_keys=id") == (0, expected, "")


def test_keys_come_in_the_flags_order_and_an_absent_one_is_left_out(runner):
    samples = [{"a": 1, "b": 2, "c": 3, "x": []}, {"x": [4], "c": {"a": 5}}]
    results = runner.results(samples, "--copy_keys=b,a")
    assert [list(result.items()) for result in results] == [
        [("b", 2), ("a", 1), ("x", [])],
        [("x", [4])],
    ]


def test_an_error_record_has_the_keys_if_its_line_is_json(runner):
    text = '{"id": 1, "x": 2}\n{"id": 2, "x"\n{"id": 3, "x": []}\n'
    status, output, _ = runner.run(text, "--copy_keys=id", "--keep_going")
    assert status == 1
    assert [line[:15] for line in output.splitlines()] == [
        '{"id":1,"error"',
        '{"error":"it is',
        '{"id":3,"x":[]}',
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("x", "a result has"),
        ("line", "an error record has"),
        ("a,", "commas"),
        ("a,a", "different"),
    ],
)
def test_a_key_that_would_come_twice_is_refused(runner, keys, message):
    status, output, error = runner.run('{"x": []}', f"--copy_keys={keys}", "--keep_going")
    assert (status, output) == (1, "")
    assert message in error
