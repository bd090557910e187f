"""Resampling, and the short-time Fourier transform."""

from collections.abc import Callable

import numpy as np

from lodrt import _dense as dense
from lodrt._data.arrays import Array
from lodrt._dense import Dim, Size, Tensor, UnsupportedError, apply
from lodrt.onnx._node import Node, as_tensor, operator
from lodrt.onnx._operators.elementwise import clip

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: -apply("floor", 0.5 - x),
    "round_prefer_ceil": lambda x: apply("floor", x + 0.5),
    "floor": lambda x: apply("floor", x),
    "ceil": lambda x: -apply("floor", -x),
}


@operator("Resize", "Upsample")
def _resize(node: Node) -> Tensor:
    node.ignore("cubic_coeff_a", "exclude_outside", "extrapolation_value")  # For refused modes.
    x, mode = node[0], node.attribute("mode")
    if mode not in ("nearest", "linear") or node.attribute("antialias"):
        raise UnsupportedError("has the mode cubic, or antialias")
    if node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise UnsupportedError("keeps an aspect ratio")
    transform = node.attribute("coordinate_transformation_mode", "asymmetric")
    rounding = node.attribute("nearest_mode")
    scales, sizes = node.operand("scales"), node.sizes("sizes")
    node.note_need("scales")

    def places(size: Dim, count: Dim, scale: Tensor) -> Tensor:
        exact = _places(transform, size, count, scale)
        if mode == "linear":
            return exact
        if rounding:
            return _ROUNDINGS[rounding](exact)
        # Before opset 11, there was no choice of rounding.
        return dense.where(scale > 1, *(_ROUNDINGS[name](exact) for name in ("floor", "ceil")))

    for i, axis in enumerate(node.attribute("axes") or range(x.ndim)):
        size = x.shape[axis]
        if sizes:
            count = sizes[i]
            factor = count // size
            if factor * size != count or isinstance(factor, Size):
                factor = 0
            scale = _float(factor) if factor else _float(count) / _float(size)
        else:
            scale = dense.select(as_tensor(scales), 0, i)
            factor = int(scale.cells) if scale.is_constant and not scale.cells % 1 else 0
            count = size * factor or dense.cast(_float(size) * scale, "int64").sizes()[0]
        if factor == 1:
            continue
        if isinstance(size, Size) and factor and transform != "align_corners":
            offsets = dense.narrow(places(2, 2 * factor, scale), 0, 0, factor)
            x = _upsample_time(x, axis, offsets.cells)
        else:
            inside = clip(places(size, count, scale), 0, _float(size - 1))
            x = _sample(x, axis, inside, mode == "linear")
    return x


def _float(size: Dim) -> Tensor:
    return dense.cast(dense.reshape(dense.shape_of([size]), []), "float32")


def _places(transform: str, size: Dim, count: Dim, scale: Tensor) -> Tensor:
    """Where each of `count` results lies among `size` inputs.

    This rounds as ONNX Runtime does, in float32, as that decides which neighbour is the nearest.
    """
    steps, inputs, results = (
        dense.cast(dense.arange(0, count), "float32"),
        *map(_float, (size, count)),
    )
    if transform == "asymmetric":
        return steps / scale
    if transform == "align_corners":
        return steps * (inputs - 1) / apply("maximum", results - 1, 1)
    centred = (steps + 0.5) / scale - 0.5
    if transform == "half_pixel_symmetric":
        return centred + inputs / 2 * (1 - results / (scale * inputs))
    if transform in ("half_pixel", "pytorch_half_pixel"):
        return centred if transform == "half_pixel" else dense.where(results > 1, centred, 0)
    raise UnsupportedError(f'has the coordinate_transformation_mode "{transform}"')


def _sample(x: Tensor, axis: int, places: Tensor, interpolates: bool) -> Tensor:
    def take(rounding: str) -> Tensor:
        return dense.take(x, dense.cast(_ROUNDINGS[rounding](places), "int64"), axis)

    low = take("floor")
    if not interpolates:
        return low
    if x.dtype.kind != "f":
        raise UnsupportedError("interpolates integers")
    shares = dense.cast(places - apply("floor", places), x.dtype)
    return low + (take("ceil") - low) * dense.unsqueeze(shares, range(1, x.ndim - axis % x.ndim))


def _upsample_time(x: Tensor, axis: int, offsets: Array) -> Tensor:
    """Each step becomes a few, which lie at `offsets` of up to one step from it. It streams."""
    axis = dense.as_axis(axis, x.ndim)

    def shifted(steps: int) -> Tensor:
        ends = (1, 0) if steps < 0 else (0, 1)
        padded = dense.pad(x, [ends if a == axis else (0, 0) for a in range(x.ndim)], "edge")
        return dense.narrow(padded, axis, *((None, -1) if steps < 0 else (1, None)))

    before, after = (offsets < 0).any(), (offsets > 0).any()
    neighbours = [shifted(-1) if before else x, x, shifted(1) if after else x]
    places, interpolates = dense.constant(offsets + 1), bool((offsets % 1).any())
    y = _sample(dense.stack(neighbours, axis + 1), axis + 1, places, interpolates)
    return dense.reshape(y, [*y.shape[:axis], y.shape[axis] * len(offsets), *y.shape[axis + 2 :]])


@operator("STFT")
def _stft(node: Node) -> Tensor:
    """As a convolution with the windowed waves."""
    x, window = node[0], node.array("window")
    size = node.integer("frame_length", None if window is None else len(window))
    bins = size // 2 + 1 if node.attribute("onesided") else size
    x = x if x.ndim == 3 else dense.unsqueeze(x, [2])
    dense.check_size([2 * bins, 2, size])
    waves = np.exp(-2j * np.pi * (np.outer(np.arange(bins), np.arange(size)) % size) / size)
    waves = waves * (1 if window is None else window)
    parts = np.stack([waves, 1j * waves][: x.cells.shape[2]], 1)
    filters = np.stack([parts.real, parts.imag], 1).reshape(2 * bins, -1, size)
    signal, step = dense.transpose(x, [0, 2, 1]), node.integer("frame_step")
    y = dense.conv(signal, dense.constant(filters, x.dtype), None, [step], [1], [(0, 0)])
    return dense.reshape(dense.transpose(y, [0, 2, 1]), [y.shape[0], y.shape[2], bins, 2])
