"""Operators that take no notice of sequences, beyond passing a LoD on."""

import paddle.fluid as fluid
from case import WITH_EMPTY, case, integers, uniform
from paddle.fluid import layers
from raw import operator


def weight(*shape):
    return layers.create_parameter(list(shape), "float32")


@case()
def products(inputs):
    x, cube = inputs.sequence("x", [3]), inputs.row("cube", [2, 3])
    return {
        "fc": layers.fc(x, 2, act="relu"),
        "fc_flattens": layers.fc(cube, 2, bias_attr=False),
        "fc_on_last_axis": layers.fc(cube, 2, num_flatten_dims=2),
        "fc_of_two": layers.fc([x, layers.tanh(x)], 2),
        "y_num_col_dims": layers.mul(cube, weight(2, 3, 2), y_num_col_dims=2),
        "mul_keeps_dims_of_y": layers.mul(x, weight(3, 2, 2)),
    }


@case()
def matmul(inputs):
    x, a, b = inputs.sequence("x", [3]), inputs.row("a", [2, 3]), inputs.row("b", [3, 4])
    return {
        "weight": layers.matmul(x, weight(3, 2)),
        "transposed_weight": layers.matmul(x, weight(2, 3), transpose_y=True, alpha=0.5),
        "vector": layers.matmul(x, weight(3)),
        "batched": layers.matmul(a, b),
        "batched_transposed": layers.matmul(b, a, transpose_x=True, transpose_y=True),
        "batched_by_weight": layers.matmul(a, weight(3, 2)),
        "weight_by_batched": layers.matmul(weight(2, 3), b),
    }


@case()
def fused_fc(inputs):
    x, cube = inputs.sequence("x", [3]), inputs.row("cube", [2, 3])

    def fc(rows, w, **attrs):
        return operator("fc", {"Input": rows, "W": w, "Bias": weight(2)}, **attrs)

    return {
        "plain": operator("fc", {"Input": x, "W": weight(3, 2)}),
        "relu": fc(x, weight(3, 2), activation_type="relu"),
        "last_axis": fc(cube, weight(3, 2), in_num_col_dims=2),
    }


@case()
def fused_fc_padded(inputs):
    slots = {"Input": inputs.sequence("x", [3]), "W": weight(7, 6), "Bias": weight(2)}
    return {"padded": operator("fc", slots, padding_weights=True)}


@case(WITH_EMPTY)
def elementwise(inputs):
    x, y = inputs.sequence("x", [3]), inputs.sequence("y", [3], values=uniform(0.5, 2))
    kinds = ("add", "sub", "mul", "div", "max", "min")
    return {
        **{kind: getattr(layers, "elementwise_" + kind)(x, y) for kind in kinds},
        "pow": layers.elementwise_pow(y, x),
        "with_activation": layers.elementwise_add(x, y, act="tanh"),
        "sum": layers.sums([x, y, x]),
        "scale": layers.scale(x, 2.5, bias=1),
        "scale_after_bias": layers.scale(x, 2.5, bias=1, bias_after_scale=False),
    }


@case()
def arithmetic_signs(inputs):
    x, y = inputs.sequence("x", [3]), inputs.sequence("y", [3], values=uniform(0.5, 2))
    return {"sums": 1 - x + y - 2, "products": -x * y * 3 / 2, "quotient": x / y}


@case()
def broadcast(inputs):
    x = inputs.row("x", [2, 3])
    per_row, column = inputs.row("per_row", []), inputs.row("column", [1])
    return {
        "trailing": layers.elementwise_add(x, weight(3)),
        "whole_row": layers.elementwise_sub(x, weight(2, 3)),
        "middle": layers.elementwise_mul(x, weight(2), axis=1),
        "middle_with_trailing_one": layers.elementwise_mul(x, weight(2, 1), axis=1),
        "one_number": layers.elementwise_add(x, weight(1)),
        "per_row": layers.elementwise_mul(x, per_row, axis=0),
        "column": layers.elementwise_add(x, column, axis=0),
        "leading": layers.elementwise_sub(x, inputs.row("leading", [2]), axis=0),
    }


