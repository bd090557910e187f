"""Convolutions against their definition, one tap at a time."""

import dataclasses

import numpy as np
import pytest
from tests.support.harness import (
    LODS,
    TUNED,
    Loss,
    Model,
    Weight,
    assert_same,
    check,
    check_gradients,
    draw,
    draw_rows,
    grouped,
    run,
    sequences,
    using,
    with_floats_as,
)

import lodrt as lr


@dataclasses.dataclass
class Case:
    sizes: tuple
    inputs: int = 2
    outputs: int = 3
    stride: tuple = (1, 1, 1)
    dilation: tuple = (1, 1, 1)
    padding: tuple = ((0, 0),) * 3
    groups: int = 1
    transposed: bool = False
    padding_mode: str = "zeros"

    def options(self):
        lists = {key: getattr(self, key)[: len(self.sizes)] for key in ("stride", "dilation")}
        rest = {key: getattr(self, key) for key in ("groups", "transposed", "padding_mode")}
        return lists | rest | {"padding": self.padding[: len(self.sizes)]}

    def weights(self, rng, dtype):
        shape = (*self.sizes, self.inputs // self.groups, self.outputs)
        scale = np.prod(shape[:-1]) ** -0.5
        return Weight((draw(rng, shape) * scale).astype(dtype)), Weight(draw(rng, shape[-1], dtype))

    def apply(self, x, weight, bias):
        """On one array, whose axes are those of the window and then the channels."""
        padding = self.padding[: len(self.sizes)]
        if self.padding_mode != "zeros" and x.size:
            x, padding = np.pad(x, [*padding, (0, 0)], self.padding_mode), ((0, 0),) * 3
        axes = list(
            zip(self.sizes, self.stride, self.dilation, padding, x.shape[:-1], strict=False)
        )
        lengths = [
            (n - 1) * s + (k - 1) * d + 1 - sum(p)
            if self.transposed
            else (n + sum(p) - (k - 1) * d - 1) // s + 1
            for k, s, d, p, n in axes
        ]
        lengths[0] = max(lengths[0], 0) if len(x) else 0
        y = np.zeros((*lengths, self.outputs)) + bias.values
        strided, other = (x, y) if self.transposed else (y, x)
        for tap in np.ndindex(self.sizes):
            filters = weight.values[tap].reshape(-1, self.groups, self.outputs // self.groups)
            for at in np.ndindex(strided.shape[:-1]):
                along = zip(at, tap, axes, strict=True)
                to = tuple(a * s + t * d - p[0] for a, t, (_, s, d, p, _) in along)
                if all(0 <= i < n for i, n in zip(to, other.shape, strict=False)):
                    source, target = (at, to) if self.transposed else (to, at)
                    groups = x[source].reshape(self.groups, -1)
                    y[target] += np.einsum("gi,igo->go", groups, filters).ravel()
        return y.astype(x.dtype)


CASES = {
    "valid": Case((3,)),
    "pointwise": Case((1,)),
    "causal": Case((3,), padding=((2, 0),)),
    "strided": Case((4,), stride=(3,), padding=((1, 2),)),
    "stride_past_the_window": Case((1,), stride=(3,)),
    "dilated": Case((3,), dilation=(2,), padding=((2, 2),)),
    "padding_past_the_window": Case((2,), padding=((4, 3),)),
    "cropped": Case((2,), padding=((-1, -1),)),
    "grouped": Case((2,), 4, 6, groups=2, padding=((0, 1),)),
    "depthwise": Case((3,), 3, 3, groups=3, stride=(2,), padding=((1, 1),)),
    "depthwise_with_a_multiplier": Case((2,), 2, 4, groups=2),
    "reflected": Case((3,), padding=((4, 2),), padding_mode="reflect"),
    "edge": Case((3,), stride=(2,), padding=((1, 2),), padding_mode="edge"),
    "transposed": Case((4,), stride=(2,), padding=((1, 1),), transposed=True),
    "transposed_with_gaps": Case((2,), stride=(3,), padding=((0, -2),), transposed=True),
    "transposed_dilated": Case((3,), 2, 4, (4,), (2,), ((3, 0),), 2, transposed=True),
    "transposed_coprime": Case((3,), 2, 2, (2,), (3,), ((1, 2),), 2, transposed=True),
    "two_axes": Case((2, 3), stride=(1, 2), padding=((1, 0), (1, 1))),
    "two_axes_whole_width": Case((2, 5)),
    "two_axes_depthwise": Case((2, 2), 2, 2, (2, 1), (1, 2), ((1, 1), (0, 2)), 2),
    "two_axes_reflected": Case((2, 2), padding=((1, 0), (2, 1)), padding_mode="reflect"),
    "two_axes_transposed": Case((2, 3), stride=(2, 2), padding=((0, 1), (1, 0)), transposed=True),
}
THREE_AXES = Case((2, 2, 3), 1, 2, (1, 2, 1), padding=((1, 0), (0, 1), (1, 1)))

# Tiles of every height and width, with tails, and more outputs than the kernels take at once.
WIDE = {
    "one_output": Case((3,), 20, 1, padding=((1, 1),)),
    "few_outputs": Case((3,), 38, 4, (2,), groups=2, transposed=True),
    "half_a_panel": Case((3,), 5, 8, padding=((1, 1),)),
    "many_panels": Case((3,), 7, 150, stride=(2,), padding=((1, 1),)),
    "blocks_of_columns": Case((3,), 300, 70, padding=((2, 0),)),
    "long_window": Case((33,), 1, 20, stride=(3,)),
    "grouped": Case((2,), 6, 40, groups=2, transposed=True, stride=(2,)),
    "depthwise": Case((4,), 155, 155, groups=155, padding=((3, 0),)),
}


def along_sequences(case, x, weight, bias, level=-1):
    results = [case.apply(rows, weight, bias) for rows in sequences(x, level)]
    empty = case.apply(x.values[:0], weight, bias)
    outer = x.lengths[: level % len(x.lengths)]
    return grouped(np.concatenate([empty, *results]), [*outer, [len(y) for y in results]])


@pytest.mark.parametrize("name", [*CASES, "three_axes"])
def test_along_sequences(device, rng, name):
    case = CASES.get(name, THREE_AXES)
    shape = (*[5, 3][: len(case.sizes) - 1], case.inputs)
    x = draw_rows(rng, [[0, 7, 1, 0, 2, 4]], shape, "float32")
    weights = case.weights(rng, "float32")

    def convolve(*operands):
        return lr.sequence_conv(*operands, **case.options())

    check(device, convolve, [x, *weights], along_sequences(case, x, *weights))
    check_gradients(device, convolve, draw_rows(rng, [[1, 0, 5]], shape), *weights)


@pytest.mark.parametrize("name", CASES)
def test_within_rows_that_have_a_further_axis(device, rng, name):
    case = CASES[name]
    shape = (*[6, 5][: len(case.sizes)], case.inputs)
    x = draw_rows(rng, [[2, 0, 1]], (2, *shape), "float32")
    weights = case.weights(rng, "float32")

    def convolve(*operands):
        return lr.conv(*operands, **case.options())

    want = np.array([[case.apply(image, *weights) for image in row] for row in x.values])
    check(device, convolve, [x, *weights], grouped(want, x.lengths))
    check_gradients(device, convolve, draw(rng, (1, *shape)), *weights)


@pytest.mark.parametrize("lod", LODS)
@pytest.mark.parametrize("name", ["strided", "transposed", "reflected"])
def test_every_level_of_every_lod(device, rng, name, lod):
    case, x = CASES[name], draw_rows(rng, LODS[lod], (2,))
    weights = case.weights(rng, "float64")
    for level in range(len(LODS[lod])):

        def convolve(*operands, level=level):
            return lr.sequence_conv(*operands, level, **case.options())

        want = along_sequences(case, x, *weights, level)
        assert_same(run(device, convolve, x, *weights), want, 1e-12)
        loss = Loss(Model(device, convolve, x, *weights))
        assert loss.run(loss.gradients)[0].lengths == x.lengths


@pytest.mark.parametrize("mode", ["zeros", "reflect"])
def test_finer_levels_stay_if_lengths_do(device, rng, mode):
    x = draw_rows(rng, LODS["nested"], (2,))
    weights = Case((3,)).weights(rng, "float64")
    y = run(device, lambda *v: lr.sequence_conv(*v, -2, padding=1, padding_mode=mode), x, *weights)
    want = along_sequences(Case((3,), padding=((1, 1),), padding_mode=mode), x, *weights, 0)
    assert_same(y, grouped(want.values, x.lengths), 1e-12)


@pytest.mark.parametrize("name", WIDE)
def test_wide_rows_and_their_gradients(device, rng, name):
    case = WIDE[name]
    lengths = [[1, 2, 3, 4, 5, 6, 7, 8, 9, 35, 330]] if device == "cpu" else [[2, 35]]
    x = draw_rows(rng, lengths, (case.inputs,), "float32")
    operands = [x, *case.weights(rng, "float32")]

    def convolve(*operands):
        return lr.sequence_conv(*operands, **case.options())

    check(device, convolve, operands, along_sequences(case, *operands))
    exact = Loss(Model(device, convolve, *(with_floats_as("float64", v) for v in operands)))
    single = Loss(Model(device, convolve, *operands))
    wants = exact.run(exact.gradients)
    for path in TUNED:
        with using(path):
            for got, want in zip(single.run(single.gradients), wants, strict=True):
                assert_same(got, with_floats_as("float32", want), 1e-4, str(path))


@pytest.mark.parametrize("name", WIDE)
def test_a_sample_has_the_same_bits_in_any_batch(rng, name):
    case = WIDE[name]
    x = draw_rows(rng, [[40, 1, 700, 3, 37]], (case.inputs,), "float32")
    weights = case.weights(rng, "float32")
    model = Model("cpu", lambda *v: lr.tanh(lr.sequence_conv(*v, **case.options())), x, *weights)
    with using({"num_threads": 3}):
        together = sequences(model.run()[0])
    for rows, want in zip(sequences(x), together, strict=True):
        assert_same(model.run(grouped(rows, [[len(rows)]]), *weights)[0].values, want)


def test_padding_meets_no_weight(device):
    """If it did, zero times infinity would be NaN."""
    x = lr.LoDTensor(np.ones((2, 1), "float32"), lengths=[[1, 1]])
    weight = Weight(np.array([np.inf, 2, np.inf], "float32").reshape(3, 1, 1))
    want = grouped(2 * x.values, x.lengths)
    check(device, lambda x, w: lr.sequence_conv(x, w, padding="same"), [x, weight], want)


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("padding", ["same", "causal"])
def test_named_paddings_scale_lengths_by_the_stride(device, rng, padding, size):
    def both(x):
        options = {"stride": 3, "padding": padding}
        return [lr.nn.SequenceConv(1, size, transposed=t, **options)(x) for t in (False, True)]

    down, up = run(device, both, draw_rows(rng, [[0, 1, 3, 4]]))
    assert (down.lengths, up.lengths) == ([[0, 1, 1, 2]], [[0, 3, 9, 12]])


def test_the_layers_are_the_functions_with_a_matrix_of_weights(device, rng):
    options = {"stride": (1, 2), "groups": 2, "padding": ("causal", "same")}
    x, weight = draw_rows(rng, [[3, 1]], (4, 5, 4)), draw(rng, (2, 3, 2, 6))
    attr = {"weight_attr": lr.ParamAttr(weight.reshape(12, 6))}

    def pairs(x):
        return [
            lr.nn.Conv(6, (2, 3), **options, **attr)(x),
            lr.conv(x, weight, **options),
            lr.nn.SequenceConv(6, (2, 3), **options, **attr)(x[0]),
            lr.sequence_conv(x[0], weight, **options),
        ]

    results = run(device, pairs, x)
    assert [y.values.shape for y in results[::2]] == [(4, 4, 3, 6), (4, 3, 6)]
    assert_same(*results[:2], 1e-12)
    assert_same(*results[2:], 1e-12)


def cell_with_convolutions(x, front, recurrent):
    def cell(x, h):
        h = lr.tanh(lr.relu(lr.conv(x, front, padding="same")) + lr.conv(h, recurrent, padding=1))
        return lr.window_pool(h, "max", 2), h

    rnn = lr.DynamicRNN()
    with rnn.block():
        step = rnn.step_input(x)
        h = rnn.memory(shape=(4, 2), dtype=x.dtype)
        y, after = cell(step, h)
        rnn.update_memory(h, after)
        rnn.output(y)
    return rnn()


def test_gradients_through_loops(device, rng):
    weights = [Weight(draw(rng, (3, 2, 2)) / 2) for _ in range(2)]
    check_gradients(device, cell_with_convolutions, draw_rows(rng, [[3, 0, 1]], (4, 2)), *weights)

    def along_each_word(x, weight):
        rnn = lr.DynamicRNN()
        with rnn.block():
            word = lr.sequence_conv(rnn.step_input(x), weight, stride=2, padding="same")
            rnn.output(lr.sequence_pool(word, "sum"))
        return rnn()

    check_gradients(device, along_each_word, draw_rows(rng, LODS["nested"], (2,)), weights[0])


def test_a_bias_in_a_step_has_a_gradient(device, rng):
    """As in a ConvLSTM, each step then adds up its positions as well as its sequences."""

    def within_rows(x, weight, bias):
        def cell(x, h):
            h = lr.tanh(x + lr.conv(h, weight[0], bias, padding=1))
            return h, h

        return lr.nn.RNN(cell)(x, np.ones((4, 2)))[0]

    def along_each_word(x, weight, bias):
        rnn = lr.DynamicRNN()
        with rnn.block():
            word = lr.sequence_conv(rnn.step_input(x), weight, bias, padding="same")
            rnn.output(lr.sequence_pool(word, "sum"))
        return rnn()

    weights = Case((2, 3), 2, 2).weights(rng, "float64")
    check_gradients(device, within_rows, draw_rows(rng, [[3, 0, 1]], (4, 2)), *weights)
    check_gradients(device, along_each_word, draw_rows(rng, LODS["nested"], (4, 2)), *weights)


@pytest.mark.parametrize("name", ["causal", "strided", "transposed_dilated"])
@pytest.mark.parametrize("along", [lr.conv, lr.sequence_conv])
def test_gradients_have_gradients(device, rng, along, name):
    case = CASES[name]

    def slopes(x, weight, bias):
        y = along(x, weight, bias, **case.options())
        on_x, on_weight = lr.gradients(lr.sin(y), [x, weight])
        return on_x * lr.sum(lr.sin(on_weight))

    x = draw_rows(rng, [[1, 0, 5]], (6, 2) if along is lr.conv else (2,))
    check_gradients(device, slopes, x, *case.weights(rng, "float64"))


def test_what_needs_no_memory_leaves_the_steps_with_its_activation(rng):
    weights = [Weight(draw(rng, (3, 2, 2), "float32")) for _ in range(2)]
    x = draw_rows(rng, [[3]], (4, 2), "float32")
    model = Model("cpu", cell_with_convolutions, x, *weights)
    plan = model.executor.explain(model.program, model.outputs, form="program")
    assert "[before] relu" in plan
    assert "conv_program{packed_conv, relu}" in plan
    assert "[after] window_pool" in plan


@pytest.mark.parametrize("along", [lr.conv, lr.sequence_conv])
def test_batch_norm_is_folded_into_the_weights(device, rng, along):
    x = draw_rows(rng, [[3, 0, 2]], (4, 2), "float32")
    weight, bias = Case((1, 2) if along is lr.sequence_conv else (2,)).weights(rng, "float32")
    mean, variance, factor, term = rng.uniform(0.5, 2, (4, 3)).astype("float32")

    def normed(*operands):
        return lr.batch_norm(along(*operands), mean, variance, factor, term, epsilon=0.1)

    plain = run(device, along, x, weight, bias).values
    want = (plain - mean) / np.sqrt(variance + np.float32(0.1)) * factor + term
    check(device, normed, [x, weight, bias], grouped(want, x.lengths))
    model = Model(device, normed, x, weight, bias)
    each_run = model.executor.explain(model.program, model.outputs).split("At each run")[1]
    assert "mul" not in each_run
    assert "add" not in each_run


def test_a_factor_for_each_position_is_not_folded(device, rng):
    x, weight = draw(rng, (2, 4, 2), "float32"), draw(rng, (2, 2, 3), "float32")
    factor = draw(rng, (3, 1), "float32")
    want = run(device, lambda x: lr.conv(x, weight), x) * factor
    check(device, lambda x: lr.conv(x, weight) * factor, [x], want)


W = np.ones((3, 2, 4))
MISTAKES = {
    "needs the axes of the window": lambda x: lr.conv(x, W[0]),
    r"must have \(3, 2\)": lambda x: lr.conv(x, np.ones((3, 5, 4))),
    "do not make 3 equal groups": lambda x: lr.conv(x, W, groups=3),
    "both must make 2 equal groups": lambda x: lr.nn.Conv(3, 1, groups=2)(x),
    "one number for each of the 4 outputs": lambda x: lr.conv(x, W, np.ones(3)),
    "leaves no output": lambda x: lr.conv(x, W, dilation=3),
    "does not fit the row shape": lambda x: lr.sequence_conv(x, W),
    r"write \[\(before, after\)\]": lambda x: lr.conv(x, W, padding=(1, 2)),
    "no such padding": lambda x: lr.conv(x, W, padding="full"),
    "no padding_mode": lambda x: lr.conv(x, W, padding_mode="wrap"),
    "crops its result": lambda x: lr.conv(x, W, padding_mode="edge", transposed=True),
    "needs transposed=True": lambda x: lr.conv(x, W, output_padding=1),
    "stride must be at least 1": lambda x: lr.conv(x, W, stride=0),
    "The limit for size times dilation": lambda x: lr.conv(x, W, padding=2**40),
    "each must be from 0 to": lambda x: lr.conv(x, W, padding=2**40, padding_mode="reflect"),
    "be rowless": lambda x: lr.conv(x, lr.data("w", W.shape, lod_level=1)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with lr.Program(), pytest.raises(lr.Error, match=message):
        MISTAKES[message](lr.data("x", [5, 2], lod_level=1))
