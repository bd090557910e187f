import numpy as np
import pytest
from tests.support.harness import (
    LODS,
    Model,
    Weight,
    check,
    check_gradients,
    draw,
    draw_rows,
    grouped,
    run,
)

import lodrt as lr

CHOICES = {"both": [1, 0, 0, 1], "all_true": [1, 1], "all_false": [0, 0], "no_samples": []}


@pytest.mark.parametrize("choices", CHOICES.values(), ids=CHOICES)
def test_each_sample_takes_its_own_branch(device, rng, choices):
    chosen = np.array(choices, bool)
    x, w = draw(rng, (len(chosen), 3)), Weight(draw(rng, (3, 3)))

    def branch(chosen, x, w):
        return lr.cond(chosen, lambda: (lr.tanh(x @ w), x), lambda: (x * w[0], w[1]))

    first = np.where(chosen[:, None], np.tanh(x @ w.values), x * w.values[0])
    check(device, branch, [chosen, x, w], [first, np.where(chosen[:, None], x, w.values[1])])
    check_gradients(device, branch, chosen, x, w)


@pytest.mark.parametrize("chosen", [True, False])
def test_one_condition_chooses_for_the_batch(device, rng, chosen):
    x, w = draw_rows(rng, [[2, 0, 1]], (2,)), Weight(draw(rng, (2,)))

    def branch(x, w):
        flag = lr.sum(w * w) > (0 if chosen else 1e9)
        return lr.cond(flag, lambda: lr.mean(x * w), lambda: lr.sum(x) + w[0])

    want = np.mean(x.values * w.values) if chosen else x.values.sum() + w.values[0]
    check(device, branch, [x, w], np.array(want))
    check_gradients(device, branch, x, w)


@pytest.mark.parametrize("lengths", LODS.values(), ids=LODS)
def test_branches_hold_loops_over_nested_values(device, rng, lengths):
    x, w = draw_rows(rng, lengths, (2,)), Weight(draw(rng, (2, 2)))
    chosen = np.arange(len(lengths[0])) % 2 == 0

    def recur(x, w):
        return lr.nn.RNN(lambda x, h: (lr.tanh(x + h @ (2 * w)),) * 2, state_size=2)(x)[0]

    def branch(chosen, x, w):
        return lr.cond(chosen, lambda: recur(x, w), lambda: -x)

    mask = run(device, lr.sequence_expand, chosen, x).values[:, None]
    want = np.where(mask, run(device, recur, x, w).values, -x.values)
    check(device, branch, [chosen, x, w], lr.LoDTensor(want, lengths=lengths))
    check_gradients(device, branch, chosen, x, w)


def test_branches_may_give_sequences_of_different_lengths(device):
    a, b = (lr.lod_tensor(x, 1, "int64") for x in ([[1], [2, 3], []], [[], [4], [5, 6]]))
    want = lr.lod_tensor([[], [2, 3], [5, 6]], 1, "int64")
    operands = [np.array([False, True, False]), a, b]
    check(device, lambda c, a, b: lr.cond(c, lambda: a, lambda: b), operands, want)


def test_a_cell_skips_steps_and_still_trains(device, rng):
    lengths = [[4, 0, 2, 3]]
    x, static = draw_rows(rng, lengths, (2,)), draw_rows(rng, [[1, 2, 0, 3]], (2,))
    keep = lr.LoDTensor(rng.random(9) < 0.6, lengths=lengths)
    operands = [x, keep, static, Weight(draw(rng, (2, 2))), Weight(draw(rng, (3, 2)))]

    def model(choose):
        def layer(x, keep, static, w, table):
            def cell(inputs, h):
                x_t, keep_t = inputs

                def update():
                    row = lr.embedding(table, lr.cast(keep_t, "int64"))
                    return lr.tanh(h @ w + x_t @ w + row + lr.attention(h, static)[0])

                h = choose(keep_t, update, lambda: h * w[0])
                return h, h

            return lr.nn.RNN(cell, state_size=2)((x, keep))

        return layer

    want = run(device, model(lambda c, a, b: lr.where(c, a(), b())), *operands)
    check(device, model(lr.cond), operands, want)
    check_gradients(device, model(lr.cond), *operands)


@pytest.mark.parametrize("switch", [-1.0, 1.0])
def test_a_step_may_branch_on_a_weight(device, rng, switch):
    def layer(x, w):
        def cell(x_t, h):
            return (lr.cond(w > 0, lambda: h * w + x_t, lambda: w * w),) * 2

        return lr.nn.RNN(cell)(x, 1.0)[1]

    operands = [lr.lod_tensor([[1, 2], []], 1, "float64"), Weight(np.array(switch))]
    check(device, layer, operands, np.array([4.0, 1.0] if switch > 0 else [1.0, 1.0]))
    check_gradients(device, layer, *operands)


