"""What a run leaves in its scope."""

import numpy as np
import pytest

import lodrt as lr
from lodrt import fluid
from lodrt.fluid import layers
from lodrt.fluid.layers import control_flow

ROWS = np.float32([[1], [2], [3]])


def entry(variable):
    return fluid.global_scope().find_var(variable.name)


def test_tensors_arrays_and_tables_can_be_read_from_the_scope():
    x = layers.data("x", [1], lod_level=1)
    doubled, table = x * 2, control_flow.lod_rank_table(x)
    steps = control_flow.lod_tensor_to_array(x, table)
    executor, feed = fluid.Executor(), {"x": fluid.create_lod_tensor(ROWS, [[1, 0, 2]])}
    executor.run(feed=feed)
    assert entry(doubled) is None

    x.persistable = doubled.persistable = table.persistable = steps.persistable = True
    assert executor.run(feed=feed) == []
    tensor = entry(doubled).get_tensor()
    assert (tensor.lod(), np.array(tensor).tolist()) == ([[0, 1, 1, 3]], [[2], [4], [6]])
    assert entry(x).get_tensor().lod() == [[0, 1, 1, 3]]
    assert entry(table).get_lod_rank_table().items() == [(2, 2), (0, 1), (1, 0)]
    elements = entry(steps).get_lod_tensor_array()
    assert [np.array(element).tolist() for element in elements] == [[[2], [1]], [[3]]]
    with pytest.raises(TypeError, match="holds no LoDRankTable"):
        entry(doubled).get_lod_rank_table()

    (fetched,) = executor.run(
        feed={"x": fluid.create_lod_tensor(ROWS[:2], [[2]])}, fetch_list=[doubled]
    )
    fetched[:] = 0
    assert (tensor.lod(), np.array(tensor).tolist()) == ([[0, 2]], [[2], [4]])


def test_a_marked_result_is_not_saved_and_asks_for_no_feed(tmp_path):
    y = layers.fc(layers.data("x", [1]), 1)
    loss = layers.mean(y - layers.data("label", [1]))
    y.persistable = loss.persistable = True
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    (want,) = executor.run(feed={"x": ROWS}, fetch_list=[y])
    assert entry(loss) is None
    (name,) = fluid.io.save_inference_model(tmp_path, ["x"], [y], executor)
    np.testing.assert_array_equal(lr.load(tmp_path).run({"x": ROWS})[name], want)


def test_another_program_reads_what_a_run_has_left():
    total = layers.create_tensor("float32", "total", persistable=True)
    layers.assign(layers.reduce_sum(layers.data("x", [1])), total)
    fluid.Executor().run(feed={"x": ROWS})
    with fluid.program_guard(fluid.Program()):
        block = fluid.default_main_program().global_block()
        halved = block.create_var("total", [1], persistable=True) / 2
        assert fluid.Executor().run(fetch_list=[halved])[0].tolist() == [3]


@pytest.mark.parametrize(("persistable", "counts"), [(True, [6, 7, 7, 8]), (False, [6] * 4)])
def test_only_a_persistable_counter_goes_on_and_only_if_it_is_not_pruned(persistable, counts):
    counter = layers.create_global_var([1], 5, "int64", persistable)
    one = layers.ones([1], "int64")
    layers.increment(counter)
    executor, seen = fluid.Executor(), []
    executor.run(fluid.default_startup_program())
    for fetch in (counter, counter, one, counter):
        (value,) = executor.run(fetch_list=[fetch], use_prune=True)
        seen.append(int(value) if fetch is counter else seen[-1])
    assert seen == counts


def test_a_run_that_fails_writes_nothing():
    counter = layers.increment(layers.create_global_var([1], 0, "int64", persistable=True))
    vectors = layers.embedding(layers.data("ids", [1], dtype="int64"), [3, 2])
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    executor.run(feed={"ids": [[2]]}, fetch_list=[vectors])
    with pytest.raises(fluid.core.EnforceNotMet):
        executor.run(feed={"ids": [[3]]}, fetch_list=[vectors])
    assert np.array(entry(counter).get_tensor()).tolist() == [1]


def test_a_batch_norm_keeps_its_statistics_in_a_clone_for_test():
    y = layers.batch_norm(layers.data("x", [1]), momentum=0.75, moving_mean_name="mean")
    main, executor = fluid.default_main_program(), fluid.Executor()
    executor.run(fluid.default_startup_program())
    for program in (main, main.clone(for_test=True)):
        executor.run(program, {"x": ROWS}, [y])
        assert np.array(entry(main.global_block().var("mean"))).tolist() == [0.5]


def test_an_array_in_the_scope_is_a_list():
    tensor = fluid.create_lod_tensor(ROWS, [[3]])
    fluid.global_scope().var("array").get_lod_tensor_array().append(tensor)
    assert fluid.global_scope().find_var("array").get_lod_tensor_array() == [tensor]
