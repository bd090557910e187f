"""The debugging flags whose effect is on the GPU."""

import os
import subprocess
import sys

import pytest

import lodrt as lr

DOUBLE = """
import lodrt as lr
with lr.Program() as program:
    y = lr.data("x") * 2
try:
    print(lr.Executor("cuda").run(program, {"x": [4]}, y)[0])
except lr.Error as error:
    print(error)
"""


def double_with(**variables):
    environment = os.environ | variables
    return subprocess.check_output([sys.executable, "-c", DOUBLE], env=environment, text=True)


@pytest.mark.usefixtures("counters")
def test_the_first_of_the_selected_gpus_does_the_work():
    assert double_with(LODRT_EMULATE_GPU_1="", FLAGS_selected_gpus="1,0") == "[8.]\n"
    assert double_with(LODRT_EMULATE_GPU_1="") != "[8.]\n"


def test_a_gpu_that_is_not_there_is_an_error():
    assert "selected_gpus asks for GPU 999" in double_with(FLAGS_selected_gpus="999")


def growth(counters, name, flags, **values):
    """How much more of one counter a run of ten operators takes under the flags."""
    with lr.Program() as program:
        y = lr.data("x")
        for _ in range(10):
            y = lr.tanh(y)
    executor, counts = lr.Executor("cuda"), []
    for settings in ({"optimize": False}, values):
        flags(**settings)
        before = getattr(counters, name)
        executor.run(program, {"x": [1]}, y)
        counts.append(getattr(counters, name) - before)
    return counts[1] - counts[0]


def test_benchmark_waits_after_each_operator(counters, flags):
    assert growth(counters, "waits", flags, benchmark=True) == 10


def test_init_allocated_mem_fills_the_feed_and_each_output(counters, flags):
    assert growth(counters, "copies", flags, init_allocated_mem=True) == 11
