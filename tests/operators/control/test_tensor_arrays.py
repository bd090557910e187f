import numpy as np
import pytest
from tests.support.harness import (
    LODS,
    Model,
    assert_same,
    check,
    check_gradients,
    draw_entries,
    draw_rows,
    run,
)

import lodrt as lr

LEVELS = [
    pytest.param(lengths, level, id=f"{name}-{level}")
    for name, lengths in LODS.items()
    for level in range(len(lengths))
]


def stepped_by_hand(x, start):
    """A sum cell along the innermost sequences, from the rank-table operators."""
    table = lr.lod_rank_table(x, -1)
    steps = lr.lod_tensor_to_array(x, table)
    first = lr.reorder_by_rank(start, table)

    def body(i, h, outputs):
        h = lr.tanh(lr.shrink_memory(h, i, table) + lr.array_read(steps, i))
        return i + 1, h, lr.array_write(outputs, h, i)

    values = (0, first, lr.tensor_array(first))
    outputs = lr.while_loop(lambda i, *_: i < lr.max_sequence_len(table), body, values)[2]
    return lr.array_to_lod_tensor(outputs, table)


@pytest.mark.parametrize("lengths", LODS.values(), ids=LODS)
def test_a_loop_written_by_hand_equals_the_engine(device, rng, lengths):
    operands = [draw_rows(rng, lengths, (3,)), draw_entries(rng, lengths, len(lengths) - 1, (3,))]
    layer = lr.nn.RNN(lambda x, h: (lr.tanh(h + x),) * 2)
    check(device, stepped_by_hand, operands, run(device, lambda x, h: layer(x, h)[0], *operands))


def test_a_loop_written_by_hand_is_saved(device, rng, tmp_path):
    lengths = [[2, 0, 3]]
    model = Model(device, stepped_by_hand, draw_rows(rng, lengths), draw_entries(rng, lengths, 0))
    lr.save(tmp_path / "model", model.program, model.executor, {"y": model.outputs[0]})
    assert_same(lr.load(tmp_path / "model", device).run(model.feed)["y"], model.run()[0])


@pytest.mark.parametrize(("lengths", "level"), LEVELS)
def test_each_arrangement_has_an_inverse(device, rng, lengths, level):
    def there_and_back(x):
        table = lr.lod_rank_table(x, level)
        return [
            lr.array_to_lod_tensor(lr.lod_tensor_to_array(x, table), table),
            lr.restore_order(lr.reorder_by_rank(x, table), table),
        ]

    x = draw_rows(rng, lengths, (2,), "int32")
    check(device, there_and_back, [x], [x, x])


def test_the_steps_of_each_level(device):
    def steps(x):
        return [lr.lod_tensor_to_array(x, lr.lod_rank_table(x, level)) for level in (0, 1)]

    outer, inner = run(device, steps, lr.LoDTensor(np.arange(7), lengths=[[2, 1], [5, 1, 1]]))
    assert [step.tolist() for step in outer] == [[[0, 1, 2, 3, 4], [6]], [[5]]]
    assert [step.tolist() for step in inner] == [[0, 5, 6], [1], [2], [3], [4]]


@pytest.mark.parametrize("name", ["ragged", "nested", "all_empty", "no_samples"])
def test_gradients_pass_through_rank_order(device, rng, name):
    def arranged(x):
        table = lr.lod_rank_table(x)
        ranked = lr.reorder_by_rank(x, table)
        alive = lr.shrink_memory(ranked, 2, table)
        return lr.restore_order(lr.tanh(ranked), table), lr.sum(alive * alive)

    check_gradients(device, arranged, draw_rows(rng, LODS[name], (2,)))


def test_writing_leaves_the_earlier_array_as_it_was(device):
    def fill(n):
        def body(i, array):
            return i + 1, lr.array_write(array, i)

        full = lr.while_loop(lambda i, _: i < 40, body, (0, lr.tensor_array(lr.sum(n))))[1]
        return full, lr.array_write(full, lr.sum(n), 17), lr.array_write(full, lr.sum(n), -1)

    full, middle, last = run(device, fill, np.array([99]))
    assert full == [*range(40)]
    assert middle == [*range(17), 99, *range(18, 40)]
    assert last == [*range(39), 99]


