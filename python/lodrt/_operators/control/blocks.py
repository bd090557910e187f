"""Loops and branches whose course depends on the data."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lodrt import _core
from lodrt._arguments import as_int, wrong_type
from lodrt._data.arrays import as_dtype, as_numbers
from lodrt._errors import InvalidValueError, WrongTypeError
from lodrt._graph.context import current_program
from lodrt._graph.ownership import Owner
from lodrt._graph.program import Program
from lodrt._graph.trees import leaves, outline, with_leaves
from lodrt._graph.variable import (
    Variable,
    as_variable,
    broadcast_to,
    constant,
    emit,
    program_for,
)

MAX_ITERATIONS = 100_000


def while_loop(
    condition: Callable[..., Variable],
    body: Callable[..., Any],
    values: Any,
    *,
    max_iterations: int = MAX_ITERATIONS,
) -> Any:
    """Sets `values = body(*values)` for as long as `condition(*values)` holds, and returns them.

    `values` is a tuple or list of variables, tensor arrays and numbers, nested as you like, or
    just one. Each keeps its dtype, row shape and LoD depth. Both functions may read any outer
    variable. There is no gradient, and dropout keeps one mask for all turns; to train a loop, use
    `DynamicRNN`.

    If the condition has a row for each sample, each sample stops by itself, and costs nothing
    from then on. A condition with no rows decides for the whole batch. A run in which the
    condition still holds after `max_iterations` raises a RuntimeError.

    >>> with lr.Program() as program:
    ...     start = (lr.data("x"), 0)
    ...     halved = lr.while_loop(lambda x, n: x > 1, lambda x, n: (x / 2, n + 1), start)
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [6, 1, 2]}, halved)]
    [[0.75, 1.0, 1.0], [3, 0, 1]]
    """
    limit = as_int(max_iterations, "while_loop: max_iterations", 0)
    _require_function(condition, "while_loop: condition")
    _require_function(body, "while_loop: body")
    return build_while(condition, body, values, limit)


def build_while(
    condition: Callable[..., Variable],
    body: Callable[..., Any],
    values: Any,
    limit: int,
    *,
    uneven_arrays: bool = False,
) -> Any:
    """With `uneven_arrays`, it may carry tensor arrays although each sample stops by itself.

    An element then holds just the samples that took its turn, which only its reader can tell.
    """
    several = isinstance(values, tuple | list)
    variables = [leaf for leaf in leaves(values) if isinstance(leaf, Variable)]
    program = program_for(variables[0]) if variables else current_program("while_loop")
    layers = Owner.create("while_loop", None)

    def call(function: Callable[..., Any], items: Sequence[Variable]) -> Any:
        tree = with_leaves(values, items)
        return function(*tree) if several else function(tree)

    def test(items: Sequence[Variable]) -> Variable:
        # It is built twice, before the loop and at the end of the body, with the same weights.
        with layers.adopting():
            return _predicate(call(condition, items), "while_loop: what the condition returns")

    with program:
        initial = [as_value(program, leaf, "while_loop: a value") for leaf in leaves(values)]
        predicate = test(initial)
        initial = [_with_rows(value, predicate) for value in initial]
        if predicate._type.has_rows and not uneven_arrays:
            _refuse_arrays(initial)
        numbers = [*map(program._number, initial)]
        block = _core.Branches(program._block(), program._number(predicate), numbers, limit)
        with _inside(program, block), _in_uncounted_loop(program):
            arguments = [Variable(program, number) for number in block.arguments()]
            returned = call(body, arguments)
            _require_form(returned, values, "while_loop: the body returns", "it was given")
            results = [
                _with_rows(as_value(program, leaf, "while_loop: a result", argument), argument)
                for leaf, argument in zip(leaves(returned), arguments, strict=True)
            ]
            numbers = [*map(program._number, [*results, _with_rows(test(results), predicate)])]
            outputs = [Variable(program, number) for number in block.finish(numbers)]
    return with_leaves(values, outputs)


def cond(condition: Variable, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """What `if_true()` gives where `condition` holds, and otherwise what `if_false()` gives.

    The condition is one bool for the batch, or one for each sample or, in a step, each sequence.
    A branch runs only on the samples that chose it, so no other sample's errors or NaNs reach
    the results or the gradient. Both return the same form, such as a pair, with the same dtypes,
    row shapes and LoD depths. A number takes the dtype and row shape that the other branch has.
    To choose between cheap values, `where` is faster.

    >>> with lr.Program() as program:
    ...     ids, table = lr.data("id", dtype="int64"), lr.parameter("table", [[1, 2], [3, 4]])
    ...     rows = lr.cond(ids >= 0, lambda: lr.embedding(table, ids), lambda: 0)
    >>> lr.Executor().run(program, {"id": [1, -1, 0]}, [rows])[0].tolist()
    [[3.0, 4.0], [0.0, 0.0], [1.0, 2.0]]
    """
    _require_function(if_true, "cond: if_true")
    _require_function(if_false, "cond: if_false")
    program = program_for(as_variable(condition, "cond: condition"))

    def result(leaf: object, like: Variable | None = None) -> Variable:
        return _with_rows(as_value(program, leaf, "cond: a result", like), predicate)

    with program:
        predicate = _predicate(condition, "cond: condition")
        block = _core.Branches(program._block(), program._number(predicate))
        with _inside(program, block):
            first = if_true()
            firsts = [result(leaf) for leaf in leaves(first)]
            block.next_block([*map(program._number, firsts)])
            second = if_false()
            _require_form(second, first, "cond: if_false returns", "if_true returns")
            # An integer gives way to whatever the other branch has.
            seconds = [
                result(b, model if isinstance(a, Variable) or model.dtype.kind == "f" else None)
                for a, model, b in zip(leaves(first), firsts, leaves(second), strict=True)
            ]
        for i, leaf in enumerate(leaves(first)):
            if not isinstance(leaf, Variable):
                block.revise(i, program._number(result(leaf, seconds[i])))
        outputs = [Variable(program, n) for n in block.finish([*map(program._number, seconds)])]
        return with_leaves(first, outputs)


@contextlib.contextmanager
def _inside(program: Program, block: _core.Block) -> Iterator[None]:
    program._blocks.append(block)
    try:
        yield
    finally:
        program._blocks.remove(block)


@contextlib.contextmanager
def _in_uncounted_loop(program: Program) -> Iterator[None]:
    program._step_counters.append(None)
    try:
        yield
    finally:
        program._step_counters.pop()


def _require_function(value: object, what: str) -> None:
    if not callable(value):
        raise wrong_type(value, what, "a function")


def _refuse_arrays(values: Sequence[Variable]) -> None:
    for value in values:
        if value._type.kind is _core.Kind.ARRAY:
            raise WrongTypeError(
                f'while: "{value.name}" is {value._type}, but must be a tensor, as each sample has '
                "its own condition."
            )


def _require_form(tree: Any, model: Any, subject: str, other: str) -> None:
    if outline(tree) != outline(model):
        raise InvalidValueError(
            f"{subject} the form {outline(tree)}, but {other} {outline(model)}. They must agree."
        )


def _predicate(value: object, what: str) -> Variable:
    """In a step, or a block that runs on part of the batch, everything belongs to a sample."""
    predicate = as_variable(value, what)
    program = program_for(predicate)
    keys = _core.NO_VARIABLE if predicate._type.has_rows else program._block().step_keys()
    return (
        predicate if keys == _core.NO_VARIABLE else _with_rows(predicate, Variable(program, keys))
    )


def as_value(program: Program, value: object, what: str, like: Variable | None = None) -> Variable:
    if isinstance(value, Variable):
        return value
    dtype = as_numbers(value, what, "a Variable, a number or an array").dtype
    if isinstance(value, float) and not isinstance(value, np.generic):
        dtype = np.dtype("float32")
    fixed = constant(program, value, as_dtype(dtype if like is None else like.dtype, what), what)
    return fixed if like is None or fixed.shape else broadcast_to(fixed, like.shape)


def _with_rows(value: Variable, like: Variable) -> Variable:
    tensors = value._type.kind is like._type.kind is _core.Kind.TENSOR
    spreads = tensors and like._type.has_rows and not value._type.has_rows
    return emit("broadcast_rows", value, like) if spreads else value
