import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    INTEGERS,
    LODS,
    Weight,
    assert_same,
    check,
    check_gradients,
    draw,
    draw_rows,
    like,
    run,
)

import lodrt as lr

GRADIENT_LODS = ["nested", "all_empty", "no_samples"]


def best_first(x, k, axis=-1):
    """By a stable sort, with NaN first."""

    def order(values):
        keys = [(0, 0) if value != value else (1, -value) for value in values.tolist()]
        return sorted(range(len(keys)), key=keys.__getitem__)[:k]

    places = np.apply_along_axis(order, axis, x)
    return [np.take_along_axis(x, places, axis), places]


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
@pytest.mark.parametrize(("size", "k"), [(1, 1), (7, 7), (40, 1), (41, 5), (131, 50), (1500, 3)])
def test_top_k_matches_a_sort(size, k, dtype, device, rng):
    lowest = -np.inf if dtype in FLOATS else np.iinfo(dtype).min
    x = np.array([rng.permutation(size), rng.integers(0, 4, size), *[np.arange(size)] * 3], dtype)
    x[3, 1:] = lowest
    if dtype in FLOATS:
        x[4, size // 2 :: 37] = np.nan
    check(device, lambda x: lr.top_k(x, k), [x], best_first(x, k), exact=True)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_top_k_along_any_axis(axis, device, rng):
    x = draw(rng, (2, 3, 9, 2), "float32")
    check(device, lambda x: lr.top_k(x, 2, axis), [x], best_first(x, 2, axis + 1), exact=True)


def draw_ids(rng, lengths, shape, size, dtype="int64"):
    ids = draw_rows(rng, lengths, shape, dtype)
    return like(ids, ids.values % size)


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 2)])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_take_matches_numpy(axis, shape, dtype, device, rng):
    x = draw_rows(rng, LODS["nested"], (2, 3, 4), dtype)
    ids = draw_ids(rng, LODS["nested"], shape, x.values.shape[axis + 1], "int32")
    table, fixed = x.values[0], ids.values[0]

    def gather(x, ids, table):
        return [lr.take(x, ids, axis), lr.take(table, ids, axis), lr.take(x, fixed, axis)]

    wants = [
        [np.take(row, own, axis) for row, own in zip(x.values, ids.values, strict=True)],
        [np.take(table, own, axis) for own in ids.values],
        [np.take(row, fixed, axis) for row in x.values],
    ]
    check(
        device, gather, [x, ids, Weight(table)], [like(x, np.array(w)) for w in wants], exact=True
    )


@pytest.mark.parametrize(
    ("shape", "ids_shape", "axis"),
    [((5,), (7,), 0), ((2, 5, 3), (2, 4, 3), 1), ((2, 1, 5), (1, 3, 2), 2), ((5, 3), (2, 1), 0)],
)
def test_take_along_axis_matches_numpy(shape, ids_shape, axis, device, rng):
    def gather(x, ids):
        return lr.take_along_axis(x, ids, axis)

    x, ids = draw_rows(rng, [[1, 0, 1]], shape), draw_ids(rng, [[1, 0, 1]], ids_shape, 5)
    want = np.take_along_axis(x.values, ids.values, axis + 1)
    check(device, gather, [x, ids], like(x, want), exact=True)
    check_gradients(device, gather, x, ids)


@pytest.mark.parametrize("lod", GRADIENT_LODS)
def test_gradients_add_up_where_indices_repeat(lod, device, rng):
    def gather(x, ids, table):
        taken = [lr.take(source, ids, axis) for source in (x, table) for axis in (0, 1)]
        return [*taken, lr.top_k(x, 2)[0], lr.top_k(x, 1, axis=0)[0]]

    x, ids = draw_rows(rng, LODS[lod], (2, 3)), draw_ids(rng, LODS[lod], (3,), 2)
    check_gradients(device, gather, x, ids, Weight(draw(rng, (2, 3))))


