"""Convolutions and pools over tensors of the shape (batch, channels, *positions)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Literal

from lodrt._dense.moves import flip, narrow, pad
from lodrt._dense.products import einsum
from lodrt._dense.scope import UnsupportedError, check_size
from lodrt._dense.shapes import along_time, reshape, squeeze, timed, transpose, unsqueeze
from lodrt._dense.sizes import Dim, Size, length_of
from lodrt._dense.tensor import Axis, Padding, Tensor, as_factors, constant, fixed_size, from_rows
from lodrt._graph.variable import Variable
from lodrt._operators.convolution.convolutions import convolve
from lodrt._operators.convolution.pools import sequence_window_pool, window_pool
from lodrt._operators.convolution.sliding import Window


@dataclasses.dataclass(frozen=True)
class _Slide:
    """How a window moves along one axis."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation

    @property
    def is_pointwise(self) -> bool:
        return (self.size, self.stride, self.before, self.after) == (1, 1, 0, 0)

    def length(self, length: Dim, transposed: bool) -> Dim:
        padding = self.before + self.after
        if transposed:
            return length * self.stride + (self.reach + 1 - self.stride - padding)
        return (length + (padding - self.reach - 1 + self.stride)) // self.stride


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    groups: int = 1,
    transposed: bool = False,
) -> Tensor:
    """As in PyTorch, with its layouts of weights. If `transposed`, the padding cuts the result."""
    if weight.has_rows or weight.open_sizes or (bias is not None and bias.has_rows):
        raise UnsupportedError("has weights that are computed in the run")
    first, second, *window = weight.cells.shape
    channels = first if transposed else second * groups
    if x.ndim != weight.ndim or groups < 1 or first % groups or x.shape[1] != channels:
        raise UnsupportedError(f"convolves {x.shape} with {weight.shape} in {groups} groups")
    if not transposed:
        x, padding = _absorbed(x, padding)
    slides = _slides(x, window, strides, dilations, padding)
    if transposed:
        grouped = reshape(weight, [groups, first // groups, second, *window])
        grouped = transpose(grouped, [0, 2, 1, *range(3, grouped.ndim)])
        weight = reshape(grouped, [groups * second, first // groups, *window])
        if all(s.stride == 1 and max(s.before, s.after) <= s.reach for s in slides.values()):
            # With no stride, it is an ordinary convolution with the window mirrored.
            transposed = False
            for axis, s in slides.items():
                weight = flip(weight, axis)
                slides[axis] = dataclasses.replace(
                    s, before=s.reach - s.before, after=s.reach - s.after
                )
    for axis, s in slides.items():
        # A window that just covers an axis, as over a cache of frames, need not see its gaps.
        if not transposed and x.shape[axis] == s.reach + 1 and s.before == s.after == 0:
            x, slides[axis] = narrow(x, axis, 0, None, s.dilation), _Slide(s.size)
    return _convolve(x, weight, bias, slides, groups, transposed)


def _absorbed(x: Tensor, padding: Padding) -> tuple[Tensor, Padding]:
    """Moves zeros that were put around x into the padding, and computed padding out of it."""
    if any(isinstance(end, Size) for ends in padding for end in ends):
        return pad(x, [(0, 0), (0, 0), *padding]), [(0, 0)] * len(padding)
    if x.unpadded is None or any(ends != (0, 0) for ends in x.unpadded[1][:2]):
        return x, padding
    pairs = zip(padding, x.unpadded[1][2:], strict=True)
    return x.unpadded[0], [(a + c, b + d) for (a, b), (c, d) in pairs]


def _slides(
    x: Tensor,
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
) -> dict[int, _Slide]:
    if {len(sizes), len(strides), len(dilations), len(padding)} != {x.ndim - 2}:
        raise UnsupportedError(f"has a window whose axes do not fit the shape {x.shape}")
    if min(*sizes, *strides, *dilations) < 1:
        raise UnsupportedError("has a window with a size, a stride or a dilation below 1")
    slides = {}
    for axis, (before, after) in enumerate(padding, 2):
        if isinstance(before, Size) or isinstance(after, Size):
            raise UnsupportedError("has padding that depends on the length")
        slides[axis] = _Slide(
            sizes[axis - 2], strides[axis - 2], dilations[axis - 2], before, after
        )
    return slides


class _Layout:
    """x with its channels last, and before them the axes that a window moves along."""

    def __init__(self, x: Tensor, slides: dict[int, _Slide]) -> None:
        self.moving = [a for a, slide in slides.items() if not slide.is_pointwise]
        self.time = next((a for a in self.moving if x.is_open(a)), None)
        if self.time is not None:
            x = along_time(x, self.time)
            self.moving.remove(self.time)
        if len(self.moving) > 2:
            raise UnsupportedError("has a window that moves along three axes of fixed size")
        still = [a for a in x.natural_order() if a not in (1, self.time, *self.moving)]
        self.x = x
        self.order = [*still, *self.moving, 1]
        self.window = [slides[a] for a in self.moving]
        self.shape = [x.cells.shape[a] for a in (*self.moving, 1)]
        # The other axes are one more, along which the window has size 1.
        copies = fixed_size(sum((x.axes[a] for a in still), ()))
        if copies > 1 or (not self.window and self.time is None):
            self.shape.insert(0, copies)
            if self.time is not None or not self.window:
                self.window.insert(0, _Slide())
        if self.time is not None:
            self.order.insert(0, self.time)
            self.window.insert(0, slides[self.time])

    def rows(self) -> Variable:
        return self.x.full_rows(self.order, self.shape)

    def result(self, rows: Variable, length: Dim | None) -> Tensor:
        axes: list[Axis] = list(self.x.axes)
        for axis, size in zip((1, *self.moving[::-1]), rows.shape[::-1], strict=False):
            axes[axis] = as_factors(size)
        if self.time is not None:
            time = length_of(rows) if length is None else timed(length, rows)
            time.least = max(time.least, 1)
            axes[self.time] = (time,)
        return from_rows(rows, axes, self.order, self.x.dtype)


def _convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    slides: dict[int, _Slide],
    groups: int,
    transposed: bool,
) -> Tensor:
    outputs, inputs = weight.cells.shape[:2]
    if groups == 1 and all(s.is_pointwise for s in slides.values()):
        matrix = squeeze(weight, list(slides))
        if x.mixed and matrix.is_constant:
            return x.mixed(matrix, bias)
        # With several positions in a row it stays a convolution, which fuses with its activation.
        if x.cells.size == inputs:
            y = einsum("nc...,oc->no...", [x, matrix])
            return y if bias is None else y + unsqueeze(bias, range(1, x.ndim - 1))
    layout = _Layout(x, slides)
    along = layout.window
    window = Window(
        tuple(s.size for s in along),
        tuple(s.stride for s in along),
        tuple(s.dilation for s in along),
        tuple((s.before, s.after) for s in along),
    )
    order = [*(a for a in layout.order if a > 1), 1, 0]
    filters = weight.rows(order, [*window.sizes, inputs, outputs])
    biases = None if bias is None else bias.rows(None, [outputs])
    level = None if layout.time is None else 0
    rows = convolve(
        "conv", layout.rows(), filters, biases, window, "zeros", groups, transposed, level
    )
    check_size(rows.shape)

    def mixed(matrix: Tensor, shift: Tensor | None) -> Tensor:
        by_group = reshape(weight, [groups, -1, *weight.shape[1:]])
        both = einsum("ogm,gm...->og...", [reshape(matrix, [-1, *by_group.shape[:2]]), by_group])
        both = reshape(both, [-1, groups * inputs, *weight.shape[2:]])
        if bias is not None:
            shift = matrix @ bias if shift is None else matrix @ bias + shift
        return _convolve(x, both, shift, slides, 1, transposed)

    # If its window holds fewer numbers than it makes, a pointwise one is cheaper on that window.
    widens = weight.is_constant and groups * math.prod(weight.cells.shape[1:]) < outputs
    if layout.time is None:
        return dataclasses.replace(layout.result(rows, None), mixed=mixed if widens else None)
    time, slide = layout.time, slides[layout.time]

    def cropped(first: int, last: int) -> Tensor | None:
        # Models make a convolution causal by padding both ends, and cutting the result.
        sign = 1 if transposed else -1
        before, after = slide.before + sign * first, slide.after + sign * last
        if not transposed and (slide.stride > 1 or min(before, after) < 0):
            return None
        shorter = slides | {time: dataclasses.replace(slide, before=before, after=after)}
        return _convolve(x, weight, bias, shorter, groups, transposed)

    result = layout.result(rows, slide.length(x.shape[time], transposed))
    return dataclasses.replace(result, cropped=cropped, mixed=mixed if widens else None)


def pool(
    kind: Literal["max", "mean"],
    x: Tensor,
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Tensor:
    """As `lr.window_pool`, along any number of axes."""
    if kind == "max" and any(isinstance(end, Size) for ends in padding for end in ends):
        x = pad(x, [(0, 0), (0, 0), *padding], value=constant(-math.inf, x.dtype))
        padding = [(0, 0)] * len(padding)
    slides = list(_slides(x, sizes, strides, dilations, padding).items())
    # A pool along several axes is the same as pools along each in turn.
    for i in range(0, len(slides), 2):
        layout = _Layout(x, dict(slides[i : i + 2]))
        along, time = layout.window, layout.time
        rows = (window_pool if time is None else sequence_window_pool)(
            layout.rows(),
            kind,
            [s.size for s in along],
            stride=[s.stride for s in along],
            dilation=[s.dilation for s in along],
            padding=[(s.before, s.after) for s in along],
            ceil_mode=ceil_mode,
            count_padding=count_padding,
        )
        exact = time is not None and not ceil_mode
        x = layout.result(rows, along[0].length(x.shape[time or 0], False) if exact else None)
    return x
