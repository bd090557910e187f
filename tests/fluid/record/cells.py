"""The recurrent operators, and whole models made of them."""

import paddle.fluid as fluid
from case import WITH_EMPTY, case, integers, uniform
from paddle.fluid import layers
from raw import operator


@case(WITH_EMPTY)
def gru(inputs):
    x = inputs.sequence("x", [9])
    return {
        "plain": layers.dynamic_gru(x, 3),
        "reverse": layers.dynamic_gru(x, 3, is_reverse=True),
        "origin_mode": layers.dynamic_gru(x, 3, origin_mode=True),
        "relu": layers.dynamic_gru(x, 3, candidate_activation="relu", gate_activation="tanh"),
        "identity": layers.dynamic_gru(x, 3, candidate_activation="identity"),
    }


@case(WITH_EMPTY)
def gru_initial_state(inputs):
    x, h0 = inputs.sequence("x", [9]), inputs.row("h0", [3])
    return {
        "forward": layers.dynamic_gru(x, 3, h_0=h0),
        "reverse": layers.dynamic_gru(x, 3, h_0=h0, is_reverse=True, origin_mode=True),
    }


def both(label, pair):
    return {label + "_hidden": pair[0], label + "_cell": pair[1]}


@case(WITH_EMPTY)
def lstm(inputs):
    x = inputs.sequence("x", [8])
    # Three different activations, so that each can be told from the others.
    activations = {"cell_activation": "relu", "candidate_activation": "identity"}
    return {
        **both("peepholes", layers.dynamic_lstm(x, 8)),
        **both("plain", layers.dynamic_lstm(x, 8, use_peepholes=False)),
        **both("reverse", layers.dynamic_lstm(x, 8, is_reverse=True)),
        **both("activations", layers.dynamic_lstm(x, 8, gate_activation="tanh", **activations)),
    }


@case(WITH_EMPTY)
def lstm_initial_state(inputs):
    x, h0, c0 = inputs.sequence("x", [8]), inputs.row("h0", [2]), inputs.row("c0", [2])
    return {
        **both("forward", layers.dynamic_lstm(x, 8, h0, c0)),
        **both("reverse", layers.dynamic_lstm(x, 8, h0, c0, is_reverse=True, use_peepholes=False)),
    }


@case(WITH_EMPTY)
def lstmp(inputs):
    x, h0, c0 = inputs.sequence("x", [12]), inputs.row("h0", [2]), inputs.row("c0", [3])

    def layer(**options):
        return layers.dynamic_lstmp(x, 12, 2, **options)

    return {
        **both("peepholes", layer()),
        **both("reverse", layer(is_reverse=True, use_peepholes=False)),
        **both("identity", layer(proj_activation="identity")),
        **both("projects_with_cell_activation", layer(proj_activation="relu")),
        **both("relu_cell", layer(cell_activation="relu", candidate_activation="sigmoid")),
        **both("clips", layer(cell_clip=0.3, proj_clip=0.05)),
        **both("initial_state", layer(h_0=h0, c_0=c0)),
    }


@case()
def saturated_gates(inputs):
    x = inputs.sequence("x", [12], values=uniform(-60, 60))
    return {"gru": layers.dynamic_gru(x, 4), **both("lstm", layers.dynamic_lstm(x, 12))}


@case()
def gru_unit(inputs):
    x, h = inputs.row("x", [9]), inputs.row("h", [3])
    hidden, reset_hidden, gate = layers.gru_unit(x, h, 9)
    slots = {"Input": x, "HiddenPrev": h, "Weight": layers.create_parameter([3, 9], "float32")}
    outputs = ["Hidden", "Gate", "ResetHiddenPrev"]
    return {
        "hidden": hidden,
        "reset_hidden": reset_hidden,
        "gate": gate,
        "origin_mode": layers.gru_unit(x, h, 9, origin_mode=True)[0],
        "no_bias": layers.gru_unit(x, h, 9, bias_attr=False)[0],
        "layer_ignores_activations": layers.gru_unit(x, h, 9, None, None, "relu", "tanh")[0],
        "relu": operator("gru_unit", slots, outputs, activation=3, gate_activation=2),
        "identity": operator("gru_unit", slots, outputs, activation=0),
    }


@case()
def lstm_unit(inputs):
    x, h, c = inputs.row("x", [2]), inputs.row("h", [3]), inputs.row("c", [3])
    return {
        **both("plain", layers.lstm_unit(x, h, c)),
        **both("forget_bias", layers.lstm_unit(x, h, c, forget_bias=1.5)),
    }


@case(WITH_EMPTY, layout="separate")
def tagger(inputs):
    """The architecture of LAC and of jieba's model."""
    words = inputs.sequence("words", [1], "int64", integers(11))
    x = fluid.embedding(words, [11, 4], param_attr="word_emb")
    for _ in range(2):
        directions = [
            layers.dynamic_gru(layers.fc(x, 9), 3, is_reverse=reverse) for reverse in (False, True)
        ]
        x = layers.concat(directions, axis=1)
    emission = layers.fc(x, 5)
    layers.create_parameter([7, 5], emission.dtype, name="crfw")
    return {"emission": emission, "tags": layers.crf_decoding(emission, fluid.ParamAttr("crfw"))}


@case(layout="pdmodel")
def stacked_lstm(inputs):
    """The book's sentiment model. It is deep enough that fc_10 sorts before fc_2."""
    words = inputs.sequence("words", [1], "int64", integers(11))
    pair = [layers.embedding(words, [11, 4], is_sparse=True)]
    for depth in range(10):
        mixed = layers.fc(pair, 8, act="tanh")
        pair = [mixed, layers.dynamic_lstm(mixed, 8, is_reverse=depth % 2 == 1)[0]]
    pooled = [layers.sequence_pool(x, "max") for x in pair]
    return {"probabilities": layers.fc(pooled, 3, act="softmax")}


@case()
def text_convolution(inputs):
    """The book's other sentiment model."""
    words = inputs.sequence("words", [1], "int64", integers(11))
    x = layers.embedding(words, [11, 4])
    pooled = [
        fluid.nets.sequence_conv_pool(x, 3, size, act="tanh", pool_type="sqrt") for size in (3, 4)
    ]
    return {"probabilities": layers.fc(pooled, 2, act="softmax")}
