"""Constants, shapes, and operators that only move elements."""

import math

import numpy as np

from lodrt import _dense as dense
from lodrt._dense import Dim, Tensor, UnsupportedError
from lodrt.onnx._node import Node, as_dtype, operator

_CONSTANTS = {
    "value": None,
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}


@operator("Constant")
def _constant(node: Node) -> Tensor:
    for name, dtype in _CONSTANTS.items():
        if (value := node.attribute(name)) is not None:
            return dense.constant(value, dtype)
    raise UnsupportedError("holds strings or a sparse tensor")


@operator("ConstantOfShape")
def _constant_of_shape(node: Node) -> Tensor:
    value = node.attribute("value", np.zeros(1, "float32"))
    return dense.expand(dense.constant(value.reshape(())), node.sizes(0) or [])


@operator("EyeLike")
def _eye_like(node: Node) -> Tensor:
    x, code = node[0], node.attribute("dtype")
    diagonal = dense.apply("equal", _diagonals(x), node.attribute("k"))
    return dense.cast(diagonal, x.dtype if code is None else as_dtype(code))


@operator("Trilu")
def _trilu(node: Node) -> Tensor:
    x, k = node[0], node.optional("k")
    above = _diagonals(x) - (0 if k is None else k)
    return dense.where(above < 0 if node.attribute("upper") else above > 0, 0, x)


def _diagonals(x: Tensor) -> Tensor:
    rows, columns = (dense.arange(0, size) for size in x.shape[-2:])
    return columns - dense.unsqueeze(rows, [1])


@operator("Range")
def _range(node: Node) -> Tensor:
    node.ignore("stash_type")
    dtype = node[0].dtype
    if dtype.kind == "i":
        (start,), (stop,) = node.sizes(0) or [], node.sizes(1) or []
        return dense.cast(dense.arange(start, stop, node.integer("delta")), dtype)
    first, limit, delta = (float(np.asarray(node.array(i)).item()) for i in range(3))
    steps = dense.arange(0, max(math.ceil((limit - first) / delta), 0))
    return dense.cast(steps, dtype) * delta + first


@operator("Shape")
def _shape(node: Node) -> Tensor:
    return dense.shape_of(node[0].shape[node.attribute("start") : node.attribute("end")])


@operator("Size")
def _size(node: Node) -> Tensor:
    return dense.reduce("prod", dense.shape_of(node[0].shape), [0])


@operator("Reshape")
def _reshape(node: Node) -> Tensor:
    x, shape = node[0], node.sizes("shape") or []
    if not node.attribute("allowzero"):
        shape = [x.shape[a] if size == 0 else size for a, size in enumerate(shape)]
    return dense.reshape(x, shape)


@operator("Flatten")
def _flatten(node: Node) -> Tensor:
    shape, axis = node[0].shape, node.attribute("axis")
    return dense.reshape(node[0], [dense.product(shape[:axis]), dense.product(shape[axis:])])


@operator("Squeeze")
def _squeeze(node: Node) -> Tensor:
    x, axes = node[0], node.ints("axes")
    if axes is None and x.open_sizes:
        raise UnsupportedError("names no axes, so its result depends on which sizes are 1")
    return dense.squeeze(x, [a for a in range(x.ndim) if x.shape[a] == 1] if axes is None else axes)


@operator("Unsqueeze")
def _unsqueeze(node: Node) -> Tensor:
    return dense.unsqueeze(node[0], node.ints("axes") or [])


@operator("Transpose")
def _transpose(node: Node) -> Tensor:
    return dense.transpose(node[0], node.attribute("perm", range(node[0].ndim)[::-1]))


@operator("Expand")
def _expand(node: Node) -> Tensor:
    return dense.expand(node[0], node.sizes("shape") or [])


@operator("Tile")
def _tile(node: Node) -> Tensor:
    return dense.tile(node[0], node.sizes("repeats") or [])


@operator("Concat")
def _concat(node: Node) -> Tensor:
    return dense.concat(node.tensors(), node.attribute("axis"))


@operator("Split")
def _split(node: Node) -> tuple[Tensor, ...]:
    x, axis, lengths = node[0], node.attribute("axis"), node.sizes("split")
    count = len(node.proto.output)
    if not lengths:
        size = x.shape[axis]
        each = (
            size // count if node.attribute("num_outputs") is None else (size + count - 1) // count
        )
        lengths = [each] * (count - 1) + [size - each * (count - 1)]
    return tuple(dense.split(x, axis, lengths))


@operator("Slice")
def _slice(node: Node) -> Tensor:
    x, starts, ends = node[0], node.sizes("starts") or [], node.sizes("ends") or []
    axes, steps = node.ints("axes") or range(len(starts)), node.ints("steps") or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = x.shape[axis]
        if step < 0 and isinstance(start, int) and isinstance(size, int):
            start = max(start, -size)  # Python would give nothing from a start before the first.
        is_counted = isinstance(end, dense.Size) and end.least >= 0 and step == 1
        if is_counted and isinstance(size, int) and isinstance(start, int) and start >= 0:
            # As much of a table as there are steps. One that is too short is an error in the run.
            x = dense.take(x, dense.arange(start, end), axis)
        else:
            x = dense.narrow(x, axis, start, end, step)
    return x


@operator("Pad")
def _pad(node: Node) -> Tensor:
    x, pads = node[0], node.sizes("pads") or []
    axes = node.ints("axes") or range(x.ndim)
    padding: list[tuple[Dim, Dim]] = [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        padding[axis] = (before, after)
    value = node.operand("value", x.dtype) or node.optional("constant_value")
    mode = node.attribute("mode")
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise UnsupportedError(f'has the mode "{mode}"')
    return dense.pad(x, padding, mode, value if value and value.cells.size else None)


@operator("DepthToSpace")
def _depth_to_space(node: Node) -> Tensor:
    (n, c, h, w), block = node[0].shape, node.attribute("blocksize")
    depth = c // block**2
    if node.attribute("mode", "DCR") == "DCR":
        blocks, order = [n, block, block, depth, h, w], [0, 3, 4, 1, 5, 2]
    else:
        blocks, order = [n, depth, block, block, h, w], [0, 1, 4, 2, 5, 3]
    moved = dense.transpose(dense.reshape(node[0], blocks), order)
    return dense.reshape(moved, [n, depth, h * block, w * block])


@operator("SpaceToDepth")
def _space_to_depth(node: Node) -> Tensor:
    (n, c, h, w), block = node[0].shape, node.attribute("blocksize")
    blocks = dense.reshape(node[0], [n, c, h // block, block, w // block, block])
    order = [0, 3, 5, 1, 2, 4] if node.attribute("mode", "DCR") == "DCR" else [0, 1, 3, 5, 2, 4]
    return dense.reshape(dense.transpose(blocks, order), [n, c * block**2, h // block, w // block])


@operator("ReverseSequence")
def _reverse_sequence(node: Node) -> Tensor:
    x, time = node[0], node.attribute("time_axis")
    node.ignore("batch_axis")  # It is the other of the first two.
    if not node[1].sources and all(n is x.shape[time] for n in node[1].cells.flat):
        return dense.flip(x, time)
    lengths = dense.unsqueeze(node[1], [time])
    steps = dense.unsqueeze(dense.arange(0, x.shape[time]), [1 - time])
    picks = dense.where(steps < lengths, lengths - 1 - steps, steps)
    return dense.take_along_axis(x, dense.unsqueeze(picks, range(2, x.ndim)), time)
