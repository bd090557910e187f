"""Building, running, training and saving, where no record of Paddle's is the judge."""

from pathlib import Path

import numpy as np
import pytest

import lodrt as lr
from lodrt import fluid
from lodrt.fluid import layers

FIXTURES = Path(__file__).parents[1] / "fixtures"
FEED = {"x": np.float32([[1, 2], [3, -1]])}


def value_of(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


def started():
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return executor


def regression():
    y = layers.fc(layers.data("x", [2]), 1)
    return y, layers.mean(layers.square(y - 1))


def test_data_adds_the_batch_axis_only_where_it_is_missing():
    shapes = [layers.data("a", [3]), layers.data("b", [None, 3]), fluid.data("c", [-1, 3])]
    assert [variable.shape for variable in shapes] == [(-1, 3)] * 3


def test_a_given_name_counts_nothing_but_a_named_parameter_does():
    x = layers.data("x", [2])
    layers.fc(x, 2, name="head")
    layers.fc(x, 2, param_attr="w", bias_attr=False)
    layers.fc(x, 2, param_attr="w")
    names = [p.name for p in fluid.default_main_program().all_parameters()]
    assert names == ["head.w_0", "head.b_0", "w", "fc_1.b_0"]


def test_initializers_have_their_ranges_and_follow_the_seed():
    kinds = fluid.initializer
    for name, initializer in {
        "xavier": None,
        "uniform": kinds.Uniform(2, 3),
        "normal": kinds.Normal(5, 2),
        "array": kinds.NumpyArrayInitializer(np.eye(40, 56)),
    }.items():
        layers.create_parameter([40, 56], "float32", name, default_initializer=initializer)
    started()
    assert 0.24 < np.abs(value_of("xavier")).max() <= 0.25
    assert (value_of("uniform").min(), value_of("uniform").max()) == pytest.approx((2, 3), abs=0.01)
    assert (value_of("normal").mean(), value_of("normal").std()) == pytest.approx((5, 2), abs=0.2)
    np.testing.assert_array_equal(value_of("array"), np.eye(40, 56))
    first = value_of("xavier")
    fluid.default_startup_program().random_seed = 1
    started()
    assert (value_of("xavier") != first).mean() > 0.99


def test_only_the_main_program_trains_and_drops_out():
    dropped = layers.dropout(layers.fc(layers.data("x", [2]), 500), 0.25)
    fluid.optimizer.SGD(1e-3).minimize(layers.mean(dropped))
    test_program, executor = fluid.default_main_program().clone(for_test=True), started()
    before = value_of("fc_0.w_0")
    (tested,) = executor.run(test_program, FEED, [dropped])
    np.testing.assert_allclose(tested, 0.75 * FEED["x"] @ before, atol=1e-6)
    np.testing.assert_array_equal(value_of("fc_0.w_0"), before)

    masks = [executor.run(feed=FEED, fetch_list=[dropped])[0] == 0 for _ in range(2)]
    assert masks[0].mean() == pytest.approx(0.25, abs=0.05)
    assert (masks[0] != masks[1]).any()
    assert (value_of("fc_0.w_0") != before).any()


def test_use_prune_steps_only_when_asked():
    _, loss = regression()
    step = fluid.optimizer.SGD(0.01).minimize(loss)
    executor = started()
    losses = [
        executor.run(feed=FEED, fetch_list=fetches, use_prune=True)[0]
        for fetches in ([loss], [loss, step], [loss])
    ]
    assert losses[0] == losses[1] > losses[2]


@pytest.mark.parametrize("filename", [None, "all"])
def test_persistables_and_the_startup_program_restore_the_optimizer_too(filename, tmp_path):
    _, loss = regression()
    fluid.optimizer.Adam(layers.exponential_decay(0.1, 1, 0.5)).minimize(loss)
    executor = started()

    def train():
        return [executor.run(feed=FEED, fetch_list=[loss])[0].item() for _ in range(3)]

    first = train()
    fluid.io.save_persistables(executor, tmp_path, filename=filename)
    second = train()
    with fluid.scope_guard(fluid.Scope()):
        fluid.io.load_persistables(executor, tmp_path, filename=filename)
        assert train() == second != first
    started()
    assert train() == first


def test_a_saved_model_holds_only_what_it_needs_and_opens_everywhere(tmp_path):
    y, loss = regression()
    fluid.optimizer.Adam().minimize(loss + layers.mean(layers.fc(y, 1)))
    executor = started()
    (want,) = executor.run(fluid.default_main_program().clone(for_test=True), FEED, [y])
    (name,) = fluid.io.save_inference_model(tmp_path, ["x"], [y], executor)
    assert {path.name for path in tmp_path.iterdir()} == {"__model__", "fc_0.w_0", "fc_0.b_0"}
    np.testing.assert_array_equal(lr.load(tmp_path).run(FEED)[name], want)

    predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(str(tmp_path)))
    (result,) = predictor.run([fluid.core.PaddleTensor(FEED["x"])])
    assert (result.shape, result.data.float_data()) == ([2, 1], want.ravel().tolist())
    with pytest.raises(lr.Error, match="holds float32, not int64"):
        result.data.int64_data()
    with pytest.raises(lr.Error, match='depend on the input "x"'):
        fluid.io.save_inference_model(tmp_path, [], [y], executor)


