"""What a case is: a function that builds a model, and the batches to run it on.

The cases are ordinary Fluid scripts. They run on Paddle 1.8.5, and so on Python 3.7, to be
recorded, and on `lodrt.fluid` to be compared with the record.
"""

import zlib
from collections import namedtuple

import numpy as np
import paddle.fluid as fluid

# `lengths` has one entry per sample. `other` is a second, unrelated length for each sample, and
# `inner` gives a length to each entry that `lengths` counts, for inputs of two levels.
Batch = namedtuple("Batch", "lengths other inner")

# Neither is in rank order, and the first has a tie.
BATCHES = (
    Batch(lengths=[2, 4, 1, 2], other=[3, 1, 2, 2], inner=[1, 3, 2, 1, 1, 2, 3, 2, 1]),
    Batch(lengths=[1, 3], other=[2, 1], inner=[2, 1, 3, 1]),
)
WITH_EMPTY = (*BATCHES, Batch(lengths=[0, 4, 0, 1], other=[1, 0, 2, 1], inner=[2, 0, 3, 1, 1]))

Case = namedtuple("Case", "name build batches layout")
CASES = {}


def case(batches=BATCHES, layout="combined"):
    """Registers a function that takes an `Inputs` and returns its results by label."""

    def register(build):
        CASES[build.__name__] = Case(build.__name__, build, batches, layout)
        return build

    return register


def generator(*key):
    """Random numbers that depend on `key` alone, so that a new case changes no other."""
    return np.random.RandomState(zlib.crc32(repr(key).encode()))


def uniform(low=-1.0, high=1.0):
    return lambda rng, shape, batch: rng.uniform(low, high, shape).round(2)


def integers(high, low=0):
    return lambda rng, shape, batch: rng.randint(low, high, shape)


def constant(value):
    return lambda rng, shape, batch: np.full(shape, value)


def the_lengths(rng, shape, batch):
    return np.reshape(batch.lengths, shape)


def the_other_lengths(rng, shape, batch):
    return np.reshape(batch.other, shape)


class Inputs:
    """Declares a model's inputs, and makes up a feed for them."""

    def __init__(self):
        self.declared = {}
        self.rows_per_sample = {}

    def row(self, name, shape, dtype="float32", values=None):
        """One row per sample."""
        return self.add(name, shape, dtype, values, lambda batch: [])

    def flat(self, name, rows, shape, dtype="float32", values=None):
        """So many rows per sample, with no LoD."""
        self.rows_per_sample[name] = rows
        return self.row(name, shape, dtype, values)

    def sequence(self, name, shape, dtype="float32", values=None):
        return self.add(name, shape, dtype, values, lambda batch: [batch.lengths])

    def other_sequence(self, name, shape, dtype="float32", values=None):
        return self.add(name, shape, dtype, values, lambda batch: [batch.other])

    def nested(self, name, shape, dtype="float32", values=None):
        return self.add(name, shape, dtype, values, lambda batch: [batch.lengths, batch.inner])

    def add(self, name, shape, dtype, values, lengths):
        self.declared[name] = (shape, dtype, values or uniform(), lengths)
        return fluid.data(name, [-1, *shape], dtype, lod_level=len(lengths(BATCHES[0])))

    def feed(self, batch):
        feed = {}
        for name, (shape, dtype, values, lengths) in self.declared.items():
            levels = lengths(batch)
            rows = sum(levels[-1]) if levels else len(batch.lengths)
            rows *= self.rows_per_sample.get(name, 1)
            array = values(generator(name, *batch), [rows, *shape], batch).astype(dtype)
            feed[name] = (
                fluid.create_lod_tensor(array, levels, fluid.CPUPlace()) if levels else array
            )
        return feed


Built = namedtuple("Built", "main startup inputs results")


def build(case):
    main, startup, inputs = fluid.Program(), fluid.Program(), Inputs()
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        return Built(main, startup, inputs, case.build(inputs))


def set_weights(program):
    """Gives every parameter, biases too, values that depend on its name alone."""
    for parameter in program.global_block().all_parameters():
        values = generator(parameter.name).uniform(-0.9, 0.9, parameter.shape).astype("float32")
        values = abs(values) if parameter.name == "variance" else values
        fluid.global_scope().find_var(parameter.name).get_tensor().set(values, fluid.CPUPlace())


def describe(tensor):
    """A tensor as JSON."""
    array = np.array(tensor)
    values = array.ravel().tolist()
    if array.dtype == np.float32:
        values = [float(f"{value:.7g}") for value in values]
    lod = [] if isinstance(tensor, np.ndarray) else tensor.lod()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "lod": lod, "values": values}
