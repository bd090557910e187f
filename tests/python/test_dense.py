"""The layer that importers build on, beside NumPy."""

import numpy as np
import pytest

import lodrt as lr
from lodrt import _dense as dense


def random_move(rng, shape):
    """One move that leaves axis 0 alone, for NumPy and for tensors."""
    axis = int(rng.integers(1, len(shape)))
    size = shape[axis]
    order = [0, *(1 + rng.permutation(len(shape) - 1)).tolist()]
    start, step = int(rng.integers(size)), int(rng.choice([1, 1, 2, -1]))
    padding = [(0, 0) if a != axis else (2, 1) for a in range(len(shape))]
    mode, picks = str(rng.choice(["constant", "edge", "reflect"])), rng.integers(-size, size, 3)
    turned = [-1, *shape[:0:-1]]
    moves = [
        (lambda x: x.transpose(order), lambda x: dense.transpose(x, order)),
        (lambda x: x.reshape(turned), lambda x: dense.reshape(x, turned)),
        (
            lambda x: x.take(range(size)[start::step], axis),
            lambda x: dense.narrow(x, axis, start, None, step),
        ),
        (lambda x: np.pad(x, padding, mode), lambda x: dense.pad(x, padding, mode)),
        (lambda x: x.take(picks, axis), lambda x: dense.take(x, dense.constant(picks), axis)),
        (lambda x: np.concatenate([x, -x], axis), lambda x: dense.concat([x, -x], axis)),
        (
            lambda x: np.broadcast_to(x.sum(axis, keepdims=True), x.shape),
            lambda x: dense.expand_as(dense.reduce("sum", x, [axis], keepdims=True), x),
        ),
    ]
    return moves[rng.integers(len(moves))]


@pytest.mark.parametrize("seed", range(60))
def test_random_moves_and_their_gradients(seed):
    rng = np.random.default_rng(seed)
    row = rng.integers(1, 7, rng.integers(1, 5)).tolist()
    want = values = rng.integers(-9, 9, (2, *row)).astype("float32")
    with lr.Program() as program:
        rows = lr.data("x", row)
        with dense.Scope(rows):
            x = dense.from_rows(rows, [dense.batch_size(), *row])
            for _ in range(5):
                in_numpy, on_tensors = random_move(rng, want.shape)
                want, x = in_numpy(want), on_tensors(x)
            y = x.full_rows(None, want.shape[1:]) + 0 * lr.sum(rows, range(len(row)))
        (gradient,) = lr.gradients(lr.sum(y * y), [rows])
    got, slope = lr.Executor().run(program, {"x": values}, [y, gradient])
    np.testing.assert_array_equal(got, want)
    # For a linear map, the input times the gradient of the squares is twice the squares.
    np.testing.assert_allclose((slope * values).sum(), 2 * (want**2).sum(), rtol=1e-5)


def test_a_linear_layer_reads_its_parameter_where_it_lies():
    with lr.Program() as program:
        rows, weight = lr.data("x", [2]), lr.parameter("w", [[1, 2], [3, 4], [5, 6]])
        with dense.Scope(rows):
            x, w = dense.from_rows(rows, [dense.batch_size(), 2]), dense.from_rows(weight, (3, 2))
            y = (x @ dense.transpose(w, [1, 0])).rows()
    assert str(program).splitlines()[2:] == [f"{y.name} = linear(x, w, transpose=1)"]


def test_equal_sizes_are_one_object():
    time, batch = dense.Size("time", None, least=1), dense.batch_size()
    assert time * 4 // 4 is time + 2 - 2 is (batch * time) // batch is time
    assert (time + 3) - time == 3
    assert (time * 6) % 3 == 0
    assert dense.maximum(time, 1) is time
    assert (time % 5).most == 4
