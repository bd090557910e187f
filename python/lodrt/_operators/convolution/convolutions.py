"""Convolutions within a row and along sequences. The channels are the last axis of a row."""

from lodrt._arguments import as_bool, as_int
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import (
    Operand,
    Variable,
    as_operands,
    as_variable,
    broadcast_to,
    emit,
)
from lodrt._operators.convolution.sliding import (
    Padding,
    PaddingMode,
    PerAxis,
    Window,
    as_padding_mode,
    as_window,
    extended,
)


def conv(
    x: Variable,
    weight: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = "valid",
    padding_mode: PaddingMode = "zeros",
    groups: int = 1,
    transposed: bool = False,
    output_padding: PerAxis = 0,
) -> Variable:
    """A convolution within each row, along the one or two axes before its channels.

    `weight` has the shape `(*window, channels // groups, outputs)`, also if `transposed`. With as
    many groups as channels, the convolution is depthwise.

    `padding` is one value for all axes of the window, or a list with one for each. A value is a
    number for both ends, a pair `(before, after)`, or a name. "valid" adds nothing. "same" centres
    the window, and "causal" ends it at its own position. Both give `ceil(length / stride)` outputs
    or, if transposed, `length * stride`. Numbers mean what they do in PyTorch, as does
    `output_padding`. `padding_mode` fills the padding with "zeros", the mirror image ("reflect") or
    the nearest element ("edge").

    >>> with lr.Program() as program:
    ...     y = lr.conv(lr.data("x", [4, 1]), np.ones((2, 1, 1)), padding=[(0, 1)])
    >>> lr.Executor().run(program, {"x": [[[1], [2], [3], [4]]]}, [y])[0].tolist()
    [[[3.0], [5.0], [7.0], [4.0]]]
    """
    x, weight, bias = _operands("conv", x, weight, bias)
    transposed = as_bool(transposed, "conv: transposed")
    sizes = weight.shape[:-2]
    window = as_window("conv", sizes, stride, dilation, padding, transposed, output_padding)
    return convolve("conv", x, weight, bias, window, padding_mode, groups, transposed, None)


def sequence_conv(
    x: Variable,
    weight: Operand,
    bias: Operand | None = None,
    level: int = -1,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = "valid",
    padding_mode: PaddingMode = "zeros",
    groups: int = 1,
    transposed: bool = False,
    output_padding: PerAxis = 0,
) -> Variable:
    """As `conv`, but the window's first axis runs along the rows under each sequence of `level`.

    Its other axes, up to two, are those of the row before its channels. No sequence sees another.
    One that is empty, or shorter than the window with its padding, gives an empty one. If lengths
    can change, the result has no levels finer than `level`.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_conv(lr.data("x", [1], lod_level=1), np.ones((2, 1, 1)), stride=2)
    >>> feed = {"x": [[[1], [2], [3], [4], [5]], [[6]]]}
    >>> lr.Executor().run(program, feed, [y])[0].tolist()
    [[[3.0], [7.0]], []]
    """
    name = "sequence_conv"
    x, weight, bias = _operands(name, x, weight, bias)
    transposed = as_bool(transposed, f"{name}: transposed")
    sizes = weight.shape[:-2]
    window = as_window(name, sizes, stride, dilation, padding, transposed, output_padding)
    level = as_int(level, f"{name}: level")
    return convolve(name, x, weight, bias, window, padding_mode, groups, transposed, level)


def convolve(
    function: str,
    x: Variable,
    weight: Variable,
    bias: Variable | None,
    window: Window,
    padding_mode: object,
    groups: object,
    transposed: bool,
    level: int | None,
) -> Variable:
    """Along the sequences of `level`, or within rows if that is None."""
    mode = as_padding_mode(function, padding_mode, transposed)
    if bias is None:
        bias = broadcast_to(as_operands(function, (weight, 0))[1], weight.shape[-1:])
    if level is not None and -x._type.depth <= level < 0:
        level += x._type.depth  # Padding drops the finer levels.
    padded = x if mode == "zeros" else extended(function, x, window, mode, level)
    y = emit(
        "conv" if level is None else "sequence_conv",
        padded,
        weight,
        bias,
        groups=as_int(groups, f"{function}: groups", 1),
        transposed=int(transposed),
        **(window if mode == "zeros" else window.unpadded()).attributes(),
        **({} if level is None else {"level": level}),
    )
    if window.keeps_lengths() and y._type.depth != x._type.depth:
        return emit("lod_reset", y, x, across_samples=0)
    return y


def _operands(
    function: str, x: Variable, weight: Operand, bias: Operand | None
) -> tuple[Variable, Variable, Variable | None]:
    given = [as_variable(x, f"{function}: x"), weight] + ([] if bias is None else [bias])
    x, filters, *biases = as_operands(function, given)
    if len(filters.shape) < 3:
        raise InvalidValueError(
            f"{function}: the weight has the shape {filters.shape}, but needs the axes of the "
            "window, then one for the channels of a group, and then one for the outputs."
        )
    return x, filters, biases[0] if biases else None
