"""If, Scan and Loop."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import onnx

from lodrt import _dense as dense
from lodrt._dense import Dim, Tensor, UnsupportedError
from lodrt.onnx._node import Node, Stacked, Value, as_tensor, operator
from lodrt.onnx._walk import MAX_NODES, RefusalError, names_read

# A loop of up to this many turns is written out, so that its counter is a constant in each.
_FEW_TURNS = 32


def _call(node: Node, graph: onnx.GraphProto, arguments: Sequence[Value]) -> list[Value]:
    return node.frame.inner(node, graph, arguments).run(graph)


def _call_for_tensors(node: Node, graph: onnx.GraphProto, *arguments: Value) -> list[Tensor]:
    return [*map(as_tensor, _call(node, graph, arguments))]


@operator("If")
def _if(node: Node) -> tuple[Value, ...]:
    branches = [node.attribute("then_branch"), node.attribute("else_branch")]
    if (known := node[0].numpy()) is not None:
        return tuple(_call(node, branches[0 if known.item() else 1], []))
    node.note_need(0)
    if node.needs and node.needs <= node.frame.walk.switches:
        raise UnsupportedError("chooses its branch by an input")
    return tuple(
        dense.cond(node[0], *(functools.partial(_call_for_tensors, node, g) for g in branches))
    )


@operator("Scan")
def _scan(node: Node) -> tuple[Tensor, ...]:
    body, count, values = node.attribute("body"), node.attribute("num_scan_inputs"), node.tensors()
    states, inputs = values[:-count], values[-count:]

    def settings(side: str, total: int) -> Iterator[tuple[int, ...]]:
        lists = [node.attribute(f"scan_{side}_{kind}") for kind in ("axes", "directions")]
        return zip(*(given or [0] * total for given in lists), strict=True)

    def step(now: list[Tensor], before: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = _call_for_tensors(node, body, *before, *now)
        return results[len(states) :], results[: len(states)]

    for i, (axis, backwards) in enumerate(settings("input", count)):
        inputs[i] = dense.move_axis(
            dense.flip(inputs[i], axis) if backwards else inputs[i], axis, 0
        )
    outputs, finals = dense.scan(step, inputs, states)
    for i, (axis, backwards) in enumerate(settings("output", len(outputs))):
        outputs[i] = dense.move_axis(
            dense.flip(outputs[i], 0) if backwards else outputs[i], 0, axis
        )
    return (*finals, *outputs)


@operator("Loop")
def _loop(node: Node) -> tuple[Value, ...]:
    body = node.attribute("body")
    turns = next(iter(node.sizes(0) or ()), None)
    going = node.optional(1) or dense.constant(True)
    carried = [node[i] if value is None else value for i, value in enumerate(node.inputs[2:], 2)]
    is_counted = node.optional(1) is None or (_is_true(going) and _keeps_going(node, body))
    if turns is not None and is_counted and not (isinstance(turns, int) and turns <= _FEW_TURNS):
        try:
            return _as_scan(node, body, turns, carried)
        except (RefusalError, UnsupportedError):
            if isinstance(turns, int) and turns * max(len(body.node), 1) > MAX_NODES:
                raise
            if not isinstance(turns, int) and len(body.output) > 1 + len(carried):
                raise
    if isinstance(turns, dense.Size):
        return _as_while(node, body, 0, going, carried)

    rows: list[list[Value]] = []
    for turn in itertools.count() if turns is None else range(turns):
        if going.numpy() is None or (not is_counted and turn == _FEW_TURNS**2):
            node.note_need(1)
            return _as_while(node, body, turn, going, carried)
        if not _is_true(going):
            break
        condition, *results = _call(node, body, [dense.constant(turn, "int64"), going, *carried])
        going = going if is_counted else as_tensor(condition)
        carried = results[: len(carried)]
        rows.append(results[len(carried) :])
    if not rows and len(body.output) > 1 + len(carried):
        raise UnsupportedError("takes no turn, so the shapes of its outputs are not known")
    return (*carried, *(dense.stack([*map(as_tensor, row)], 0) for row in zip(*rows, strict=True)))


def _is_true(condition: Value | None) -> bool:
    value = condition.numpy() if isinstance(condition, Tensor) else None
    return value is not None and bool(value.all())


def _keeps_going(node: Node, body: onnx.GraphProto) -> bool:
    """Whether the body's condition stays true, whatever its counter and its values are."""
    frame = node.frame.inner(node, onnx.GraphProto(), [])
    frame.bind(body.input[1].name, dense.constant(True))
    try:
        return _is_true(frame.run(body, [body.output[0].name])[0])
    except RefusalError:
        return False


