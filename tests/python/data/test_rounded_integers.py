"""An integer that changes on its way into a float is warned of. Any other warning fails a test."""

import numpy as np
import pyarrow as pa
import pytest

import lodrt as lr

TIMES = [1_700_000_000, 1_700_000_030]

FEEDS = {
    "list": [TIMES],
    "array": np.array([TIMES]),
    "arrays_in_a_list": [np.array(TIMES, "int32")],
    "unsigned": np.array([TIMES], "uint64"),
    "tensor": lr.lod_tensor([TIMES], 1, "int64"),
    "arrow": pa.array([TIMES]),
}


def echo(value, dtype="float32"):
    with lr.Program() as program:
        t = lr.data("t", dtype=dtype, lod_level=1)
    return lr.Executor().run(program, {"t": value}, [t])[0].tolist()


@pytest.mark.parametrize("case", FEEDS)
def test_a_feed_warns_once_at_the_users_line(case):
    with pytest.warns(RuntimeWarning, match='Integers in "t" were rounded to float32') as caught:
        assert echo(FEEDS[case]) == [[1.7e9, 1.7e9]]
    assert [warning.filename for warning in caught] == [__file__]
    assert echo(FEEDS[case], "float64") == [TIMES]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (-(2**24) - 1, "float32"),
        (2**53 + 1, "float64"),
        (2**63 - 1, "float64"),
        (2**70 + 1, "float32"),
    ],
)
def test_the_first_integers_that_do_not_fit(value, dtype):
    with pytest.warns(RuntimeWarning, match=f"rounded to {dtype}"):
        echo([[value]], dtype)


def test_floats_and_integers_that_fit_do_not_warn():
    values = [2**24, 2**24 + 2, -(2**63), 2**70, 0.1, 1_700_000_030.0]
    assert echo([values]) == [np.float32(values).tolist()]


@pytest.mark.parametrize(
    "build",
    [
        lambda: lr.data("t") - TIMES[1],
        lambda: lr.parameter("start", TIMES),
        lambda: lr.lod_tensor([TIMES]),
    ],
)
def test_constants_parameters_and_tensors_warn_too(build):
    with lr.Program(), pytest.warns(RuntimeWarning, match="rounded to float32"):
        build()
