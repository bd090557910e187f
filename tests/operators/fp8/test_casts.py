import numpy as np
import pytest
from tests.support import fp8_reference as reference
from tests.support.harness import LODS, Weight, check, draw_rows, like, run

import lodrt as lr

FORMATS = list(reference.DTYPES)


def assert_same_bits(got, want):
    np.testing.assert_array_equal(got.view("uint32"), want.view("uint32"))


@pytest.mark.parametrize("format", FORMATS)
def test_a_cast_has_the_bits_of_ml_dtypes(device, rng, format):
    limit = reference.LARGEST[format].view("uint32")
    anywhere = rng.integers(0, limit, 10_000, "uint32").view("float32")
    nearby = np.float32(2 ** rng.uniform(-18, np.log2(reference.LARGEST[format]), 40_000))
    x = np.concatenate([reference.hard_cases(format), anywhere, nearby, -nearby])
    got = run(device, lambda x: lr.fp8.cast(x, format), x)
    assert_same_bits(got, x.astype(reference.DTYPES[format]).astype("float32"))
    assert len(np.unique(got.view("uint32"))) == {"e4m3": 254, "e5m2": 248}[format]


@pytest.mark.parametrize("format", FORMATS)
def test_a_cast_saturates_and_keeps_nan(device, format):
    largest = reference.LARGEST[format]
    beyond = np.float32([np.nextafter(largest, np.inf), 1.08 * largest, 1e6, 3e38, np.inf])
    x = np.concatenate([beyond, -beyond, np.float32([np.nan, -np.nan])])
    want = np.float32([largest] * 5 + [-largest] * 5 + [np.nan] * 2)
    check(device, lambda x: lr.fp8.cast(x, format), [x], want, exact=True)


@pytest.mark.parametrize("case", LODS)
def test_a_scaled_cast_of_any_batch(device, rng, case):
    x = draw_rows(rng, LODS[case], (2, 3), "float32")
    want = like(x, reference.cast(x.values, "e4m3", 300))
    check(device, lambda x: lr.fp8.cast(x, scale=300), [x], want, exact=True)
    scale = Weight(np.array(300, "float32"))
    check(device, lambda x, s: lr.fp8.cast(x, scale=s), [x, scale], want, exact=True)


def test_the_gradient_passes_through_a_cast(device):
    x = np.float32([17, 1000])
    got = run(device, lambda x: lr.gradients(lr.fp8.cast(x) * x, x), x)
    assert got.tolist() == [16 + 17, 448 + 1000]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: lr.fp8.cast(x, "e3m4"), '"e4m3" or "e5m2"'),
        (lambda x: lr.fp8.cast(x, scale=0), "scale must be above 0"),
        (lambda x: lr.fp8.cast(x, scale=1e-45), "scale must be from"),
        (lambda x: lr.fp8.cast(x, scale=x), "must be rowless"),
        (lambda x: lr.fp8.cast(x, scale=lr.parameter("s", [1, 2])), "must be one float32"),
        (lambda x: lr.fp8.cast(lr.cast(x, "float64")), "is float64.*must hold float32"),
        (lambda x: lr.fp8.cast([1.0]), "must be a Variable"),
    ],
)
def test_a_bad_cast_is_refused(build, message):
    with lr.Program(), pytest.raises(lr.Error, match=message):
        build(lr.data("x"))
