"""Gradients through loops, against central differences."""

import numpy as np
import pytest
from tests.engine.random_cells import attend
from tests.support.harness import (
    LODS,
    Weight,
    check_gradients,
    draw,
    draw_entries,
    draw_rows,
    grouped,
)

import lodrt as lr

FLAT = ["empty_first_middle_last", "all_empty", "no_samples"]
NESTED = ["nested", "nested_with_no_rows", "nested_with_no_sequences", "nested_with_no_samples"]
both_directions = pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reverse"])


def scan(step, x, start, level=-1, reverse=False):
    """The states after all steps, and the final ones."""
    return lr.nn.RNN(lambda x_t, h: (step(x_t, h),) * 2, reverse=reverse)(x, start, level)


def linear(*xs):
    return lr.nn.Linear(2)(lr.concat(xs))


def elman(x_t, h):
    return lr.tanh(linear(x_t, h))


# The next state from a step's input, the state and one row for each sequence. All have width 2.
STEPS = {
    "elman": lambda x_t, h, c: elman(x_t, h),
    "static_in_the_product": lambda x_t, h, c: lr.tanh(linear(c, x_t, h)),
    "static_as_a_gate": lambda x_t, h, c: lr.sigmoid(c) * h + lr.relu(x_t) * linear(c),
    "input_as_the_state": lambda x_t, h, c: x_t,
    "static_as_the_state": lambda x_t, h, c: c,
    "state_kept": lambda x_t, h, c: h,
    "weight_as_the_state": lambda x_t, h, c: lr.parameter("state", np.ones(2, h.dtype)),
    "normalised": lambda x_t, h, c: lr.nn.LayerNorm()(lr.nn.Linear(4)(h * x_t))[1:3],
    "softmax": lambda x_t, h, c: lr.softmax(h * c + x_t),
    "scalar_gate": lambda x_t, h, c: h * lr.sigmoid(x_t @ h) + lr.maximum(x_t, c),
    "matrix_rows": lambda x_t, h, c: lr.tanh(h @ (x_t[:, None] * c)),
    "dropout": lambda x_t, h, c: elman(lr.dropout(x_t, 0.3), lr.dropout(h + c, 0.3, True)),
    "fed_back_argmax": lambda x_t, h, c: (
        lr.nn.Embedding(2, 2, dtype=h.dtype)(lr.argmax(h + x_t)) * h
    ),
}


@both_directions
@pytest.mark.parametrize("lod", [*FLAT, "nested", "three_levels"])
@pytest.mark.parametrize("step", STEPS)
def test_steps(step, lod, reverse, device, rng):
    def function(x, start, context):
        return scan(lambda x_t, h: STEPS[step](x_t, h, context), x, start, reverse=reverse)

    start, context = (draw_entries(rng, LODS[lod], -1, (2,)) for _ in range(2))
    check_gradients(device, function, draw_rows(rng, LODS[lod], (2,)), start, context)


@both_directions
@pytest.mark.parametrize("step", ["elman", "input_as_the_state", "state_kept"])
def test_sequences_of_one_step_which_are_stepped_where_they_lie(step, reverse, device, rng):
    def function(x, start):
        return scan(lambda x_t, h: STEPS[step](x_t, h, None), x, start, reverse=reverse)

    check_gradients(device, function, draw_rows(rng, [[1, 0, 1, 1]], (2,)), draw(rng, (4, 2)))


@both_directions
@pytest.mark.parametrize("part", [0, 1], ids=["outputs", "finals"])
@pytest.mark.parametrize("lod", [*FLAT, "nested"])
def test_a_learned_start(lod, part, reverse, device, rng):
    def function(x, start):
        return scan(elman, x, start, reverse=reverse)[part]

    check_gradients(device, function, draw_rows(rng, LODS[lod], (3,)), Weight(draw(rng, 2)))


@pytest.mark.parametrize("lod", [*FLAT, "nested"])
@pytest.mark.parametrize("layer", [lr.nn.LSTM, lr.nn.GRU])
def test_stacked_bidirectional_layers(layer, lod, device, rng):
    def function(x, *starts):
        is_lstm = layer is lr.nn.LSTM
        outputs, finals = layer(2, 2, True, dropout=0.25)(x, starts if is_lstm else starts[0])
        return [outputs, *(finals if is_lstm else [finals])]

    starts = [draw_entries(rng, LODS[lod], -1, (8,)) for _ in range(2)]
    check_gradients(device, function, draw_rows(rng, LODS[lod], (1,)), *starts)


