"""The operators that take ids: embedding and cross entropy."""

import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    INTEGERS,
    LODS,
    Weight,
    check,
    check_gradients,
    draw,
    draw_rows,
    like,
    run,
)

import lodrt as lr


def draw_ids(rng, lengths, count, shape=(), dtype="int64"):
    return lr.LoDTensor(rng.integers(0, count, (sum(lengths[-1]), *shape), dtype), lengths=lengths)


# The shapes of the table and of a row of ids.
TABLES = {
    "vectors": ((4, 17), ()),
    "scalars": ((4,), ()),
    "matrices": ((4, 2, 3), ()),
    "several_ids_a_row": ((4, 3), (2,)),
}


@pytest.mark.parametrize("id_dtype", INTEGERS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", TABLES)
def test_embedding_matches_indexing(case, dtype, id_dtype, device, rng):
    table_shape, id_shape = TABLES[case]
    table = draw(rng, table_shape, dtype)
    for lengths in LODS.values():
        ids = draw_ids(rng, lengths, 4, id_shape, id_dtype)
        check(device, lr.embedding, [Weight(table), ids], like(ids, table[ids.values]), exact=True)


@pytest.mark.parametrize("lod", ["nested", "all_empty", "no_samples"])
@pytest.mark.parametrize("case", TABLES)
def test_the_gradient_of_an_embedding_adds_repeated_ids(case, lod, device, rng):
    table_shape, id_shape = TABLES[case]
    ids = draw_ids(rng, LODS[lod], 3, id_shape)
    check_gradients(device, lr.embedding, Weight(draw(rng, table_shape)), ids)


USES = {
    "looked_up_twice": lambda table, a, b: [lr.embedding(table, a), lr.embedding(table, b)],
    "tied_to_a_product": lambda table, a, b: table @ lr.embedding(table, a),
    "computed_table": lambda table, a, b: lr.embedding(lr.tanh(table), b),
}


@pytest.mark.parametrize("case", USES)
def test_the_gradient_of_a_table_with_several_uses(case, device, rng):
    a, b = draw_ids(rng, LODS["nested"], 4), draw_ids(rng, LODS["ragged"], 4, dtype="int32")
    check_gradients(device, USES[case], Weight(draw(rng, (4, 3))), a, b)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(1,), (17,), (2, 5)])
def test_cross_entropy_matches_its_formula(shape, dtype, device, rng):
    for lengths in LODS.values():
        scores = draw_rows(rng, lengths, shape, dtype)
        labels = draw_ids(rng, lengths, shape[-1], shape[:-1])
        picked = np.take_along_axis(scores.values, labels.values[..., None], -1)[..., 0]
        want = np.log(np.exp(scores.values).sum(-1)) - picked
        check(device, lr.cross_entropy, [scores, labels], like(scores, want))


@pytest.mark.parametrize("lod", ["nested", "all_empty", "no_samples"])
@pytest.mark.parametrize("shape", [(5,), (2, 3)])
def test_the_gradient_of_cross_entropy(shape, lod, device, rng):
    labels = draw_ids(rng, LODS[lod], shape[-1], shape[:-1], "int32")
    check_gradients(device, lr.cross_entropy, draw_rows(rng, LODS[lod], shape), labels)


@pytest.mark.parametrize("ignored", [-100, 2])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_ignored_labels_have_no_loss_and_no_gradient(ignored, shape, device, rng):
    scores, labels = draw_rows(rng, [[4, 0, 3]], (*shape, 3)), draw_ids(rng, [[4, 0, 3]], 2, shape)
    counts = np.arange(labels.values.size).reshape(labels.values.shape) % 3 > 0
    chances = np.exp(scores.values) / np.exp(scores.values).sum(-1, keepdims=True)
    targets = 0.7 * np.eye(3)[labels.values] + 0.1
    losses = -(targets * np.log(chances)).sum(-1) * counts
    slopes = (chances - targets) * counts[..., None]
    labels.values[~counts], scores.values[~counts] = ignored, np.nan

    def both(scores, labels):
        loss = lr.cross_entropy(scores, labels, label_smoothing=0.3, ignore_index=ignored)
        return loss, *lr.gradients(loss, [scores])

    check(device, both, [scores, labels], [like(scores, losses), like(scores, slopes)])


def test_a_symbol_can_be_ignored_and_other_bad_labels_still_fail(device):
    with lr.Program() as program:
        scores, tags = lr.data("scores", [2]), lr.data("tags", (), "int32", symbols="ab?_")
        loss = lr.cross_entropy(scores, tags, ignore_index="_")
    exe, feed = lr.Executor(device), {"scores": [[0, 0], [0, 0]]}
    (losses,) = exe.run(program, feed | {"tags": ["_", "b"]}, [loss])
    np.testing.assert_allclose(losses, [0, np.log(2)], 1e-6)
    with pytest.raises(IndexError, match="label 2"):
        exe.run(program, feed | {"tags": ["_", "?"]}, [loss])


def test_a_class_that_is_masked_out_has_no_gradient(device):
    def loss_and_slope(scores, labels):
        loss = lr.cross_entropy(scores, labels)
        return [loss, *lr.gradients(loss, [scores])]

    operands = [np.float32([[3, -np.inf, 3]]), np.int64([0])]
    check(device, loss_and_slope, operands, [np.float32([np.log(2)]), np.float32([[-0.5, 0, 0.5]])])


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("bad", [-1, 4, 2**32, -(2**63)])
def test_an_id_out_of_range_is_named(bad, device):
    ids, rows = np.int64([0, bad]), np.zeros((4, 4), "float32")
    with pytest.raises(IndexError, match=f"embedding: the id {bad} is out of range: there are 4"):
        run(device, lr.embedding, Weight(rows), ids)
    with pytest.raises(IndexError, match=f"the label {bad} is out of range: there are 4 classes"):
        run(device, lr.cross_entropy, rows[:2], ids)


def test_an_id_out_of_range_on_another_thread_is_named(device, flags):
    flags(num_threads=3)
    ids = np.zeros(20_000, "int64")
    ids[-1] = 4
    with pytest.raises(IndexError, match="embedding: the id 4 is out of range"):
        run(device, lr.embedding, Weight(np.zeros((4, 128), "float32")), ids)