def test_the_gradient_of_take_has_a_gradient(device, rng):
    def slope(x):
        return lr.gradients(lr.sin(lr.take(x, [2, 0, 2])), [x])

    check_gradients(device, slope, draw(rng, (2, 3)))


def test_a_cell_may_gather_and_rank(device, rng):
    def cell(x, ids):
        def step(inputs, h):
            mixed = lr.cumsum(lr.take(h + inputs[0], inputs[1]))
            return lr.top_k(lr.stack([mixed, h]).T, 1)[0][:, 0]

        rnn = lr.DynamicRNN()
        with rnn.block():
            inputs, h = (rnn.step_input(x), rnn.step_input(ids)), rnn.memory(shape=[3])
            rnn.update_memory(h, step(inputs, h))
        return rnn.final(h)

    x, ids = draw_rows(rng, [[3, 0, 2]], (3,)), draw_ids(rng, [[3, 0, 2]], (3,), 3)
    want = np.zeros((3, 3))
    for h, rows, orders in zip(want, x.tolist(), ids.tolist(), strict=True):
        for row, order in zip(rows, orders, strict=True):
            h[:] = np.maximum(np.cumsum((h + row)[order]), h)
    check(device, cell, [x, ids], want)
    check_gradients(device, cell, x, ids)


@pytest.mark.parametrize("lod", LODS)
def test_one_hot_matches_the_identity_matrix(lod, device, rng):
    ids = draw_ids(rng, LODS[lod], (2,), 5)
    wants = [like(ids, np.eye(5, dtype=dtype)[ids.values]) for dtype in ("float32", "bool")]
    check(device, lambda ids: [lr.one_hot(ids, 5), lr.one_hot(ids, 5, bool)], [ids], wants)


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_is_an_error(index, device):
    with pytest.raises(IndexError, match=f"the index {index} is out of range: the axis has 3"):
        run(device, lr.take, np.ones((1, 3)), np.array([index]))
    with pytest.raises(IndexError, match=f"{index} is out of range: there are 3 classes"):
        run(device, lambda ids: lr.one_hot(ids, 3), np.array([index]))


def test_a_saved_model_selects_as_its_program_does(device, rng, tmp_path):
    with lr.Program() as program:
        x = lr.data("x", [4], lod_level=1)
        values, places = lr.top_k(lr.where(x > 0, lr.gelu(x), lr.cumsum(x)), 2)
        fetch = {"values": values, "taken": lr.take(x, places), "any": lr.any(x > 1, axis=-1)}
        mixed = lr.max(x)
    executor, feed = lr.Executor(device), {"x": draw_rows(rng, [[2, 0, 3]], (4,), "float32")}
    lr.save(tmp_path / "model.lodrt", program, executor, fetch)
    results = lr.load(tmp_path / "model.lodrt", device).run(feed)
    for name, want in zip(fetch, executor.run(program, feed, [*fetch.values()]), strict=True):
        assert_same(results[name], want)
    with pytest.raises(ValueError, match="batch_max"):
        lr.save(tmp_path / "model.lodrt", program, executor, {"max": mixed})


MISTAKES = {
    "large_k": (lambda x: lr.top_k(x, 4), ValueError, "k is 4, but must be from 1 to 3"),
    "no_k": (lambda x: lr.top_k(x, 0), ValueError, "k is 0, but must be from 1 to 3"),
    "float_indices": (lambda x: lr.take(x, x), TypeError, r'indices \("x"\) is float32'),
    "mask": (lambda x: lr.take(x, [True, False, True]), TypeError, "use lr.where"),
    "fixed_index": (lambda x: lr.take(x, [0, 3]), IndexError, "hold 3, but axis 1"),
    "rank": (lambda x: lr.take_along_axis(x, [0]), ValueError, "equally many axes"),
    "sizes": (lambda x: lr.take_along_axis(x, [[0]] * 3), ValueError, "must broadcast"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case):
    function, kind, text = MISTAKES[case]
    with lr.Program(), pytest.raises(kind, match=text):
        function(lr.data("x", [2, 3]))