@case()
def broadcast_both_ways(inputs):
    x, y = inputs.row("x", [2, 1]), inputs.row("y", [1, 3])
    return {
        "stretch": layers.elementwise_sub(x, y),
        "x_has_lower_rank": layers.elementwise_sub(weight(3), y),
        "one_row": layers.elementwise_mul(y, weight(1, 1, 3)),
    }


@case()
def activations(inputs):
    x = inputs.sequence("x", [3], values=uniform(-8, 8))
    positive = inputs.sequence("positive", [3], values=uniform(0.1, 3))
    plain = ("sigmoid", "tanh", "relu", "abs", "square", "softsign")
    return {
        **{kind: getattr(layers, kind)(x) for kind in plain},
        **{kind: getattr(layers, kind)(positive) for kind in ("exp", "log", "sqrt")},
    }


@case()
def activations_with_attributes(inputs):
    x = inputs.row("x", [4], values=uniform(-8, 8))
    options = {
        "leaky_relu": {"alpha": 0.3},
        "elu": {"alpha": 0.5},
        "relu6": {"threshold": 2.0},
        "brelu": {"t_min": -1.0, "t_max": 3.0},
        "soft_relu": {"threshold": 2.0},
        "hard_sigmoid": {"slope": 0.1, "offset": 0.4},
        "swish": {"beta": 0.5},
        "stanh": {"scale_a": 0.2, "scale_b": 3.0},
        "pow": {"factor": 2.0},
        "thresholded_relu": {"threshold": 3.0},
        "hard_swish": {"threshold": 5.0, "scale": 4.0, "offset": 2.0},
    }
    results = {"softplus": layers.softplus(x), "steep_leaky_relu": layers.leaky_relu(x, 2.0)}
    # The layer, unlike the operator, ignores its beta.
    results["swish_operator"] = operator("swish", {"X": x}, beta=0.5)
    for kind, chosen in options.items():
        results[kind] = getattr(layers, kind)(x)
        results[kind + "_chosen"] = getattr(layers, kind)(x, **chosen)
    return results


@case()
def more_activations(inputs):
    x = inputs.row("x", [4], values=uniform(-3, 3))
    kinds = ("gelu", "logsigmoid", "floor", "ceil", "round", "sin", "cos", "tanh_shrink")
    positive = layers.exp(x)
    return {
        **{kind: getattr(layers, kind)(x) for kind in kinds},
        "reciprocal": layers.reciprocal(positive),
        "rsqrt": layers.rsqrt(positive),
    }


@case()
def concat_and_split(inputs):
    x, y = inputs.sequence("x", [2, 4]), inputs.sequence("y", [2, 4])
    halves, sections = layers.split(x, 2), layers.split(x, [1, -1, 1], dim=2)
    return {
        "middle": layers.concat([x, y], axis=1),
        "last": layers.concat([y, sections[0]], axis=-1),
        "second_half": halves[1],
        "inferred_section": sections[1],
        "split_middle": layers.split(x, 2, dim=1)[1],
    }


@case()
def concat_rows(inputs):
    x, y = inputs.sequence("x", [2]), inputs.other_sequence("y", [2])
    return {"chained": layers.concat([x, y], axis=0)}


@case()
def reshape(inputs):
    x = inputs.sequence("x", [2, 3])
    return {
        "flat": layers.reshape(x, [-1, 6]),
        "copied_dims": layers.reshape(x, [0, 3, -1]),
        "old_operator": operator("reshape", {"X": x}, shape=[0, 0, 3, 1]),
        "to_vector": layers.reshape(inputs.sequence("column", [1]), [-1]),
    }


