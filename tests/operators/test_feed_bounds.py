"""Feeds are borrowed, so a vector load must not reach past their last element."""

import ctypes
import mmap

import numpy as np
import pytest
from tests.support.harness import Model, assert_same, draw, grouped

import lodrt as lr

NO_ACCESS = 0


def before_a_guard_page(values):
    """A copy that ends where reading would crash."""
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), NO_ACCESS) == 0
    copy = memory[size - values.nbytes : size].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def product_and_gradients(x):
    weight = lr.parameter("weight", np.ones(x.shape * 2, "float32"))
    y = x @ weight + x
    return [y, *lr.gradients(y * x, [x, weight])]


FUNCTIONS = {
    "elementwise": lambda x: lr.tanh(x) * x,
    "last_column": lambda x: x[-1] * x,
    "reductions": lambda x: [lr.softmax(x), lr.layer_norm(x), lr.sum(x)],
    "product": product_and_gradients,
    "loop": lambda x: lr.nn.GRU(3, bidirectional=True)(x),
}


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("case", FUNCTIONS)
def test_a_feed_may_end_at_the_end_of_its_memory(case, device, rng):
    for width in (1, 3, 9, 17):
        values = draw(rng, (7, width), "float32")
        model = Model(device, FUNCTIONS[case], grouped(values, [[3, 4]]))
        guarded = grouped(before_a_guard_page(values), [[3, 4]])
        for got, want in zip(model.run(guarded), model.run(), strict=True):
            assert_same(got, want)