def test_a_compiled_program_trains_and_predicts(tmp_path):
    y, loss = regression()
    fluid.optimizer.SGD(0.01).minimize(loss)
    executor, strategy = started(), fluid.BuildStrategy()
    strategy.enable_inplace = True
    main = fluid.CompiledProgram(fluid.default_main_program())
    main = main.with_data_parallel(loss.name, strategy, places=fluid.cpu_places())
    first, second = (executor.run(main, FEED, [loss])[0] for _ in range(2))
    assert second < first

    (name,) = fluid.io.save_inference_model(tmp_path, ["x"], [y], executor)
    config, tensor = fluid.core.NativeConfig(), fluid.core.PaddleTensor()
    config.model_dir = str(tmp_path)
    tensor.data, tensor.shape = fluid.core.PaddleBuf(FEED["x"]), [2, 2]
    (result,) = executor.run(main._with_inference_optimize(config), [tensor])
    assert result.dtype == fluid.core.PaddleDType.FLOAT32
    np.testing.assert_array_equal(result.as_ndarray(), lr.load(tmp_path).run(FEED)[name])


def test_switching_the_main_program_gives_the_one_before():
    before, other = fluid.default_main_program(), fluid.Program()
    assert fluid.framework.switch_main_program(other) is before
    assert layers.data("x", [1]).block is other.block(0)


def test_a_dynamic_rnn_can_read_the_number_of_its_step():
    rnn = layers.DynamicRNN()
    with rnn.block():
        rnn.output(rnn.step_input(layers.data("x", [1], lod_level=1)) + rnn.step_idx)
    feed = {"x": fluid.create_lod_tensor(np.zeros((4, 1), "float32"), [[1, 3]])}
    assert fluid.Executor().run(feed=feed, fetch_list=[rnn()])[0].ravel().tolist() == [0, 0, 1, 2]


def test_layers_can_be_added_to_a_model_that_paddle_saved():
    executor = fluid.Executor()
    program, (name,), (states, _) = fluid.io.load_inference_model(
        FIXTURES / "dynamic_rnn", executor
    )
    with fluid.program_guard(program):
        total = layers.sequence_pool(states, "sum")
    assert total.shape == (-1, 3)
    feed = {name: fluid.create_lod_tensor(FEED["x"], [[2]], fluid.CPUPlace())}
    rows, pooled = executor.run(program, feed, [states, total])
    np.testing.assert_allclose(pooled[0], rows.sum(0), rtol=1e-6)


def test_rows_without_a_lod_pair_up_with_those_of_sequences():
    total = layers.data("x", [2], lod_level=1) + layers.data("y", [2])
    feed = {"x": fluid.create_lod_tensor(FEED["x"], [[0, 2]]), "y": FEED["x"]}
    (result,) = fluid.Executor().run(feed=feed, fetch_list=[total], return_numpy=False)
    assert (result.lod(), np.array(result).tolist()) == ([[0, 0, 2]], [[2, 4], [6, -2]])


def test_a_fetched_array_is_a_list():
    x, i = layers.data("x", [2]), layers.zeros([1], "int64")
    array = layers.array_write(x, i)
    layers.array_write(-x, layers.increment(i), array)
    (result,) = fluid.Executor().run(feed=FEED, fetch_list=[array])
    np.testing.assert_array_equal(result, [FEED["x"], -FEED["x"]])


def test_a_data_feeder_nests_and_reshapes():
    words = layers.data("words", [1], dtype="int64", lod_level=2)
    image, label = layers.data("image", [2, 2]), layers.data("label", [1], dtype="int64")
    feed = fluid.DataFeeder([words, image, label], fluid.CPUPlace()).feed(
        [([[1, 2], []], [1, 2, 3, 4], 0), ([[3]], [5, 6, 7, 8], 1)]
    )
    assert feed["words"].recursive_sequence_lengths() == [[2, 1], [2, 0, 1]]
    assert [tensor.shape() for tensor in feed.values()] == [[3, 1], [2, 2, 2], [2, 1]]


def test_random_ids_include_both_bounds():
    tensor = fluid.create_random_int_lodtensor([[150, 50]], [1], fluid.CPUPlace(), 3, 4)
    assert (tensor.lod(), set(np.array(tensor).ravel())) == ([[0, 150, 200]], {3, 4})


def endless_loop():
    one = layers.ones([1], "int64")
    with layers.While(layers.equal(one, one)).block():
        layers.increment(one)


def foreign_variable():
    with fluid.program_guard(fluid.Program()):
        x = layers.data("x", [2])
    layers.tanh(x)


def memory_first():
    rnn = layers.DynamicRNN()
    with rnn.block():
        rnn.memory(shape=[1])


def run_regression(feed, start=True):
    y, _ = regression()
    (started() if start else fluid.Executor()).run(feed=feed, fetch_list=[y])


MISTAKES = {
    "Run the startup program first": lambda: run_regression(FEED, start=False),
    r'"x" has rows of shape \[3\], but it was declared as \[-1, 2\]': lambda: run_regression(
        {"x": np.zeros((2, 3))}
    ),
    'no variable "y" to fetch': lambda: fluid.Executor().run(fetch_list=["y"]),
    "never writes to its condition": endless_loop,
    "belongs to another program": foreign_variable,
    "call step_input first": memory_first,
    "must be a Variable of lodrt.fluid": lambda: layers.tanh(np.zeros(2)),
    "must be 4 times the width": lambda: layers.dynamic_lstm(layers.data("x", [6]), 6),
    'already has <Parameter "w"': lambda: [
        layers.fc(layers.data("x", [2]), size, param_attr="w") for size in (1, 2)
    ],
    "elementwise_add": lambda: layers.data("a", [2]) + layers.data("b", [3]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(lr.Error, match=message):
        MISTAKES[message]()
