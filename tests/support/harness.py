"""Runs a function of variables on values, and checks its results and its gradients."""

import contextlib
import dataclasses
import itertools
import os

import numpy as np
import pytest

import lodrt as lr
from lodrt import _core

SIMD_TARGETS = _core.simd_targets()

# Every way to run one program, as flags.
PLAIN = {"optimize": False}
TUNED = [{"optimize": True, "simd": target} for target in SIMD_TARGETS]
PATHS = [PLAIN, *TUNED]

# For random programs. A longer search is LODRT_TEST_SEEDS=1000:5000.
SEEDS = range(*map(int, os.environ.get("LODRT_TEST_SEEDS", "0:100").split(":")))

FLOATS = ["float32", "float64"]
INTEGERS = ["int32", "int64"]

LODS = {
    "one_row": [[1]],
    "ragged": [[3, 1, 4]],
    "empty_first_middle_last": [[0, 2, 0, 3, 0]],
    "all_empty": [[0, 0]],
    "no_samples": [[]],
    "nested": [[2, 0, 3], [2, 0, 0, 3, 1]],
    "nested_with_no_rows": [[0, 2], [0, 0]],
    "nested_with_no_sequences": [[0, 0], []],
    "nested_with_no_samples": [[], []],
    "three_levels": [[2, 0, 1], [0, 2, 2], [1, 0, 3, 2]],
}


@dataclasses.dataclass
class Weight:
    """An operand with no rows. It becomes a parameter."""

    values: np.ndarray


@contextlib.contextmanager
def using(flags):
    before = lr.get_flags()
    lr.set_flags(flags)
    try:
        yield
    finally:
        lr.set_flags(before)


def values_of(value):
    return value if isinstance(value, np.ndarray) else value.values


def lengths_of(value):
    return value.lengths if isinstance(value, lr.LoDTensor) else []


def grouped(values, lengths):
    """What a run returns for these rows: a LoDTensor, or with no levels the array itself."""
    return lr.LoDTensor(values, lengths=lengths) if lengths else values


def like(value, values):
    return Weight(values) if isinstance(value, Weight) else grouped(values, lengths_of(value))


def with_floats_as(dtype, value):
    values = values_of(value)
    return like(value, values.astype(dtype) if values.dtype.kind == "f" else values)


def draw(rng, shape, dtype="float64"):
    if np.dtype(dtype).kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(rng.integers(-9, 10, shape), dtype)


def draw_rows(rng, lengths, shape=(), dtype="float64"):
    return grouped(draw(rng, (sum(lengths[-1]), *shape), dtype), lengths)


def draw_entries(rng, lengths, level, shape=(), dtype="float64"):
    """One row for each sequence of `level`."""
    return grouped(draw(rng, (len(lengths[level]), *shape), dtype), lengths[:level])


def sequences(tensor, level=-1):
    """The rows under each sequence of `level`."""
    bounds, *finer = tensor.offsets[level:]
    for offsets in finer:
        bounds = [offsets[bound] for bound in bounds]
    return [tensor.values[start:end] for start, end in itertools.pairwise(bounds)]


def declare(name, value):
    values = values_of(value)
    if isinstance(value, Weight):
        return lr.parameter(name, values)
    return lr.data(name, values.shape[1:], values.dtype, len(lengths_of(value)))


class Model:
    """`function(*variables)` as a program. It returns one variable or several."""

    def __init__(self, device, function, *operands):
        self.names = ["xyzuvw"[i] if i < 6 else f"x{i}" for i in range(len(operands))]
        with lr.Program() as self.program:
            self.variables = list(map(declare, self.names, operands))
            result = function(*self.variables)
        self.outputs = [result] if isinstance(result, lr.Variable) else list(result)
        self.feed = self.feed_of(operands)
        self.executor = lr.Executor(device, seed=0)

    def feed_of(self, operands):
        pairs = zip(self.names, operands, strict=True)
        return {name: value for name, value in pairs if not isinstance(value, Weight)}

    def run(self, *operands, training=None):
        """The outputs on other operands, or by default on the first ones."""
        feed = self.feed_of(operands) if operands else self.feed
        return self.executor.run(self.program, feed, self.outputs, training)


def run(device, function, *operands, training=None):
    results = Model(device, function, *operands).run(training=training)
    return results[0] if len(results) == 1 else results


