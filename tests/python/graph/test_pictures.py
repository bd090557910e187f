"""Programs and values, as people see them."""

import re

import numpy as np
import pytest

import lodrt as lr


def everything():
    with lr.Program() as program:
        x = lr.data('a "b" &lt; \\N', shape=[3], lod_level=1)
        final = lr.sum(lr.sequence_pool(lr.nn.GRU(4)(x)[0], "last"), axis=0)
        chosen = lr.cond(final > 0, lambda: final * 2, lambda: final)
        count = lr.while_loop(lambda n: n < 3, lambda n: (n + 1,), (lr.stop_gradient(final),))
        return program, [*count, lr.optim.SGD(0.1).minimize(lr.mean(chosen))]


@pytest.mark.parametrize("planned", [False, True])
def test_a_graph_joins_nodes_that_it_has_and_names_stay_text(planned):
    program, fetch = everything()
    dot = lr.Executor().explain(program, fetch, form="dot") if planned else program.to_dot()
    assert r"input a \"b\" &amp;lt; \\N\n" in dot
    assert ("row_program{" in dot) == planned
    assert all(f'label="{title}' in dot for title in ("loop", "reverse loop", "while", "if false"))
    bare = re.sub(r'"(?:[^"\\]|\\.)*"', "", dot)
    assert '"' not in bare
    assert bare.count("{") == bare.count("}")
    nodes = re.findall(r"^(v\d+) \[", bare, re.M)
    ends = {end for edge in re.findall(r"^(v\d+) -> (v\d+)", bare, re.M) for end in edge}
    assert len(set(nodes)) == len(nodes)
    assert ends <= set(nodes)


def test_the_edges_follow_the_operands():
    with lr.Program() as program:
        x = lr.data("x")
        lr.tanh(x) + x
    assert re.findall(r"v\d+ -> v\d+", program.to_dot()) == ["v0 -> v1", "v1 -> v2", "v0 -> v2"]


def test_the_text_shows_a_constant_of_one_value():
    with lr.Program() as program:
        lr.data("x", [2]) * 0.1 + np.float32([1, 2])
        lr.data("n", dtype="int64") + -7
    assert re.findall(r"data=(.*?),", str(program)) == ["0.1", "<8 bytes>", "-7"]


def test_the_text_after_the_passes():
    program, fetch = everything()
    planned = lr.Executor().explain(program, fetch, form="program")
    assert "[before] " in planned
    assert "[before] " not in str(program)
    with pytest.raises(ValueError, match='form is "png"'):
        lr.Executor().explain(program, fetch, form="png")


def test_a_large_tensor_is_abridged_at_every_level():
    lines = str(lr.LoDTensor(np.arange(10_000).reshape(-1, 10), [[1] * 100, [10] * 100])).split(
        "\n"
    )
    assert lines[0] == "LoDTensor: 100 samples, 2 levels, int64 values of shape (1000, 10)"
    assert lines[1].startswith("0: [[[0, 1, 2, ..., 7, 8, 9], [10, 11,")
    assert [line.partition(":")[0] for line in lines[5:8]] == ["4", "...", "95"]
    assert len(lines) == 12
    assert max(map(len, lines)) < 220


def test_tensors_with_no_levels_or_no_samples():
    assert str(lr.LoDTensor([0.5, np.nan])).split("\n")[1:] == ["0: 0.5", "1: nan"]
    assert str(lr.lod_tensor([])) == "LoDTensor: 0 samples, 1 level, float32 values of shape (0,)"


def test_a_notebook_shows_symbols_as_text_and_a_rank_table_in_order():
    with lr.Program() as program:
        words = lr.data("words", dtype="int64", lod_level=1, symbols=["<b>", "a"])
        fetch = [words, lr.lod_rank_table(words)]
    tensor, table = lr.Executor().run(program, {"words": [["a"], ["<b>", "a"]]}, fetch)
    assert str(tensor).endswith("1: ['<b>', 'a']")
    assert "&lt;b&gt;" in tensor._repr_html_()
    assert "<b>" not in tensor._repr_html_()
    assert re.findall(r">(\d+)</td>", table._repr_html_()) == list("012101")
