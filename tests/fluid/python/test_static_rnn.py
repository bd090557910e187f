"""StaticRNN on each way in which a time-major input can be declared."""

import numpy as np
import pytest

import lodrt as lr
from lodrt import fluid
from lodrt.fluid import layers

X = np.arange(24, dtype="float32").reshape(4, 3, 2)


def running_sum(x, term=lambda step: step):
    rnn = layers.StaticRNN()
    with rnn.step():
        step = rnn.step_input(x)
        total = rnn.memory(shape=[-1, 2], batch_ref=x)
        new_total = total + term(step)
        rnn.update_memory(total, new_total)
        rnn.output(new_total)
    return rnn()


@pytest.mark.parametrize("dims", [(4, 3, 2), (4, -1, 2), (-1, 3, 2), (-1, -1, 2)])
def test_values_and_gradients_for_any_unknown_dims(dims):
    x = fluid.data("x", dims)
    x.stop_gradient = False
    totals = running_sum(x)
    assert totals.shape == dims
    fluid.backward.append_backward(layers.reduce_sum(layers.reshape(totals, [-1, 2])))
    got = fluid.Executor().run(feed={"x": X}, fetch_list=[totals, totals[-1], "x@GRAD"])
    later_steps = np.broadcast_to(np.arange(4, 0, -1)[:, None, None], X.shape)
    for value, want in zip(got, [X.cumsum(0), X.sum(0), later_steps], strict=True):
        assert value.tolist() == want.tolist()


def test_a_step_may_read_a_fed_weight_and_the_whole_input():
    x, weight = fluid.data("x", [4, 3, 2]), fluid.data("weight", [2, 2])
    totals = running_sum(x, lambda step: layers.matmul(step - x[0], weight))
    feed = {"x": X, "weight": np.float32([[0, 1], [2, 0]])}
    (got,) = fluid.Executor().run(feed=feed, fetch_list=[totals])
    np.testing.assert_array_equal(got, ((X - X[0]) @ feed["weight"]).cumsum(0))


def test_a_step_that_mixes_samples_needs_a_known_number_of_steps():
    totals = running_sum(fluid.data("x", [-1, -1, 2]), lambda step: step - layers.mean(step))
    with pytest.raises(lr.Error, match="can be unrolled only if dim 0 is known"):
        fluid.Executor().run(feed={"x": X}, fetch_list=[totals])


def test_the_loop_is_placed_at_the_line_of_the_script():
    running_sum(fluid.data("x", [4, -1, 2]))
    loop = fluid.default_main_program().global_block().ops[-1]
    assert (loop.type, loop.location.partition(":")[0]) == ("recurrent", "test_static_rnn.py")


def test_layers_can_be_added_to_a_clone():
    x = fluid.data("x", [4, -1, 2])
    totals = running_sum(x)
    with fluid.program_guard(fluid.default_main_program().clone()):
        rest = totals[-1] - x[0]
        assert rest.shape == (-1, 2)
        (got,) = fluid.Executor().run(feed={"x": X}, fetch_list=[rest])
    np.testing.assert_array_equal(got, X[1:].sum(0))
