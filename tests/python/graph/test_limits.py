"""A count past its limit is refused before anything of that size is made."""

import tracemalloc

import pytest

import lodrt as lr
from lodrt import fluid

COUNT = 2**24


def fluid_split():
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        fluid.layers.split(fluid.layers.data("x", [COUNT]), COUNT)


BUILDS = {
    "split": lambda: lr.split(lr.data("x", [COUNT]), COUNT),
    "fluid_split": fluid_split,
    "layers": lambda: lr.nn.GRU(1, num_layers=COUNT)(lr.data("x", lod_level=1)),
}


@pytest.mark.parametrize("case", BUILDS)
def test_too_many_are_refused_at_once(case):
    tracemalloc.start()
    try:
        with lr.Program(), pytest.raises(lr.Error, match=f"{COUNT} .*, and the limit is 16384"):
            BUILDS[case]()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < COUNT


def test_the_limit_itself_is_allowed():
    with lr.Program():
        assert len(lr.split(lr.data("x", [16_384]), 16_384)) == 16_384
