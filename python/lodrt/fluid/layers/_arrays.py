"""Tensor arrays, counters, and the rank-table layers that `DynamicRNN` is made of."""

from lodrt.fluid._types import DType, VarType
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._layer import Layer

_ARRAY, _TABLE = VarType.LOD_TENSOR_ARRAY, VarType.LOD_RANK_TABLE


def create_array(dtype: DType) -> Variable:
    """An empty array of tensors."""
    return Layer("array").temporary(_ARRAY, dtype)


def array_write(x: Variable, i: Variable, array: Variable | None = None) -> Variable:
    """Sets element `i` of `array`, or of a new one, and gives the array."""
    layer = Layer("array_write")
    array = layer.temporary(_ARRAY) if array is None else layer.check_kind(array, _ARRAY)
    return layer.op("write_to_array", {"X": x, "I": i}, array)


def array_read(array: Variable, i: Variable) -> Variable:
    """Element `i` of `array`."""
    layer = Layer("array_read")
    return layer.op("read_from_array", {"X": layer.check_kind(array, _ARRAY), "I": i})


def array_length(array: Variable) -> Variable:
    """The number of elements of `array`."""
    layer = Layer("lod_array_length")
    return layer.op("lod_array_length", {"X": layer.check_kind(array, _ARRAY)})


def increment(x: Variable, value: float = 1.0, in_place: bool = True) -> Variable:
    """Adds `value` to a variable of one element."""
    return Layer("increment").op("increment", {"X": x}, x if in_place else None, step=float(value))


def is_empty(x: Variable, cond: Variable | None = None) -> Variable:
    """Whether `x` has no elements, written to `cond` if that is given."""
    return Layer("is_empty").op("is_empty", {"X": x}, cond)


def lod_rank_table(x: Variable, level: int = 0) -> Variable:
    """The sequences of that level, longest first."""
    layer = Layer("lod_rank_table")
    table = layer.temporary(_TABLE)
    return layer.op("lod_rank_table", {"X": x}, table, level=int(level))


def max_sequence_len(rank_table: Variable) -> Variable:
    """The length of the table's longest sequence."""
    return Layer("max_sequence_len").op("max_sequence_len", {"RankTable": rank_table})


def lod_tensor_to_array(x: Variable, table: Variable) -> Variable:
    """An array with an element for each step, which holds the sequences that are that long."""
    layer = Layer("lod_tensor_to_array")
    array = layer.temporary(_ARRAY)
    return layer.op("lod_tensor_to_array", {"X": x, "RankTable": table}, array)


def array_to_lod_tensor(x: Variable, table: Variable) -> Variable:
    """The inverse of `lod_tensor_to_array`."""
    layer = Layer("array_to_lod_tensor")
    return layer.op(layer.key, {"X": layer.check_kind(x, _ARRAY), "RankTable": table})


def shrink_memory(x: Variable, i: Variable, table: Variable) -> Variable:
    """The first entries of `x`: one for each sequence that has a step `i`."""
    return Layer("shrink_memory").op("shrink_rnn_memory", {"X": x, "I": i, "RankTable": table})


def reorder_lod_tensor_by_rank(x: Variable, rank_table: Variable) -> Variable:
    """The rows or outermost sequences of `x`, in the table's order."""
    layer = Layer("reorder_lod_tensor_by_rank")
    return layer.op(layer.key, {"X": x, "RankTable": layer.check_kind(rank_table, _TABLE)})
