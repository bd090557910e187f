"""Constants, copies, and layers that only move elements."""

import builtins
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lodrt._arguments import as_count, as_float, as_int
from lodrt._data.arrays import Array
from lodrt._errors import InvalidValueError
from lodrt.fluid._coverage import NotCoveredError, not_covered
from lodrt.fluid._errors import MismatchError, widening
from lodrt.fluid._types import DType, element_type, is_float
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._layer import Layer, apply, apply_shaping, ints

# Numbers, a Variable of them such as `shape(x)`, or a list of numbers and Variables of one.
Sizes: TypeAlias = Sequence[int | Variable] | Variable


def _sizes(sizes: Sizes, what: str, slot: str, list_slot: str) -> tuple[dict[str, Any], list[int]]:
    """The inputs of an operator that may take its shape from tensors, and its attribute."""
    if isinstance(sizes, Variable):
        return {slot: sizes}, []
    if not isinstance(sizes, list | tuple) or not any(isinstance(n, Variable) for n in sizes):
        return {}, ints(sizes, what)
    tensors = [n if isinstance(n, Variable) else fill_constant([1], "int32", n) for n in sizes]
    return {list_slot: tensors}, ints([-1 if isinstance(n, Variable) else n for n in sizes], what)


def _value(dtype: DType, value: float) -> dict[str, int | float | str]:
    # The attribute "value" is a float32, so the exact number goes as text.
    exact = float(value) if is_float(dtype) else int(value)
    return {"dtype": int(element_type(dtype)), "value": float(value), "str_value": str(exact)}


def fill_constant(
    shape: Sizes,
    dtype: DType,
    value: float,
    force_cpu: bool = False,
    out: Variable | None = None,
) -> Variable:
    """A constant, written to `out` if that is given."""
    inputs, dims = _sizes(shape, "fill_constant: shape", "ShapeTensor", "ShapeTensorList")
    return Layer("fill_constant").op(
        "fill_constant", inputs, out, shape=dims, **_value(dtype, value)
    )


def fill_constant_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: DType,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Variable:
    """A constant with one size taken from `input`: of one with a LoD, the count of sequences."""
    type = "fill_constant_batch_size_like"
    axes = {"input_dim_idx": int(input_dim_idx), "output_dim_idx": int(output_dim_idx)}
    dims = ints(shape, f"{type}: shape")
    return Layer(type).op(type, {"Input": input}, None, shape=dims, **axes, **_value(dtype, value))


def zeros(shape: Sizes, dtype: DType, force_cpu: bool = False) -> Variable:
    """A constant of zeros."""
    return fill_constant(shape, dtype, 0)


def ones(shape: Sizes, dtype: DType, force_cpu: bool = False) -> Variable:
    """A constant of ones."""
    return fill_constant(shape, dtype, 1)


def zeros_like(x: Variable, out: Variable | None = None) -> Variable:
    """Zeros with the shape and LoD of `x`."""
    return Layer("zeros_like").op("fill_zeros_like", {"X": x}, out)


def ones_like(x: Variable, out: Variable | None = None) -> Variable:
    """Ones with the shape and LoD of `x`."""
    return Layer("ones_like").op("fill_any_like", {"X": x}, out, value=1.0)


def shape(input: Variable) -> Variable:
    """The dims of `input` in the run, as int32. `reshape` and `fill_constant` take them."""
    return Layer("shape").op("shape", {"Input": input})


def range(
    start: float | Variable, end: float | Variable, step: float | Variable, dtype: DType
) -> Variable:
    """The numbers from `start` up to `end`, which is left out, `step` apart."""
    inputs = {}
    for slot, x in {"Start": start, "End": end, "Step": step}.items():
        if isinstance(x, Variable):
            inputs[slot] = cast(x, dtype)
        else:
            inputs[slot] = fill_constant([1], dtype, as_float(x, f"range: {slot.lower()}"))
    return Layer("range").op("range", inputs)


def assign(input: Variable | Array, output: Variable | None = None) -> Variable:
    """A copy of a variable or of a NumPy array, written to `output` if that is given."""
    if not isinstance(input, np.ndarray):
        return Layer("assign").op("assign", {"X": input}, output)
    keys = {"float32": "fp32_values", "int32": "int32_values", "int64": "int64_values"}
    if input.dtype.name not in keys:
        raise NotCoveredError(not_covered(f"assign from an array of {input.dtype}"))
    attrs = {keys[input.dtype.name]: input.ravel().tolist(), "shape": list(input.shape)}
    dtype = int(element_type(input.dtype))
    return Layer("assign").op("assign_value", {}, output, dtype=dtype, **attrs)


