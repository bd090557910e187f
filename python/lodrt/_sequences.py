"""Functions along sequences. Level 0 is the outermost, and -1 is the innermost."""

from collections.abc import Sequence
from typing import Literal, overload

from lodrt._arguments import as_bool, as_int, as_ints, as_text, wrong_type
from lodrt._inputs import as_vocabulary, with_symbols
from lodrt._neural import log_softmax
from lodrt._tensor import LoDTensor, RankTable
from lodrt._variable import Variable, as_variable, emit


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


def sequence_expand(x: Variable, like: Variable) -> Variable:
    """Repeats each row of `x` for all rows of `like` that lie beneath it.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_expand(lr.data("x"), lr.data("like", lod_level=1))
    >>> lr.Executor().run(program, {"x": [7, 8, 9], "like": [[0, 0], [], [0]]}, [y])[0].tolist()
    [[7.0, 7.0], [], [9.0]]
    """
    return emit("sequence_expand", x, like)


def sequence_reshape(x: Variable, shape: int | Sequence[int]) -> Variable:
    """Cuts the elements of each innermost sequence into rows of another width or shape.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_reshape(lr.data("x", [4], lod_level=1), 2)
    >>> lr.Executor().run(program, {"x": [[[1, 2, 3, 4]], []]}, [y])[0].tolist()
    [[[1.0, 2.0], [3.0, 4.0]], []]
    """
    return emit("sequence_reshape", x, shape=as_ints(shape, "sequence_reshape: shape"))


def ctc_loss(
    logits: Variable, labels: Variable, blank: int = 0, zero_infinity: bool = False
) -> Variable:
    """The CTC loss of each innermost sequence: -log of the probability of its labels.

    `logits` has one row of unnormalised class scores for each frame. Where there are too few
    frames for the labels, the loss is infinite, or 0 with `zero_infinity`, and its gradient is 0.
    A sequence of no frames has the loss 0.

    >>> with lr.Program() as program:
    ...     logits = lr.data("logits", [2], "float64", lod_level=1)
    ...     loss = lr.ctc_loss(logits, lr.data("labels", dtype="int64", lod_level=1))
    >>> feed = {"logits": [[[0, 0], [0, 0]], [[0, 0]], []], "labels": [[1], [1, 1], []]}
    >>> np.exp(-lr.Executor().run(program, feed, [loss])[0])
    array([0.75, 0.  , 1.  ])
    """
    return emit(
        "ctc_loss",
        log_softmax(as_variable(logits, "ctc_loss: logits")),
        labels,
        blank=as_int(blank, "ctc_loss: blank"),
        zero_infinity=int(as_bool(zero_infinity, "ctc_loss: zero_infinity")),
    )


def ctc_greedy_decode(
    logits: Variable, blank: int = 0, symbols: Sequence[str] | None = None
) -> Variable:
    """Takes the best class of each frame, merges repeats, and then drops blanks.

    With `symbols`, one for each class and so for the blank too, results read as strings.

    >>> with lr.Program() as program:
    ...     y = lr.ctc_greedy_decode(lr.data("x", [2], lod_level=1), symbols=["-", "a"])
    >>> a, gap = [0, 1], [1, 0]
    >>> lr.Executor().run(program, {"x": [[a, a, gap, a], [gap]]}, [y])[0].tolist()
    [['a', 'a'], []]
    """
    ids = emit("ctc_greedy_decode", logits, blank=as_int(blank, "ctc_greedy_decode: blank"))
    return with_symbols(ids, as_vocabulary(symbols, "ctc_greedy_decode", logits.shape[-1]))
