"""Pools over sliding windows. The channels are the last axis of a row, and each is pooled alone."""

from typing import Literal

from lodrt._arguments import as_bool, as_int, as_text
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Variable, as_variable, emit, with_shape
from lodrt._operators.convolution.sliding import Padding, PerAxis, Window, as_sizes, as_window


def window_pool(
    x: Variable,
    kind: Literal["max", "mean"],
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Padding = "valid",
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Variable:
    """The maximum or the mean of each window, along the one or two axes before a row's channels.

    `size` has a number for each axis of the window, and `stride` defaults to it. `padding` is as
    for `conv`. It takes no part, unless `count_padding` makes a mean count it as zeros. With
    `ceil_mode`, what the last whole window leaves over gets a shorter one, as in PyTorch.

    >>> with lr.Program() as program:
    ...     y = lr.window_pool(lr.data("x", [3, 1]), "mean", 2, ceil_mode=True)
    >>> lr.Executor().run(program, {"x": [[[1], [2], [6]]]}, [y])[0].tolist()
    [[[1.5], [6.0]]]
    """
    name = "window_pool"
    window = _window(name, size, stride, dilation, padding)
    return _pool(name, as_variable(x, f"{name}: x"), kind, window, ceil_mode, count_padding)


def sequence_window_pool(
    x: Variable,
    kind: Literal["max", "mean"],
    size: PerAxis,
    level: int = -1,
    *,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Padding = "valid",
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Variable:
    """As `window_pool`, but the window's first axis runs along the sequences of `level`.

    Lengths and levels come out as for `sequence_conv`. With one size, rows may have any shape.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_window_pool(lr.data("x", lod_level=1), "max", 2)
    >>> lr.Executor().run(program, {"x": [[1, 5, 3, 2, 9], [4]]}, [y])[0].tolist()
    [[5.0, 3.0], []]
    """
    name = "sequence_window_pool"
    shape = as_variable(x, f"{name}: x").shape
    window = _window(name, size, stride, dilation, padding)
    level = as_int(level, f"{name}: level")
    if len(window.sizes) == 1 and len(shape) in (2, 3):  # It slides along the others one by one.
        window = window.with_plain_axes(len(shape) - 1)
    if len(window.sizes) > 1 or len(shape) == 1:
        return _pool(name, x, kind, window, ceil_mode, count_padding, level=level)
    y = _pool(name, with_shape(x, [-1]), kind, window, ceil_mode, count_padding, level=level)
    return with_shape(y, shape)


def _window(name: str, size: object, stride: object, dilation: object, padding: object) -> Window:
    sizes = as_sizes(size, f"{name}: size")
    return as_window(name, sizes, sizes if stride is None else stride, dilation, padding)


def _pool(
    name: str,
    x: Variable,
    kind: object,
    window: Window,
    ceil_mode: object,
    count_padding: object,
    **level: int,
) -> Variable:
    if as_text(kind, f"{name}: kind") not in ("max", "mean"):
        raise InvalidValueError(f'{name}: there is no kind "{kind}". Use "max" or "mean".')
    counts = as_bool(count_padding, f"{name}: count_padding") and kind == "mean"
    return emit(
        name,
        x,
        kind="mean_with_padding" if counts else str(kind),
        ceil_mode=int(as_bool(ceil_mode, f"{name}: ceil_mode")),
        **window.attributes(),
        **level,
    )
