"""Window pools and the norm over a sequence, against their definitions."""

import numpy as np
import pytest
from tests.support.harness import (
    LODS,
    Weight,
    assert_same,
    check,
    check_gradients,
    draw,
    draw_rows,
    grouped,
    run,
    sequences,
)

import lodrt as lr

# Each has a size, a stride, a dilation and a padding for each axis.
WINDOWS = {
    "side_by_side": [(2, 2, 1, (0, 0))],
    "overlapping": [(3, 2, 1, (1, 1))],
    "causal_dilated": [(2, 1, 2, (2, 0))],
    "with_gaps": [(2, 3, 1, (0, 1))],
    "wholly_on_padding": [(2, 2, 1, (2, 0))],
    "two_axes": [(2, 1, 1, (1, 0)), (3, 2, 1, (1, 0))],
}
KINDS = {
    "max": {"kind": "max"},
    "max_ceil": {"kind": "max", "ceil_mode": True},
    "mean_ceil": {"kind": "mean", "ceil_mode": True},
    "mean_with_padding_ceil": {"kind": "mean", "ceil_mode": True, "count_padding": True},
}


def windows_along(length, size, stride, dilation, padding, ceil_mode):
    """The places of each window that lie on the input or its padding."""
    end, span = length + padding[1], (size - 1) * dilation + 1
    windows = []
    for start in range(-padding[0], end if length else -padding[0], stride):
        leaves_some = start < length and start - stride + span < end
        if start + span <= end or (ceil_mode and leaves_some):
            windows.append([i for i in range(start, start + span, dilation) if i < end])
    return windows


def pooled(x, axes, kind, ceil_mode=False, count_padding=False):
    windows = [windows_along(n, *axis, ceil_mode) for n, axis in zip(x.shape, axes, strict=False)]
    y = np.zeros((*map(len, windows), x.shape[-1]), x.dtype)
    for at in np.ndindex(y.shape[:-1]):
        places = [windows[axis][i] for axis, i in enumerate(at)]
        real = [[i for i in some if 0 <= i < n] for some, n in zip(places, x.shape, strict=False)]
        if all(real):
            terms = x[np.ix_(*real)].reshape(-1, x.shape[-1])
            count = np.prod([len(some) for some in places]) if count_padding else len(terms)
            y[at] = terms.max(0) if kind == "max" else terms.sum(0) / count
    return y


def options(axes):
    return dict(
        zip(("size", "stride", "dilation", "padding"), zip(*axes, strict=True), strict=True)
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("window", WINDOWS)
def test_pools_along_sequences_and_within_rows(device, rng, window, kind):
    axes, kind = WINDOWS[window], KINDS[kind]
    shape = [4][: len(axes) - 1]

    def along(x):
        return lr.sequence_window_pool(x, **kind, **options(axes))

    def within(x):
        return lr.window_pool(x, **kind, **options(axes))

    x = draw_rows(rng, [[0, 7, 1, 2, 0, 6]], (*shape, 19), "float32")
    wants = [pooled(rows, axes, **kind) for rows in sequences(x)]
    check(device, along, [x], grouped(np.concatenate(wants), [[len(y) for y in wants]]))
    check(device, within, [sequences(x)[1][None]], wants[1][None])
    check_gradients(device, along, draw_rows(rng, [[4, 0, 1]], (*shape, 2)))
    check_gradients(device, within, draw(rng, (2, 4, *shape, 1)))


def test_the_first_of_equal_maxima_takes_the_gradient_and_nan_is_the_largest(device):
    def pool(x):
        y = lr.sequence_window_pool(x, "max", 3, stride=2)
        return y, lr.gradients(lr.sum(y), [x])[0]

    x = lr.LoDTensor(np.array([1, 4, 4, 4, 0, 9, np.nan, 9]), lengths=[[5, 3]])
    y, gradient = run(device, pool, x)
    assert_same(y, grouped(np.array([4, 4, np.nan]), [[2, 1]]))
    assert gradient.tolist() == [[0, 1, 1, 0, 0], [0, 1, 0]]


def test_the_gradient_of_a_long_window_finds_the_first_maximum_of_each_channel(device, rng):
    size = 2**16 if device == "cpu" else 2**8
    x = rng.integers(1000, size=(2, size, 19)).astype("float32")

    def slope(x):
        return lr.gradients(lr.sum(lr.sequence_window_pool(x, "max", size)), [x])[0]

    want = np.arange(size)[:, None] == x.argmax(1, keepdims=True)
    got = run(device, slope, grouped(x.reshape(-1, 19), [[2 * size]]))
    np.testing.assert_array_equal(got.values, want.reshape(-1, 19))


def normed(x, level, groups):
    results = [x.values[:0]]
    for rows in filter(len, sequences(x, level)):
        split = rows.astype("float64").reshape(-1, groups, rows.shape[-1] // groups)
        centred = split - split.mean((0, 2), keepdims=True)
        scale = (np.square(centred).mean((0, 2), keepdims=True) + 1e-5) ** -0.5
        results.append((centred * scale).reshape(rows.shape).astype(rows.dtype))
    return np.concatenate(results)


@pytest.mark.parametrize("lod", LODS)
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_sequence_norm(device, rng, lod, groups):
    x = draw_rows(rng, LODS[lod], (2, 4), "float32")
    weight, bias = (Weight(draw(rng, 4, "float32")) for _ in range(2))
    want = normed(x, 0, groups) * weight.values + bias.values

    def norm(*operands):
        return lr.sequence_norm(*operands, level=0, groups=groups)

    check(device, norm, [x, weight, bias], grouped(want, x.lengths))
    if lod in ("nested", "all_empty"):
        check_gradients(device, norm, x, weight, bias)


@pytest.mark.parametrize("channels", [1, 70])
def test_a_long_sequence_with_a_large_mean_keeps_its_variance(device, rng, channels):
    x = draw_rows(rng, [[3, 40_000 // channels]], (channels,))
    x = grouped(x.values + 1e7, x.lengths)
    want = grouped(normed(x, 0, channels), x.lengths)
    assert_same(run(device, lr.sequence_norm, x), want, 1e-6)


MISTAKES = {
    'no kind "sum"': lambda x: lr.window_pool(x, "sum", 2),
    "cannot be negative": lambda x: lr.window_pool(x, "max", 2, padding=-1),
    "at most two within a row": lambda x: lr.window_pool(x, "max", (1, 1, 1)),
    "hold floats": lambda x: lr.sequence_window_pool(lr.cast(x, "int64"), "max", 2),
    "do not make 3 equal groups": lambda x: lr.sequence_norm(x, groups=3),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with lr.Program(), pytest.raises(lr.Error, match=message):
        MISTAKES[message](lr.data("x", [5, 2], lod_level=1))
