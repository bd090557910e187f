"""Random draws, and the loop that feeds a model its own outputs."""

from collections.abc import Callable, Sequence
from typing import Any

from lodrt._arguments import as_float, as_int, as_positive, wrong_type
from lodrt._errors import InvalidValueError, UsageError
from lodrt._graph.inputs import as_vocabulary, with_symbols
from lodrt._graph.trees import leaves, map_leaves, outline, with_leaves
from lodrt._graph.variable import (
    Variable,
    as_floats,
    as_ids,
    as_variable,
    constant,
    emit,
    program_for,
)
from lodrt._operators.control.blocks import as_value
from lodrt._operators.control.dynamic_rnn import DynamicRNN
from lodrt._operators.dense.rows import stack
from lodrt._operators.sequence.sequences import sequence_expand, sequence_positions


def sample(
    logits: Variable,
    seed: Variable | int,
    *,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    position: Variable | int | None = None,
    symbols: Sequence[str] | None = None,
) -> Variable:
    """Draws an int64 id from `softmax(logits / temperature)`, along the last axis of each row.

    `top_k` keeps only so many of the likeliest ids. Of those, `top_p` keeps the fewest that have
    that share of their probability. Of equal logits the lower id comes first, and a temperature of
    0 always takes the first. A logit of -inf forbids its id. A NaN, or a row that forbids every id,
    is an error. With `symbols`, one for each class, results read as strings.

    `seed` is an integer for each sample, or one number for all. A draw depends on the logits, the
    seed and the row's position, and never on the rest of the batch. So two calls with one seed draw
    alike: give the second another, such as `seed + 1`.

    >>> with lr.Program() as program:
    ...     logits, seed = lr.data("logits", [3], lod_level=1), lr.data("seed", dtype="int64")
    ...     letters = lr.sample(logits, seed, top_k=2, symbols="abc")
    >>> rows = [[1, 1, 0.5]] * 8
    >>> (drawn,) = lr.Executor().run(program, {"logits": [rows] * 3, "seed": [7, 8, 7]}, [letters])
    >>> ["".join(word) for word in drawn.tolist()]
    ['abaaabbb', 'baaabbaa', 'abaaabbb']

    The position is the row's place in its sequence and, in a `DynamicRNN` or `generate`, the number
    of steps before this one. To go on from an earlier run, give it as `position`, with an integer
    for each row. A `while_loop` counts no steps, so it always needs that.
    """
    shape = as_floats(logits, "sample: logits").shape
    temperature = as_float(temperature, "sample: temperature", 0)
    kept = 2**63 - 1 if top_k is None else as_int(top_k, "sample: top_k", 1)
    share = 1.0 if top_p is None else as_positive(top_p, "sample: top_p")
    ids = emit(
        "sample",
        logits,
        _for_each_row(_as_integers(seed, logits, "sample: seed"), logits),
        _position(logits)
        if position is None
        else _as_integers(position, logits, "sample: position"),
        temperature=temperature or 1.0,
        top_k=kept if temperature else 1,
        top_p=share,
    )
    return with_symbols(ids, as_vocabulary(symbols, "sample", shape[-1]))


def _as_integers(value: Variable | int, like: Variable, what: str) -> Variable:
    if isinstance(value, Variable):
        return as_ids(value, what)
    return constant(program_for(like), as_int(value, what), "int64", what)


def _for_each_row(x: Variable, like: Variable) -> Variable:
    return sequence_expand(x, like) if x._type.has_rows and x.lod_level < like.lod_level else x


def _position(logits: Variable) -> Variable:
    """An integer for each loop around the call, outermost first, and for each level of `logits`."""
    parts = []
    for steps_taken in program_for(logits)._step_counters:
        if steps_taken is None:
            raise UsageError(
                "sample: every turn of this while_loop or search would draw alike. Count the turns "
                "in its values or its state, and pass that count as position=."
            )
        parts.append(steps_taken())
    parts += [sequence_positions(logits, level) for level in range(logits.lod_level)]
    parts = [_for_each_row(part, logits) for part in parts] or [_as_integers(0, logits, "")]
    return stack(parts) if len(parts) > 1 else parts[0]


def generate(
    step: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    *,
    start: Any,
    steps: Variable | int,
) -> tuple[Any, Any]:
    """Runs `step(x, state) -> (x, state)` on its own outputs. Returns (outputs, last state).

    The first `x` is `start`, which is not among the outputs. They have one more LoD level, with a
    sequence of `steps` rows for each sample. `x` and the state may each be nested tuples, and the
    state may be None. Any part of them, and `steps`, is a number or has a row for each sample; at
    least one must have rows.

    The step is that of a `DynamicRNN`: it may read outer variables, and floats have gradients.

    >>> with lr.Program() as program:
    ...     def fibonacci(x, before):
    ...         return x + before, x
    ...     numbers, _ = lr.generate(fibonacci, 0, start=1, steps=lr.data("n", dtype="int64"))
    >>> lr.Executor().run(program, {"n": [5, 0, 2]}, [numbers])[0].tolist()
    [[1, 2, 3, 5, 8], [], [1, 2]]
    """
    if not callable(step):
        raise wrong_type(step, "generate: step", "a function (x, state) -> (x, state)")
    if not leaves(start):
        raise wrong_type(start, "generate: start", "a Variable, a number or a tuple of them")
    source = _source(leaves((steps, start, state)))
    program = program_for(source)
    if not isinstance(steps, Variable):
        steps = as_int(steps, "generate: steps", 0)
    lengths = _as_integers(steps, source, "generate: steps")
    if not lengths._type.has_rows:
        lengths = emit("broadcast_rows", lengths, source)
    first = map_leaves(lambda x: as_value(program, x, "generate: a first value"), (start, state))

    rnn = DynamicRNN(-1)
    counted = emit("sequence_range", lengths)
    with program, rnn.block():
        rnn.step_input(counted)
        memories = map_leaves(rnn.memory, first)
        # A copy, since a step may assign to the items of a list.
        result = step(*with_leaves(memories, leaves(memories)))
        if outline(result) != outline(first):
            raise InvalidValueError(
                f"generate: the step was given (x, state) of the form {outline(first)}, but "
                f"returned the form {outline(result)}. They must agree."
            )
        for memory, update in zip(leaves(memories), leaves(result), strict=True):
            as_variable(update, "generate: what the step returns")
            if (memory.dtype, memory.shape) != (update.dtype, update.shape):
                raise InvalidValueError(
                    f"generate: the step was given {memory._type}, but returned {update._type} in "
                    "its place. They must agree. As a first value, 0 is int64 and 0.0 is float32."
                )
            rnn.update_memory(memory, update)
        rnn.output(*leaves(result[0]))
    outputs = iter(leaves(rnn()))
    return with_leaves(start, outputs), map_leaves(rnn.final, memories[1])


def _source(values: list[object]) -> Variable:
    """A variable with one row for each sequence to generate."""
    with_rows = [x for x in values if isinstance(x, Variable) and x._type.has_rows]
    if not with_rows:
        raise InvalidValueError(
            "generate: none of steps, start and the state has a row for each sample, so the number "
            "of samples is not known. Feed one of them, or give start=lr.full_like(seed, ...)."
        )
    for x in with_rows:
        if x.lod_level != with_rows[0].lod_level:
            raise InvalidValueError(
                f"generate: {with_rows[0]!r} and {x!r} both need one row for each sequence to "
                'generate. For the last row of a prompt, use lr.sequence_pool(x, "last").'
            )
    return with_rows[0]
