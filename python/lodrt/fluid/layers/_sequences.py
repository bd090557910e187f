"""Layers that follow the LoD."""

from collections.abc import Sequence

from lodrt._arguments import as_int, as_text
from lodrt._errors import InvalidValueError
from lodrt.fluid._types import DType, element_type
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._layer import Layer, apply, ints
from lodrt.fluid.param_attr import Attr


def sequence_conv(
    input: Variable,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool = True,
    padding_start: int | None = None,
    bias_attr: Attr = None,
    param_attr: Attr = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """A convolution along each sequence, whose window starts `padding_start` rows from each."""
    layer = Layer("sequence_conv", name)
    shape = [filter_size * layer.check(input).shape[-1], num_filters]
    features = layer.op(
        "sequence_conv",
        {"X": input, "Filter": layer.parameter(param_attr, shape, input.dtype)},
        contextLength=int(filter_size),
        contextStart=int(-(filter_size // 2) if padding_start is None else padding_start),
        contextStride=int(filter_stride),
    )
    return layer.activate(layer.add_bias(features, bias_attr), act)


def sequence_pool(
    input: Variable, pool_type: str, is_test: bool = False, pad_value: float = 0.0
) -> Variable:
    """Each innermost sequence's "sum", "average", "sqrt", "max", "first" or "last".

    An empty sequence gives `pad_value`.
    """
    return Layer("sequence_pool").ops(
        "sequence_pool",
        {"X": input},
        ["Out", "MaxIndex"],
        pooltype=as_text(pool_type, "sequence_pool: pool_type").upper(),
        is_test=bool(is_test),
        pad_value=float(pad_value),
    )[0]


def sequence_first_step(input: Variable) -> Variable:
    """The first row of each sequence."""
    return sequence_pool(input, "first")


def sequence_last_step(input: Variable) -> Variable:
    """The last row of each sequence."""
    return sequence_pool(input, "last")


def sequence_softmax(input: Variable, use_cudnn: bool = False, name: str | None = None) -> Variable:
    """The softmax within each sequence of single numbers."""
    return apply("sequence_softmax", input, name)


def sequence_expand(
    x: Variable, y: Variable, ref_level: int = -1, name: str | None = None
) -> Variable:
    """Repeats each row or sequence of `x` by the matching length in that level of `y`."""
    layer = Layer("sequence_expand", name)
    return layer.op("sequence_expand", {"X": x, "Y": y}, ref_level=int(ref_level))


def sequence_expand_as(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """Repeats each row of `x` along the matching sequence of `y`, whose LoD it takes."""
    return Layer("sequence_expand_as", name).op("sequence_expand_as", {"X": x, "Y": y})


def sequence_reverse(x: Variable, name: str | None = None) -> Variable:
    """Each sequence backwards."""
    return Layer("sequence_reverse", name).ops("sequence_reverse", {"X": x}, ["Y"])[0]


def sequence_concat(input: Sequence[Variable], name: str | None = None) -> Variable:
    """Joins the matching sequences of the inputs."""
    return apply("sequence_concat", input, name)


def sequence_pad(
    x: Variable, pad_value: Variable, maxlen: int | None = None, name: str | None = None
) -> tuple[Variable, Variable]:
    """The sequences padded to `maxlen`, or to the longest, and their lengths."""
    length = -1 if maxlen is None else as_int(maxlen, "sequence_pad: maxlen")
    padded, lengths = Layer("sequence_pad", name).ops(
        "sequence_pad", {"X": x, "PadValue": pad_value}, ["Out", "Length"], padded_length=length
    )
    return padded, lengths


def sequence_unpad(x: Variable, length: Variable, name: str | None = None) -> Variable:
    """The first `length` steps of each entry of a padded batch, as sequences."""
    return Layer("sequence_unpad", name).op("sequence_unpad", {"X": x, "Length": length})


def sequence_mask(
    x: Variable, maxlen: int | None = None, dtype: DType = "int64", name: str | None = None
) -> Variable:
    """For each length in `x`, so many ones, and then zeros up to `maxlen` or the longest."""
    length = -1 if maxlen is None else as_int(maxlen, "sequence_mask: maxlen")
    attrs = {"maxlen": length, "out_dtype": int(element_type(dtype))}
    return Layer("sequence_mask", name).ops("sequence_mask", {"X": x}, ["Y"], **attrs)[0]


def lod_reset(
    x: Variable, y: Variable | None = None, target_lod: Sequence[int] | None = None
) -> Variable:
    """`x` with the LoD of `y`, or with the offsets that `y` or `target_lod` holds."""
    if y is None and target_lod is None:
        raise InvalidValueError("lod_reset: give y or target_lod.")
    offsets = ints(target_lod or [], "lod_reset: target_lod")
    return Layer("lod_reset").op("lod_reset", {"X": x, "Y": y}, target_lod=offsets)


def sequence_slice(
    input: Variable, offset: Variable, length: Variable, name: str | None = None
) -> Variable:
    """Of each sequence, its own `length` rows from its own `offset` on."""
    inputs = {"X": input, "Offset": offset, "Length": length}
    return Layer("sequence_slice", name).op("sequence_slice", inputs)


def sequence_reshape(input: Variable, new_dim: int) -> Variable:
    """The elements of each sequence, in rows of `new_dim`."""
    width = as_int(new_dim, "sequence_reshape: new_dim")
    return apply("sequence_reshape", input, None, new_dim=width)
