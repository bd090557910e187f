"""What is particular to FP8 units. tests/operators/fp8 checks the values of training."""

import os
import subprocess
import sys

import numpy as np
import pytest
from tests.support import fp8_reference as reference

import lodrt as lr


def joined(x, *statics):
    def cell(x_t, h):
        h = lr.tanh(lr.nn.Linear(4, name="joined")(lr.concat([x_t, *statics, h])))
        return h, h

    return lr.nn.RNN(cell, state_size=4)(x)


LAYERS = {
    "lstm": lambda x: lr.nn.LSTM(4)(x),
    "joined": joined,
    "with_static": lambda x: joined(x, lr.sequence_pool(x, "first")),
}


def recurrence(layer):
    with lr.Program() as program, lr.fp8.autocast():
        y, _ = LAYERS[layer](lr.data("x", [3], lod_level=1))
        return program, y, lr.optim.SGD(0.1).minimize(y)


def products_in_plan(layer="lstm"):
    program, _, update = recurrence(layer)
    lines = lr.Executor("cuda").explain(program, [update]).splitlines()
    return [line.strip() for line in lines if line.strip().startswith(("product", "gradient of"))]


@pytest.mark.parametrize("formats", [("e4m3", "e4m3"), ("e5m2", "e4m3"), ("e5m2", "e5m2")])
def test_the_units_get_the_codes_of_ml_dtypes(formats):
    x = np.concatenate([reference.hard_cases(formats[0]), np.float32([1e9, -np.inf, np.nan])])
    with lr.Program() as program:
        one = lr.fp8.cast(lr.parameter("one", [[1]]), formats[1])
        y = lr.fp8.cast(lr.data("x", [1]), formats[0]) @ one
    (got,) = lr.Executor("cuda").run(program, {"x": x[:, None]}, [y])
    np.testing.assert_array_equal(got[:, 0], reference.cast(x, formats[0]))


@pytest.mark.parametrize(
    ("layer", "count", "weights"),
    [
        ("lstm", 5, "lstm_0.0.forward.w_input"),
        ("joined", 4, "part of joined.weight"),
        ("with_static", 5, "part of joined.weight"),
    ],
)
def test_every_product_of_training_is_on_the_units(counters, layer, count, weights):
    products = products_in_plan(layer)
    assert len(products) == count
    assert all("on FP8 units" in line for line in products)
    assert f"with {weights} in e4m3" in products[0]


def test_a_gpu_without_units_multiplies_rounded_floats(counters):
    script = f"import runpy; print(*runpy.run_path({__file__!r})['products_in_plan']())"
    environment = os.environ | {"LODRT_EMULATE_AMPERE": "1"}
    plan = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "in e4m3" in plan
    assert "FP8 units" not in plan


@pytest.mark.parametrize("layer", LAYERS)
def test_a_step_is_three_launches_and_the_scales_add_no_wait(counters, layer):
    program, y, update = recurrence(layer)
    executor = lr.Executor("cuda")

    def count(steps, fetch):
        before = counters.launches, counters.waits
        executor.run(program, {"x": np.ones((2, steps, 3), "float32")}, [fetch])
        return counters.launches - before[0], counters.waits - before[1]

    count(1, y)
    assert count(9, y)[0] - count(5, y)[0] == 4 * 3
    count(1, update)
    assert count(9, update)[1] == 2  # For the values that follow the weights, and for faults.
