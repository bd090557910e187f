import operator

import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    LODS,
    Model,
    Weight,
    assert_same,
    check,
    check_gradients,
    draw,
    draw_rows,
    grouped,
    like,
    using,
)

import lodrt as lr

# (k, n): around the width of a vector and of a panel, and past a block on either side.
SIZES = [
    *((k, n) for k in (1, 15, 16, 17) for n in (1, 7, 15, 16, 17, 33)),
    *((0, 5), (5, 0), (3, 48), (3, 65), (5, 100), (2, 129)),
    *((512, 16), (513, 17), (1030, 40), (17, 513), (24, 1030), (530, 181)),
]
ROWS = [*range(21), 97, 530]


def whole_numbers(rng, *shape):
    """Their products and sums are exact in float32, whatever the order."""
    return rng.integers(-4, 5, shape).astype("float32")


def matmul(a, b):
    """Without NumPy's BLAS, whose threads would compete with ours."""
    return np.einsum("ik,kj->ij", a, np.ascontiguousarray(b))


def product_and_gradients(transposed):
    def function(x, weight, bias, mix):
        y = (weight @ x if transposed else x @ weight) + bias
        return [y, *lr.gradients(y * mix, [x, weight, bias])]

    return function


def check_product(device, rng, k, n, row_counts, transposed):
    weight, bias = whole_numbers(rng, k, n), whole_numbers(rng, n)
    weights = [Weight(weight.T.copy() if transposed else weight), Weight(bias)]
    x, mix = whole_numbers(rng, max(row_counts), k), whole_numbers(rng, max(row_counts), n)
    model = Model(device, product_and_gradients(transposed), x, *weights, mix)
    y, on_x = matmul(x, weight) + bias, matmul(mix, weight.T)
    for rows in row_counts:
        a, g = x[:rows], mix[:rows]
        wants = [y[:rows], on_x[:rows], matmul(g.T, a) if transposed else matmul(a.T, g), g.sum(0)]
        for got, want in zip(model.run(a, *weights, g), wants, strict=True):
            assert got.shape == want.shape
            assert (got == want).all(), f"{rows} rows, k = {k}, n = {n}"


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("transposed", [False, True])
def test_tuned_products_and_their_gradients_are_exact(transposed, device, rng):
    for k, n in SIZES:
        check_product(device, rng, k, n, ROWS, transposed)


@pytest.mark.parametrize("transposed", [False, True])
def test_plain_products_and_their_gradients_are_exact(transposed, device, rng, flags):
    flags(optimize=False)
    for k, n in SIZES:
        check_product(device, rng, k, n, [0, 1, 7, 257], transposed)


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
@pytest.mark.parametrize("transposed", [False, True])
def test_threads_share_a_large_product(transposed, threads, device, rng, flags):
    flags(num_threads=threads)
    check_product(device, rng, 530, 523, [1, 2, 5, 13, 530], transposed)


@pytest.mark.usefixtures("every_target")
def test_the_error_of_a_long_product_is_that_of_rounding(device, rng):
    x, weight = draw(rng, (9, 1100), "float32"), draw(rng, (1100, 37), "float32")
    (got,) = Model(device, operator.matmul, x, Weight(weight)).run()
    error = np.abs(got - x.astype("float64") @ weight)
    assert (error <= 8 * np.finfo("float32").eps * (np.abs(x) @ np.abs(weight))).all()


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_special_value_reaches_only_its_own_row_or_column(special, device, rng):
    x, weight = (np.abs(whole_numbers(rng, *shape)) + 1 for shape in [(7, 17), (17, 19)])
    want = x @ weight
    x[2, -1], weight[0, -1] = special, special
    want[2], want[:, -1] = special, special
    check(device, operator.matmul, [x, Weight(weight)], want, exact=True)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("rows", [1, 4, 9])
def test_rows_of_zeros_have_the_same_bits_alone_as_beside_others(rows, device, rng):
    weight, start = draw(rng, (7, 150), "float32"), draw(rng, (rows + 1, 150), "float32")
    weight[:, :2], weight[3, 70], weight[6, 149] = [-1, 1], np.inf, np.nan
    start[:, :2] = -0.0
    x = np.zeros((rows + 1, 7), "float32")
    x[-1, -1] = 1
    model = Model(device, lambda x, w, start: x @ w + start, x, Weight(weight), start)
    (beside,), (alone,) = model.run(), model.run(x[:-1], Weight(weight), start[:-1])
    assert_same(beside[-1, 2:70], start[-1, 2:70] + weight[-1, 2:70])
    assert_same(alone, beside[:-1])
    assert_same(np.signbit(alone[:, :2]), np.signbit(beside[:-1, :2]))
    assert np.isnan(alone[:, [70, 149]]).all()


# A row shape, or a list for an operand with no rows.
SHAPES = {
    "vector_by_weight": ((3,), [3, 4]),
    "matrix_by_weight": ((2, 3), [3, 4]),
    "weight_by_vector": ([4, 3], (3,)),
    "weight_by_matrix": ([4, 3], (3, 2)),
    "vector_by_rowless_vector": ((3,), [3]),
    "vector_by_vector": ((3,), (3,)),
    "vector_by_matrix": ((3,), (3, 2)),
    "matrix_by_vector": ((2, 3), (3,)),
    "matrix_by_matrix": ((2, 3), (3, 2)),
}