def test_conditions_nest(device):
    def piecewise(x):
        return lr.cond(x > 0, lambda: lr.cond(x > 1, lambda: x * x, lambda: lr.exp(x)), lambda: 7)

    x = np.float32([2, -1, 0.5])
    check(device, piecewise, [x], np.float32([4, 7, np.exp(0.5)]))
    check_gradients(device, piecewise, x)


def test_the_branch_not_taken_spoils_no_gradient(device):
    def guarded(x, w):
        y = lr.cond(x > 0, lambda: lr.sqrt(x), lambda: x)
        z = lr.cond(w > 0, lambda: lr.log(w), lambda: w)
        return lr.gradients(y, [x]) + lr.gradients(z, [w])

    want = [np.float32([0.25, 1, 1]), np.array(1, "float32")]
    check(device, guarded, [np.float32([4, 0, -1]), Weight(np.array(0, "float32"))], want)


def test_the_branch_not_taken_raises_no_error(device):
    def guarded(table, i):
        return lr.cond(i < 2, lambda: lr.embedding(table, i), lambda: table[0] * 0)

    check(device, guarded, [Weight(np.ones((2, 1))), Weight(np.array(5))], np.zeros(1))


def test_the_gradient_draws_the_forward_dropout_mask(device):
    def dropped(x):
        y = lr.cond(x[0] > 0, lambda: lr.dropout(x, 0.5), lambda: x * 0)
        return y, lr.gradients(y, [x])[0]

    y, gradient = Model(device, dropped, np.float32([[-1], [1], [1]]).repeat(64, 1)).run()
    assert set(y[1]) == {0, 2}
    np.testing.assert_array_equal(y, gradient)


@pytest.mark.parametrize("lengths", [[], [[2, 2]]], ids=["rows", "sequences"])
def test_a_mask_does_not_depend_on_the_branch_of_another_sample(device, lengths):
    def dropped(chosen, x):
        return lr.cond(chosen, lambda: lr.dropout(x, 0.5), lambda: x)

    x = grouped(np.ones((4 if lengths else 2, 64), "float32"), lengths)
    model = Model(device, dropped, np.array([True, True]), x)
    both, one = (model.run(np.array([c, True]), x, training=True)[0] for c in (True, False))
    assert both.tolist()[0] != both.tolist()[1] == one.tolist()[1]


def test_a_number_takes_the_type_of_the_other_branch(device):
    def filled(x):
        return lr.cond(x[0] > 0, lambda: (0, x, 1, 0.5), lambda: (x, 7, 0.5, 1))

    want = [np.float64([[0, 0], [-1, 3]]), np.float64([[1, 2], [7, 7]])]
    want += [np.float32([1, 0.5]), np.float32([0.5, 1])]
    check(device, filled, [np.float64([[1, 2], [-1, 3]])], want)


@pytest.mark.parametrize("choose", [lr.cond, lambda c, a, b: lr.where(c, a(), b())])
@pytest.mark.parametrize(("symbols", "want"), [("ab", ["b", "b"]), ("xy", [1, 1]), (None, [1, 1])])
def test_a_choice_keeps_the_symbols_that_both_sides_have(choose, symbols, want):
    def best(x):
        return choose(
            x[0] > 0, lambda: lr.argmax(x, symbols="ab"), lambda: lr.argmax(-x, symbols=symbols)
        )

    assert run("cpu", best, np.float32([[1, 2], [-1, -2]])).tolist() == want


def test_a_weight_that_a_branch_returns_is_read_before_its_update(device):
    with lr.Program() as program:
        a, b = lr.parameter("a", 1.0), lr.parameter("b", 2.0)
        update = lr.optim.SGD(1.0).minimize(a * lr.cond(a > 0, lambda: b, lambda: a))
    exe = lr.Executor(device)
    exe.run(program, {}, [update])
    assert [float(exe.state_dict()[name]) for name in "ab"] == [-1, 1]


def test_branches_must_agree():
    with lr.Program():
        x = lr.data("x")
        with pytest.raises(ValueError, match=r"shape \(\) if true, but .* \(1,\) if false"):
            lr.cond(x > 0, lambda: x, lambda: x[None])
        with pytest.raises(ValueError, match="if_false returns the form value"):
            lr.cond(x > 0, lambda: (x, x), lambda: x)
        with pytest.raises(TypeError, match="if_true must be a function"):
            lr.cond(x > 0, x, x)
