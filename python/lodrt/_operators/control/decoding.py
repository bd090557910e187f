"""Greedy and beam search, as a `while_loop` whose body runs the user's step on every hypothesis."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from lodrt import _core
from lodrt._arguments import as_float, as_int, wrong_type
from lodrt._errors import InvalidValueError, UsageError
from lodrt._graph.inputs import as_vocabulary, with_symbols
from lodrt._graph.ownership import refusing_new_layers
from lodrt._graph.trees import leaves, outline, with_leaves
from lodrt._graph.variable import (
    Variable,
    as_variable,
    constant,
    emit,
    emit_all,
    program_for,
    symbol_id,
)
from lodrt._operators.control.blocks import MAX_ITERATIONS, build_while
from lodrt._operators.control.dynamic_rnn import DynamicRNN
from lodrt._operators.control.tensor_arrays import array_write, tensor_array
from lodrt._operators.dense.elementwise import cast
from lodrt._operators.dense.neural import log_softmax
from lodrt._operators.dense.reductions import max as largest
from lodrt._operators.dense.selection import top_k, where
from lodrt._operators.sequence.levels import lod_add_level
from lodrt._operators.sequence.sequences import sequence_lengths, sequence_pool
from lodrt._operators.sequence.splicing import sequence_gather

Step: TypeAlias = Callable[[Variable, Any], tuple[Variable, Any]]


def beam_search(
    step: Step,
    state: Any,
    *,
    start: int | str | Variable,
    end: int | str,
    beam_size: int,
    max_length: int | Variable,
    n_best: int | None = None,
    length_penalty: float = 0.0,
    symbols: Sequence[str] | None = None,
) -> tuple[Variable, Variable]:
    """Searches for the likeliest outputs of each sample. Returns (ids, scores), best first.

    `step(ids, state) -> (logits, state)` takes each hypothesis's last id, and scores the next.
    It is written as the step of a DynamicRNN is, and may read outer variables, such as an
    encoder's outputs. Those, and `state`, follow their hypotheses. Its layers must have been called
    before: share them with training, or call the `step` method of a trained recurrent layer.

    `state` is a variable with a row for each sample, or nested tuples of such. `start` is the
    first id, and `max_length` the most steps to take; either may be a variable with one for each
    sample. A hypothesis ends at the id `end`, and then competes for its place with its final score.
    With `symbols`, one for each class, the markers may be strings and the results read as strings.

    `ids` has two more LoD levels than the state: up to `n_best` hypotheses (by default
    `beam_size`), and their ids without the two markers. One of `max_length` ids was cut short. A
    score is the sum of the log-probabilities, that of `end` included, divided by
    (1 + the number of ids) ** `length_penalty`. A logit of -inf forbids its id, and a hypothesis
    that may take none is dropped. If `max_length` is a variable, a run that passes 100,000 steps
    raises a RuntimeError.

    >>> with lr.Program() as program:
    ...     chances = np.log([[0.1, 0.5, 0.4], [0.4, 0.3, 0.3], [0.9, 0.05, 0.05]], dtype="float32")
    ...     table = lr.parameter("next", chances)
    ...     def step(ids, state):
    ...         return lr.embedding(table, ids), state
    ...     options = dict(start=".", end=".", max_length=5, symbols=".ab")
    ...     ids, scores = lr.beam_search(step, lr.data("x"), beam_size=2, **options)
    >>> found, logs = lr.Executor().run(program, {"x": [0]}, [ids, scores])
    >>> found.tolist(), np.exp(logs.values).round(2)
    ([[['b'], ['a']]], array([0.36, 0.2 ], dtype=float32))
    """
    return _search(
        "beam_search", step, state, start, end, max_length, symbols,
        beam_size=as_int(beam_size, "beam_search: beam_size", 1),
        n_best=as_int(beam_size if n_best is None else n_best, "beam_search: n_best", 1),
        length_penalty=as_float(length_penalty, "beam_search: length_penalty"),
    )  # fmt: skip


def greedy_search(
    step: Step,
    state: Any,
    *,
    start: int | str | Variable,
    end: int | str,
    max_length: int | Variable,
    symbols: Sequence[str] | None = None,
) -> tuple[Variable, Variable]:
    """Takes the likeliest id at every step: `beam_search` with lists of one hypothesis."""
    return _search("greedy_search", step, state, start, end, max_length, symbols)


def _search(
    function: str,
    step: Step,
    state: Any,
    start: int | str | Variable,
    end: int | str,
    max_length: int | Variable,
    symbols: Sequence[str] | None,
    beam_size: int = 1,
    n_best: int = 1,
    length_penalty: float = 0.0,
) -> tuple[Variable, Variable]:
    if not callable(step):
        raise wrong_type(step, f"{function}: step", "a function (ids, state) -> (logits, state)")
    if isinstance(state, Mapping):
        raise wrong_type(state, f"{function}: state", "a Variable, or tuples or lists of them")
    source = _source(function, [*leaves(state), start])
    level, program = source.lod_level, program_for(source)
    if len(program._blocks) > 1 and program._block().step_keys() != _core.NO_VARIABLE:
        raise UsageError(
            f"{function} cannot be called inside a step, or a block in which each sample has its "
            "own condition. Take the states out of the block, and search from those after it."
        )
    vocabulary = as_vocabulary(symbols, function)
    end_id = _marker(end, vocabulary, f"{function}: end")
    logit_types: list[_core.Type] = []

    def for_each_source(x: Variable) -> Variable:
        return x if x._type.has_rows else emit("broadcast_rows", x, source)

    def first_hypothesis(value: object, dtype: str, what: str) -> Variable:
        x = value if isinstance(value, Variable) else constant(program, value, dtype, what)
        return lod_add_level(for_each_source(x), level=level)

    def extend(beam: Variable, ids: Variable, earlier: Any, room: Variable, beams: Variable) -> Any:
        # Gathered here, the planner sees which states are equal, and multiplies each just once.
        continued, *states = earlier
        states = [sequence_gather(x, continued, level) for x in states]
        # The hypotheses of a source are a sequence with no memory. So they share its static inputs,
        # and the engine takes all their rows through each product together.
        rnn = DynamicRNN(level)
        with rnn.block(), refusing_new_layers():
            last = with_symbols(rnn.step_input(ids), vocabulary)
            given = with_leaves(state, map(rnn.step_input, states))
            inner = with_leaves(given, leaves(given))  # The step may assign to a list's items.
            logits, updates = _checked(function, step(last, inner), given, end_id, vocabulary)
            logit_types.append(logits._type)
            scores, tokens = top_k(log_softmax(logits), min(beam_size, logits.shape[0]))
            # The softmax of a hypothesis that may take no id is NaN, which would win.
            dead_end = largest(logits, axis=-1) == -math.inf
            rnn.output(where(dead_end, -math.inf, scores), tokens, *updates)
        scores, tokens, *states = rnn()
        beam, ids, continued = emit_all(
            "beam_step", beam, tokens, scores, room, beam_size=beam_size, end=end_id
        )
        return beam, ids, [continued, *states], room - 1, array_write(beams, beam)

    def going(beam: Variable, ids: Variable, *rest: object) -> Variable:
        # One condition for each sample, so that those that are done leave the loop.
        hypotheses = sequence_lengths(ids, level)
        return (sequence_pool(hypotheses, "sum", 0) if level else hypotheses) > 0

    with program:
        if not isinstance(start, Variable):
            start = constant(program, _marker(start, vocabulary, f"{function}: start"), "int64", "")
        limit = MAX_ITERATIONS
        if not isinstance(max_length, Variable):
            limit = max(as_int(max_length, f"{function}: max_length", 0), 1)
            max_length = constant(program, max_length, "int64", "")
        beam = first_hypothesis([0, 0, 0, 0], "float64", "")
        dtype = source._type.dtype if source.dtype.kind == "f" else "float32"
        states = [first_hypothesis(x, dtype, f"{function}: the state") for x in leaves(state)]
        ids = first_hypothesis(cast(start, "int64"), "int64", "")
        values = (beam, ids, [ids * 0, *states], for_each_source(max_length), tensor_array(beam))
        beams = build_while(going, extend, values, limit, uneven_arrays=True)[-1]
        ids, scores = emit_all(
            "beam_results", beams, beam, n_best=n_best, length_penalty=length_penalty
        )
        return with_symbols(ids, vocabulary), cast(scores, logit_types[0].dtype)


def _source(function: str, values: list[object]) -> Variable:
    """A variable with one row for each search."""
    with_rows = [x for x in values if isinstance(x, Variable) and x._type.has_rows]
    if not with_rows:
        raise InvalidValueError(
            f"{function}: neither the state nor start has a row for each sample, so there is "
            "nothing to search for. Start from the encoder's last state, or from lr.zeros_like it."
        )
    return min(with_rows, key=lambda x: x.lod_level)


def _marker(marker: object, vocabulary: _core.Vocabulary | None, what: str) -> int:
    return (
        symbol_id(marker, vocabulary, what) if isinstance(marker, str) else as_int(marker, what, 0)
    )


def _checked(
    function: str, result: Any, state: Any, end: int, vocabulary: _core.Vocabulary | None
) -> tuple[Variable, list[Variable]]:
    """The logits that a step returned, and the leaves of its state."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise wrong_type(result, f"{function}: what the step returns", "a pair (logits, state)")
    logits = as_variable(result[0], f"{function}: the logits")
    if logits.dtype.kind != "f" or len(logits.shape) != 1 or logits.shape[0] <= end:
        raise InvalidValueError(
            f"{function}: the step's logits are {logits!r}, but must be a vector of floats with a "
            f"score for each id, the end marker {end} included."
        )
    if vocabulary is not None and len(vocabulary.symbols()) != logits.shape[0]:
        raise InvalidValueError(
            f"{function}: there are {len(vocabulary.symbols())} symbols for {logits.shape[0]} "
            "classes. Give one symbol for each class, in the order of their ids."
        )
    if outline(result[1]) != outline(state):
        raise InvalidValueError(
            f"{function}: the step was given a state of the form {outline(state)}, but returned "
            f"one of the form {outline(result[1])}. They must agree."
        )
    for old, new in zip(leaves(state), leaves(result[1]), strict=True):
        as_variable(new, f"{function}: the state that the step returns")
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            raise InvalidValueError(
                f"{function}: the step was given a state of {old._type}, but returned "
                f"{new._type}. They must agree."
            )
    return logits, leaves(result[1])
