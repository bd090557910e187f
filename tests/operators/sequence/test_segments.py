import numpy as np
import pytest
from tests.support.harness import (
    LODS,
    check,
    check_gradients,
    draw_rows,
    grouped,
    run,
    sequences,
)

import lodrt as lr

FOLDS = {"plus": np.add, "minimum": np.minimum, "maximum": np.maximum}

# One sequence takes three passes, and sits among short and empty ones.
SKEWED = [[1, 0, 66_000, 257, 256, 0, 2]]


def folded(op, groups, init, like):
    rows = [FOLDS[op].reduce(group, axis=0, initial=init) for group in groups]
    return np.array(rows, like.dtype).reshape(len(rows), *like.shape[1:])


def draw_targets(rng, lengths, level):
    """For each row, an index under its parent, and the sequence of the batch that it names."""
    counts = lengths[level - 1] if level else [len(lengths[0])]
    firsts = np.repeat(np.cumsum([0, *counts])[:-1], counts).astype(int)
    sizes = np.repeat(counts, counts).astype(int)
    rows = [len(part) for part in sequences(draw_rows(rng, lengths), level)]
    index = (rng.random(sum(rows)) * np.repeat(sizes, rows)).astype("int64")
    return grouped(index, lengths), index + np.repeat(firsts, rows)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("op", FOLDS)
@pytest.mark.parametrize("case", LODS)
def test_both_groupings_match_numpy_at_every_level(device, rng, case, op, dtype):
    lengths = LODS[case]
    x = draw_rows(rng, lengths, (5,), dtype)
    for level in range(len(lengths)):
        index, targets = draw_targets(rng, lengths, level)
        incoming = [x.values[targets == i] for i in range(len(lengths[level]))]
        check(
            device,
            lambda x, index, level=level: [
                lr.segment_reduce(x, op, 1, level=level),
                lr.segment_reduce(x, op, 1, level=level, index=index),
            ],
            [x, index],
            [
                grouped(folded(op, groups, 1, x.values), lengths[:level])
                for groups in (sequences(x, level), incoming)
            ],
        )


@pytest.mark.parametrize("op", FOLDS)
def test_init_enters_once_among_skewed_lengths(device, rng, op):
    x = draw_rows(rng, SKEWED, (2,), "int32")
    want = folded(op, sequences(x), 3, x.values)
    check(device, lambda x: lr.segment_reduce(x, op, 3), [x], want)


def test_tuples_are_reduced_by_component(device):
    a = lr.lod_tensor([[1, 2], []], 1, "float32")
    b = lr.lod_tensor([[9, 3], []], 1, "int64")
    got = run(device, lambda *xs: lr.segment_reduce(xs, "elementwise_minimum", (5, 7)), a, b)
    assert [part.tolist() for part in got] == [[1, 5], [3, 7]]
    with pytest.raises(TypeError, match='Use "elementwise_minimum"'):
        run(device, lambda *xs: lr.segment_reduce(xs, "minimum", (5, 7)), a, b)


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("op", FOLDS)
def test_gradients(device, rng, op, level):
    index, _ = draw_targets(rng, LODS["nested"], level)
    check_gradients(
        device,
        lambda x, index: [
            lr.segment_reduce(x, op, 0.1, level=level),
            lr.segment_reduce(x, op, 0.1, level=level, index=index),
        ],
        draw_rows(rng, LODS["nested"], (2,)),
        index,
    )


def test_an_index_past_its_parent_is_an_error(device):
    x = lr.lod_tensor([[[1]], [[2], []]], 2, "float32")
    index = lr.lod_tensor([[[1]], [[1], []]], 2, "int64")
    with pytest.raises(IndexError, match='row 0 of "y" is 1, but there are 1 sequences'):
        run(device, lambda x, index: lr.segment_reduce(x, "plus", 0, index=index), x, index)


def test_a_model_may_send_rows_only_within_a_sample(device, tmp_path):
    with lr.Program() as program:
        x = lr.data("x", lod_level=2)
        index = lr.data("index", dtype="int64", lod_level=2)
        within = lr.segment_reduce(x, "plus", 0, index=index)
        across = lr.segment_reduce(x, "plus", 0, index=index, level=0)
    executor, path = lr.Executor(device), tmp_path / "graph.lodrt"
    with pytest.raises(lr.Error, match="mixes samples: the operator regroup_rows"):
        lr.save(path, program, executor, {"y": across})
    lr.save(path, program, executor, {"y": within})
    feed = {"x": [[[1, 2], [4]]], "index": [[[1, 0], [1]]]}
    assert lr.load(path, device).run(feed)["y"].tolist() == [[2, 5]]
