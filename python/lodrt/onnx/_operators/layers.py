"""Products, convolutions, pools and norms."""

from collections.abc import Sequence
from typing import Literal

from lodrt import _dense as dense
from lodrt._dense import Dim, Tensor, UnsupportedError, apply
from lodrt.onnx._node import Node, operator


@operator("MatMul")
def _matmul(node: Node) -> Tensor:
    return node[0] @ node[1]


@operator("Einsum")
def _einsum(node: Node) -> Tensor:
    return dense.einsum(node.attribute("equation"), node.tensors())


@operator("Gemm")
def _gemm(node: Node) -> Tensor:
    a, b = (
        dense.move_axis(x, -1, -2) if node.attribute(f"trans{name}") and x.ndim > 1 else x
        for name, x in (("A", node[0]), ("B", node[1]))
    )
    alpha, beta, c = node.attribute("alpha"), node.attribute("beta"), node.optional("C")
    y = a @ b if alpha == 1 else (a @ b) * alpha
    return y if c is None or beta == 0 else y + (c if beta == 1 else c * beta)


class _Window:
    """The attributes that convolutions and pools share."""

    def __init__(self, node: Node, sizes: Sequence[int]) -> None:
        count = len(sizes)
        self.strides = node.attribute("strides") or [1] * count
        self.dilations = node.attribute("dilations") or [1] * count
        self.spans = [(size - 1) * d + 1 for size, d in zip(sizes, self.dilations, strict=True)]
        pads = node.attribute("pads") or [0] * (2 * count)
        self.auto_pad = node.attribute("auto_pad") or "NOTSET"
        if self.auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
            raise UnsupportedError(f'has the auto_pad "{self.auto_pad}"')
        pads = pads if self.auto_pad == "NOTSET" else [0] * (2 * count)
        self.given: list[tuple[Dim, Dim]] = list(zip(pads[:count], pads[count:], strict=True))

    def padding(self, x: Tensor) -> list[tuple[Dim, Dim]]:
        if not self.auto_pad.startswith("SAME"):
            return self.given
        # The last window starts at the last multiple of the stride that lies inside.
        return [
            self.halves(dense.maximum(span - 1 - (length - 1) % stride, 0))
            for length, span, stride in zip(x.shape[2:], self.spans, self.strides, strict=True)
        ]

    def halves(self, total: Dim) -> tuple[Dim, Dim]:
        small = total // 2
        return (small, total - small) if self.auto_pad == "SAME_UPPER" else (total - small, small)


def _filters(node: Node) -> tuple[Tensor, Tensor | None, _Window]:
    node.ignore("kernel_shape")  # The weights have it too.
    weight, bias = node[1], node.optional(2)
    for position, value in ((1, weight), (2, bias)):
        if value is not None and value.has_rows:
            node.note_need(position)
    return weight, bias, _Window(node, weight.cells.shape[2:])


@operator("Conv")
def _conv(node: Node) -> Tensor:
    x, (weight, bias, window) = node[0], _filters(node)
    groups = node.attribute("group")
    return dense.conv(x, weight, bias, window.strides, window.dilations, window.padding(x), groups)


@operator("ConvTranspose")
def _conv_transpose(node: Node) -> Tensor:
    x, (weight, bias, window) = node[0], _filters(node)
    extras = node.attribute("output_padding") or [0] * len(window.spans)
    wanted = node.attribute("output_shape")
    padding = []
    for i, (before, after) in enumerate(window.given):
        length, stride = x.shape[2 + i], window.strides[i]
        full = (length - 1) * stride + window.spans[i] + extras[i]
        if wanted:
            total = full - wanted[i - len(extras)]
            before, after = window.halves(total) if dense.maximum(total, 0) == total else (0, total)
        elif window.auto_pad.startswith("SAME"):
            before, after = window.halves(max(window.spans[i] + extras[i] - stride, 0))
        padding.append((before, after - extras[i]))
    groups = node.attribute("group")
    return dense.conv(x, weight, bias, window.strides, window.dilations, padding, groups, True)


def _pool(node: Node, kind: Literal["max", "mean"], x: Tensor, count_padding: bool) -> Tensor:
    sizes = node.attribute("kernel_shape")
    window = _Window(node, sizes)
    ceil_mode = bool(node.attribute("ceil_mode"))
    return dense.pool(
        kind,
        x,
        sizes,
        window.strides,
        window.dilations,
        window.padding(x),
        ceil_mode,
        count_padding,
    )


