"""The error of the tuned float32 functions, in units in the last place of the exact result."""

import numpy as np
import pytest
from tests.support.harness import run

import lodrt as lr

pytestmark = pytest.mark.usefixtures("every_target")

# The function, its float64 reference, and the largest error allowed.
FUNCTIONS = {
    "exp": (lr.exp, np.exp, 1.5),
    "log": (lr.log, np.log, 1.5),
    "tanh": (lr.tanh, np.tanh, 3),
    "sigmoid": (lr.sigmoid, lambda x: 1 / (1 + np.exp(-x)), 3),
    "sqrt": (lr.sqrt, np.sqrt, 0.5),
}

# CUDA promises its expf only to within 2 units, and the sigmoid is built on that.
CUDA_BOUNDS = {"exp": 2.5, "sigmoid": 5}


def sweep():
    """Floats of every sign and exponent, and more of them where activations are used."""
    spread = np.arange(0, 2**32, 8191, dtype=np.int64).astype(np.uint32).view(np.float32)
    near = [np.linspace(-end, end, 2**17, dtype=np.float32) for end in (2, 110)]
    return np.concatenate([spread[np.isfinite(spread)], *near])


def errors(got, exact):
    """Results below the smallest normal float may be rounded to 0."""
    unit = np.spacing(np.abs(exact).astype(np.float32)).astype(np.float64)
    flushed = (got == 0) & (np.abs(exact) < np.finfo(np.float32).tiny)
    return np.where(flushed, 0, np.abs(got - exact) / unit)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_error_is_a_few_units_in_the_last_place(name, device):
    function, reference, bound = FUNCTIONS[name]
    if device == "cuda":
        bound = CUDA_BOUNDS.get(name, bound)
    x = sweep()
    got = run(device, function, x)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    error = errors(got[finite], exact[finite])
    assert error.max() <= bound, f"at {x[finite][error.argmax()]!r}"


def test_activations_never_leave_their_range(device):
    gates, squashed = run(device, lambda x: [lr.sigmoid(x), lr.tanh(x)], sweep())
    assert (gates.min(), gates.max(), squashed.min(), squashed.max()) == (0, 1, -1, 1)
