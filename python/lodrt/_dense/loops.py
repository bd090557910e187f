"""Loops and branches over tensors."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from lodrt._dense.moves import as_sequences, select, stack
from lodrt._dense.scope import UnsupportedError, current_scope
from lodrt._dense.shapes import along_time, broadcast, broadcast_to, unsqueeze, with_axes
from lodrt._dense.sizes import Dim, Size, length_of
from lodrt._dense.tensor import Axis, Tensor, from_rows
from lodrt._graph.trees import leaves
from lodrt._graph.variable import Variable
from lodrt._operators.control import blocks
from lodrt._operators.control.dynamic_rnn import DynamicRNN
from lodrt._operators.sequence.padding import sequence_pad

Step: TypeAlias = Callable[[list[Tensor], list[Tensor]], Sequence[Sequence[Tensor]]]

# A loop takes longer to start than this many steps take when they are written out.
_MAX_UNROLLED = 2


def scan(
    step: Step, inputs: Sequence[Tensor], states: Sequence[Tensor], reverse: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """Runs `outputs, states = step(entries, states)` along the first axis of `inputs`.

    That axis may be time, or part of the row. Returns the outputs, stacked beside their inputs, and
    the last states.
    """
    count = inputs[0].shape[0]
    if isinstance(count, Size):
        inputs = [along_time(x, 0) if x.is_open(0) else x for x in inputs]
    if any(x.shape[0] != count and not (x.is_open(0) and inputs[0].is_open(0)) for x in inputs):
        raise UnsupportedError(f"steps through tensors of the shapes {[x.shape for x in inputs]}")
    if isinstance(count, int) and 0 < count <= _MAX_UNROLLED:
        return _unrolled(step, inputs, states, range(count)[:: -1 if reverse else 1])

    # A loop along an axis of the row runs once for each step of time, as it does for each sample.
    times = [x.time for x in (*inputs, *states) if x.time is not None and x.time not in x.axes[0]]
    times += [x.time for x in states if x.time is not None]
    time = times[0] if times else None
    if time is not None and (isinstance(count, Size) or any(other is not time for other in times)):
        raise UnsupportedError("carries a state of open length through a loop")
    hidden = Size("time", None, least=1)

    def with_time(x: Tensor) -> Tensor:
        if time is None or x.time is not None:
            return x
        return broadcast_to(unsqueeze(x, [-1]), [*x.axes, (time,)])

    orders = [[0, *(a for a in with_time(x).natural_order() if a)] for x in inputs]
    sequences = [as_sequences(with_time(x), o) for x, o in zip(inputs, orders, strict=True)]
    starts = [with_time(x).full_rows() if x.has_rows else x.rows() for x in states]
    rnn = DynamicRNN(level=-1, reverse=reverse)
    with rnn.block():
        rows = [rnn.step_input(x) for x in sequences]
        memories = [rnn.memory(init=start) for start in starts]
        entries = [
            from_rows(
                row,
                _swapped(x.axes[1:], time, hidden),
                [a - 1 for a in order[1:] if a < x.ndim],
                x.dtype,
            )
            for row, x, order in zip(rows, inputs, orders, strict=True)
        ]
        before = [
            from_rows(memory, _swapped(x.axes, time, hidden), None, x.dtype)
            for memory, x in zip(memories, states, strict=True)
        ]
        with current_scope().within(rows[0]):
            outputs, after = step(entries, before)
            for memory, old, new in zip(memories, before, after, strict=True):
                rnn.update_memory(memory, _like(new, old).full_rows(None, memory.shape))
            if any(y.time not in (None, hidden) for y in outputs):
                raise UnsupportedError("gives a result of open length at each step of a loop")
            orders = [y.natural_order() for y in outputs]
            rnn.output(*(y.full_rows(order) for y, order in zip(outputs, orders, strict=True)))
    if time is not None and any(y.time is None for y in (*outputs, *before)):
        raise UnsupportedError("mixes values with and without time in a loop along another axis")
    stacked = [
        from_rows(
            x if isinstance(count, Size) else sequence_pad(x, count),
            [inputs[0].axes[0], *_swapped(y.axes, hidden, time)],
            [0, *(a + 1 for a in order)],
            y.dtype,
        )
        for x, y, order in zip(leaves(rnn()) if outputs else [], outputs, orders, strict=True)
    ]
    finals = zip(map(rnn.final, memories), states, strict=True)
    return stacked, [from_rows(final, x.axes, None, x.dtype) for final, x in finals]


def _unrolled(
    step: Step, inputs: Sequence[Tensor], states: Sequence[Tensor], positions: range
) -> tuple[list[Tensor], list[Tensor]]:
    steps = {}
    for i in positions:
        steps[i], states = step([select(x, 0, i) for x in inputs], list(states))
    columns = zip(*(steps[i] for i in sorted(steps)), strict=True)
    return [stack(column, 0) for column in columns], list(states)


def _swapped(axes: Sequence[Axis], old: Size | None, new: Dim | None) -> list[Axis]:
    return [tuple(new if f is old and new is not None else f for f in axis) for axis in axes]


def _like(x: Tensor, model: Tensor) -> Tensor:
    if x.shape != model.shape or x.dtype != model.dtype:
        raise UnsupportedError(f"needs a {model} in the place of a {x}")
    return broadcast([model, x])[0][1]


def cond(
    condition: Tensor,
    if_true: Callable[[], Sequence[Tensor]],
    if_false: Callable[[], Sequence[Tensor]],
) -> list[Tensor]:
    """The results of the branch that `condition` chooses in the run. Their shapes must agree."""
    results: list[Tensor] = []

    def branch(function: Callable[[], Sequence[Tensor]]) -> list[Variable]:
        values = function()
        if results:
            values = [_like(x, model) for x, model in zip(values, results, strict=True)]
        results[:] = values
        return [x.full_rows() for x in values]

    predicate = with_axes(condition, []).full_rows()
    chosen = blocks.cond(predicate, *(functools.partial(branch, f) for f in (if_true, if_false)))
    return [
        from_rows(rows, _swapped(x.axes, x.time, x.time and length_of(rows)), None, x.dtype)
        for rows, x in zip(chosen, results, strict=True)
    ]


def while_loop(
    body: Callable[[list[Tensor]], Sequence[Tensor]], values: Sequence[Tensor]
) -> list[Tensor]:
    """Sets `values = body(values)` while the first of them, a bool, holds. Shapes cannot change."""

    def wrap(rows: Sequence[Variable]) -> list[Tensor]:
        return [from_rows(row, x.axes, None, x.dtype) for row, x in zip(rows, values, strict=True)]

    def turn(*rows: Variable) -> list[Variable]:
        with current_scope().within(rows[0]):
            return [_like(y, x).full_rows() for y, x in zip(body(wrap(rows)), values, strict=True)]

    return wrap(blocks.while_loop(lambda *rows: rows[0], turn, [x.full_rows() for x in values]))
