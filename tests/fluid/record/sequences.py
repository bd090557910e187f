"""The sequence operators."""

import numpy as np
from case import WITH_EMPTY, case, the_lengths
from paddle.fluid import layers
from raw import operator

POOLS = ("sum", "average", "sqrt", "max", "first", "last")


@case(WITH_EMPTY)
def sequence_pool(inputs):
    x = inputs.sequence("x", [2])
    return {
        **{kind: layers.sequence_pool(x, kind) for kind in POOLS},
        **{kind + "_padded": layers.sequence_pool(x, kind, pad_value=7.0) for kind in POOLS},
        "first_step": layers.sequence_first_step(x),
        "last_step": layers.sequence_last_step(x),
        "matrices": layers.sequence_pool(inputs.sequence("matrices", [2, 2]), "max"),
    }


@case(WITH_EMPTY)
def sequence_pool_nested(inputs):
    x = inputs.nested("x", [2])
    results = {kind: layers.sequence_pool(x, kind, pad_value=-1.0) for kind in POOLS}
    return {**results, "twice": layers.sequence_pool(results["sum"], "max")}


@case(WITH_EMPTY)
def sequence_softmax(inputs):
    return {
        "column": layers.sequence_softmax(inputs.sequence("column", [1])),
        "flat": layers.sequence_softmax(inputs.sequence("flat", [])),
        "nested": layers.sequence_softmax(inputs.nested("nested", [1])),
    }


@case(WITH_EMPTY)
def sequence_expand(inputs):
    row, y, nested = inputs.row("row", [2]), inputs.sequence("y", [2]), inputs.nested("nested", [1])
    rows = layers.sequence_expand(row, y)
    return {
        "rows": rows,
        "rows_take_the_lod_of_a_sum": layers.sequence_pool(y + rows, "sum"),
        "outer_level": layers.sequence_expand(row, nested, ref_level=0),
        "expand_as": layers.sequence_expand_as(row, y),
    }


@case()
def sequence_expand_sequences(inputs):
    x, y = inputs.other_sequence("x", [2]), inputs.sequence("y", [1])
    return {
        "sequences": layers.sequence_expand(x, y),
        "outer_level": layers.sequence_expand(x, inputs.nested("nested", [1]), ref_level=0),
    }


@case(WITH_EMPTY)
def sequence_conv(inputs):
    x = inputs.sequence("x", [2])
    return {
        "three": layers.sequence_conv(x, 2, act="tanh"),
        "four": layers.sequence_conv(x, 2, 4, bias_attr=False),
        "causal": layers.sequence_conv(x, 2, 2, padding_start=-2),
        "ahead": layers.sequence_conv(x, 2, 2, padding_start=1),
    }


@case()
def sequence_conv_trained_padding(inputs):
    slots = {
        "X": inputs.sequence("x", [2]),
        "Filter": layers.create_parameter([8, 3], "float32"),
        "PaddingData": layers.create_parameter([3, 2], "float32"),
    }
    options = {"contextLength": 4, "contextStart": -2, "paddingTrainable": True}
    return {"padded": operator("sequence_conv", slots, **options)}


@case(WITH_EMPTY)
def sequence_reverse_and_concat(inputs):
    x, y = inputs.sequence("x", [2]), inputs.other_sequence("y", [2])
    return {"reverse": layers.sequence_reverse(x), "concat": layers.sequence_concat([x, y, x])}


@case(WITH_EMPTY)
def sequence_pad(inputs):
    x = inputs.sequence("x", [2])
    padded, length = layers.sequence_pad(x, layers.fill_constant([1], "float32", -1), maxlen=5)
    return {
        "padded": padded,
        "length": length,
        "with_a_row": layers.sequence_pad(x, layers.assign(np.float32([8, 9])), maxlen=4)[0],
        "there_and_back": layers.sequence_unpad(layers.tanh(padded), length),
    }


@case(WITH_EMPTY)
def sequence_pad_to_longest(inputs):
    x = inputs.sequence("x", [2])
    padded, length = layers.sequence_pad(x, layers.zeros([1], "float32"))
    return {
        "padded": padded,
        "mask": layers.sequence_mask(length, dtype="float32"),
        "there_and_back": layers.sequence_unpad(padded, length),
    }


@case(WITH_EMPTY)
def sequence_unpad_and_mask(inputs):
    length = inputs.row("length", [], "int64", the_lengths)
    return {
        "rows": layers.sequence_unpad(inputs.row("cube", [5, 2]), length),
        "numbers": layers.sequence_unpad(inputs.row("grid", [5]), length),
        "mask": layers.sequence_mask(length, maxlen=5),
    }


@case(WITH_EMPTY)
def lod_reset(inputs):
    y, nested = inputs.sequence("y", [1]), inputs.nested("nested", [2])
    rows = layers.sequence_expand(inputs.row("row", [2]), y)
    return {
        "from_y": layers.lod_reset(rows, y),
        "two_levels": layers.lod_reset(layers.tanh(nested), nested),
    }


@case(batches=[batch._replace(lengths=[2, 3][::step]) for batch, step in zip(WITH_EMPTY, (1, -1))])
def lod_reset_to_constant(inputs):
    x = inputs.sequence("x", [2])
    return {
        "attribute": layers.lod_reset(x, target_lod=[0, 1, 5]),
        "offsets": layers.lod_reset(x, layers.assign(np.int32([0, 4, 5]))),
        "append": layers.lod_append(x, [0, 1, 2, 3, 4, 5]),
    }
