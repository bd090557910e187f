import numpy as np
import pytest

import lodrt as lr

FEED = {"x": [[1, 2], [], [3]]}


def running_sum(x, **memory):
    rnn = lr.DynamicRNN()
    with rnn.block():
        x_t = rnn.step_input(x)
        total = rnn.memory(**memory)
        rnn.update_memory(total, total + x_t)
        rnn.output(total + x_t)
    return rnn, total


@pytest.mark.parametrize(
    ("dtype", "memory", "finals"),
    [
        ("float64", {"shape": ()}, [3, 0, 3]),
        ("float32", {"shape": 1, "value": 10}, [[13], [10], [13]]),
        ("float64", {"init": np.array([1, 2])}, [[4, 5], [1, 2], [4, 5]]),
        ("int64", {"shape": (), "dtype": "int64"}, [3, 0, 3]),
    ],
)
def test_the_ways_to_start_a_memory(dtype, memory, finals, device):
    with lr.Program() as program:
        rnn, total = running_sum(lr.data("x", (), dtype, 1), **memory)
    (got,) = lr.Executor(device).run(program, FEED, [rnn.final(total)])
    assert (got.dtype, got.tolist()) == (dtype, finals)


def test_inputs_and_starts_may_be_computed_inside_the_block(device):
    with lr.Program() as program:
        x, start = lr.data("x", lod_level=1), lr.data("start")
        rnn = lr.DynamicRNN()
        with rnn.block():
            total = rnn.memory(init=start * 10)
            x_t = rnn.step_input(x * 2)
            rnn.update_memory(total, total + x_t)
            rnn.output(total, x_t + rnn.static_input(start + 1))
    results = lr.Executor(device).run(program, FEED | {"start": [1, 2, 3]}, rnn())
    assert [r.tolist() for r in results] == [[[10, 12], [], [30]], [[4, 6], [], [10]]]


def test_a_memory_beside_ids_is_float():
    with lr.Program():
        ids, rnn = lr.data("ids", (), "int64", 1), lr.DynamicRNN()
        with rnn.block():
            x_t = lr.nn.Embedding(5, 2)(rnn.step_input(ids))
            h = rnn.memory(shape=[2])
            rnn.update_memory(h, h + x_t)
    assert rnn.final(h).dtype == np.float32
    with pytest.raises(lr.Error, match="no outputs"):
        rnn()


def test_an_exception_in_the_block_drops_the_loop(device):
    def fail(rnn, x):
        with rnn.block():
            rnn.output(lr.nn.Linear(2)(rnn.step_input(x)))
            raise ZeroDivisionError

    with lr.Program() as program:
        x, dropped = lr.data("x", lod_level=1), lr.DynamicRNN()
        with pytest.raises(ZeroDivisionError):
            fail(dropped, x)
        assert "dynamic_rnn" not in str(program)
        with pytest.raises(lr.Error, match="ended without an error"):
            dropped()
        rnn, _ = running_sum(x, shape=())
    copy = lr.Program.parse(program.serialize())
    assert lr.Executor(device).run(copy, FEED, [rnn()])[0].tolist() == [[1, 3], [], [3]]


def test_a_finished_loop_refuses_what_belongs_in_its_block():
    with lr.Program() as program:
        x = lr.data("x", lod_level=1)
        rnn, total = running_sum(x, shape=())
        with pytest.raises(lr.Error, match="only inside its block"):
            total + 1
        with pytest.raises(lr.Error, match="only inside its block"):
            lr.Executor().run(program, FEED, [total])
        with pytest.raises(lr.Error, match="inside its own"):
            rnn.step_input(x)
        with pytest.raises(lr.Error, match="not a memory"):
            rnn.final(x)
        with pytest.raises(lr.Error, match="one block"):
            rnn.block()


MISTAKES = {
    "no_update": (lambda rnn, x_t: rnn.memory(shape=2), "never updated"),
    "other_shape": (lambda rnn, x_t: rnn.update_memory(rnn.memory(shape=2), x_t), "must agree"),
    "not_a_memory": (lambda rnn, x_t: rnn.update_memory(x_t, x_t), "not a memory"),
    "no_shape": (lambda rnn, x_t: rnn.memory(), "shape="),
    "two_starts": (lambda rnn, x_t: rnn.memory(init=1, value=2), "not both"),
    "shape_beside_init": (lambda rnn, x_t: rnn.memory(init=[1, 2], shape=3), "differs"),
    "early_call": (lambda rnn, x_t: rnn(), "after"),
    "sum_over_sequences": (lambda rnn, x_t: lr.sum(x_t), "mix the sequences"),
    "gradients": (lambda rnn, x_t: lr.gradients(x_t, [x_t]), "inside a step"),
    "output_of_a_list": (lambda rnn, x_t: rnn.output([x_t]), "must be a Variable"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_in_the_block_is_named(case):
    mistake, message = MISTAKES[case]
    with lr.Program():
        x, rnn = lr.data("x", lod_level=1), lr.DynamicRNN()
        with pytest.raises(lr.Error, match=message), rnn.block():
            mistake(rnn, rnn.step_input(x))


def test_a_step_cannot_sum_an_outer_variable_over_its_sequences():
    with lr.Program():
        x, context = lr.data("x", lod_level=1), lr.data("context")
        with pytest.raises(lr.Error, match="mix the sequences of a step"):
            lr.nn.RNN(lambda x, h: (x * lr.sum(context), h), state_size=1)(x)
