"""The kernels that are compiled at run time: row programs, and the steps of a loop in one launch.

On a real GPU every suite runs them. The emulation compiles too slowly for that, so these cover each
of their paths.
"""

import numpy as np
import pytest

import lodrt as lr


@pytest.fixture(autouse=True)
def _compiles(flags):
    flags(cuda_jit=True)


def assert_same_as_cpu(program, feed, fetch):
    want, got = (lr.Executor(device).run(program, feed, fetch) for device in ("cpu", "cuda"))
    for a, b in zip(got, want, strict=True):
        a, b = (getattr(result, "values", result) for result in (a, b))
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=2e-5 * np.abs(b).max(initial=1))


def gates(x):
    a, b, c = lr.split(lr.tanh(x), 3)
    return lr.concat([a * b, lr.sigmoid(c) - a])


def reads_its_output_back(x):
    y = lr.exp(x)
    return [y, y[1:] - y[:-1] * y[-1:]]


def reuses_its_scratch(x):
    for _ in range(4):
        x = lr.tanh(lr.concat([x[1:], x[:1]]) - x) * 2
    return x


PROGRAMS = {
    "one_lane": ([1], lambda x: lr.sum(lr.tanh(x) * x, axis=0)),
    "part_of_a_warp": ([5], lr.log_softmax),
    "several_warps": ([100], lr.softmax),
    "wider_than_a_block": ([1000], lambda x: lr.nn.LayerNorm()(x)),
    "gates_that_line_up": ([96], gates),
    "gates_that_do_not": ([150], gates),
    "several_axes": ([3, 40], lambda x: lr.softmax(x) * lr.max(x, axis=1, keepdims=True)),
    "output_read_back": ([70], reads_its_output_back),
    "scratch_reused": ([70], reuses_its_scratch),
    "too_large_to_compile": ([70_000], lr.log_softmax),
}


@pytest.mark.parametrize("case", PROGRAMS)
def test_a_row_program_gives_the_cpus_values(case, rng):
    shape, function = PROGRAMS[case]
    with lr.Program() as program:
        fetch = function(lr.data("x", shape))
    rows = 2 if case == "too_large_to_compile" else 11  # 11 leaves some teams of a block idle.
    feed = {"x": rng.standard_normal((rows, *shape), "float32")}
    assert_same_as_cpu(program, feed, fetch if isinstance(fetch, list) else [fetch])


def normalized(width):
    def cell(x, h):
        gate, new = lr.split(lr.nn.LayerNorm()(lr.nn.Linear(2 * width)(lr.concat([x, h]))), 2)
        h = h + lr.sigmoid(gate) * (lr.tanh(new) - h)
        return h, h

    return lr.nn.RNN(cell, state_size=width)


def two_products(width):
    def cell(x, h):
        h = lr.tanh(lr.nn.Linear(width)(lr.tanh(lr.nn.Linear(7)(h) + lr.nn.Linear(7)(x))))
        return h, h

    return lr.nn.RNN(cell, state_size=width, reverse=True)


def no_product(width):
    return lr.nn.RNN(lambda x, h: (lr.tanh(h * 0.5 + x),) * 2, state_size=width)


def parameter_names(program, y):
    executor = lr.Executor()
    executor.run(program, {"x": []}, [y])
    return [name for name, value in executor.state_dict().items() if value.dtype == "float32"]


RAGGED = [3, 0, 6, 1, 6, 2, 4, 1, 1, 5]

# A block holds 32,768 weights. The emulated GPU has room for eight blocks, and an H100 for 132.
LOOPS = {
    "one_block": (lambda: lr.nn.LSTM(5, bidirectional=True), RAGGED),
    "two_blocks_each_way": (lambda: lr.nn.GRU(110, bidirectional=True), RAGGED),
    "more_rows_than_a_tile": (lambda: lr.nn.LSTM(200), [2] * 9 + [3]),
    "reductions": (lambda: normalized(140), RAGGED),
    "two_products": (lambda: two_products(9), RAGGED),
    "no_product": (lambda: no_product(3), RAGGED),
    "first_steps_too_large": (lambda: lr.nn.GRU(2), [2] * 7000 + [5] * 3),
}


@pytest.mark.parametrize("case", LOOPS)
def test_a_loop_and_its_gradient_are_one_kernel_each(case, rng):
    make_layer, lengths = LOOPS[case]
    with lr.Program() as program:
        x = lr.data("x", [3], lod_level=1)
        y, final = make_layer()(x)
        last = final[-1] if isinstance(final, tuple) else final
        loss = lr.sum(y * y) + lr.sum(last)
        fetch = [y, last, *lr.gradients(loss, [x, *map(program.var, parameter_names(program, y))])]
    plan = lr.Executor("cuda").explain(program, fetch)
    assert plan.count("in one kernel") == plan.count("At each step") > 0
    rows = rng.standard_normal((sum(lengths), 3), "float32")
    assert_same_as_cpu(program, {"x": lr.LoDTensor(rows, lengths=[lengths])}, fetch)


def test_weights_that_no_registers_hold_take_launches():
    with lr.Program() as program:
        y, _ = lr.nn.LSTM(2048)(lr.data("x", [1], lod_level=1))
    assert "At each step:" in lr.Executor("cuda").explain(program, [y])


def test_the_two_directions_take_a_stream_each(counters):
    def calls_on_the_side(bidirectional):
        with lr.Program() as program:
            y, _ = lr.nn.LSTM(5, bidirectional=bidirectional)(lr.data("x", [3], lod_level=1))
        before = counters.on_side_stream
        lr.Executor("cuda").run(program, {"x": np.ones((2, 4, 3), "float32")}, [y])
        return counters.on_side_stream - before

    assert calls_on_the_side(False) == 0
    assert calls_on_the_side(True) > 0