RUN_TIME_MISTAKES = {
    'the index is 3, but ".*" has 3 elements': lambda x, h, t, a: lr.array_read(a, 3),
    "the index is -4": lambda x, h, t, a: lr.array_read(a, -4),
    "grows by one element at a time": lambda x, h, t, a: lr.array_write(a, h, 4),
    "has 4 elements, but the longest sequence": lambda x, h, t, a: lr.array_to_lod_tensor(
        lr.array_write(a, h), t
    ),
    "element 2 .* has 3 entries, but 1 sequences": lambda x, h, t, a: lr.array_to_lod_tensor(
        lr.array_write(a, h, 2), t
    ),
    "has 1 samples and .* has 3, so their rows do not pair up": lambda x, h, t, a: (
        lr.array_read(a, 2) + h
    ),
    "has 3 samples and .* has 1": lambda x, h, t, a: lr.nn.RNN(lambda x, h: (x, h))(
        x, lr.array_read(a, 2)
    )[1],
    "has 1 entries, but 2 sequences are alive": lambda x, h, t, a: lr.shrink_memory(
        lr.array_read(a, 2), 0, t
    ),
    "has 2 entries, but the table has 3": lambda x, h, t, a: lr.restore_order(
        lr.array_read(a, 0), t
    ),
    "steps count from 0": lambda x, h, t, a: lr.shrink_memory(h, -1, t),
    "does not have the sequences of the table": lambda x, h, t, a: lr.lod_tensor_to_array(
        lr.sequence_slice(x, 1), t
    ),
}


@pytest.mark.parametrize("message", RUN_TIME_MISTAKES)
@pytest.mark.usefixtures("both_paths")
def test_values_that_do_not_fit_are_refused(device, message):
    def mistake(x, h):
        table = lr.lod_rank_table(x)
        return RUN_TIME_MISTAKES[message](x, h, table, lr.lod_tensor_to_array(x, table))

    with pytest.raises(lr.Error, match=message):
        run(device, mistake, lr.lod_tensor([[1, 2], [], [3, 4, 5]], 1), np.zeros(3, "float32"))


def test_rows_of_different_numbers_are_not_fused(device):
    def both(x, h):
        return lr.shrink_memory(h, 0, lr.lod_rank_table(x)) * 2, h * 3

    operands = [lr.lod_tensor([[1], []], 1), np.float32([1, 2])]
    check(device, both, operands, [np.float32([2]), np.float32([3, 6])])


def test_what_depends_on_the_batch_is_not_saved(tmp_path):
    with lr.Program() as program:
        x = lr.data("x", lod_level=1)
        table = lr.lod_rank_table(x)
        longest = lr.cast(lr.max_sequence_len(table), "float32")
        h, other_table = lr.data("h"), lr.lod_rank_table(lr.data("z", lod_level=1))
        ranked = lr.reorder_by_rank(h, table)

        def halved(x):
            return lr.while_loop(lambda x: lr.any(x > 1), lambda x: x / 2, x)

        def search(outer):
            def step(ids, h):
                return lr.stack([h, outer]), h

            return lr.greedy_search(step, h, start=0, end=0, max_length=2)[0]

        refused = [
            ("reorder_by_rank .* rank order", ranked),
            ("reorder_by_rank .* rank order", search(ranked)),
            ("lod_drop_level .* regroups the whole batch", lr.lod_drop_level(x)),
            ("is a tensor array", lr.lod_tensor_to_array(x, table)),
            ("max_sequence_len", lr.restore_order(ranked / longest, table)),
            ("restore_order .* not all in the order", lr.restore_order(ranked + h, table)),
            ("restore_order .* not all in the order", lr.restore_order(ranked, other_table)),
            ("not all in the order", lr.restore_order(lr.shrink_memory(h, 0, table), table)),
            ("reduces over the whole batch", lr.restore_order(halved(ranked), table)),
            ("reduces over the whole batch", stepped_by_hand(x, halved(h))),
            ("reduces over the whole batch", search(halved(h))),
        ]
    for message, output in refused:
        with pytest.raises(ValueError, match=message):
            lr.save(tmp_path / "model", program, lr.Executor(), {"y": output})


def test_constants_need_no_order_and_orders_nest(device, tmp_path):
    with lr.Program() as program:
        x, z, h = lr.data("x", lod_level=1), lr.data("z", lod_level=1), lr.data("h")
        outer = lr.lod_rank_table(x)
        inner = lr.lod_rank_table(lr.reorder_by_rank(z, outer))
        twice = lr.reorder_by_rank(lr.reorder_by_rank(h, outer), inner) + lr.ones_like(h)
        y = lr.restore_order(lr.restore_order(twice, inner), outer)
    lr.save(tmp_path / "model", program, lr.Executor(), {"y": y})
    feed = {"x": [[], [0], [0, 0]], "z": [[0], [0, 0], []], "h": [1, 2, 3]}
    assert lr.load(tmp_path / "model", device).run(feed)["y"].tolist() == [2, 3, 4]


def test_a_gradient_through_an_array_is_refused_rather_than_zero():
    with lr.Program():
        x = lr.data("x")
        with pytest.raises(ValueError, match="array_read has no gradient"):
            lr.gradients(lr.array_read(lr.array_write(lr.tensor_array(x), x), 0), [x])