def cast(x: Variable, dtype: DType) -> Variable:
    """`x` as another dtype."""
    layer = Layer("cast")
    dtypes = {"in_dtype": int(layer.check(x).dtype), "out_dtype": int(element_type(dtype))}
    return layer.op("cast", {"X": x}, None, **dtypes)


def concat(input: Sequence[Variable], axis: int = 0, name: str | None = None) -> Variable:
    """Joins variables along `axis`."""
    return apply("concat", input, name, axis=as_int(axis, "concat: axis"))


def split(
    input: Variable, num_or_sections: int | Sequence[int], dim: int = -1, name: str | None = None
) -> list[Variable]:
    """Cuts the axis `dim` into so many equal parts, or into these sizes, of which one may be -1."""
    layer = Layer("split", name)
    if isinstance(num_or_sections, Sequence):
        num, sections = 0, ints(num_or_sections, "split: num_or_sections")
    else:
        num, sections = as_count(num_or_sections, "split: num_or_sections", "outputs"), []
    axis = as_int(dim, "split: dim")
    axis += len(layer.check(input).shape) if axis < 0 else 0
    parts = [layer.temporary() for _ in builtins.range(num or len(sections))]
    with widening(InvalidValueError, MismatchError):
        layer.append("split", {"X": input}, {"Out": parts}, axis=axis, num=num, sections=sections)
    return parts


def stack(x: Sequence[Variable], axis: int = 0) -> Variable:
    """Joins variables along a new axis."""
    return Layer("stack").ops("stack", {"X": x}, ["Y"], axis=as_int(axis, "stack: axis"))[0]


def reshape(
    x: Variable,
    shape: Sizes,
    actual_shape: None = None,
    act: str | None = None,
    inplace: bool = False,
    name: str | None = None,
) -> Variable:
    """`x` in another shape, where 0 copies a size and one -1 is worked out."""
    if actual_shape is not None:
        raise NotCoveredError(not_covered("reshape with actual_shape"))
    layer = Layer("reshape2", name)
    inputs, dims = _sizes(shape, "reshape: shape", "Shape", "ShapeTensor")
    with widening(InvalidValueError, MismatchError):
        y, _ = layer.ops("reshape2", {"X": x, **inputs}, ["Out", "XShape"], shape=dims)
    return layer.activate(y, act)


def flatten(x: Variable, axis: int = 1, name: str | None = None) -> Variable:
    """A matrix whose rows are made of the axes before `axis`."""
    return apply_shaping("flatten2", x, name, axis=as_int(axis, "flatten: axis"))


def squeeze(input: Variable, axes: Sequence[int], name: str | None = None) -> Variable:
    """Drops these axes of size 1."""
    return apply_shaping("squeeze2", input, name, axes=ints(axes, "squeeze: axes"))


def unsqueeze(input: Variable, axes: int | Sequence[int], name: str | None = None) -> Variable:
    """Inserts axes of size 1, one after the other."""
    return apply_shaping("unsqueeze2", input, name, axes=ints(axes, "unsqueeze: axes"))


def transpose(x: Variable, perm: Sequence[int], name: str | None = None) -> Variable:
    """`x` with its axes in the order `perm`."""
    return apply_shaping("transpose2", x, name, axis=ints(perm, "transpose: perm"))


def slice(
    input: Variable, axes: Sequence[int], starts: Sequence[int], ends: Sequence[int]
) -> Variable:
    """The part from each start to each end, along these axes."""
    lists = {"axes": axes, "starts": starts, "ends": ends}
    attrs = {key: ints(values, f"slice: {key}") for key, values in lists.items()}
    return Layer("slice").op("slice", {"Input": input}, None, **attrs)


def expand(x: Variable, expand_times: Sequence[int], name: str | None = None) -> Variable:
    """Tiles `x` so many times along each axis."""
    return apply("expand", x, name, expand_times=ints(expand_times, "expand: expand_times"))


def gather(input: Variable, index: Variable, overwrite: bool = True) -> Variable:
    """The rows of `input` at `index`."""
    return Layer("gather").op("gather", {"X": input, "Index": index})
