"""Inputs, parameters, and what turns ids into vectors."""

from collections.abc import Sequence

from lodrt._arguments import as_int, as_list
from lodrt.fluid._program import declare_persistable, default_main_program
from lodrt.fluid._types import DType, VarType
from lodrt.fluid._variable import Variable
from lodrt.fluid.initializer import Constant, Initializer
from lodrt.fluid.layers._layer import Layer, apply, ints
from lodrt.fluid.layers._tensors import fill_constant
from lodrt.fluid.param_attr import Attr, ParamAttr


def data(
    name: str,
    shape: Sequence[int | None],
    append_batch_size: bool = True,
    dtype: DType = "float32",
    lod_level: int = 0,
    type: VarType = VarType.LOD_TENSOR,
    stop_gradient: bool = True,
) -> Variable:
    """Declares an input. It puts -1 in front of `shape`, unless that has a -1 or None already."""
    sizes = as_list(shape, "data: shape", "a list of sizes")
    dims = [-1 if size is None else max(as_int(size, "data: a size"), -1) for size in sizes]
    if append_batch_size and -1 not in dims:
        dims.insert(0, -1)
    block = default_main_program().global_block()
    variable = block.create_var(name, dims, dtype, as_int(lod_level, "data: lod_level", 0), type)
    variable._is_input, variable.stop_gradient = True, bool(stop_gradient)
    return variable


def data_as_given(
    name: str, shape: Sequence[int | None], dtype: DType = "float32", lod_level: int = 0
) -> Variable:
    """Declares an input of just this `shape`, which its feeds must have."""
    variable = data(name, shape, False, dtype, lod_level)
    variable._checks_feed = True
    return variable


def create_tensor(dtype: DType, name: str | None = None, persistable: bool = False) -> Variable:
    """Declares a variable for `assign` or the like to write."""
    layer = Layer("create_tensor", name)
    block = layer.program.current_block()
    return block.create_var(layer.name, dtype=dtype, persistable=bool(persistable))


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DType,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    """A variable that is filled with `value`: in each run or, if `persistable`, at the startup."""
    layer = Layer("global_var", name)
    block, dims = layer.program.global_block(), ints(shape, "create_global_var: shape")
    variable = block.create_var(name or layer.name, dims, dtype, persistable=bool(persistable))
    variable.stop_gradient = True
    if persistable:
        return declare_persistable(variable, Constant(value))
    with layer.program._adding_to(block):
        return fill_constant(dims, dtype, value, out=variable)


def create_parameter(
    shape: Sequence[int],
    dtype: DType,
    name: str | None = None,
    attr: Attr = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Variable:
    """Declares a parameter that belongs to no layer."""
    attr = ParamAttr(name) if attr is None else attr
    layer = Layer("create_parameter", name)
    return layer.parameter(attr, shape, dtype, is_bias, default_initializer)


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Attr = None,
    dtype: DType = "float32",
) -> Variable:
    """Looks ids up in a table of shape `size`. The vector replaces their last axis, of size 1."""
    return _look_up("lookup_table", input, size, padding_idx, param_attr, dtype)


def embedding_v2(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Attr = None,
    dtype: DType = "float32",
) -> Variable:
    """Looks ids up in a table of shape `size`. The vector is a new last axis."""
    return _look_up("lookup_table_v2", input, size, padding_idx, param_attr, dtype)


def _look_up(
    type: str, ids: Variable, size: Sequence[int], padding: int | None, attr: Attr, dtype: DType
) -> Variable:
    layer = Layer("embedding")
    table = layer.parameter(attr, ints(size, "embedding: size"), dtype)
    if padding is not None and as_int(padding, "embedding: padding_idx") < 0:
        padding += table.shape[0]
    padding_idx = -1 if padding is None else int(padding)
    return layer.op(type, {"Ids": ids, "W": table}, padding_idx=padding_idx)


def one_hot(input: Variable, depth: int) -> Variable:
    """Float32 vectors of `depth` elements, in place of the ids' last axis, of size 1."""
    return apply("one_hot", input, None, depth=as_int(depth, "one_hot: depth"))


def one_hot_v2(input: Variable, depth: int) -> Variable:
    """Float32 vectors of `depth` elements, along a new last axis."""
    return apply("one_hot_v2", input, None, depth=as_int(depth, "one_hot: depth"))