@case()
def reshape_rows(inputs):
    x = inputs.row("x", [2, 3])
    folded = layers.reshape(x, [-1, 3])
    return {"there_and_back": layers.reshape(layers.fc(folded, 2), [-1, 2, 2]), "folded": folded}


@case()
def axes(inputs):
    x, y = inputs.row("x", [2, 1, 3]), inputs.row("y", [2, 1, 3])
    return {
        "slice": layers.slice(x, axes=[1, 3], starts=[1, -2], ends=[2, 1000]),
        "index": x[:, 1],
        "transpose": layers.transpose(x, [0, 3, 1, 2]),
        "squeeze": layers.squeeze(x, [2]),
        "squeeze_negative": layers.squeeze(x, [-2]),
        "unsqueeze": layers.unsqueeze(x, [1, 5]),
        "flatten": layers.flatten(x, axis=1),
        "stack": layers.stack([x, y], axis=1),
        "stack_last": layers.stack([x, y], axis=-1),
        "expand": layers.expand(x, [1, 2, 2, 1]),
    }


@case()
def axes_of_sequences(inputs):
    """Which of these pass a LoD on."""
    x = inputs.sequence("x", [1, 2])
    return {
        "slice": layers.slice(x, axes=[2], starts=[1], ends=[2]),
        "transpose": layers.transpose(x, [0, 2, 1]),
        "squeeze": layers.squeeze(x, [1]),
        "unsqueeze": layers.unsqueeze(x, [1]),
        "flatten": layers.flatten(x, axis=1),
        "stack": layers.stack([x, x], axis=1),
        "expand": layers.expand(x, [1, 2, 1]),
        "reduce_sum": layers.reduce_sum(x, dim=2),
        "arg_max": layers.argmax(x, axis=2),
    }


@case()
def reductions(inputs):
    x = inputs.row("x", [2, 3])
    kinds = ("sum", "mean", "max", "min", "prod")
    return {
        **{kind: getattr(layers, "reduce_" + kind)(x, dim=1) for kind in kinds},
        "keep_dim": layers.reduce_sum(x, dim=-1, keep_dim=True),
        "two_axes": layers.reduce_mean(x, dim=[1, 2]),
        "arg_max": layers.argmax(x, axis=-1),
        "arg_min": layers.argmin(x, axis=1),
    }


@case()
def reductions_over_the_batch(inputs):
    x = inputs.sequence("x", [3])
    return {
        "mean": layers.mean(x),
        "everything": layers.reduce_sum(x),
        "rows": layers.reduce_mean(x, dim=0),
    }


@case()
def conversions(inputs):
    x = inputs.sequence("x", [3], values=uniform(-4, 4))
    ids = inputs.sequence("ids", [1], "int64", integers(4))
    return {
        "to_int64": layers.cast(x, "int64"),
        "to_int32": layers.cast(ids, "int32"),
        "to_float": layers.cast(ids, "float32"),
        "integer_scale": layers.scale(ids, 2.7, bias=1.5),
        "clip": layers.clip(x, -1.0, 2.0),
        "one_hot": layers.one_hot(ids, 4),
        "one_hot_v2": fluid.one_hot(ids, 4),
        "assign": layers.assign(x),
    }


@case()
def normalization(inputs):
    x, y = inputs.sequence("x", [4]), inputs.sequence("y", [4])
    cube = inputs.row("cube", [2, 3])
    return {
        "layer_norm": layers.layer_norm(x),
        "layer_norm_bare": layers.layer_norm(cube, False, False, begin_norm_axis=2, epsilon=1e-3),
        "layer_norm_two_axes": layers.layer_norm(cube),
        "cos_sim": layers.cos_sim(x, y),
        "l2_normalize": layers.l2_normalize(x, axis=1),
    }


@case()
def gather(inputs):
    return {"rows": layers.gather(weight(5, 2), inputs.row("index", [], "int64", integers(5)))}


