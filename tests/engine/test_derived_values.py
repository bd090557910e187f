"""What plans derive from the weights, such as packed ones, is made once and kept once."""

import numpy as np
import pytest
from tests.support.harness import draw

import lodrt as lr

WIDTH = 1024  # So a matrix takes 4 MiB.
FORMS = {
    "plain": lambda w: w,
    "computed": lambda w: lr.tanh(w) * 2,
    "joined": lambda w: lr.concat(lr.split(w, 2, axis=0)[::-1], axis=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_all_fetch_lists_share_one_copy_while_the_weights_change(flags, allow, rng, form):
    with lr.Program() as program:
        w = lr.parameter("w", draw(rng, (WIDTH, WIDTH), "float32") / WIDTH)
        y = lr.data("x", [WIDTH]) @ FORMS[form](w)
        probes = [y[i] for i in range(40)]
        update = lr.optim.SGD(1e-3).minimize(y)
    executor, feed = lr.Executor(), {"x": np.ones((1, WIDTH), "float32")}
    allow(96)
    for i, probe in enumerate(probes):
        (got,) = executor.run(program, feed, [probe])
        flags(optimize=False)
        want, _ = executor.run(program, feed, [y, update])
        flags(optimize=True)
        assert got == pytest.approx(want[:, i], abs=1e-4)


def test_values_that_are_derived_in_other_ways_stay_apart(device):
    with lr.Program() as program:
        w, v = lr.parameter("w", [[1.0, 2], [3, 4]]), lr.parameter("v", [[5.0, 6], [7, 8]])
        matrices = [w, v, w * 2, w * 3, w + 2, w - v, v - w, lr.transpose(w, [1, 0])]
        x = lr.data("x", [2])
        products = [x @ matrix for matrix in matrices]
    executor = lr.Executor(device)
    got = [executor.run(program, {"x": [[1, 0]]}, [y])[0][0].tolist() for y in products]
    assert got == [[1, 2], [5, 6], [2, 4], [3, 6], [3, 4], [-4, -4], [4, 4], [1, 3]]


def test_only_what_has_changed_is_packed_again():
    with lr.Program() as program:
        frozen = lr.stop_gradient(lr.parameter("frozen", np.eye(4, dtype="float32")))
        y = lr.tanh(lr.data("x", [4]) @ frozen) @ lr.parameter("w", np.eye(4, dtype="float32"))
        update = lr.optim.SGD(0.1).minimize(y)
    executor, feed = lr.Executor(), {"x": [[1, 2, 3, 4]]}
    executor.run(program, feed, [y, update])
    with lr.Profiler() as profiler:
        for fetch in ([y], [y, update], [y]):
            executor.run(program, feed, fetch)
    packings = [row["calls"] for row in profiler.rows() if row["operator"] == "pack_weights"]
    assert sum(packings) == 2  # `w`, after each of the two updates.
