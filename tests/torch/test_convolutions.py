"""Random convolutions, pools and norms, with their gradients, against PyTorch's."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import lodrt as lr
from tests.support.harness import SEEDS, Loss, Model, Weight, draw, draw_rows, sequences, values_of


def compare(device, ours, theirs, x, *weights):
    """`theirs` takes one sample, with its channels first. `x` has sequences, or rows of images."""
    loss = Loss(Model(device, ours, x, *map(Weight, weights)))
    gradients = dict(zip(loss.names, loss.gradients, strict=True))
    got = loss.run([*loss.model.outputs, *map(gradients.get, loss.model.names)])
    samples = sequences(x) if isinstance(x, lr.LoDTensor) else list(x)
    leaves = [
        torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in (*samples, *weights)
    ]
    inputs, parameters = leaves[: len(samples)], leaves[len(samples) :]
    y = torch.cat([theirs(v.movedim(-1, 0)[None], *parameters)[0].movedim(0, -1) for v in inputs])
    (y * torch.tensor(values_of(loss.feed["mix0"])).reshape(y.shape)).sum().backward()
    wants = [y.detach(), torch.cat([v.grad for v in inputs]), *(v.grad for v in parameters)]
    for one, want in zip(got, wants, strict=True):
        np.testing.assert_allclose(values_of(one).ravel(), want.cpu().ravel(), rtol=2e-4, atol=2e-4)


def draw_input(rng, along, least, channels):
    """`least` is the smallest size along each axis."""
    shape = (*(size + int(rng.integers(4)) for size in least), channels)
    if not along:
        return draw(rng, (2, *shape), "float32")
    return draw_rows(rng, [(least[0] + rng.integers(9, size=3)).tolist()], shape[1:], "float32")


def draw_axes(rng, axes, high):
    return rng.integers(1, high + 1, axes).tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions(device, seed):
    rng = np.random.default_rng(seed)
    along, transposed = (bool(flag) for flag in rng.integers(2, size=2))
    axes, groups = int(rng.integers(1, 3 + along)), int(rng.choice([1, 1, 2, 9]))
    inputs, outputs = rng.choice([1, 1, 3, 17] if groups < 9 else [1, 1, 2], 2).tolist()
    sizes, stride, dilation = (draw_axes(rng, axes, high) for high in (3, 3, 2))
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilation, strict=True)]
    padding = [int(rng.integers(span)) for span in spans]
    options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    mode = "zeros" if transposed else str(rng.choice(["zeros", "zeros", "reflect", "edge"]))
    if transposed:
        options["output_padding"] = [int(rng.integers(step)) for step in stride]

    def ours(*operands):
        convolve = lr.sequence_conv if along else lr.conv
        return convolve(*operands, transposed=transposed, padding_mode=mode, **options)

    def theirs(x, weight, bias):
        if transposed:
            split = weight.reshape(-1, inputs, groups, outputs).permute(2, 1, 3, 0)
            weight = split.reshape(-1, outputs, *sizes)
            return getattr(functional, f"conv_transpose{axes}d")(x, weight, bias, **options)
        if mode != "zeros":
            ends = np.repeat(padding[::-1], 2).tolist()
            x = functional.pad(x, ends, "replicate" if mode == "edge" else mode)
        rest = options if mode == "zeros" else options | {"padding": 0}
        weight = weight.permute(axes + 1, axes, *range(axes))
        return getattr(functional, f"conv{axes}d")(x, weight, bias, **rest)

    weight = draw(rng, (*sizes, inputs, groups * outputs), "float32") / 4
    bias = draw(rng, groups * outputs, "float32")
    compare(device, ours, theirs, draw_input(rng, along, spans, groups * inputs), weight, bias)


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_pools(device, seed):
    rng = np.random.default_rng(seed)
    along, is_max, ceil_mode, counts = (bool(flag) for flag in rng.integers(2, size=4))
    axes = int(rng.integers(1, 3))
    sizes, stride = draw_axes(rng, axes, 4), draw_axes(rng, axes, 3)
    padding = [int(rng.integers(size // 2 + 1)) for size in sizes]
    options = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode}
    if is_max:
        options["dilation"] = draw_axes(rng, axes, 2)

    def ours(x):
        pool = lr.sequence_window_pool if along else lr.window_pool
        return pool(x, "max" if is_max else "mean", sizes, count_padding=counts, **options)

    def theirs(x):
        if is_max:
            return getattr(functional, f"max_pool{axes}d")(x, sizes, **options)
        return getattr(functional, f"avg_pool{axes}d")(
            x, sizes, count_include_pad=counts, **options
        )

    compare(device, ours, theirs, draw_input(rng, along, [2 * size for size in sizes], 3))


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_sequence_norm_is_group_norm(device, rng, groups):
    compare(
        device,
        lambda *operands: lr.sequence_norm(*operands, groups=groups),
        lambda x, *affine: functional.group_norm(x, groups, *affine),
        draw_input(rng, True, [2, 2], 6),
        *draw(rng, (2, 6), "float32"),
    )


def test_batch_norm_after_a_convolution(device, rng):
    mean, variance = rng.uniform(0.5, 2, (2, 3))

    def theirs(x, weight, *affine):
        y = functional.conv1d(x, weight.permute(2, 1, 0))
        return functional.batch_norm(y, torch.tensor(mean), torch.tensor(variance), *affine)

    compare(
        device,
        lambda x, w, *affine: lr.batch_norm(lr.sequence_conv(x, w), mean, variance, *affine),
        theirs,
        draw_input(rng, True, [2], 4),
        draw(rng, (2, 4, 3), "float32"),
        *draw(rng, (2, 3), "float32"),
    )
