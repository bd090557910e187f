"""Loops that are small enough to work out by hand. The sum cell is h = h + x, with the output h."""

import numpy as np
import pytest
from tests.support.harness import (
    LODS,
    Model,
    assert_same,
    check,
    draw_rows,
    grouped,
    like,
    run,
    sequences,
)

import lodrt as lr

pytestmark = pytest.mark.usefixtures("both_paths")


def sum_cell(x, start=0.0, level=-1, reverse=False):
    rnn = lr.DynamicRNN(level, reverse)
    with rnn.block():
        x_t = rnn.step_input(x)
        h = rnn.memory(init=start)
        total = h + x_t
        rnn.update_memory(h, total)
        rnn.output(total)
    return rnn(), rnn.final(h)


def as_lists(device, function, *operands):
    return [result.tolist() for result in Model(device, function, *operands).run()]


def test_an_empty_sequence_hands_its_start_to_its_final(device):
    def function(x, start):
        outputs, finals = sum_cell(x, start)
        return [outputs, finals, *lr.gradients(finals, [start])]

    got = as_lists(device, function, lr.lod_tensor([[1, 2], [], [3]]), np.float32([10, 20, 30]))
    assert got == [[[11, 13], [], [33]], [13, 20, 33], [1, 1, 1]]


@pytest.mark.parametrize("samples", [[[]], []])
def test_nothing_at_all_goes_through_a_gru(samples, device):
    with lr.Program() as program:
        x = lr.data("x", [3], lod_level=1)
        outputs, final = lr.nn.GRU(2, name="gru")(x)
        loss = lr.mean(outputs) + lr.mean(final)
        slopes = lr.gradients(loss, [x, program.var("gru.0.forward.w_hidden")])
    results = lr.Executor(device).run(program, {"x": samples}, [outputs, final, loss, *slopes])
    want = [samples, [[0, 0]] * len(samples), 0, samples, [[0] * 6] * 2]
    assert [result.tolist() for result in results] == want


def test_starts_follow_their_sequence(device):
    got = as_lists(device, sum_cell, lr.lod_tensor([[1], [2, 3]]), np.float32([10, 20]))
    assert got == [[[11], [22, 25]], [11, 25]]


@pytest.mark.parametrize("declared", [True, False])
def test_a_static_input_follows_its_sequence(declared, device):
    def function(x, context):
        rnn = lr.DynamicRNN()
        with rnn.block():
            x_t, h = rnn.step_input(x), rnn.memory(shape=[])
            rnn.update_memory(h, h + x_t)
            rnn.output(h + x_t + (rnn.static_input(context) if declared else context))
        return [rnn(), *lr.gradients(rnn(), [context])]

    got = as_lists(device, function, lr.lod_tensor([[1], [2, 3]]), np.float32([10, 20]))
    assert got == [[[11], [22, 25]], [1, 2]]


def test_reverse_keeps_outputs_beside_their_inputs(device):
    got = as_lists(device, lambda x: sum_cell(x, reverse=True), lr.lod_tensor([[1, 2, 3], [4]]))
    assert got == [[[6, 5, 3], [4]], [6, 4]]


def test_a_sequence_does_not_see_its_neighbours(device, rng):
    def function(x):
        biases = lr.ParamAttr(initializer=lr.initializers.Uniform(0.5, 1))
        outputs, (h, c) = lr.nn.LSTM(5, bidirectional=True, bias_attr=biases)(x)
        return outputs, h, c

    x = draw_rows(rng, [[3, 8, 0, 1]], (4,), "float32")
    model = Model(device, function, x)
    outputs, h, c = model.run()
    tolerance = 0 if device == "cpu" and lr.get_flags()["optimize"] else 1e-6
    for i, rows in enumerate(sequences(x)):
        alone = model.run(grouped(rows, [[len(rows)]]))
        together = [grouped(sequences(outputs)[i], [[len(rows)]]), h[i : i + 1], c[i : i + 1]]
        for got, want in zip(together, alone, strict=True):
            assert_same(got, want, tolerance)


NESTED = [[[1, 2], [3]], [], [[], [4]]]


def test_a_loop_over_the_finals_of_an_inner_level(device):
    def function(x):
        _, finals = sum_cell(x)
        return finals, sum_cell(finals)[1]

    assert as_lists(device, function, lr.lod_tensor(NESTED, 2)) == [[[3, 3], [], [0, 4]], [6, 0, 4]]


