"""Reductions of rows that are grouped by offsets, or by a column of indices."""

from typing import Literal, get_args, overload

from lodrt._arguments import as_int, as_text
from lodrt._errors import InvalidValueError, WrongTypeError
from lodrt._graph.variable import Variable, as_variable, constant, emit, program_for

Operator = Literal["plus", "minimum", "maximum", "elementwise_minimum", "elementwise_maximum"]

_POOLS = {"plus": "sum", "minimum": "min", "maximum": "max"}


@overload
def segment_reduce(
    x: Variable, op: Operator, init: float, *, level: int = -1, index: Variable | None = None
) -> Variable: ...
@overload
def segment_reduce(
    x: tuple[Variable, ...],
    op: Operator,
    init: tuple[float, ...],
    *,
    level: int = -1,
    index: Variable | None = None,
) -> tuple[Variable, ...]: ...
def segment_reduce(
    x: Variable | tuple[Variable, ...],
    op: Operator,
    init: float | tuple[float, ...],
    *,
    level: int = -1,
    index: Variable | None = None,
) -> Variable | tuple[Variable, ...]:
    """Folds rows into one for each sequence of `level`, starting once from the number `init`.

    Without `index`, a sequence takes its own rows. With it, each row goes to the sequence that its
    index names, counted under the row's parent, or at level 0 in the whole batch. So for a graph
    whose vertices are sequences and whose rows are edges, these reduce the outgoing and the
    incoming edges. To transform the rows first, use any function on `x`.

    A tuple of variables takes a tuple as `init`, and "plus" or an "elementwise_" operator.

    >>> with lr.Program() as program:
    ...     weight = lr.data("weight", lod_level=1)
    ...     target = lr.data("target", dtype="int64", lod_level=1)
    ...     outgoing = lr.segment_reduce(weight, "plus", 10)
    ...     incoming = lr.segment_reduce(weight, "maximum", -1, index=target)
    >>> feed = {"weight": [[1, 2], [], [4]], "target": [[2, 0], [], [0]]}
    >>> [y.tolist() for y in lr.Executor().run(program, feed, [outgoing, incoming])]
    [[13.0, 10.0, 14.0], [4.0, -1.0, 1.0]]
    """
    pool = _POOLS[plain_operator(op, isinstance(x, tuple), "segment_reduce", "variable")]
    level = as_int(level, "segment_reduce: level")
    if not isinstance(x, tuple):
        return _reduce(x, pool, init, level, index)
    if not isinstance(init, tuple) or len(init) != len(x):
        raise InvalidValueError(
            f"segment_reduce: init must be a tuple of {len(x)} numbers, as x is."
        )
    pairs = zip(x, init, strict=True)
    return tuple(_reduce(part, pool, start, level, index) for part, start in pairs)


def plain_operator(op: object, on_tuple: bool, function: str, operand: str) -> str:
    """What `op` does to each component: "plus", "minimum" or "maximum"."""
    name, names = as_text(op, f"{function}: op"), get_args(Operator)
    if name not in names:
        raise InvalidValueError(f"{function}: there is no op {name!r}. Use {', '.join(names)}.")
    if on_tuple and name in ("minimum", "maximum"):
        raise WrongTypeError(
            f'{function}: "{name}" takes one {operand}, as it would not say whether to choose a '
            f'whole tuple or each component. Use "elementwise_{name}".'
        )
    return name.removeprefix("elementwise_")


def _reduce(x: Variable, kind: str, init: object, level: int, index: Variable | None) -> Variable:
    x = as_variable(x, "segment_reduce: x")
    start = constant(program_for(x), init, x._type.dtype, "segment_reduce: init")
    start = emit("broadcast_to", start, shape=x.shape)
    if index is not None:
        x, level = emit("regroup_rows", x, index, level=level), -1
    return emit("sequence_pool", x, start, kind=kind, level=level)
