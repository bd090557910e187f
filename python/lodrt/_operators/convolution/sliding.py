"""The arguments that convolutions and window pools share."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from lodrt._arguments import as_int, as_list, as_text
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Variable, emit
from lodrt._operators.dense.selection import take

PerAxis: TypeAlias = int | Sequence[int]
PaddingName: TypeAlias = Literal["valid", "same", "causal"]
Padding: TypeAlias = PaddingName | int | Sequence[PaddingName | int | Sequence[int]]
PaddingMode: TypeAlias = Literal["zeros", "reflect", "edge"]

_MAX_PADDING = 2**20


@dataclasses.dataclass(frozen=True)
class Window:
    """A sliding window, with one entry in each field for each of its axes."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]

    def attributes(self) -> dict[str, tuple[int, ...]]:
        ends = tuple(end for pair in self.padding for end in pair)
        return dataclasses.asdict(self) | {"padding": ends}

    def keeps_lengths(self) -> bool:
        """Whether its first axis has as many outputs as inputs."""
        reach = (self.sizes[0] - 1) * self.dilations[0]
        return self.strides[0] == 1 and sum(self.padding[0]) == reach

    def with_plain_axes(self, count: int) -> "Window":
        """With more axes at its end, which it leaves as they are."""
        ones, padding = (1,) * count, self.padding + ((0, 0),) * count
        return Window(self.sizes + ones, self.strides + ones, self.dilations + ones, padding)

    def unpadded(self) -> "Window":
        return dataclasses.replace(self, padding=((0, 0),) * len(self.sizes))


def per_axis(value: object, axes: int, what: str, minimum: int = 1) -> tuple[int, ...]:
    """One integer stands for the same along every axis."""
    return tuple(as_int(item, what, minimum) for item in _spread(value, axes, what))


def as_sizes(value: object, what: str) -> tuple[int, ...]:
    axes = 1 if isinstance(value, int | np.integer) else len(_items(value, what))
    return per_axis(value, axes, what)


def as_window(
    function: str,
    sizes: tuple[int, ...],
    stride: object,
    dilation: object,
    padding: object,
    transposed: bool = False,
    output_padding: object = 0,
) -> Window:
    axes = len(sizes)
    strides = per_axis(stride, axes, f"{function}: stride")
    dilations = per_axis(dilation, axes, f"{function}: dilation")
    extras = per_axis(output_padding, axes, f"{function}: output_padding", 0)
    if any(extras) and not transposed:
        raise InvalidValueError(f"{function}: output_padding needs transposed=True.")
    what = f"{function}: padding"
    pairs = []
    for i, one in enumerate(_spread(padding, axes, what)):
        if isinstance(one, str):
            before, after = _named(one, what, sizes[i], strides[i], dilations[i], transposed)
        elif isinstance(one, int | np.integer):
            before = after = as_int(one, what)
        else:
            ends = as_list(one, what, "a name, an integer or a pair for each axis")
            if len(ends) != 2:
                raise InvalidValueError(f"{what} has {ends} for one axis. Give (before, after).")
            before, after = (as_int(end, what) for end in ends)
        pairs.append((before, after - extras[i]))
    return Window(sizes, strides, dilations, tuple(pairs))


def as_padding_mode(function: str, mode: object, transposed: bool) -> str:
    name = as_text(mode, f"{function}: padding_mode")
    if name not in ("zeros", "reflect", "edge"):
        raise InvalidValueError(
            f'{function}: there is no padding_mode "{name}". Use "zeros", "reflect" or "edge".'
        )
    if transposed and name != "zeros":
        raise InvalidValueError(
            f"{function}: the padding of a transposed convolution crops its result, so it has no "
            "padding_mode."
        )
    return name


def extended(function: str, x: Variable, window: Window, mode: str, level: int | None) -> Variable:
    """`x` with the window's padding around it, made of its own elements."""
    pairs = list(window.padding)
    if not all(0 <= end <= _MAX_PADDING for pair in pairs for end in pair):
        raise InvalidValueError(
            f'{function}: the padding is {pairs}, but with "{mode}" each must be from 0 to '
            f"{_MAX_PADDING}."
        )
    if level is not None:
        before, after = pairs.pop(0)
        if before or after:
            x = emit("sequence_extend", x, before=before, after=after, mode=mode, level=level)
    for axis, (before, after) in enumerate(pairs, len(x.shape) - 1 - len(pairs)):
        # A shape that does not fit is left for the operator to report.
        if (before or after) and axis >= 0 and x.shape[axis] > 0:
            last = x.shape[axis] - 1
            places = np.arange(-before, last + 1 + after)
            if mode == "reflect" and last > 0:
                places = last - abs(abs(places) % (2 * last) - last)
            x = take(x, places.clip(0, last), axis)
    return x


def _named(
    name: str, what: str, size: int, stride: int, dilation: int, transposed: bool
) -> tuple[int, int]:
    if as_text(name, what) not in ("valid", "same", "causal"):
        raise InvalidValueError(
            f'{what} is "{name}", but there is no such padding. Use "same", "causal", "valid" or '
            "numbers."
        )
    if name == "valid":
        return 0, 0
    total = (size - 1) * dilation
    if transposed:
        total -= stride - 1
        before = 0 if name == "causal" else max(total, 0) // 2
    else:
        before = total if name == "causal" else size // 2 * dilation
    return before, total - before


def _items(value: object, what: str) -> list[object]:
    return as_list(value, what, "one value, or a list with one for each axis of the window")


def _spread(value: object, axes: int, what: str) -> list[object]:
    items = [value] * axes if isinstance(value, str | int | np.integer) else _items(value, what)
    if len(items) != axes:
        hint = " For one axis, write [(before, after)]." if what.endswith(": padding") else ""
        raise InvalidValueError(
            f"{what} has {len(items)} entries, but the window has {axes} axes.{hint}"
        )
    return items
