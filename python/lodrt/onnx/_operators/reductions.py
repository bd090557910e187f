"""Reductions, softmax and ranks."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from lodrt import _dense as dense
from lodrt._dense import Tensor, apply
from lodrt.onnx._node import Node, operator

_sum = functools.partial(dense.reduce, "sum")


def _log_sum_exp(x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    limit = float(np.finfo(x.dtype).max)
    largest = dense.reduce("max", x, axes, True)
    shift = apply("minimum", apply("maximum", largest, -limit), limit)
    result = apply("log", _sum(apply("exp", x - shift), axes, True)) + shift
    return result if keepdims else dense.squeeze(result, axes)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceSum": _sum,
    "ReduceMean": functools.partial(dense.reduce, "mean"),
    "ReduceProd": functools.partial(dense.reduce, "prod"),
    "ReduceMax": functools.partial(dense.reduce, "max"),
    "ReduceMin": functools.partial(dense.reduce, "min"),
    "ReduceL1": lambda x, *over: _sum(apply("abs", x), *over),
    "ReduceL2": lambda x, *over: apply("sqrt", _sum(x * x, *over)),
    "ReduceSumSquare": lambda x, *over: _sum(x * x, *over),
    "ReduceLogSum": lambda x, *over: apply("log", _sum(x, *over)),
    "ReduceLogSumExp": _log_sum_exp,
}


@operator(*_REDUCTIONS)
def _reduce(node: Node) -> Tensor:
    x, is_noop = node[0], node.attribute("noop_with_empty_axes")
    axes = node.ints("axes") or ([] if is_noop else range(x.ndim))
    return _REDUCTIONS[node.type](x, axes, bool(node.attribute("keepdims")))


@operator("ArgMax", "ArgMin")
def _arg_extreme(node: Node) -> Tensor:
    axis, last = node.attribute("axis"), bool(node.attribute("select_last_index"))
    positions = dense.argmax(node[0], axis, node.type == "ArgMin", last)
    return positions if node.attribute("keepdims") else dense.squeeze(positions, [axis])


@operator("TopK")
def _top_k(node: Node) -> tuple[Tensor, Tensor]:
    node.ignore("sorted")
    k = node.integer("k" if node.version < 10 else "K")
    return dense.top_k(node[0], k, node.attribute("axis"), not node.attribute("largest", 1))


def _axes_of_scores(node: Node) -> list[int]:
    """Before opset 13, all the axes from `axis` on count as one."""
    axis = dense.as_axis(node.attribute("axis"), node[0].ndim)
    return list(range(axis, node[0].ndim)) if node.version < 13 else [axis]


@operator("Softmax", "LogSoftmax")
def _softmax(node: Node) -> Tensor:
    return dense.softmax(node[0], _axes_of_scores(node), log=node.type == "LogSoftmax")


@operator("Hardmax")
def _hardmax(node: Node) -> Tensor:
    x, axes = node[0], _axes_of_scores(node)
    before, after = x.shape[: axes[0]], x.shape[axes[-1] + 1 :]
    count = dense.product([x.shape[a] for a in axes])
    best = dense.argmax(dense.reshape(x, [*before, count, *after]), axes[0])
    hits = apply("equal", best, dense.unsqueeze(dense.arange(0, count), range(1, len(after) + 1)))
    return dense.reshape(dense.cast(hits, x.dtype), x.shape)


@operator("CumSum")
def _cumsum(node: Node) -> Tensor:
    x, reverse = node[0], node.attribute("reverse")
    axis = dense.as_axis(node.integer("axis"), x.ndim)
    x = dense.flip(x, axis) if reverse else x
    if node.attribute("exclusive"):
        later = dense.pad(x, [(int(a == axis), 0) for a in range(x.ndim)])
        x = dense.narrow(later, axis, None, -1)
    sums = dense.cumsum(x, axis)
    return dense.flip(sums, axis) if reverse else sums
