"""Loops, branches and arrays, with the parts of them that `fluid.layers` leaves out."""

from lodrt.fluid._coverage import refuser
from lodrt.fluid.layers._arrays import (
    array_length,
    array_read,
    array_to_lod_tensor,
    array_write,
    create_array,
    increment,
    is_empty,
    lod_rank_table,
    lod_tensor_to_array,
    max_sequence_len,
    reorder_lod_tensor_by_rank,
    shrink_memory,
)
from lodrt.fluid.layers._blocks import ConditionalBlock, Switch, While
from lodrt.fluid.layers._dynamic_rnn import DynamicRNN
from lodrt.fluid.layers._masks import IfElse, merge_lod_tensor, split_lod_tensor
from lodrt.fluid.layers._math import (
    equal,
    greater_equal,
    greater_than,
    less_equal,
    less_than,
    not_equal,
)
from lodrt.fluid.layers._static_rnn import StaticRNN

__all__ = [
    "ConditionalBlock",
    "DynamicRNN",
    "IfElse",
    "StaticRNN",
    "Switch",
    "While",
    "array_length",
    "array_read",
    "array_to_lod_tensor",
    "array_write",
    "create_array",
    "equal",
    "greater_equal",
    "greater_than",
    "increment",
    "is_empty",
    "less_equal",
    "less_than",
    "lod_rank_table",
    "lod_tensor_to_array",
    "max_sequence_len",
    "merge_lod_tensor",
    "not_equal",
    "reorder_lod_tensor_by_rank",
    "shrink_memory",
    "split_lod_tensor",
]
__getattr__ = refuser(__name__)
