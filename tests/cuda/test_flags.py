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
PRINT_COUNTER = """
import ctypes
print((ctypes.c_int64 * 7).in_dll(ctypes.CDLL("liblodrt_cuda.so"), "lodrt_emulation_counters")[{}])
"""
PRINT_WAITS, PRINT_CONTEXTS = PRINT_COUNTER.format(2), PRINT_COUNTER.format(6)


def double_with(then="", **variables):
    environment = os.environ | variables
    return subprocess.check_output(
        [sys.executable, "-c", DOUBLE + then], env=environment, text=True
    )


@pytest.mark.usefixtures("counters")
def test_the_first_of_the_selected_gpus_does_the_work():
    assert double_with(LODRT_EMULATE_GPU_1="", FLAGS_selected_gpus="1,0") == "[8.]\n"
    assert double_with(LODRT_EMULATE_GPU_1="") != "[8.]\n"


@pytest.mark.usefixtures("counters")
def test_no_other_gpu_gets_a_context():
    output = double_with(PRINT_CONTEXTS, LODRT_EMULATE_GPU_1="", FLAGS_selected_gpus="1")
    assert int(output.split()[-1]) == 0b10


def test_a_gpu_that_is_not_there_is_an_error():
    assert "selected_gpus asks for GPU 999" in double_with(FLAGS_selected_gpus="999")


@pytest.mark.usefixtures("counters")
def test_benchmark_waits_after_each_operator():
    waits = [double_with(PRINT_WAITS, FLAGS_optimize="0", FLAGS_benchmark=on) for on in "01"]
    assert int(waits[1].split()[-1]) == int(waits[0].split()[-1]) + 2  # The constant, the product.


def test_init_allocated_mem_fills_the_feed_and_each_output(counters, flags):
    with lr.Program() as program:
        y = lr.tanh(lr.tanh(lr.data("x")))
    executor, copies = lr.Executor("cuda"), []
    for fills in (False, False, True):  # The first run also binds the plan.
        flags(optimize=False, init_allocated_mem=fills)
        before = counters.copies
        executor.run(program, {"x": [1]}, y)
        copies.append(counters.copies - before)
    assert copies[2] == copies[1] + 3
