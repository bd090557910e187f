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

__all__ = [
    "ConditionalBlock",
    "DynamicRNN",
    "Switch",
    "While",
    "array_length",
    "array_read",
    "array_to_lod_tensor",
    "array_write",
    "create_array",
    "increment",
    "is_empty",
    "lod_rank_table",
    "lod_tensor_to_array",
    "max_sequence_len",
    "reorder_lod_tensor_by_rank",
    "shrink_memory",
]
__getattr__ = refuser(__name__)
