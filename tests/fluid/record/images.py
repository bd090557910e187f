"""Convolutions and pools, and the OCR and speech models that are made of them."""

from case import case, the_lengths
from paddle.fluid import ParamAttr, layers
from raw import operator


def normalize(x, **arguments):
    """`set_weights` would make a variance negative, unless it has this name."""
    return layers.batch_norm(x, moving_variance_name="variance", **arguments)


@case()
def convolutions(inputs):
    x, last = inputs.row("x", [2, 4, 5]), inputs.row("last", [4, 3, 2])
    return {
        "plain": layers.conv2d(x, 1, 3, act="relu"),
        "strided": layers.conv2d(x, 2, [2, 3], stride=[2, 3], padding=[1, 0], bias_attr=False),
        "dilated": layers.conv2d(x, 1, 2, dilation=[3, 2], padding=[0, 1, 2, 0]),
        "depthwise": layers.conv2d(x, 4, 4, groups=2, use_cudnn=False),
        "same": layers.conv2d(x, 1, [3, 4], stride=2, dilation=2, padding="SAME"),
        "channels last": layers.conv2d(last, 2, [3, 2], padding="VALID", data_format="NHWC"),
    }


@case()
def pools(inputs):
    x, last = inputs.row("x", [2, 4, 6]), inputs.row("last", [4, 3, 2])
    window = {"pool_size": 3, "pool_stride": [2, 4], "pool_padding": [1, 0], "ceil_mode": True}
    return {
        "max": layers.pool2d(x, 2, pool_stride=[2, 3]),
        "max, rounded up": layers.pool2d(x, **window),
        "exclusive": layers.pool2d(x, pool_type="avg", **window),
        "inclusive": layers.pool2d(x, pool_type="avg", exclusive=False, **window),
        "same": layers.pool2d(x, 3, "avg", 3, "SAME"),
        "global": layers.pool2d(x, pool_type="avg", global_pooling=True),
        "adaptive": operator("pool2d", {"X": x}, pooling_type="avg", ksize=[1, 2], adaptive=True),
        "channels last": layers.pool2d(last, [3, 2], data_format="NHWC"),
    }


@case()
def patches_and_look_ahead(inputs):
    return {
        "patches": layers.im2sequence(inputs.row("x", [2, 3, 3]), 2, [2, 3], [1, 0, 0, 2]),
        "sequences": layers.row_conv(inputs.sequence("frames", [2]), 2, act="tanh"),
        "padded": layers.row_conv(inputs.row("block", [4, 2]), 1),
    }


@case()
def ocr(inputs):
    x = layers.conv2d(inputs.row("image", [1, 4, 8]), 2, 3, padding=1, bias_attr=False)
    x = layers.pool2d(normalize(x, act="relu"), 2, pool_stride=2)
    columns = layers.im2sequence(x, [2, 1])
    states = [layers.dynamic_gru(layers.fc(columns, 6), 2, is_reverse=r) for r in (False, True)]
    return {"logits": layers.fc(states, 4)}


@case()
def speech(inputs):
    spectra = layers.unsqueeze(inputs.row("spectra", [5, 7]), [1])
    x = layers.brelu(normalize(layers.conv2d(spectra, 2, 3, stride=2, padding=1)))
    frames = layers.reshape(layers.transpose(x, [0, 3, 1, 2]), [0, -1, 6])
    x = layers.sequence_unpad(frames, inputs.row("length", [], "int64", the_lengths))
    states = layers.row_conv(layers.dynamic_gru(x, 2), 1, ParamAttr("ahead"))
    return {"probabilities": layers.fc(states, 3, act="softmax")}
