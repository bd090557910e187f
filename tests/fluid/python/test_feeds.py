"""Fluid takes types from its feeds, and lets them be more than one batch."""

import math
import pickle

import numpy as np
import pytest
from tests.fluid.writing import op, var, write_model

import lodrt as lr
from lodrt import fluid
from lodrt.fluid import layers

ROWS = np.float32([[1, 2], [3, 4], [5, 6]])


def run(feed, *fetches, **options):
    return fluid.Executor().run(feed=feed, fetch_list=fetches, return_numpy=False, **options)


def grouped(lengths):
    return fluid.create_lod_tensor(ROWS, lengths) if lengths else ROWS


def product():
    ones = fluid.ParamAttr("w", initializer=fluid.initializer.Constant(1))
    y = layers.fc(layers.data("x", [2]), 1, param_attr=ones, bias_attr=False)
    fluid.Executor().run(fluid.default_startup_program())
    return y


def test_a_fed_parameter_is_used_and_stays_in_the_scope():
    y, x, weight = product(), ROWS[:1], np.float32([[10], [100]])
    feeds = [{"x": x}, {"x": x, "w": weight}, {"x": x}, {"x": x, "w": [[2], [1]]}]
    totals = []
    for feed in feeds:
        totals.append(np.array(run(feed, y)[0]).item())
        weight[:] = [[10], [100]] if len(totals) == 1 else 0
    assert totals == [3, 210, 210, 4]


def test_a_fed_parameter_of_another_shape_changes_nothing():
    y = product()
    with pytest.raises(ValueError, match=r'"w" has shape \[3, 2\], but it was declared as \[2, 1'):
        run({"x": ROWS, "w": ROWS}, y)
    assert np.array(run({"x": ROWS}, y)[0]).ravel().tolist() == [3, 7, 11]


@pytest.mark.parametrize("declared", [0, 1, 2])
def test_a_result_has_the_lod_of_its_feed_whatever_was_declared(declared):
    y = fluid.data("x", [-1, 2], lod_level=declared) * 2
    for lengths in ([], [[1, 0, 2]], [[2], [2, 1]], []):
        (result,) = run({"x": grouped(lengths)}, y)
        assert result.recursive_sequence_lengths() == lengths
        np.testing.assert_array_equal(result, ROWS * 2)


@pytest.mark.parametrize("other", [[], [[1, 2]], [[3]], [[1], [3]]])
def test_rows_pair_up_under_the_first_of_two_spare_lods(other):
    total = layers.data("x", [2]) + layers.data("y", [2])
    (result,) = run({"x": grouped([[2, 1]]), "y": grouped(other)}, total)
    assert result.recursive_sequence_lengths() == [[2, 1]]
    np.testing.assert_array_equal(result, ROWS * 2)


def test_a_missing_lod_that_is_read_is_named():
    pooled = layers.sequence_pool(layers.data("x", [2], lod_level=1), "sum")
    with pytest.raises(ValueError, match='"x" has 0 LoD levels, but the program needs 1'):
        run({"x": ROWS}, pooled)


@pytest.mark.parametrize("value", [None, ["a", "b"], [[1], [2, 3]]])
def test_a_feed_that_is_no_array_is_refused_only_if_it_is_read(value):
    x, label = layers.data("x", [2]), layers.data("label", [1])
    feed = {"x": ROWS, "label": value}
    np.testing.assert_array_equal(run(feed, -x)[0], -ROWS)
    with pytest.raises(TypeError, match='"label" must be an array of numbers'):
        run(feed, x * label)


def test_only_fluid_data_holds_a_feed_to_its_dims():
    loose, strict = layers.data("loose", [5]), fluid.data("strict", [-1, 5])
    np.testing.assert_array_equal(run({"loose": ROWS}, -loose)[0], -ROWS)
    with pytest.raises(ValueError, match=r'"strict" has shape \[3, 2\], but it was declared as'):
        run({"strict": ROWS}, -strict)


def test_a_mask_of_bools_may_be_declared_with_the_default_dtype():
    parts = layers.control_flow.split_lod_tensor(layers.data("x", [2]), layers.data("mask", [1]))
    chosen, others = run({"x": ROWS, "mask": ROWS[:, :1] > 2}, *parts)
    assert (np.array(chosen).tolist(), np.array(others).tolist()) == ([[3, 4], [5, 6]], [[1, 2]])


def test_a_learning_rate_can_be_fed_beside_a_batch():
    rate = fluid.data("rate", [1])
    fluid.optimizer.SGD(rate).minimize(layers.reduce_sum(product()))
    fluid.Executor().run(fluid.default_startup_program())
    run({"x": ROWS, "rate": np.float32([0.5])})
    weight = np.array(fluid.global_scope().find_var("w").get_tensor())
    assert weight.ravel().tolist() == [1 - 0.5 * 9, 1 - 0.5 * 12]


def test_rows_that_do_not_pair_up_are_still_refused():
    total = layers.data("x", [2]) + layers.data("y", [2])
    with pytest.raises(lr.Error, match="samples in the feeds differ: {'x': 3, 'y': 2}") as caught:
        run({"x": ROWS, "y": ROWS[:2]}, total)
    assert isinstance(caught.value, ValueError)


def test_with_use_prune_a_feed_replaces_what_an_operator_would_write():
    hidden = layers.data("x", [2]) * 10
    y = hidden + 1
    np.testing.assert_array_equal(run({hidden.name: ROWS}, y, use_prune=True)[0], ROWS + 1)


def test_a_saved_model_runs_on_images_of_any_width(tmp_path):
    ops = [
        op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "y"}),
        op("im2sequence", "y", "out", kernels=[1, 1]),
    ]
    inputs = [var("x", [-1, 1, 2, -1])]
    write_model(
        tmp_path, inputs, ops, weights={"w": np.ones((1, 1, 2, 2))}, results=[var("out", [-1, 1])]
    )
    predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(str(tmp_path)))
    for width in (3, 5):
        image = np.arange(2 * width, dtype="float32").reshape(1, 1, 2, width)
        (result,) = predictor.run([fluid.core.PaddleTensor(image)])
        columns = image.sum(2).ravel()
        assert result.lod == [[0, width - 1]]
        assert result.data.float_data() == (columns[1:] + columns[:-1]).tolist()


def test_a_fetched_number_converts_as_it_did_on_the_numpy_of_its_day():
    x = layers.data("x", [2])
    loss, rows = fluid.Executor().run(feed={"x": ROWS}, fetch_list=[layers.mean(x), x])
    assert (float(loss), int(loss), float(0 + loss / 2), math.isnan(loss)) == (3.5, 3, 1.75, False)
    assert (loss.shape, repr(loss)) == ((1,), "array([3.5], dtype=float32)")
    assert type(loss.sum()) is type(loss[0]) is np.float32
    assert type(pickle.loads(pickle.dumps(loss))) is type(loss * rows) is np.ndarray
