"""Rules for products, convolutions, norms, embeddings and dropout."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lodrt import _dense as dense
from lodrt._dense import Tensor
from lodrt._operators.dense import neural
from lodrt.torch._tracing.arithmetic import detached
from lodrt.torch._tracing.rules import RefusalError, rule, rules


@rule("addmm", "addmv", "baddbmm")
def _add_product(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    product = a @ b if alpha == 1 else (a @ b) * alpha
    return product if beta == 0 else product + (x if beta == 1 else x * beta)


@rule("_trilinear")
def _trilinear(a: Tensor, b: Tensor, c: Tensor, *axes: Any) -> Tensor:
    """`torch.nn.Bilinear`. It is told which axes each operand lacks, and which are summed."""
    labels = "abcdefgh"[: a.ndim + len(axes[0])]
    *terms, result = ("".join(x for i, x in enumerate(labels) if i not in s) for s in axes[:4])
    return dense.einsum(f"{','.join(terms)}->{result}", [a, b, c])


@rule("glu")
def _glu(x: Tensor, dim: int = -1) -> Tensor:
    value, gate = dense.split(x, dim, [x.shape[dim] // 2] * 2)
    return value * dense.apply("sigmoid", gate)


rules({"mm bmm mv dot": dense.matmul})


@rule("convolution")
def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    *settings, transposed, extras, groups = rest
    # One number may stand for all axes.
    strides, margins, dilations, extras = (
        each * ((x.ndim - 2) // len(each)) for each in (*settings, extras)
    )
    padding = [(margin, margin - extra) for margin, extra in zip(margins, extras, strict=True)]
    y = dense.conv(x, weight, None, strides, dilations, padding, groups, transposed)
    return _affine(y, None, *_by_channel(y, bias))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _by_channel(x: Tensor, *vectors: Tensor | None) -> list[Any]:
    return [None if v is None else dense.unsqueeze(v, range(1, x.ndim - 1)) for v in vectors]


# A norm's other results are for PyTorch's own backward pass, so nothing reads them.


@rule("native_layer_norm")
def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> list[Tensor]:
    return [_affine(dense.normalize(x, range(-len(shape), 0), eps), weight, bias)] * 3


@rule("_fused_rms_norm")
def _rms_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, eps: float | None
) -> list[Tensor]:
    square = dense.reduce("mean", x * x, range(-len(shape), 0), keepdims=True)
    eps = float(np.finfo(x.dtype).eps) if eps is None else eps
    return [_affine(x * dense.apply("rsqrt", square + eps), weight, None)] * 2


@rule("native_group_norm", takes_sizes=True)
def _group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> list[Tensor]:
    *_, groups, eps = rest
    y = dense.normalize(dense.reshape(x, [x.shape[0], groups, -1]), [2], eps)
    return [_affine(dense.reshape(y, x.shape), *_by_channel(x, weight, bias))] * 3


@rule("native_batch_norm", "cudnn_batch_norm")
def _batch_norm(x: Tensor, *rest: Any) -> list[Tensor]:
    *vectors, training, _, eps = rest
    weight, bias, mean, variance = _by_channel(x, *vectors)
    # An instance norm folds the batch into the channels.
    if training and x.batch_axis == 1 and mean is None:
        return [_affine(dense.normalize(x, [0, *range(2, x.ndim)], eps), weight, bias)] * 4
    if training:
        raise RefusalError(
            "takes a mean over the batch, so that samples would mix. Use LayerNorm or GroupNorm, "
            "or put a batch norm that has running statistics in eval()"
        )
    return [_affine((x - mean) * dense.apply("rsqrt", variance + eps), weight, bias)] * 4


@rule("embedding")
def _embedding(
    table: Tensor,
    ids: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    if scale_grad_by_freq or sparse:
        raise RefusalError("has an embedding with sparse or scale_grad_by_freq. Turn those off")
    if table.has_rows or not ids.has_rows:
        y = dense.take(table, ids, 0)
    else:
        rows = neural.embedding(table.rows(None, table.cells.shape), ids.rows())
        y = dense.from_rows(rows, [*ids.axes, table.axes[1]])
    if padding_idx < 0:
        return y
    return dense.where(
        dense.unsqueeze(dense.apply("equal", ids, padding_idx), [-1]), detached(y), y
    )


@rule("bernoulli", draws=True)
def _bernoulli(x: Tensor, p: float | Tensor | None = None, generator: object = None) -> Tensor:
    """Dropout on the CPU multiplies by this mask, and so does zoneout."""
    chances = x if p is None else p if isinstance(p, Tensor) else dense.constant(p)
    if not chances.is_constant or np.ptp(chances.cells) or generator is not None:
        raise RefusalError(
            "draws with a generator or with chances of its own. Give one Python number as the "
            "chance, or draw before the call and pass the numbers as a part of the input"
        )
    if x.batch_axis is None:
        raise RefusalError(
            "draws one mask for the whole batch. To drop weights, do it in a parametrization, "
            "which runs once for each call"
        )
    ones, chance = dense.expand_as(dense.constant(1, "float32"), x), float(chances.cells.item(0))
    if chance in (0, 1):
        return ones * chance
    return dense.from_rows(neural.dropout(ones.full_rows(), 1 - chance), x.axes) > 0


@rule("native_dropout", draws=True)
def _dropout(x: Tensor, p: float, train: bool | None) -> list[Tensor]:
    keep = 1 if train is False else 1 - p
    mask = dense.cast(_bernoulli(x, keep), x.dtype)
    return [x * (mask / (keep or 1)), mask > 0]
