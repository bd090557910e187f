"""Gathers and scatters."""

from collections.abc import Sequence

import numpy as np

from lodrt import _dense as dense
from lodrt._dense import Tensor, UnsupportedError
from lodrt.onnx._node import Node, operator

_REDUCTIONS = {"none": None, "add": "sum", "mul": "prod", "max": "max", "min": "min"}


@operator("Gather")
def _gather(node: Node) -> Tensor:
    return dense.take(node[0], node[1], node.attribute("axis"))


@operator("GatherElements")
def _gather_elements(node: Node) -> Tensor:
    x, indices = node[0], node[1]
    axis = dense.as_axis(node.attribute("axis"), x.ndim)
    for a in range(x.ndim):
        if a != axis and x.shape[a] != indices.shape[a]:
            x = dense.narrow(x, a, 0, indices.shape[a])
    return dense.take_along_axis(x, indices, axis)


@operator("GatherND")
def _gather_nd(node: Node) -> Tensor:
    x, indices, shared = node[0], node[1], node.attribute("batch_dims", 0)
    coordinates = _coordinates(indices)
    end = shared + len(coordinates)
    flat = dense.reshape(x, [*x.shape[:shared], dense.product(x.shape[shared:end]), *x.shape[end:]])
    positions = _positions(coordinates, x, shared)
    if not shared:
        return dense.take(flat, positions, 0)
    count = dense.product(positions.shape[shared:])
    lists = dense.reshape(positions, [*positions.shape[:shared], count, *[1] * (x.ndim - end)])
    taken = dense.take_along_axis(flat, lists, shared)
    return dense.reshape(taken, [*positions.shape, *x.shape[end:]])


@operator("ScatterND")
def _scatter_nd(node: Node) -> Tensor:
    return _scatter(node, _coordinates(node[1]))


@operator("ScatterElements", "Scatter")
def _scatter_elements(node: Node) -> Tensor:
    indices = dense.cast(node[1], "int64")
    axis, rank = dense.as_axis(node.attribute("axis"), indices.ndim), indices.ndim
    grids = [
        dense.unsqueeze(dense.arange(0, size), range(1, rank - a))
        for a, size in enumerate(indices.shape)
    ]
    return _scatter(node, [*grids[:axis], indices, *grids[axis + 1 :]])


def _scatter(node: Node, coordinates: list[Tensor]) -> Tensor:
    x, updates, reduction = node[0], node[2], node.attribute("reduction", "none")
    if reduction not in _REDUCTIONS:
        raise UnsupportedError(f'has the reduction "{reduction}"')
    lead = updates.shape[: updates.ndim - x.ndim + len(coordinates)]
    coordinates = [dense.expand(coordinate, lead) for coordinate in coordinates]
    # An assignment such as `x[:, :, :2] = y` names every step. Each is then written by itself.
    time = x.time_axis if x.time_axis in range(len(coordinates)) else None
    if time is not None:
        steps = coordinates.pop(time)
        if steps.time_axis is None or not dense.counts_steps(steps, x.shape[time]):
            raise UnsupportedError("writes to chosen steps of time")
        coordinates = [dense.move_axis(y, steps.time_axis, -1) for y in coordinates]
        x, updates = dense.move_axis(x, time, -1), dense.move_axis(updates, steps.time_axis, -1)
    depth, each = len(coordinates), x.shape[-1:] if time is not None else ()
    rest, positions = x.shape[depth:], _positions(coordinates, x, 0)
    count = dense.product(positions.shape[: positions.ndim - len(each)])
    flat = dense.scatter(
        dense.reshape(x, [dense.product(x.shape[:depth]), *rest]),
        dense.reshape(positions, [count, *[1] * (len(rest) - len(each)), *each]),
        dense.reshape(updates, [count, *rest]),
        _REDUCTIONS[reduction],
    )
    result = dense.reshape(flat, x.shape)
    return result if time is None else dense.move_axis(result, -1, time)


def _coordinates(indices: Tensor) -> list[Tensor]:
    return [dense.select(indices, -1, i) for i in range(indices.cells.shape[-1])]


def _positions(coordinates: Sequence[Tensor], x: Tensor, first: int) -> Tensor:
    """Where the coordinates point, if the axes of x from `first` on that they name were one."""
    if len(coordinates) == 1:
        return coordinates[0]
    total = dense.constant(0, "int64")
    for axis, coordinate in enumerate(coordinates, first):
        size = x.shape[axis]
        if not isinstance(size, int):
            raise UnsupportedError("picks along the batch or time together with another axis")
        # The look-up turns a negative coordinate round, and refuses one that is out of range.
        total = total * size + dense.take(dense.arange(0, size), coordinate, 0)
    return total


@operator("NonZero")
def _non_zero(node: Node) -> Tensor:
    x = node[0]
    # Before opset 11, exporters count steps by the positions of a vector of ones.
    if x.ndim == 1 and x.is_constant and x.cells.all():
        return dense.unsqueeze(dense.arange(0, x.shape[0]), [0])
    return dense.constant(np.nonzero(np.atleast_1d(np.asarray(node.array(0)))), "int64")


@operator("OneHot")
def _one_hot(node: Node) -> Tensor:
    ids, depth = dense.cast(node[0], "int64"), node.integer("depth")
    axis = dense.as_axis(node.attribute("axis"), ids.ndim + 1)
    ids = dense.unsqueeze(dense.where(ids < 0, ids + depth, ids), [axis])
    classes = dense.unsqueeze(dense.arange(0, depth), range(1, ids.ndim - axis))
    off, on = (dense.select(node[2], 0, i) for i in (0, 1))
    return dense.where(dense.apply("equal", ids, classes), on, off)
