"""What Python composes from operators, against the same expression in NumPy on each row."""

import numpy as np
import pytest

import lodrt as lr

MATRIX = np.arange(12.0).reshape(3, 4)

EXPRESSIONS = {
    "numbers": lambda m, x: (x + 1) * 2 - x / 4,
    "reflected": lambda m, x: 1 + 2 * (3 - x) + 4 / x + 2**x,
    "powers": lambda m, x: (-x) ** 2 + x**0.5 + x**x,
    "abs": lambda m, x: abs(1 - x),
    "arrays": lambda m, x: MATRIX * x - MATRIX[0] + np.float32(2) * x,
    "maximum": lambda m, x: m.maximum(1, x) + m.minimum(x, MATRIX[0]) + m.square(x),
    "item": lambda m, x: x[1],
    "negative_items": lambda m, x: x[-1, -3],
    "slices": lambda m, x: x[1:, :-1],
    "middle": lambda m, x: x[..., 1:3],
    "past_the_end": lambda m, x: x[:99],
    "empty_slice": lambda m, x: x[2:1],
    "new_axes": lambda m, x: x[None, 0, ..., None],
    "rows_by_matrix": lambda m, x: x @ MATRIX.T,
    "rows_by_vector": lambda m, x: x @ MATRIX[1],
    "matrix_by_vector_rows": lambda m, x: MATRIX @ x[0],
    "matrix_by_matrix_rows": lambda m, x: MATRIX.T @ x,
    "dot": lambda m, x: m.matmul(x[0], x[1]),
    "vector_by_matrix_rows": lambda m, x: x[:, 0] @ x,
    "stacked_matrices": lambda m, x: m.reshape(x, (2, 2, 3)) @ x,
    "transposed": lambda m, x: x.T @ x,
    "floored": lambda m, x: x // 0.3 + x % 0.3 + 7 // x + -7 % x + m.floor(x),
    "chosen": lambda m, x: m.where((x > 1) & ~(x >= MATRIX) | (x == x[0]), x, 0),
    "sum_of_an_axis": lambda m, x: m.sum(x, axis=0),
    "sum_of_axes": lambda m, x: m.sum(x, axis=(-1, 0), keepdims=True),
    "mean_of_an_axis": lambda m, x: m.mean(x, axis=-1, keepdims=True),
    "mean_of_axes": lambda m, x: m.mean(x, axis=(0, 1)),
}


@pytest.mark.parametrize("case", EXPRESSIONS)
def test_an_expression_means_what_it_does_in_numpy(case, device, rng):
    rows = rng.uniform(0.5, 2, (5, 3, 4))
    with lr.Program() as program:
        y = EXPRESSIONS[case](lr, lr.data("x", [3, 4], "float64", lod_level=1))
    (got,) = lr.Executor(device).run(program, {"x": lr.LoDTensor(rows, [[2, 0, 3]])}, [y])
    want = np.stack([EXPRESSIONS[case](np, row) for row in rows])
    assert (y.shape, y.dtype, y.lod_level) == (want.shape[1:], np.float64, 1)
    assert got.lengths == [[2, 0, 3]]
    np.testing.assert_allclose(got.values, want, rtol=1e-12, strict=True)


@pytest.mark.parametrize("rows", [0, 5])
def test_sum_and_mean_default_to_everything(rows, device, rng):
    values = rng.standard_normal((rows, 3, 4))
    with lr.Program() as program:
        x = lr.data("x", [3, 4], "float64")
        fetch = [
            lr.sum(x),
            lr.mean(x),
            lr.mean(x, keepdims=True),
            lr.mean(lr.parameter("w", MATRIX)),
        ]
    results = lr.Executor(device).run(program, {"x": values}, fetch)
    mean = values.mean() if rows else 0
    assert [r.shape for r in results] == [(), (), (1, 1), ()]
    np.testing.assert_allclose([r.item() for r in results], [values.sum(), mean, mean, 5.5])


def test_constants_take_the_dtype_of_the_variable(device):
    with lr.Program() as program:
        ids, x = lr.data("ids", [2], "int64"), lr.data("x", [2])
        fetch = [ids + (2**60 + 1), ids @ ids, lr.concat([x * np.float64(2), [7]])]
    results = lr.Executor(device).run(program, {"ids": [[1, 2]], "x": [[1, 2]]}, fetch)
    assert [r.tolist() for r in results] == [[[2**60 + 2, 2**60 + 3]], [5], [[2, 4, 7]]]
    assert [r.dtype.type for r in results] == [np.int64, np.int64, np.float32]


def test_a_comparison_is_a_variable_and_not_a_silent_bool():
    with lr.Program():
        x = lr.data("x")
        with pytest.raises(lr.Error, match="neither true nor false. Choose with lr.where"):
            bool(x == 0)
        assert {x: 1}[x] == 1
        assert x not in [None, "x"]
