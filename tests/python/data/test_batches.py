import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lodrt as lr


def numbered(lengths):
    return {"text": ["x" * length for length in lengths], "id": range(len(lengths))}


def ids(batches, epoch):
    return [feed["id"] for feed in batches.epoch(epoch)]


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 12)), st.integers(1, 10), st.none() | st.integers(1, 4))
def test_batches_are_as_full_as_the_limits_allow_and_have_each_sample_once(lengths, budget, size):
    def fits(batch):
        return sum(max(lengths[i], 1) for i in batch) <= budget and len(batch) <= (size or budget)

    batches = lr.Batches(numbered(lengths), max_tokens=budget, size=size)
    cut = ids(batches, 1)
    assert sorted(itertools.chain(*cut)) == list(range(len(lengths)))
    assert all(len(batch) == 1 or (batch and fits(batch)) for batch in cut)
    assert not any(fits([*batch, after[0]]) for batch, after in itertools.pairwise(cut))
    assert batches.count(3) == sum(len(ids(batches, epoch)) for epoch in range(3))


def test_the_order_depends_on_the_seed_and_the_epoch_alone():
    data = numbered([1] * 30)
    used = lr.Batches(data, size=4, seed=5)
    orders = [ids(used, epoch) for epoch in (0, 1, 2)]
    assert ids(lr.Batches(data, size=4, seed=5), 2) == orders[2]
    orders += [ids(lr.Batches(data, size=4, seed=seed), 0) for seed in (6, -5, 5 + 2**32)]
    assert len(set(map(str, orders))) == 6


def test_without_shuffling_the_order_is_kept():
    batches = lr.Batches(numbered([9, 1, 1, 1, 1]), size=2, shuffle=False)
    assert ids(batches, 3) == [[0, 1], [2, 3], [4]]


def test_a_list_of_dicts_is_cut_like_its_columns():
    columns = {"id": [0, 1, 2, 3], "text": ["abc", "", "d", "ef"]}
    rows = [{"text": text, "id": i} for i, text in enumerate(columns["text"])]
    got = lr.Batches(rows, max_tokens=3).epoch(0)
    assert list(got) == list(lr.Batches(columns, max_tokens=3, by="text").epoch(0))


def test_every_kind_of_column_is_fed_with_its_samples_in_step():
    nested = [[[[1, 2]], []], [], [[[3, 4], [5, 6]]]]
    with lr.Program() as program:
        x, row = lr.data("x", 2, lod_level=2), lr.data("row", 1, "int64")
        word = lr.data("word", (), "int64", 1, symbols="ab")
    exe = lr.Executor()
    (words,) = exe.run(program, {"word": ["ab", "", "b"]}, [word])
    data = {"x": lr.lod_tensor(nested, 2), "row": np.arange(3)[:, None], "word": words}
    seen = []
    for feed in lr.Batches(data, size=2, seed=1).epoch(0):
        seen += zip(*(r.tolist() for r in exe.run(program, feed, [row, x, word])), strict=True)
    assert sorted(seen) == list(zip([[0], [1], [2]], nested, words.tolist(), strict=True))


def test_a_lod_tensor_column_comes_as_a_list_of_its_samples():
    (feed,) = lr.Batches({"x": lr.lod_tensor([[1, 2], []], 1)}, size=2, shuffle=False).epoch(0)
    assert [sample.tolist() for sample in feed["x"] + [np.ones(1)]] == [[1, 2], [], [1]]


def test_iterating_needs_an_epoch():
    with pytest.raises(TypeError, match=r"batches.epoch\(number\)"):
        list(lr.Batches({"x": [1]}, size=1))


MISTAKES = {
    "no_limit": ({"x": [1]}, {}, "give size="),
    "zero_size": ({"x": [1]}, {"size": 0}, "at least 1"),
    "unequal_columns": ({"x": [1], "y": [1, 2]}, {"size": 1}, '"x" has 1 samples and "y" has 2'),
    "unequal_keys": ([{"x": 1}, {"y": 1}], {"size": 1}, r"data\[1\] has the keys \['y'\]"),
    "tuples": ([(1, 2)], {"size": 1}, r"data\[0\] must be a dict"),
    "text_as_column": ({"x": "abc"}, {"size": 1}, "an entry for each sample"),
    "no_tokens": ({"x": np.ones(2)}, {"max_tokens": 1}, "by= names the column"),
    "unknown_column": ({"x": [[1]]}, {"max_tokens": 1, "by": "y"}, r"columns are \['x'\]"),
    "idle_column": ({"x": [[1]]}, {"size": 1, "by": "x"}, "for max_tokens"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_with_batches_is_named(case):
    data, options, message = MISTAKES[case]
    with pytest.raises(lr.Error, match=message):
        lr.Batches(data, **options)
