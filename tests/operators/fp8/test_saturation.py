"""What check_nan_inf says of FP8 casts."""

import re

import numpy as np
import pytest

import lodrt as lr


@pytest.fixture
def step(device, flags, capfd):
    """Takes a checked step of a cell, and returns its warnings."""
    with lr.Program() as program, lr.fp8.autocast():
        w = lr.parameter("w", [[1]])
        y, _ = lr.nn.RNN(lambda x, h: (x @ w, h), state_size=1)(lr.data("x", [1], lod_level=1))
        update = lr.optim.SGD(0).minimize(y * lr.data("mix", lod_level=1))
    executor = lr.Executor(device)
    flags(check_nan_inf=True)

    def run(values, mix=1):
        feed = {"x": [np.float32(values)[:, None]], "mix": [[mix] * len(values)]}
        executor.run(program, feed, [update])
        return re.findall("check_nan_inf: (.*)", capfd.readouterr().err)

    assert run([2, -0.3]) == []
    return run


def test_the_worst_saturation_of_a_run_is_a_warning(step):
    (warning,) = step([3, -7, 5])
    assert re.fullmatch(
        r'fp8_cast: ".*" saturates: it holds -7, but e4m3 ends at 2 with the scale '
        r'"w.fp8.input.scale" = 224 \(built at test_saturation.py:16\)',
        warning,
    )
    assert step([3, -7, 5]) == []


def test_a_gradient_that_saturates_is_named_as_one(step):
    (warning,) = step([1], mix=4)
    assert re.match(r"gradient of fp8_product: .* holds 4, but e5m2 ends at 1 .*:16\)", warning)


def test_what_only_rounds_to_the_largest_value_is_no_saturation(step):
    assert step([2.07]) == []  # Times 224, it is under 464.


def test_an_infinity_that_a_cast_would_hide_is_an_error(step):
    message = r"is -inf .* at sequence 0, time step 1, which saturates in FP8 \(built at .*:16\)"
    with pytest.raises(ValueError, match=message):
        step([1, -np.inf])
