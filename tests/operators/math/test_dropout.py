import re

import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    LODS,
    PATHS,
    Model,
    Weight,
    assert_same,
    check_gradients,
    draw,
    draw_rows,
    run,
    sequences,
    using,
)

import lodrt as lr


def ones(lengths, width=256, dtype="float32"):
    return lr.LoDTensor(np.ones((sum(lengths[-1]), width), dtype), lengths=lengths)


def in_a_step(function, level=-1, reverse=False):
    def looped(x):
        rnn = lr.DynamicRNN(level, reverse)
        with rnn.block():
            rnn.output(function(rnn.step_input(x)))
        return rnn()

    return looped


def on_a_memory(function):
    """The memory stays at ones, and the mask cannot be drawn before the loop."""

    def cell(x_t, h):
        dropped = function(h)
        return dropped, lr.sign(dropped + x_t)

    return lambda x: lr.nn.RNN(cell)(x, np.ones(x.shape))[0]


# Each applies a function to all rows of a nested input.
PLACES = {
    "outside_loops": lambda function: function,
    "in_a_step": in_a_step,
    "in_a_reverse_step": lambda function: in_a_step(function, reverse=True),
    "on_a_memory": on_a_memory,
    "on_the_sequence_of_a_step": lambda function: in_a_step(function, level=0),
    "in_an_inner_loop": lambda function: in_a_step(in_a_step(function), level=0),
}


def dropout(place, p=0.5, per_sequence=False):
    return PLACES[place](lambda x: lr.dropout(x, p, per_sequence))


def count_patterns(rows):
    return len(np.unique(rows, axis=0))


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("lengths", [[[2], [2, 5]], [[1, 0, 3], [2, 5, 0, 2]]])
@pytest.mark.parametrize("place", PLACES)
def test_a_mask_can_be_fixed_over_time(place, lengths, device):
    x = ones(lengths)
    model = Model(device, dropout(place, per_sequence=True), x)
    (y,) = model.run(training=True)
    assert np.unique(y.values).tolist() == [0, 2]
    assert [count_patterns(rows) for rows in sequences(y)] == [min(n, 1) for n in lengths[-1]]
    assert count_patterns(y.values) == np.count_nonzero(lengths[-1])
    assert_same(model.run()[0], x)


@pytest.mark.parametrize("place", PLACES)
def test_by_default_every_row_has_its_own_mask(place, device):
    y = run(device, dropout(place), ones([[3, 0, 3], [3, 3, 0, 3, 3, 3]]), training=True)
    assert count_patterns(y.values) == 15


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_the_rate_holds_for_every_row_and_column(p, dtype, device):
    y = run(device, lambda x: lr.dropout(x, p), ones([[401]], 401, dtype), training=True).values
    np.testing.assert_allclose(np.unique(y), [0, 1 / (1 - p)], rtol=1e-6)
    deviation = (p * (1 - p) / 401) ** 0.5
    assert abs((y == 0).mean() - p) < 5 * deviation / 401**0.5
    for axis in (0, 1):
        assert np.abs((y == 0).mean(axis) - p).max() < 5 * deviation


@pytest.mark.parametrize("per_sequence", [False, True])
@pytest.mark.parametrize("place", PLACES)
def test_masks_are_the_same_on_every_path_and_thread_count(place, per_sequence, device, rng):
    x = ones([[40, 0, 70, *[1] * 110], rng.integers(0, 9, 220)], 65)
    model = Model(device, dropout(place, 0.3, per_sequence), x)
    results = []
    for path in PATHS:
        for threads in (1, 2, 3):
            with using(path | {"num_threads": threads}):
                results += model.run(training=True)
    assert 0.2 < (results[0].values == 0).mean() < 0.4
    for result in results[1:]:
        assert_same(result, results[0])


def test_masks_change_with_the_operator_the_seed_and_each_update(device):
    def two_masks(x, weight):
        return [lr.dropout(x, 0.5), lr.dropout(x, 0.5)]

    model = Model(device, two_masks, np.ones((1, 256), "float32"), Weight(np.float32([1])))
    with model.program:
        update = lr.optim.SGD(0.1).minimize(lr.sum(model.variables[1] * model.outputs[0]))
    masks = model.run(training=True)
    np.testing.assert_array_equal(model.run(training=True), masks)
    model.executor.run(model.program, model.feed, [update])
    masks += model.run(training=True)
    masks += lr.Executor(device, seed=1).run(model.program, model.feed, model.outputs, True)
    assert count_patterns(np.concatenate(masks)) == 6


@pytest.mark.parametrize("lod", ["nested", "nested_with_no_rows", "nested_with_no_samples"])
@pytest.mark.parametrize("per_sequence", [False, True])
@pytest.mark.parametrize("place", PLACES)
def test_the_gradient_uses_the_same_mask(place, per_sequence, lod, device, rng):
    function = PLACES[place](lambda x: lr.tanh(lr.dropout(x, 0.4, per_sequence)))
    check_gradients(device, function, draw_rows(rng, LODS[lod], (5,)))


def test_a_weight_can_be_dropped(device, rng):
    weight = Weight(draw(rng, (4, 5)))
    dropped = run(device, lambda weight: lr.dropout(weight, 0.5), weight, training=True)
    assert np.unique(dropped / weight.values).tolist() == [0, 2]
    x = draw_rows(rng, LODS["ragged"], (4,))
    check_gradients(device, lambda x, weight: x @ lr.dropout(weight, 0.5), x, weight)


def philox(key, low, high):
    """Philox4x32-10 on Python's integers."""
    k1, k0 = divmod(key, 2**32)
    x1, x0, x3, x2 = *divmod(low, 2**32), *divmod(high, 2**32)
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * x0, 2**32)
        high2, low2 = divmod(0xCD9E8D57 * x2, 2**32)
        x0, x1, x2, x3 = high2 ^ x1 ^ k0, low2, high0 ^ x3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [x0, x1, x2, x3]


def derive_key(*words):
    low, high, _, _ = philox(*words)
    return high << 32 | low


@pytest.mark.parametrize("width", [1, 7, 64, 150])
def test_a_seed_keeps_its_masks_on_every_target(width, every_target, device):
    with lr.Program() as program:
        y = lr.dropout(lr.data("x", [width], lod_level=1), 0.25)
    salt = int(re.search(r"salt=(\d+)", str(program))[1])
    (got,) = lr.Executor(device, seed=7).run(program, {"x": ones([[2, 1]], width)}, y, True)

    key = derive_key(7, 0, salt)
    places = [derive_key(sample, position, 0) for sample, position in [(0, 0), (0, 1), (1, 0)]]
    bits = [[philox(key, place, i // 4)[i % 4] for i in range(width)] for place in places]
    np.testing.assert_array_equal(got.values, (np.array(bits) >= 2**30) * np.float32(1 / 0.75))