@operator("MaxPool")
def _max_pool(node: Node) -> Tensor:
    node.ignore("storage_order")  # It is for the output Indices, which is refused.
    x = node[0]
    floats = x if x.dtype.kind == "f" else dense.cast(x, "float32")
    return dense.cast(_pool(node, "max", floats, False), x.dtype)


@operator("AveragePool")
def _average_pool(node: Node) -> Tensor:
    count_padding = bool(node.attribute("count_include_pad"))
    if count_padding and node.attribute("ceil_mode") and max(node.attribute("dilations", [1])) > 1:
        raise UnsupportedError(
            "has dilations, ceil_mode and count_include_pad, on whose result runtimes disagree"
        )
    return _pool(node, "mean", node[0], count_padding)


@operator("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: Node) -> Tensor:
    kind = "max" if node.type == "GlobalMaxPool" else "mean"
    return dense.reduce(kind, node[0], range(2, node[0].ndim), keepdims=True)


def _by_channel(values: Tensor, x: Tensor) -> Tensor:
    return dense.unsqueeze(values, range(1, x.ndim - 1))


@operator("BatchNormalization")
def _batch_norm(node: Node) -> Tensor:
    node.ignore("momentum")
    if node.attribute("training_mode") or any(node.proto.output[1:]):
        raise UnsupportedError("is in training mode. Export the model in eval mode")
    x, weight, bias, mean, variance = (dense.cast(y, node[0].dtype) for y in node.tensors())
    scale = weight / apply("sqrt", variance + node.attribute("epsilon"))
    return x * _by_channel(scale, x) + _by_channel(bias - mean * scale, x)


@operator("InstanceNormalization")
def _instance_norm(node: Node) -> Tensor:
    x, weight, bias = node.tensors()
    y = dense.normalize(x, range(2, x.ndim), node.attribute("epsilon"))
    return y * _by_channel(weight, x) + _by_channel(bias, x)


@operator("GroupNormalization")
def _group_norm(node: Node) -> Tensor:
    node.ignore("stash_type")
    (x, weight, bias), count = node.tensors(), node.attribute("num_groups")
    groups = dense.reshape(x, [x.shape[0], count, x.shape[1] // count, *x.shape[2:]])
    y = dense.normalize(groups, range(2, groups.ndim), node.attribute("epsilon"))
    # Opset 18 has a weight for each group, and later ones have one for each channel.
    weight, bias = (dense.reshape(w, [count, -1, *[1] * (x.ndim - 2)]) for w in (weight, bias))
    return dense.reshape(y * weight + bias, x.shape)


def _last_axes(node: Node) -> range:
    node.ignore("stash_type")
    return range(dense.as_axis(node.attribute("axis"), node[0].ndim), node[0].ndim)


@operator("LayerNormalization")
def _layer_norm(node: Node) -> tuple[Tensor, ...]:
    x, bias, axes, epsilon = node[0], node.optional(2), _last_axes(node), node.attribute("epsilon")
    y = dense.normalize(x, axes, epsilon) * node[1]
    y = y if bias is None else y + bias
    if len(node.proto.output) == 1:
        return (y,)
    mean = dense.reduce("mean", x, axes, keepdims=True)
    variance = dense.reduce("mean", dense.power(x - mean, 2), axes, keepdims=True)
    return y, mean, apply("rsqrt", variance + epsilon)


@operator("RMSNormalization")
def _rms_norm(node: Node) -> Tensor:
    x = node[0]
    square = dense.reduce("mean", x * x, _last_axes(node), keepdims=True)
    return (
        dense.cast(x * apply("rsqrt", square + node.attribute("epsilon")), node[1].dtype) * node[1]
    )


@operator("LpNormalization")
def _lp_norm(node: Node) -> Tensor:
    x, p = node[0], node.attribute("p")
    total = dense.reduce("sum", dense.power(apply("abs", x), p), [node.attribute("axis")], True)
    return dense.where(apply("equal", total, 0), 0, x / dense.power(total, 1 / p))


@operator("MeanVarianceNormalization")
def _mean_variance_norm(node: Node) -> Tensor:
    axes, epsilon = node.attribute("axes") or range(node[0].ndim), node.attribute("epsilon", 1e-9)
    centred = node[0] - dense.reduce("mean", node[0], axes, keepdims=True)
    deviation = apply("sqrt", dense.reduce("mean", centred * centred, axes, keepdims=True))
    return centred / (deviation + float(epsilon))
