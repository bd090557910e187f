"""Lists of tensors, which ONNX calls sequences. They exist only while translating."""

from lodrt import _dense as dense
from lodrt._dense import Tensor, UnsupportedError
from lodrt.onnx._node import Node, Stacked, Value, operator
from lodrt.onnx._walk import MAX_NODES


def _listed(positions: range) -> range:
    if len(positions) > MAX_NODES:
        raise UnsupportedError(f"makes a list of more than the limit of {MAX_NODES:,} entries")
    return positions


def _entries(node: Node) -> list[Tensor]:
    value = node.inputs[0]
    if isinstance(value, Stacked) and isinstance(count := value.entries.shape[0], int):
        return [dense.select(value.entries, 0, i) for i in _listed(range(count))]
    if not isinstance(value, list):
        raise UnsupportedError("needs a list whose length is known before the run")
    return list(value)


@operator("SequenceEmpty", "SequenceConstruct")
def _construct(node: Node) -> Value:
    node.ignore("dtype")
    return node.tensors()


@operator("SequenceInsert")
def _insert(node: Node) -> Value:
    entries = _entries(node)
    entries.insert(node.integer("position", len(entries)), node[1])
    return entries


@operator("SequenceErase")
def _erase(node: Node) -> Value:
    entries = _entries(node)
    del entries[node.integer("position", -1)]
    return entries


@operator("SequenceAt")
def _at(node: Node) -> Tensor:
    value = node.inputs[0]
    if isinstance(value, Stacked):
        return dense.take(value.entries, node[1], 0)
    return _entries(node)[node.integer("position")]


@operator("SequenceLength")
def _length(node: Node) -> Tensor:
    value = node.inputs[0]
    count = value.entries.shape[0] if isinstance(value, Stacked) else len(_entries(node))
    return dense.reshape(dense.shape_of([count]), [])


@operator("SplitToSequence")
def _split(node: Node) -> Value:
    x, split, keepdims = node[0], node.optional("split"), node.attribute("keepdims")
    axis = dense.as_axis(node.attribute("axis"), x.ndim)
    # PyTorch writes `unbind` with a split of 1, and ONNX Runtime then follows keepdims too.
    if split is None or (split.ndim == 0 and node.integer("split") == 1):
        return Stacked(dense.move_axis(dense.unsqueeze(x, [axis + 1]) if keepdims else x, axis, 0))
    size = x.shape[axis]
    if split.ndim:
        return dense.split(x, axis, node.sizes("split") or [])
    if not isinstance(size, int):
        raise UnsupportedError("makes a list whose length is not known before the run")
    each = node.integer("split")
    return [dense.narrow(x, axis, start, start + each) for start in _listed(range(0, size, each))]


@operator("ConcatFromSequence")
def _concat(node: Node) -> Tensor:
    value, axis, is_new = node.inputs[0], node.attribute("axis"), node.attribute("new_axis")
    if not isinstance(value, Stacked):
        return (dense.stack if is_new else dense.concat)(_entries(node), axis)
    if is_new:
        return dense.move_axis(value.entries, 0, axis)
    axis = dense.as_axis(axis, value.entries.ndim - 1)
    moved = dense.move_axis(value.entries, 0, axis)
    shape = moved.shape
    return dense.reshape(moved, [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]])