@case(WITH_EMPTY)
def lookup_table(inputs):
    ids, flat = (
        inputs.sequence(name, shape, "int64", integers(4))
        for name, shape in (("ids", [1]), ("flat", []))
    )
    return {
        "plain": layers.embedding(ids, [4, 2]),
        "padding_idx": layers.embedding(ids, [4, 2], padding_idx=2),
        "negative_padding_idx": layers.embedding(ids, [4, 2], padding_idx=-1),
        "padded_batch": layers.embedding(inputs.row("grid", [3, 1], "int64", integers(4)), [4, 2]),
        "nested": layers.embedding(inputs.nested("nested", [1], "int64", integers(4)), [4, 2]),
        "v2_column": fluid.embedding(ids, [4, 2]),
        "v2_flat": fluid.embedding(flat, [4, 2], padding_idx=0),
    }


@case()
def dropout(inputs):
    x = inputs.sequence("x", [3])
    return {
        "downgrade": layers.dropout(x, 0.25),
        "upscale": layers.dropout(x, 0.25, dropout_implementation="upscale_in_train"),
    }


@case()
def softmax_and_top_k(inputs):
    x, cube = inputs.sequence("x", [5], values=uniform(-9, 9)), inputs.row("cube", [2, 3])
    values, indices = layers.topk(x, 3)
    return {
        "softmax": layers.softmax(x),
        "last_axis": layers.softmax(cube),
        "middle_axis": layers.softmax(cube, axis=1),
        "top_values": values,
        "top_indices": indices,
        "top_of_cube": layers.topk(cube, 1)[1],
    }


@case(WITH_EMPTY)
def fills(inputs):
    x, row = inputs.sequence("x", [3]), inputs.row("row", [3])
    like = layers.fill_constant_batch_size_like
    return {
        "constant": x + layers.fill_constant([3], "float32", 1.5),
        "per_row": like(row, [-1, 2], "int64", 7),
        "per_sequence": like(x, [-1, 2], "float32", 0.5),
        "zeros_like": layers.zeros_like(x),
    }


@case()
def shape_tensors(inputs):
    x = inputs.row("x", [2, 3])
    batch_size = layers.shape(x)[0]
    return {
        "fill": layers.fill_constant([batch_size, 2], "float32", 3),
        "reshape": layers.reshape(x, [batch_size, 3, 2]),
    }


@case()
def losses(inputs):
    logits = inputs.sequence("logits", [4], values=uniform(-3, 3))
    label = inputs.sequence("label", [1], "int64", integers(4))
    soft = layers.softmax(inputs.sequence("soft", [4]))
    p = layers.softmax(logits)
    fused = layers.softmax_with_cross_entropy
    loss, softmax = fused(logits, label, return_softmax=True)
    return {
        "hard": layers.cross_entropy(p, label),
        "ignore_index": layers.cross_entropy(p, label, ignore_index=1),
        "soft": layers.cross_entropy(p, soft, soft_label=True),
        "old_operator": operator("cross_entropy", {"X": p, "Label": label}, ["Y"], ignore_index=2),
        "fused": loss,
        "fused_softmax": softmax,
        "fused_soft": fused(logits, soft, soft_label=True),
        "fused_ignore_index": fused(logits, label, ignore_index=1),
    }


@case()
def comparisons(inputs):
    x, y = (inputs.sequence(name, [3], "int64", integers(3)) for name in "xy")
    kinds = ("less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal")
    results = {kind: getattr(layers, kind)(x, y) for kind in kinds}
    results["and"] = layers.logical_and(results["less_equal"], results["not_equal"])
    results["or"] = layers.logical_or(results["less_than"], results["equal"])
    results["not"] = layers.logical_not(results["equal"])
    results["broadcast"] = layers.less_than(inputs.sequence("real", [3]), weight(3))
    # The exporter scales every result, which it cannot do to a bool.
    return {label: layers.cast(result, "int64") for label, result in results.items()}
