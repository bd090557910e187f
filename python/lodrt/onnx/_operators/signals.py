"""Resampling, and the short-time Fourier transform."""

from collections.abc import Callable

import numpy as np

from lodrt import _dense as dense
from lodrt._data.arrays import Array
from lodrt._dense import Tensor, UnsupportedError
from lodrt.onnx._node import Node, operator

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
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
    scales, sizes = node.array("scales"), node.sizes("sizes")
    for i, axis in enumerate(node.attribute("axes") or range(x.ndim)):
        size = x.shape[axis]
        if sizes:
            if sizes[i] == size:
                continue
            count = sizes[i]
            scale = (
                count / size if isinstance(count, int) and isinstance(size, int) else count // size
            )
        else:
            scale = float(np.asarray(scales)[i])
            if scale == 1:
                continue
            count = int(size * scale) if isinstance(size, int) else size * int(scale)
        if isinstance(size, int) and isinstance(count, int) and isinstance(scale, float):
            dense.check_size([count])
            places = _places(transform, size, count, scale)
            # Before opset 11, there was no choice of rounding.
            pick = rounding or ("floor" if scale > 1 else "ceil")
            x = _sample(
                x,
                axis,
                (places if mode == "linear" else _ROUNDINGS[pick](places)).clip(0, size - 1),
            )
        elif isinstance(scale, int | float) and scale % 1 == 0 and transform != "align_corners":
            dense.check_size([int(scale)])
            places = _places(transform, 2, 2 * int(scale), scale)[: int(scale)]
            x = _upsample_time(
                x, axis, places if mode == "linear" else _ROUNDINGS[rounding or "floor"](places)
            )
        else:
            raise UnsupportedError("resamples time other than by a whole factor")
    return x


def _places(transform: str, size: int, count: int, scale: float) -> Array:
    """Where each of `count` results lies among `size` inputs."""
    steps = np.arange(count)
    centred: Array = (steps + 0.5) / scale - 0.5
    if transform == "asymmetric":
        return steps / scale
    if transform == "align_corners":
        return steps * (size - 1) / max(count - 1, 1)
    if transform == "half_pixel_symmetric":
        return centred + (size - count / scale) / 2
    if transform in ("half_pixel", "pytorch_half_pixel"):
        return centred if count > 1 or transform == "half_pixel" else np.zeros(count)
    raise UnsupportedError(f'has the coordinate_transformation_mode "{transform}"')


def _sample(x: Tensor, axis: int, places: Array) -> Tensor:
    low, high = (
        dense.take(x, dense.constant(f(places), "int64"), axis) for f in (np.floor, np.ceil)
    )
    if not (places % 1).any():
        return low
    if x.dtype.kind != "f":
        raise UnsupportedError("interpolates integers")
    shares = dense.constant(places % 1, x.dtype)
    return low + (high - low) * dense.unsqueeze(shares, range(1, x.ndim - axis % x.ndim))


def _upsample_time(x: Tensor, axis: int, offsets: Array) -> Tensor:
    """Each step becomes a few, which lie at `offsets` of up to one step from it."""
    axis = dense.as_axis(axis, x.ndim)

    def shifted(steps: int) -> Tensor:
        ends = (1, 0) if steps < 0 else (0, 1)
        padded = dense.pad(x, [ends if a == axis else (0, 0) for a in range(x.ndim)], "edge")
        return dense.narrow(padded, axis, *((None, -1) if steps < 0 else (1, None)))

    before, after = (offsets < 0).any(), (offsets > 0).any()
    neighbours = [shifted(-1) if before else x, x, shifted(1) if after else x]
    y = _sample(dense.stack(neighbours, axis + 1), axis + 1, offsets + 1)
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