@both_directions
@pytest.mark.parametrize("lod", [*FLAT, "nested"])
def test_attention_over_a_static_sequence(lod, reverse, device, rng):
    def function(x, keys):
        def step(x_t, h):
            return lr.tanh(linear(attend(h + x_t, linear(keys)), h, attend(h, keys)))

        return scan(step, x, [0.1, 0.2] * lr.sequence_pool(keys, "mean"), reverse=reverse)

    *outer, steps = LODS[lod]
    keys = draw_rows(rng, [*outer, [2, 3, 1, 0, 2][: len(steps)]], (2,))
    check_gradients(device, function, draw_rows(rng, LODS[lod], (2,)), keys)


@both_directions
@pytest.mark.parametrize("lod", [*FLAT, "nested"])
def test_an_embedding_and_a_loss_inside_a_step(lod, reverse, device, rng):
    def function(ids, table, start):
        def cell(id_t, h):
            h = elman(lr.embedding(table, id_t), h)
            return lr.cross_entropy(table @ h, id_t), h

        return [*lr.nn.RNN(cell, reverse=reverse)(ids, start), lr.embedding(table, ids)]

    ids = grouped(rng.integers(0, 3, sum(LODS[lod][-1])), LODS[lod])
    check_gradients(device, function, ids, Weight(draw(rng, (4, 2))), Weight(draw(rng, 2)))


def embedded(x):
    return lr.nn.Embedding(2, 2, dtype=x.dtype)(lr.argmax(x))


# Two outputs, from a step's sequence, the state and a static sequence. The second is the new state.
OUTER_STEPS = {
    "pool": lambda s, h, keys: (s * s, elman(lr.sequence_pool(s, "max"), h)),
    "attention": lambda s, h, keys: (s * lr.sequence_expand(h, s), elman(attend(h, s), h)),
    "inner_loop": lambda s, h, keys: scan(elman, s, h),
    "inner_loop_in_reverse": lambda s, h, keys: scan(elman, s, h, reverse=True),
    "outer_state_as_a_static": lambda s, h, keys: scan(lambda x_t, g: elman(x_t * h, g), s, h * h),
    "inner_loop_over_a_static": lambda s, h, keys: scan(elman, keys, h + attend(h, s)),
    "inner_attention": lambda s, h, keys: scan(lambda x_t, g: elman(attend(g, keys), x_t), s, h),
    "inner_embedding": lambda s, h, keys: scan(lambda x_t, g: elman(embedded(x_t), g), s, h),
    "inner_dropout": lambda s, h, keys: scan(lambda x_t, g: elman(x_t, lr.dropout(g, 0.3)), s, h),
    "inner_gru": lambda s, h, keys: lr.nn.GRU(1, bidirectional=True)(s, h),
    "passed_through": lambda s, h, keys: (keys, h),
    "reshaped": lambda s, h, keys: scan(elman, lr.sequence_reshape(s, 1), h),
}


@both_directions
@pytest.mark.parametrize("lod", NESTED)
@pytest.mark.parametrize("step", OUTER_STEPS)
def test_steps_that_take_a_sequence(step, lod, reverse, device, rng):
    def function(x, start, keys):
        layer = lr.nn.RNN(lambda s, h: OUTER_STEPS[step](s, h, keys), reverse=reverse)
        return layer(x, start, level=0)

    keys = draw_rows(rng, [[2, 1, 0][: len(LODS[lod][0])]], (2,))
    start = draw_entries(rng, LODS[lod], 0, (2,))
    check_gradients(device, function, draw_rows(rng, LODS[lod], (2,)), start, keys)


@both_directions
@pytest.mark.parametrize("levels", [(0, 0, 0), (1, 0)])
def test_a_loop_for_each_of_three_levels(levels, reverse, device, rng):
    def nest(x, start, levels):
        if len(levels) == 1:
            return scan(elman, x, start, levels[0], reverse)
        return lr.nn.RNN(lambda s, h: nest(s, h, levels[1:]))(x, start, levels[0])

    x = draw_rows(rng, LODS["three_levels"], (2,))
    check_gradients(device, lambda *xs: nest(*xs, levels), x, Weight(draw(rng, 2)))


@pytest.mark.parametrize("lod", NESTED)
def test_one_cell_at_two_levels(lod, device, rng):
    def function(x):
        layer = lr.nn.GRU(2)
        return layer(layer(x)[1])

    check_gradients(device, function, draw_rows(rng, LODS[lod], (2,)))


@both_directions
def test_the_gradient_of_a_loops_gradient(reverse, device, rng):
    def slopes(x, context, weight):
        outputs, _ = scan(
            lambda x_t, h: lr.tanh(h @ weight + x_t * context), x, context, -1, reverse
        )
        return lr.gradients(outputs, [x, context, weight])

    lengths = LODS["empty_first_middle_last"]
    x, context = draw_rows(rng, lengths, (2,)), draw_entries(rng, lengths, 0, (2,))
    check_gradients(device, slopes, x, context, Weight(draw(rng, (2, 2))))
