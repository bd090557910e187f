"""Filter banks with symmetries, which the CPU's kernels use to save multiplications."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from tests.support.harness import (
    Model,
    Weight,
    assert_same,
    check,
    draw,
    draw_rows,
    grouped,
    sequences,
    using,
)

import lodrt as lr


def part(rng, taps, count, sign, apart=0, twin_sign=0):
    """Filters that mirror with `sign`. Taps that are in no pair have any value."""
    weights = draw(rng, (taps, count), "float32") / np.float32(taps**0.5)
    if twin_sign:
        signs = twin_sign * (-1) ** np.arange(taps)
        weights[:, : (count - 1) // 2 : -1] = signs[:, None] * weights[:, : count // 2]
        if count % 2:
            weights[signs < 0, count // 2] = 0
    pairs = (taps - apart) // 2
    weights[taps - pairs :] = sign * weights[apart : apart + pairs][::-1]
    return weights


def fourier(taps):
    """As the front end of a speech model has it: cosines and then sines, under a Hann window."""
    basis = np.fft.rfft(np.eye(taps)).round(9)
    window = np.sin(np.pi * np.arange(taps) / taps).round(9) ** 2
    return (window[:, None] * np.hstack([basis.real, basis.imag]) / taps**0.5).astype("float32")


def changed(weights, *at):
    weights[at] += 1
    return weights


BANKS = {
    "smallest": lambda rng: part(rng, 33, 16, 1, apart=1),
    "odd_only": lambda rng: part(rng, 34, 21, -1),
    "sinc": lambda rng: np.hstack([part(rng, 51, 40, 1), part(rng, 51, 40, -1)]),
    "odd_first": lambda rng: np.hstack([part(rng, 40, 1, -1, 1), part(rng, 40, 70, 1, 1)]),
    "twins": lambda rng: np.hstack([part(rng, 37, 32, 1, 0, -1), part(rng, 37, 35, -1, 0, 1)]),
    "twins_in_one_part": lambda rng: np.hstack([part(rng, 70, 5, 1), part(rng, 70, 49, -1, 0, 1)]),
    "fourier": lambda _: fourier(64),
    "zeros": lambda _: np.zeros((40, 64), "float32"),
    "one_weight_off": lambda _: changed(fourier(64), 31, 65),
    "one_twin_off": lambda _: changed(fourier(64), 0, 32),
    "three_parts": lambda rng: np.hstack([part(rng, 36, 9, sign) for sign in (1, -1, 1)]),
}


def convolve(x, weights, bias, **options):
    return lr.sequence_conv(x[None], lr.reshape(weights, (-1, 1, *bias.shape)), bias, **options)


@pytest.mark.parametrize("name", BANKS)
@pytest.mark.parametrize(("stride", "dilation", "padding"), [(1, 1, 0), (5, 2, 45)])
def test_against_the_definition(device, rng, name, stride, dilation, padding):
    weights = BANKS[name](rng)
    bias, x = draw(rng, weights.shape[1], "float32"), draw_rows(rng, [[140, 75]], (), "float32")
    span = (len(weights) - 1) * dilation + 1
    windows = [sliding_window_view(np.pad(rows, padding), span) for rows in sequences(x)]
    results = [w[::stride, ::dilation].astype("float64") @ weights + bias for w in windows]
    want = grouped(np.concatenate(results).astype("float32"), [[len(y) for y in results]])
    options = {"stride": stride, "dilation": dilation, "padding": padding}
    check(device, lambda *v: convolve(*v, **options), [x, Weight(weights), Weight(bias)], want)


def test_inputs_are_folded_before_they_are_multiplied(rng, every_target):
    """Only then do these cancel exactly."""
    x = 1e6 * part(rng, 50, 1, -1)[:, 0]
    bias = draw(rng, 20, "float32")
    operands = grouped(x, [[50]]), Weight(part(rng, 50, 20, 1)), Weight(bias)
    assert_same(Model("cpu", convolve, *operands).run()[0].values[0], bias)


def test_twins_share_their_half_sums(rng, every_target):
    """Only then do the two large terms cancel before they can swamp the one between them."""
    weights, x = fourier(64), np.zeros(64, "float32")
    weights[[2, 62]] = weights[[30, 34]]
    x[[2, 5, 30]] = 2**40, 1, -(2**40)
    operands = grouped(x, [[64]]), Weight(weights), Weight(np.zeros(66, "float32"))
    assert_same(Model("cpu", convolve, *operands).run()[0].values[0], weights[5])


def test_weights_may_gain_and_lose_their_symmetry(rng):
    x, bias = draw_rows(rng, [[64]], (), "float32"), np.zeros(66, "float32")
    model = Model("cpu", convolve, x, Weight(fourier(64)), Weight(bias))
    for weights in (fourier(64), draw(rng, (64, 66), "float32"), 2 * fourier(64)):
        model.executor.load_state_dict({"y": weights}, strict=False)
        assert_same(model.run()[0].values[0], x.values @ weights, 1e-5)


def test_nan_reaches_every_filter_and_padding_meets_no_infinite_weight(rng):
    x, bias = np.ones(64, "float32"), Weight(np.zeros(66, "float32"))
    x[0] = np.nan  # Its weights are zeros.
    (y,) = Model("cpu", convolve, grouped(x, [[64]]), Weight(fourier(64)), bias).run()
    assert np.isnan(y.values).all()

    weights = part(rng, 33, 66, 1)
    weights[[0, -1]] = np.inf
    one = grouped(x[1:2], [[1]])
    (y,) = Model("cpu", lambda *v: convolve(*v, padding="same"), one, Weight(weights), bias).run()
    assert_same(y.values[0], weights[16])


@pytest.mark.parametrize("name", ["sinc", "fourier"])
def test_batches_threads_and_chunks_keep_the_bits(rng, tmp_path, name):
    weights = BANKS[name](rng)
    x = draw_rows(rng, [[900, 3, 70]], (), "float32")
    operands = Weight(weights), Weight(draw(rng, weights.shape[1], "float32"))
    model = Model("cpu", lambda *v: convolve(*v, stride=3, padding="same"), x, *operands)
    with using({"num_threads": 3}):
        together = sequences(model.run()[0])
    path = tmp_path / "stream.lodrt"
    lr.save(path, model.program, model.executor, {"out": model.outputs[0]}, stream=True)
    stream = lr.load(path)
    for signal, want in zip(sequences(x), together, strict=True):
        states, rows = {}, []
        for i, chunk in enumerate(np.split(signal, np.sort(rng.integers(0, len(signal), 9)))):
            states = stream.run({"x": [chunk], "stream_end": [i == 9]} | states)
            rows.append(states.pop("out").values)
        assert_same(np.concatenate(rows), want)
