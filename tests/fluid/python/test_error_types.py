"""A mistake raises the type that Paddle does, which is also the one that lodrt would."""

import numpy as np
import pytest

import lodrt as lr
from lodrt import fluid
from lodrt.fluid import layers


def x():
    return layers.data("x", [2, 3])


def index():
    return layers.zeros([1], "int64")


def feed(*samples):
    fluid.DataFeeder([x()]).feed(samples)


def static_step(body):
    rnn = layers.StaticRNN()
    with rnn.step():
        rnn.step_input(fluid.data("steps", [3, -1, 2]))
        body(rnn)


def write_to_what_is_trained():
    weight = layers.create_parameter([1], "float32", "w")
    fluid.optimizer.SGD(1).minimize(layers.square(weight))
    layers.increment(weight)
    fluid.Executor().run()


def compute_with_a_gradient():
    ((_, gradient),) = fluid.backward.append_backward(-layers.create_parameter([1], "float32"))
    layers.square(gradient)


KIND, MISMATCH = (TypeError, ValueError), (AssertionError, ValueError)
ORDER, NOT_COVERED = (ValueError, RuntimeError), (AttributeError,)
MISTAKES = {
    "must be one bool": (KIND, lambda: layers.While(layers.zeros([2], "int64") < 1)),
    "switch: the condition": (KIND, lambda: layers.Switch().case(index())),
    "must be a LOD_RANK_TABLE": (KIND, lambda: layers.reorder_lod_tensor_by_rank(x(), x())),
    "must be a LOD_TENSOR_ARRAY": (KIND, lambda: layers.array_read(x(), index())),
    "array_to_lod_tensor: .* is a LOD_TENSOR,": (
        KIND,
        lambda: layers.control_flow.array_to_lod_tensor(x(), x()),
    ),
    "dtype is 'text'": (KIND, lambda: layers.cast(x(), "text")),
    "Cast one of them": (KIND, lambda: layers.concat([x(), x().astype("int32")], 1)),
    "Cast it to a float": (KIND, lambda: layers.softmax(index())),
    "Give Variables or names": (KIND, lambda: fluid.DataFeeder([3])),
    "has dtype int64": (
        KIND,
        lambda: fluid.Executor().run(None, {"i": [0.5]}, [fluid.data("i", [-1], "int64")]),
    ),
    "Cannot read the Fluid program": (
        (ValueError, OSError),
        lambda: fluid.io.load_inference_model("no such folder", fluid.Executor()),
    ),
    "do not add up to 3": (MISMATCH, lambda: layers.split(x(), 2)),
    "has no axis 3": (MISMATCH, lambda: layers.reshape(x(), [0, 0, 0, 0])),
    "sample 0 has 2 fields": (MISMATCH, lambda: feed([0, 0])),
    "the sequences have the lengths": (MISMATCH, lambda: fluid.create_lod_tensor([[1]], [[2]])),
    "there are 3 rows": (MISMATCH, lambda: fluid.create_lod_tensor(np.zeros(3), [[2]])),
    r"make an array of shape \[1, 5\]": ((ValueError,), lambda: feed([[0] * 5])),
    "[Ll]evel": ((ValueError,), lambda: fluid.Tensor().set_recursive_sequence_lengths([[1], []])),
    "inside `with rnn.block": (ORDER, lambda: layers.DynamicRNN().step_input(x())),
    "inside `with rnn.step": (ORDER, lambda: layers.StaticRNN().step_input(x())),
    "must be a case before": (ORDER, lambda: layers.Switch().default()),
    "inside true_block or": (ORDER, lambda: layers.IfElse(x() > 0).input(x())),
    "update_memory for each": (ORDER, lambda: static_step(lambda rnn: rnn.memory(x()))),
    "has 4 steps, but": (
        (ValueError,),
        lambda: static_step(lambda rnn: rnn.step_input(fluid.data("y", [4, -1, 2]))),
    ),
    'outer variable "x"': (NOT_COVERED, lambda: static_step(lambda _: layers.assign(-x(), x()))),
    'parameter "w" in the program that trains': (NOT_COVERED, write_to_what_is_trained),
    "Computing with the gradient": (NOT_COVERED, compute_with_a_gradient),
    "needs 4 dims": ((ValueError,), lambda: layers.conv2d(x(), 1, 1)),
    "steps of 0 do not lead": ((ValueError,), lambda: layers.range(0, 1, 0, "int32")),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_has_its_types(message):
    types, mistake = MISTAKES[message]
    with pytest.raises(lr.Error, match=message) as caught:
        mistake()
    assert [kind for kind in types if not isinstance(caught.value, kind)] == []