def _as_scan(
    node: Node, body: onnx.GraphProto, turns: Dim, carried: list[Value]
) -> tuple[Value, ...]:
    """A loop with a known number of turns, such as `for t in range(len(x))`."""
    inputs = {body.input[0].name: dense.arange(0, turns)} | _stepped(node, body, turns)
    lists = [i for i, value in enumerate(carried) if not isinstance(value, Tensor)]
    for i in lists:
        users = [inner for inner in body.node if body.input[2 + i].name in names_read(inner)]
        appends = [(u.op_type, len(u.input), u.output[0]) for u in users]
        name = body.output[1 + i].name
        read = any(name in names_read(inner) for inner in body.node)
        if carried[i] != [] or appends != [("SequenceInsert", 2, name)] or read:
            raise UnsupportedError("does more with a list than to add one entry at each turn")

    def step(now: list[Tensor], before: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        states = iter(before)
        values: list[Value] = [[] if i in lists else next(states) for i in range(len(carried))]
        frame = node.frame.inner(node, body, [now[0], dense.constant(True), *values])
        for name, entry in zip(inputs, now, strict=True):
            frame.bind(name, entry, node.frame.reads_of(node.proto))
        results = frame.run(body)[1:]
        entries = [x[0] for x in results[: len(carried)] if isinstance(x, list)]
        after = [x for x in results[: len(carried)] if isinstance(x, Tensor)]
        return [*entries, *map(as_tensor, results[len(carried) :])], after

    starts = [value for value in carried if isinstance(value, Tensor)]
    outputs, finals = map(iter, dense.scan(step, list(inputs.values()), starts))
    ends = [Stacked(next(outputs)) if i in lists else next(finals) for i in range(len(carried))]
    return (*ends, *outputs)


def _stepped(node: Node, body: onnx.GraphProto, turns: Dim) -> dict[str, Tensor]:
    """The tensors from which the body takes the entry of its turn, by that entry's name.

    The body may make one itself, in the same way at each turn. PyTorch writes `x[:, t]` so.
    """
    frame, found = node.frame.inner(node, onnx.GraphProto(), []), {}
    for inner in body.node:
        if inner.op_type in ("Gather", "SequenceAt") and inner.input[1] == body.input[0].name:
            try:
                (x,) = frame.run(body, inner.input[:1])
            except RefusalError:
                continue
            x = x.entries if isinstance(x, Stacked) else x
            axis = next((attribute.i for attribute in inner.attribute), 0)
            if isinstance(x, Tensor) and x.shape[axis] == turns:
                found[inner.output[0]] = dense.move_axis(x, axis, 0)
    return found


def _as_while(
    node: Node, body: onnx.GraphProto, first: int, going: Tensor, carried: list[Value]
) -> tuple[Value, ...]:
    if len(body.output) > 1 + len(carried):
        raise UnsupportedError("stacks its results, but the run decides how many turns it takes")
    limit = node.optional(0)

    def checked(condition: Tensor, turn: Tensor) -> Tensor:
        condition = dense.reshape(condition, [])
        if limit is None:
            return condition
        return dense.apply("logical_and", condition, turn < dense.reshape(limit, []))

    def take_turn(values: list[Tensor]) -> list[Tensor]:
        true, turn, *rest = values
        condition, *results = _call_for_tensors(node, body, turn, true, *rest)
        return [
            checked(true if node.optional(1) is None else condition, turn + 1),
            turn + 1,
            *results,
        ]

    start = dense.constant(first, "int64")
    return tuple(
        dense.while_loop(take_turn, [checked(going, start), start, *map(as_tensor, carried)])[2:]
    )