def assert_same(got, want, tolerance=0, note="", floor=1):
    """The same LoD, dtype and shape, and values within `tolerance` times `floor` + their size."""
    assert lengths_of(got) == lengths_of(want), note
    got, want = values_of(got), values_of(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), note
    if not tolerance:
        np.testing.assert_array_equal(got, want, err_msg=note)
    elif not np.allclose(got, want, tolerance, tolerance * floor, equal_nan=True):
        np.testing.assert_allclose(got, want, tolerance, tolerance * floor, err_msg=note)


def check(device, function, operands, want, exact=False):
    """On every path, `function` gives `want`, which is one result or a list of them."""
    model = Model(device, function, *operands)
    wants = want if isinstance(want, list) else [want]
    for path in PATHS:
        with using(path):
            results = model.run()
        for got, one in zip(results, wants, strict=True):
            tolerance = {"float32": 1e-5, "float64": 1e-12}.get(values_of(one).dtype.name, 0)
            assert_same(got, one, 0 if exact else tolerance, str(path))


class Loss:
    """A random mix of all elements of a model's outputs, with its gradients.

    A plain sum would hide an error that only moves gradients about, and all of a softmax's.
    """

    def __init__(self, model, seed=0):
        self.model = model
        self.feed = dict(model.feed)
        rng = np.random.default_rng(seed)
        results = model.run(training=True)
        named = self.feed | model.executor.state_dict()
        self.names = [name for name, value in named.items() if values_of(value).dtype.kind == "f"]
        with model.program:
            self.value = 0
            for i, (output, result) in enumerate(zip(model.outputs, results, strict=True)):
                mix = draw(rng, values_of(result).shape).astype(output.dtype)
                if mix.shape != output.shape:
                    self.feed[f"mix{i}"] = like(result, mix)
                    mix = declare(f"mix{i}", self.feed[f"mix{i}"])
                self.value += lr.cast(lr.sum(output * mix), "float64")
            self.gradients = lr.gradients(self.value, [*map(model.program.var, self.names)])

    def run(self, fetch):
        return self.model.executor.run(self.model.program, self.feed, fetch, training=True)

    def operand(self, name):
        return self.feed[name] if name in self.feed else self.model.executor.state_dict()[name]

    def slope_along(self, name, direction, step=1e-6):
        """The central difference of the loss, as the operand `name` moves along `direction`."""
        operand = self.operand(name)

        def move(distance):
            moved = like(operand, np.asarray(values_of(operand) + distance * direction))
            if name in self.feed:
                self.feed[name] = moved
            else:
                self.model.executor.load_state_dict({name: moved}, strict=False)

        losses = []
        for distance in (step, -step):
            move(distance)
            losses += self.run([self.value])
        move(0)
        return (losses[0] - losses[1]) / (2 * step)

    def central_differences(self, name):
        operand = self.operand(name)
        shape, size = values_of(operand).shape, values_of(operand).size
        slopes = [self.slope_along(name, axis.reshape(shape)) for axis in np.eye(size)]
        return like(operand, np.array(slopes, "float64").reshape(shape))


def check_gradients(device, function, *operands):
    """The gradients on all float operands and parameters equal float64 central differences.

    Only float32 reaches the tuned kernels, so each path runs in both precisions.
    """
    exact = Loss(Model(device, function, *(with_floats_as("float64", x) for x in operands)))
    single = Loss(Model(device, function, *(with_floats_as("float32", x) for x in operands)))
    state = exact.model.executor.state_dict()
    single.model.executor.load_state_dict(
        {name: with_floats_as("float32", value) for name, value in state.items()}
    )
    with using(PLAIN):
        slopes = [exact.central_differences(name) for name in exact.names]
    assert slopes
    runs = [(exact, "float64", 1e-6, path) for path in PATHS[:2]]
    runs += [(single, "float32", 2e-4, path) for path in PATHS]
    for loss, dtype, tolerance, path in runs:
        with using(path):
            gradients = dict(zip(loss.names, loss.run(loss.gradients), strict=True))
        for name, want in zip(exact.names, slopes, strict=True):
            assert np.isfinite(values_of(want)).all()
            note = f"the {dtype} gradient on {name}, {path}"
            assert_same(gradients[name], with_floats_as(dtype, want), tolerance, note)


def approximately(value):
    if isinstance(value, list):
        return [approximately(item) for item in value]
    return pytest.approx(value, rel=1e-4, abs=1e-5) if isinstance(value, float) else value
