import json

import numpy as np
import pytest

import lodrt as lr


def running_sum(x, level):
    rnn = lr.DynamicRNN(level=level)
    with rnn.block():
        step = rnn.step_input(x)
        total = rnn.memory(shape=[])
        rnn.update_memory(total, total + step)
    return rnn.final(total)


def test_nested_sums(runner):
    with lr.Program() as program:
        inner = running_sum(lr.data("x", lod_level=2), level=1)
        outer = running_sum(inner, level=0)
    runner.save(program, outer=outer, inner=inner)
    text = '{"x":[[1,2],[3]]}\n{"x":[]}\n{"x":[[],[4]]}\n'
    assert runner.run(text)[1].splitlines() == [
        '{"outer":6.0,"inner":[3.0,3.0]}',
        '{"outer":0.0,"inner":[]}',
        '{"outer":4.0,"inner":[0.0,4.0]}',
    ]


@pytest.mark.parametrize(
    "flags", [(), ("--batch_size=1",), ("--batch_size", "7", "--num_threads=3")]
)
def test_any_batching_gives_the_bits_that_python_gives(runner, flags):
    with lr.Program() as program:
        declared = {"dtype": "int64", "unknown": "<unk>", "source": "tokens"}
        words = lr.data("words", lod_level=1, symbols=["<unk>", "ab", "é"], **declared)
        letters = lr.data("letters", lod_level=2, symbols=["<unk>", "a", "é"], **declared)
        _, spelling = lr.nn.GRU(5)(lr.nn.Embedding(3, 4)(letters))
        x = lr.concat([lr.nn.Embedding(3, 4)(words), spelling])
        y, _ = lr.nn.LSTM(9, bidirectional=True)(x)
    runner.save(program, y=y)
    rng = np.random.default_rng(0)
    tokens = [rng.choice(["ab", "é", "", "baé"], n).tolist() for n in rng.integers(0, 9, 100)]
    expected = lr.load(runner.model).run({"tokens": tokens})["y"].tolist()
    assert runner.results([{"tokens": t} for t in tokens], *flags) == [{"y": y} for y in expected]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_round_trip(runner, dtype):
    info = np.finfo(dtype)
    drawn = np.frombuffer(np.random.default_rng(0).bytes(80_000), dtype)
    edges = np.array([-0.0, 3, 1e22, info.max, info.min, info.smallest_subnormal], dtype)
    values = np.concatenate([edges, drawn[np.isfinite(drawn)]])
    names = ["NaN", "Infinity", "-Infinity"]
    runner.save_identity(dtype=dtype, lod_level=1)
    finite, others = runner.results([{"x": values.tolist()}, {"x": names}])
    assert np.array(finite["x"], dtype).tobytes() == values.tobytes()
    assert others == {"x": names}


@pytest.mark.parametrize(
    ("declaration", "text"),
    [
        ({"dtype": "int64", "shape": 2}, "[-9223372036854775808,9223372036854775807]"),
        ({"dtype": "bool", "shape": (2, 1), "lod_level": 1}, "[[[true],[false]]]"),
        ({"shape": (2, 0)}, "[[],[]]"),
        ({"dtype": "int32", "shape": 3, "symbols": ['"', "\n\0", "語"]}, r'["\"","\n\u0000","語"]'),
    ],
)
def test_values_come_back_as_they_went_in(runner, declaration, text):
    runner.save_identity(**declaration)
    line = f'{{"x":{text}}}\n'
    assert runner.run(line) == (0, line, "")


def test_a_rank_table_is_on_the_first_line_of_its_batch_and_a_constant_on_all(runner):
    with lr.Program() as program:
        table = lr.lod_rank_table(lr.data("x", lod_level=1))
        weight = lr.parameter("w", np.float32([1, 2]))
    runner.save(program, table=table, w=weight)
    results = runner.results([{"x": [0] * n} for n in (2, 3, 0, 3, 1)], "--batch_size=4")
    first, last = [[1, 3], [3, 3], [0, 2], [2, 0]], [[0, 1]]
    assert [result.pop("table", None) for result in results] == [first, None, None, None, last]
    assert results == [{"w": [1, 2]}] * 5

    status, output, _ = runner.run('{"x":[0]}\n{"x":[0,0]}\n{"x":0}\n')
    assert (status, json.loads(output.splitlines()[0])["table"]) == (1, [[1, 2], [0, 1]])