def test_a_loop_inside_a_step(device):
    def function(x):
        rnn = lr.DynamicRNN()
        with rnn.block():
            sentence, total = rnn.step_input(x), rnn.memory(shape=[])
            outputs, final = sum_cell(sentence, total)
            rnn.update_memory(total, final)
            rnn.output(outputs, final)
        return [*rnn(), rnn.final(total)]

    got = as_lists(device, function, lr.lod_tensor(NESTED, 2))
    assert got == [[[[1, 3], [6]], [], [[], [4]]], [[3, 6], [], [0, 4]], [6, 0, 4]]


def test_every_state_is_reachable(device):
    def function(x):
        (c, h), _ = lr.nn.RNN(lambda x_t, c: ((c + x_t, 2 * (c + x_t)), c + x_t))(x, 0.0)
        return [c, h, *lr.gradients(c, [x])]

    got = as_lists(device, function, lr.lod_tensor([[1, 2, 3]]))
    assert got == [[[1, 3, 6]], [[2, 6, 12]], [[3, 2, 1]]]


def test_memories_change_together(device):
    def fibonacci(x):
        return lr.nn.RNN(lambda x_t, pair: (pair[0], (pair[1], pair[0] + pair[1])))(x, (0.0, 1.0))

    got = as_lists(device, lambda x: fibonacci(x)[0], lr.lod_tensor([[0] * 2, [0] * 7]))
    assert got == [[[0, 1], [0, 1, 1, 2, 3, 5, 8]]]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "bool"])
@pytest.mark.parametrize("lod", LODS)
def test_a_memory_of_any_dtype_delays_its_input(lod, dtype, device, rng):
    def delayed(x):
        rnn = lr.DynamicRNN(level=-1)
        with rnn.block():
            x_t, before = rnn.step_input(x), rnn.memory(shape=x.shape, dtype=dtype)
            rnn.update_memory(before, x_t)
            rnn.output(before)
        return rnn()

    x = draw_rows(rng, LODS[lod], (3,), dtype)
    parts = [np.vstack([np.zeros((1, 3), dtype), rows])[:-1] for rows in sequences(x)]
    check(device, delayed, [x], like(x, np.vstack([x.values[:0], *parts])), exact=True)


def test_no_length_is_baked_into_a_saved_model(device, rng, tmp_path):
    model = Model(device, lambda x: lr.nn.GRU(3)(x)[0], draw_rows(rng, [[2, 2]], (2,), "float32"))
    model.run()
    lr.save(tmp_path / "gru.lodrt", model.program, model.executor, {"y": model.outputs[0]})
    x = draw_rows(rng, [[7, 1, 30_000]], (2,), "float32")
    assert_same(lr.load(tmp_path / "gru.lodrt", device).run({"x": x})["y"], model.run(x)[0])


def step_on_both(cell):
    return lambda x, y: lr.nn.RNN(cell)((x, y), 0.0)[0]


MISTAKES = {
    "unequal_step_inputs": (
        step_on_both(lambda x_t, h: (x_t[0] + x_t[1], h)),
        [[1, 2], [3]],
        [[1], [2, 3]],
        'dynamic_rnn: the step input "x" and the step input "y" have different sequences, .*2.*1',
    ),
    "static_input_of_other_sequences": (
        lambda x, y: lr.nn.RNN(lambda x_t, h: (x_t + y, h))(x, 0.0)[0],
        [[[1], [2]], [[3]]],
        [[1], [2, 3]],
        'dynamic_rnn: the step input "x" and the static input "y" have different sequences',
    ),
    "start_of_other_sequences": (
        sum_cell,
        [[[1], [2]], [[3]]],
        [[1], [2, 3]],
        'dynamic_rnn: the step input "x" and the initial memory "y" have different sequences',
    ),
    "start_for_each_row": (sum_cell, [[1]], [[1]], 'the initial memory "y" has 1 LoD levels'),
    "sum_over_a_step": (
        step_on_both(lambda x_t, h: (x_t[0] - lr.sum(x_t[1]), h)),
        [[1]],
        [[1]],
        "would mix the sequences of a step",
    ),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case, device):
    function, x, y, text = MISTAKES[case]
    depth = 2 if isinstance(x[0][0], list) else 1
    with pytest.raises(ValueError, match=text):
        run(device, function, lr.lod_tensor(x, depth), lr.lod_tensor(y))
