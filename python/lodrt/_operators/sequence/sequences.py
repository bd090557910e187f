"""Functions along sequences. Level 0 is the outermost, and -1 is the innermost."""

from collections.abc import Sequence
from typing import Literal, overload

from lodrt._arguments import as_int, as_ints, as_text, wrong_type
from lodrt._data.tensor import LoDTensor, RankTable
from lodrt._graph.variable import Variable, emit


@overload
def lod_rank_table(x: Variable, level: int = 0) -> Variable: ...
@overload
def lod_rank_table(x: LoDTensor, level: int = 0) -> RankTable: ...
def lod_rank_table(x: Variable | LoDTensor, level: int = 0) -> Variable | RankTable:
    """Sorts the sequences of a level by length: longest first, ties in input order.

    A LoDTensor gives the table at once. A Variable gives one that fetches as the table.

    >>> lr.lod_rank_table(lr.LoDTensor(np.zeros(8), lengths=[[2, 3, 0, 3]]))
    RankTable([(1, 3), (3, 3), (0, 2), (2, 0)])
    """
    level = as_int(level, "lod_rank_table: level")
    if isinstance(x, LoDTensor):
        return RankTable(x._lod.rank(level))
    if isinstance(x, Variable):
        return emit("lod_rank_table", x, level=level)
    raise wrong_type(x, "lod_rank_table: x", "a Variable or a LoDTensor")


def sequence_pool(
    x: Variable,
    kind: Literal["sum", "mean", "sqrt", "max", "min", "first", "last"],
    level: int = -1,
) -> Variable:
    """Reduces all rows under each sequence of `level` to one. An empty sequence gives 0.

    "sqrt" is the sum divided by the square root of the number of rows.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", lod_level=2)
    ...     fetch = [lr.sequence_pool(x, "max"), lr.sequence_pool(x, "mean", level=0)]
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [[[1, 2], [], [6]], []]}, fetch)]
    [[[2.0, 0.0, 6.0], []], [3.0, 0.0]]
    """
    return emit(
        "sequence_pool",
        x,
        kind=as_text(kind, "sequence_pool: kind"),
        level=as_int(level, "sequence_pool: level"),
    )


def sequence_softmax(x: Variable, level: int = -1) -> Variable:
    """A softmax over the rows under each sequence of `level`, for each element of the row.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_softmax(lr.data("x", lod_level=1))
    >>> lr.Executor().run(program, {"x": [[0, 0], [], [1000]]}, [y])[0].tolist()
    [[0.5, 0.5], [], [1.0]]
    """
    return emit("sequence_softmax", x, level=as_int(level, "sequence_softmax: level"))


def sequence_expand(x: Variable, like: Variable, level: int | None = None) -> Variable:
    """Repeats each row of `x` for all rows of `like` that lie beneath it.

    With `level`, `x` has one entry for each sequence of that level of `like`. The entry, with all
    that is nested in it, is repeated once for each entry of the sequence.

    >>> with lr.Program() as program:
    ...     x, like = lr.data("x"), lr.data("like", lod_level=2)
    ...     fetch = [lr.sequence_expand(x, like), lr.sequence_expand(x, like, level=0)]
    >>> feed = {"x": [7, 8], "like": [[[0, 0, 0], []], []]}
    >>> [y.tolist() for y in lr.Executor().run(program, feed, fetch)]
    [[[[7.0, 7.0, 7.0], []], []], [[7.0, 7.0], []]]
    """
    if level is None:
        return emit("sequence_expand", x, like)
    level = as_int(level, "sequence_expand: level")
    return emit("sequence_repeat", x, like, level=level)


def sequence_reshape(x: Variable, shape: int | Sequence[int]) -> Variable:
    """Cuts the elements of each innermost sequence into rows of another width or shape.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_reshape(lr.data("x", [4], lod_level=1), 2)
    >>> lr.Executor().run(program, {"x": [[[1, 2, 3, 4]], []]}, [y])[0].tolist()
    [[[1.0, 2.0], [3.0, 4.0]], []]
    """
    return emit("sequence_reshape", x, shape=as_ints(shape, "sequence_reshape: shape"))


def sequence_lengths(x: Variable, level: int = -1) -> Variable:
    """The number of entries in each sequence of `level`, as int64.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", lod_level=2)
    ...     fetch = [lr.sequence_lengths(x), lr.sequence_lengths(x, level=0)]
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [[[1, 2, 3], []], []]}, fetch)]
    [[[3, 0], []], [2, 0]]
    """
    return emit("sequence_lengths", x, level=as_int(level, "sequence_lengths: level"))


def sequence_positions(x: Variable, level: int = -1) -> Variable:
    """The place of each entry in its sequence of `level`, as int64 from 0.

    The result has one row for each entry. `sequence_expand` spreads it over the rows beneath.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", lod_level=2)
    ...     fetch = [lr.sequence_positions(x), lr.sequence_positions(x, level=0)]
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [[[7, 8, 9], []], []]}, fetch)]
    [[[[0, 1, 2], []], []], [[0, 1], []]]
    """
    return emit("sequence_positions", x, level=as_int(level, "sequence_positions: level"))