def draw_pair(rng, case, lengths, dtype):
    return [
        Weight(draw(rng, shape, dtype))
        if isinstance(shape, list)
        else draw_rows(rng, lengths, shape, dtype)
        for shape in SHAPES[case]
    ]


@pytest.mark.parametrize("dtype", [*FLOATS, "int64"])
@pytest.mark.parametrize("case", SHAPES)
def test_matmul_multiplies_row_by_row(case, dtype, device, rng):
    for lengths in LODS.values():
        operands = draw_pair(rng, case, lengths, dtype)
        count = sum(lengths[-1])
        shape = np.matmul(*map(np.zeros, SHAPES[case])).shape
        rows = [[x.values] * count if isinstance(x, Weight) else x.values for x in operands]
        want = np.array([*map(np.matmul, *rows)], dtype).reshape(count, *shape)
        check(device, operator.matmul, operands, lr.LoDTensor(want, lengths=lengths))


@pytest.mark.parametrize("lod", ["nested", "all_empty", "no_samples"])
@pytest.mark.parametrize("case", SHAPES)
def test_gradients(case, lod, device, rng):
    check_gradients(device, operator.matmul, *draw_pair(rng, case, LODS[lod], "float64"))


# The forms that the passes rewrite, on x and y of 3 elements, 3 x 3 weights and a bias.
FORMS = {
    "sum_of_products": lambda x, y, u, v, b: x @ u + b + y @ v,
    "bias_between_transposes": lambda x, y, u, v, b: u @ x + (b + v @ y),
    "one_weight_twice": lambda x, y, u, v, b: (x @ u) @ u + y @ u,
    "scalar_addend": lambda x, y, u, v, b: x @ u + y[0] + b[1],
    "wider_addend": lambda x, y, u, v, b: x @ u + v,
    "narrow_product": lambda x, y, u, v, b: x @ u[:, :1] + y,
    "part_of_a_product": lambda x, y, u, v, b: (x @ u)[1:] * (v @ y)[:2],
    "computed_weight": lambda x, y, u, v, b: x @ (u @ v * b),
    "rowless_product": lambda x, y, u, v, b: b @ u + x @ v,
}


@pytest.mark.parametrize("form", FORMS)
def test_rewritten_forms_keep_their_values_and_gradients(form, device, rng):
    x, y = (draw_rows(rng, [[2, 0, 1]], (3,), "float32") for _ in range(2))
    weights = [draw(rng, shape, "float32") for shape in [(3, 3), (3, 3), 3]]
    want = np.stack([FORMS[form](*rows, *weights) for rows in zip(x.values, y.values, strict=True)])
    check(device, FORMS[form], [x, y, *map(Weight, weights)], like(x, want))
    check_gradients(device, FORMS[form], x, y, *map(Weight, weights))


def test_the_gradient_of_a_weight_gradient(device, rng):
    def slopes(x, weight):
        return lr.gradients(lr.tanh(x @ weight), [x, weight])

    check_gradients(device, slopes, draw_rows(rng, [[2, 0, 1]], (3,)), Weight(draw(rng, (3, 2))))


@pytest.mark.parametrize("optimize", [True, False])
def test_a_product_sees_each_change_of_its_weight(optimize, device, rng):
    x, weight = whole_numbers(rng, 4, 5), whole_numbers(rng, 5, 3)
    model = Model(device, lambda x, weight: x @ (2 * weight), x, Weight(weight))
    with model.program:
        update = lr.optim.SGD(1).minimize(lr.sum(model.outputs[0]))
    with using({"optimize": optimize}):
        assert_same(model.run()[0], x @ (2 * weight))
        model.executor.load_state_dict({"y": weight + 1}, strict=False)
        assert_same(model.run()[0], x @ (2 * weight + 2))
        model.executor.run(model.program, model.feed, [update])
        assert_same(model.run()[0], x @ (2 * (weight + 1 - 2 * x.sum(0)[:, None])))


def test_matrices_of_each_row_take_no_more_memory_than_their_product(device, rng, allow):
    x = draw_rows(rng, [[2]], (160, 160), "float64")  # All 160^3 terms would be 62 MiB.
    allow(32)
    check(device, lambda x: x @ x, [x], grouped(x.values @ x.values, [[2]]))


def test_second_gradients_of_matrices_of_each_row(device, rng):
    def function(a, b):
        return lr.gradients(lr.tanh(a @ b), [a, b])

    check_gradients(
        device, function, draw_rows(rng, [[2]], (2, 2, 3)), draw_rows(rng, [[2]], (3, 4))
    )


@pytest.mark.usefixtures("every_target")
def test_leading_rows_of_zeros_add_nothing_to_a_weights_gradient_but_nan(device, rng):
    def gradient(x, factors, w):
        return lr.gradients(x @ w * factors, [w])[0]

    x, factors = draw(rng, (9, 3), "float32"), draw(rng, (9, 20), "float32")
    x[:5] = 0
    factors[2, 19] = np.inf
    want = x[5:].T @ factors[5:]
    want[:, 19] = np.nan
    check(device, gradient, [x, factors, Weight(np.ones((3, 20), "float32"))], want)
