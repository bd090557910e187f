"""Convolutions, pools and the batch norm: what OCR and speech models put before their RNNs."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from lodrt._arguments import as_instance, as_int
from lodrt._errors import InvalidValueError
from lodrt.fluid._coverage import NotCoveredError, not_covered
from lodrt.fluid._variable import Variable
from lodrt.fluid.initializer import Constant, Normal
from lodrt.fluid.layers._layer import Layer, ints
from lodrt.fluid.param_attr import Attr, ParamAttr

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = PerAxis | Sequence[Sequence[int]] | str


def conv2d(
    input: Variable,
    num_filters: int,
    filter_size: PerAxis,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int | None = None,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """A convolution of images.

    `padding` is one, two or four numbers, a pair for each of the four dims, "SAME" or "VALID".
    """
    axis = _channel_axis("conv2d", input, data_format, rank=4)
    channels = input.shape[axis]
    count = 1 if groups is None else as_int(groups, "conv2d: groups", 1)
    if channels % count:
        raise InvalidValueError(f"conv2d: {channels} channels cannot make {count} equal groups.")
    # Paddle names the layer, and so its weights, after the kernel that it chooses.
    depthwise = channels == groups and num_filters % channels == 0 and not use_cudnn
    layer = Layer("depthwise_conv2d" if depthwise else "conv2d", name)
    window = _pair(filter_size, "conv2d: filter_size")
    start = Normal(0, math.sqrt(2 / max(math.prod(window) * channels, 1)))
    shape = [num_filters, channels // count, *window]
    (y,) = layer.ops(
        layer.key,
        {"Input": input, "Filter": layer.parameter(param_attr, shape, input.dtype, default=start)},
        ["Output"],
        strides=_pair(stride, "conv2d: stride"),
        dilations=_pair(dilation, "conv2d: dilation"),
        groups=count,
        data_format=data_format,
        **_padding(padding, axis, "conv2d: padding"),
    )
    return layer.activate(layer.add_bias(y, bias_attr, axis, axis + 1), act)


def pool2d(
    input: Variable,
    pool_size: PerAxis = -1,
    pool_type: str = "max",
    pool_stride: PerAxis = 1,
    pool_padding: Padding = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    """The "max" or the "avg" of each window. An `exclusive` average leaves the padding out."""
    axis = _channel_axis("pool2d", input, data_format, rank=4)
    return Layer("pool2d", name).op(
        "pool2d",
        {"X": input},
        pooling_type=pool_type,
        ksize=_pair(pool_size, "pool2d: pool_size"),
        strides=_pair(pool_stride, "pool2d: pool_stride"),
        global_pooling=bool(global_pooling),
        ceil_mode=bool(ceil_mode),
        exclusive=bool(exclusive),
        data_format=data_format,
        **_padding(pool_padding, axis, "pool2d: pool_padding"),
    )


def batch_norm(
    input: Variable,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Variable:
    """Normalizes each channel by the batch's statistics or, in a test, by their moving means."""
    axis = _channel_axis("batch_norm", input, data_layout)
    layer, like = Layer("batch_norm", name), ([input.shape[axis]], input.dtype)
    scale = layer.parameter(param_attr, *like, default=Constant(1))
    bias = layer.parameter(bias_attr, *like, is_bias=True)
    mean, variance = (
        layer.parameter(ParamAttr(own_name, Constant(start), trainable=False), *like)
        for own_name, start in ((moving_mean_name, 0), (moving_variance_name, 1))
    )
    outputs = {slot: layer.temporary() for slot in ("SavedMean", "SavedVariance", "Y")}
    layer.append(
        "batch_norm",
        {"X": input, "Scale": scale, "Bias": bias, "Mean": mean, "Variance": variance},
        {**outputs, "MeanOut": mean, "VarianceOut": variance},
        momentum=float(momentum),
        epsilon=float(epsilon),
        is_test=bool(is_test),
        use_global_stats=bool(use_global_stats),
        data_layout=data_layout,
    )
    return layer.activate(outputs["Y"], act)


def im2sequence(
    input: Variable,
    filter_size: PerAxis = 1,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    input_image_size: None = None,
    out_stride: PerAxis = 1,
    name: str | None = None,
) -> Variable:
    """Each image as the sequence of its patches. Four paddings are top, left, bottom and right."""
    if input_image_size is not None:
        raise NotCoveredError(not_covered("im2sequence with input_image_size"))
    ends = _pair(padding, "im2sequence: padding")
    return Layer("im2sequence", name).op(
        "im2sequence",
        {"X": input},
        kernels=_pair(filter_size, "im2sequence: filter_size"),
        strides=_pair(stride, "im2sequence: stride"),
        paddings=ends * 2 if len(ends) == 2 else ends,
    )


def row_conv(
    input: Variable, future_context_size: int, param_attr: Attr = None, act: str | None = None
) -> Variable:
    """Each channel as a weighted sum of itself over this step and so many later ones."""
    layer = Layer("row_conv")
    steps = as_int(future_context_size, "row_conv: future_context_size", 0) + 1
    weight = layer.parameter(param_attr, [steps, layer.check(input).shape[-1]], input.dtype)
    return layer.activate(layer.op("row_conv", {"X": input, "Filter": weight}), act)


def _channel_axis(function: str, x: Variable, layout: str, rank: int | None = None) -> int:
    as_instance(x, Variable, f"{function}: the input")
    if layout not in ("NCHW", "NHWC"):
        raise InvalidValueError(f'{function}: the layout is {layout!r}. Use "NCHW" or "NHWC".')
    if len(x.shape) < 2 or rank not in (None, len(x.shape)):
        raise InvalidValueError(f"{function}: {x!r} needs {rank or 'at least 2'} dims.")
    return 1 if layout == "NCHW" else len(x.shape) - 1


def _pair(value: PerAxis, what: str) -> list[int]:
    numbers = ints(value, what)
    return numbers * 2 if len(numbers) == 1 else numbers


def _padding(padding: Any, channel_axis: int, what: str) -> dict[str, Any]:
    if isinstance(padding, list | tuple) and any(isinstance(n, list | tuple) for n in padding):
        pairs = dict(enumerate(ints(pair, what) for pair in padding))
        unpadded = [pairs.pop(axis, None) for axis in (0, channel_axis)]
        if unpadded != [[0, 0]] * 2 or [len(pair) for pair in pairs.values()] != [2, 2]:
            raise InvalidValueError(
                f"{what} is {padding}. Give four pairs, with [0, 0] for the batch and the channels."
            )
        padding = [end for pair in pairs.values() for end in pair]
    if not isinstance(padding, str):
        return {"padding_algorithm": "EXPLICIT", "paddings": _pair(padding, what)}
    if padding.upper() not in ("SAME", "VALID"):
        raise InvalidValueError(f'{what} is "{padding}". Use "SAME", "VALID" or numbers.')
    return {"padding_algorithm": padding.upper(), "paddings": [0, 0]}
