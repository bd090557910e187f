"""Splitting and merging by a mask, and sizes that only the run knows."""

import numpy as np
from case import case, integers
from paddle.fluid import layers
from paddle.fluid.layers.control_flow import merge_lod_tensor, split_lod_tensor


def all_but_the_second(rng, shape, batch):
    return np.reshape(np.arange(shape[0]) != 1, shape)


def every_one(rng, shape, batch):
    return np.full(shape, len(batch.lengths) > 2)


@case()
def split_and_merge(inputs):
    mask = inputs.row("mask", [1], "bool", all_but_the_second)
    results = {}
    for kind in ("row", "sequence", "nested"):
        x = getattr(inputs, kind)(kind, [2])
        chosen, others = split_lod_tensor(x, mask)
        merged = merge_lod_tensor(chosen, layers.scale(others, -1.0), x, mask)
        results.update({kind + " true": chosen, kind + " false": others, kind: merged})
    return results


@case()
def split_and_merge_inner_level(inputs):
    x = inputs.nested("x", [2])
    mask = inputs.sequence("mask", [1], "bool", all_but_the_second)
    chosen, others = split_lod_tensor(x, mask, level=1)
    merged = merge_lod_tensor(chosen, layers.scale(others, -1.0), x, mask, level=1)
    return {"true": chosen, "merged": merged}


def branch(x, mask):
    branches = layers.IfElse(mask)
    with branches.true_block():
        branches.output(layers.fc(branches.input(x), 2, act="tanh"))
    with branches.false_block():
        branches.output(layers.fc(branches.input(x), 2))
    return branches()[0]


@case()
def if_else(inputs):
    x = inputs.row("x", [3])
    return {
        "both ways": branch(x, inputs.row("some", [1], "bool", all_but_the_second)),
        "one way": branch(x, inputs.row("all", [1], "bool", every_one)),
    }


@case()
def ranges(inputs):
    x = inputs.row("x", [3])
    batch = layers.shape(x)[0]
    return {
        "rows": layers.range(0, batch, 1, "int32"),
        "down": layers.range(batch, -3, -2, "int64"),
        "floats": layers.elementwise_add(x, layers.range(0.5, 1.1, 0.25, "float32")),
        "by row": x * layers.reduce_sum(x, 1),
        "filled": layers.fill_constant([batch, 2], "float32", 1.5),
    }


@case()
def binary_losses(inputs):
    x, label = inputs.sequence("x", [2]), inputs.sequence("label", [2], values=integers(2, -1))
    loss = layers.sigmoid_cross_entropy_with_logits(x, label, ignore_index=-1)
    return {"loss": layers.sum([loss, layers.ones_like(loss)])}
