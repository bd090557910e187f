"""Subscripts, and dim 0 where a declaration fixes it. The right values are NumPy's."""

import numpy as np
import pytest

from lodrt import fluid
from lodrt.fluid import layers

SQUARE = np.arange(9, dtype="float32").reshape(3, 3)
VECTOR = np.float32([1, 10, 100])


def run(feed, y):
    return fluid.Executor().run(feed=feed, fetch_list=[y])[0]


@pytest.mark.parametrize("batch", [-1, 3])
@pytest.mark.parametrize("index", [0, -1, np.s_[0:1], np.s_[1, 1:], np.s_[:, 2]], ids=str)
def test_an_integer_subscript_drops_its_dim(batch, index):
    y = fluid.data("x", [batch, 3])[index]
    np.testing.assert_array_equal(run({"x": SQUARE}, y), SQUARE[index], strict=True)


def test_fc_warns_of_a_row_that_has_lost_its_batch_dim():
    with pytest.warns(RuntimeWarning, match=r"take it with x\[i : i \+ 1\]"):
        layers.fc(fluid.data("x", [-1, 3])[0], 2)


SAME_VECTOR = {
    "concat": lambda v: layers.concat([v[:1], v[1:]]),
    "expand": lambda v: layers.expand(v, [2])[3:],
    "gather": lambda v: layers.gather(v, layers.assign(np.int32([0, 1, 2]))),
    "reshape": lambda v: layers.reshape(layers.stack([v, v], 1), [-1])[:3] * 0 + v,
    "split": lambda v: layers.split(layers.concat([v, v]), 2, 0)[1],
    "sections": lambda v: layers.split(layers.concat([v[:2], v]), [2, -1], 0)[1],
}


@pytest.mark.parametrize("name", SAME_VECTOR)
def test_a_fixed_dim_0_stays_known_and_so_is_not_taken_for_the_batch(name):
    vector = SAME_VECTOR[name](fluid.data("v", [3]))
    y = fluid.data("x", [-1, 3]) * vector
    np.testing.assert_array_equal(run({"x": SQUARE, "v": VECTOR}, y), SQUARE * VECTOR)
    assert vector.shape == (3,)


def test_a_value_for_each_sample_lines_up_with_the_batch():
    y = fluid.data("x", [-1, 3]) * fluid.data("v", [-1])
    np.testing.assert_array_equal(run({"x": SQUARE, "v": VECTOR}, y), SQUARE * VECTOR[:, None])


@pytest.mark.parametrize(("layout", "channels"), [("NCHW", 1), ("NHWC", 3)])
def test_padding_may_be_a_pair_for_each_dim(layout, channels):
    pairs = [[0, 0], [1, 0], [0, 2]]
    pairs.insert(channels, [0, 0])
    image = np.expand_dims(SQUARE[None], channels)
    x = fluid.data("x", [-1, *image.shape[1:]])
    y = layers.pool2d(x, 1, "avg", pool_padding=pairs, exclusive=False, data_format=layout)
    np.testing.assert_array_equal(run({"x": image}, y), np.pad(image, pairs))
    with pytest.raises(ValueError, match=r"\[0, 0\] for the batch and the channels"):
        layers.conv2d(x, 1, 1, padding=[[1, 1]] * 4, data_format=layout)
