"""Functions that rearrange the entries of the sequences of a level.

An entry moves whole, with all that is nested in it. Any dtype will do, and ids keep their symbols.
"""

from collections.abc import Sequence

from lodrt._arguments import as_bool, as_int, as_list
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Variable, as_variable, emit
from lodrt._operators.sequence.fill import Fill, fill_rows


def sequence_concat(xs: Sequence[Variable], level: int = -1) -> Variable:
    """Joins each sequence of `level` with its fellows in the other variables, end to end.

    The variables must agree in the levels above `level`.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_concat([lr.data(name, (), "int64", 1) for name in "ab"])
    >>> lr.Executor().run(program, {"a": [[1, 2], []], "b": [[3], [4]]}, [y])[0].tolist()
    [[1, 2, 3], [4]]
    """
    parts = as_list(xs, "sequence_concat: xs", "a list of Variables")
    if not parts:
        raise InvalidValueError("sequence_concat: xs is empty. Give at least one Variable.")
    level = as_int(level, "sequence_concat: level")
    return emit("sequence_concat", *parts, level=level)


def sequence_reverse(x: Variable, level: int = -1) -> Variable:
    """Reverses the entries of each sequence of `level`. What is inside an entry keeps its order.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", (), "int64", 2)
    ...     fetch = [lr.sequence_reverse(x), lr.sequence_reverse(x, level=0)]
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [[[1, 2], [], [3]]]}, fetch)]
    [[[[2, 1], [], [3]]], [[[3], [], [1, 2]]]]
    """
    level = as_int(level, "sequence_reverse: level")
    return emit("sequence_reverse", x, level=level)


def sequence_slice(
    x: Variable,
    start: int | Variable | None = None,
    stop: int | Variable | None = None,
    step: int = 1,
    level: int = -1,
) -> Variable:
    """`sequence[start:stop:step]` of each sequence of `level`, with a positive step.

    As in Python, a negative bound counts from the end, and one past an end stands for that end. A
    bound may be a Variable with one integer for each sequence.

    >>> with lr.Program() as program:
    ...     x, stop = lr.data("x", (), "int64", 1), lr.data("stop", (), "int64")
    ...     fetch = [lr.sequence_slice(x, -2), lr.sequence_slice(x, 1, stop)]
    >>> feed = {"x": [[1, 2, 3, 4], [5]], "stop": [-1, 9]}
    >>> [y.tolist() for y in lr.Executor().run(program, feed, fetch)]
    [[[3, 4], [5]], [[2, 3], []]]
    """
    bounds = {"start": 0 if start is None else start, "stop": 2**63 - 1 if stop is None else stop}
    numbers = {
        name: [] if isinstance(bound, Variable) else [as_int(bound, f"sequence_slice: {name}")]
        for name, bound in bounds.items()
    }
    return emit(
        "sequence_slice",
        x,
        *(bound for bound in bounds.values() if isinstance(bound, Variable)),
        step=as_int(step, "sequence_slice: step"),
        level=as_int(level, "sequence_slice: level"),
        **numbers,
    )


def sequence_shift(
    x: Variable, shift: int = 1, fill: Fill = None, level: int = -1, *, grow: bool = False
) -> Variable:
    """Moves entries `shift` places later in their sequence of `level`, or earlier if negative.

    `fill` takes the places that they leave. Entries that move past an end are dropped, so lengths
    stay the same, unless `grow` makes room for them.

    `fill` is a number, one of the symbols of `x`, an array or a parameter, or a Variable with one
    entry for each sequence. By default it is 0. Where entries are sequences themselves, a row
    stands for a sequence of that one row, and the default is an empty one.

    A decoder's inputs and targets, for teacher forcing:

    >>> with lr.Program() as program:
    ...     y = lr.data("y", (), "int64", 1, symbols=["<s>", "</s>", "a", "b"])
    ...     inputs = lr.sequence_shift(y, 1, fill="<s>", grow=True)
    ...     targets = lr.sequence_shift(y, -1, fill="</s>", grow=True)
    ...     previous = lr.sequence_shift(y, fill="<s>")
    >>> for result in lr.Executor().run(program, {"y": ["ab", ""]}, [inputs, targets, previous]):
    ...     print(result.tolist())
    [['<s>', 'a', 'b'], ['<s>']]
    [['a', 'b', '</s>'], ['</s>']]
    [['<s>', 'a'], []]
    """
    inputs = [as_variable(x, "sequence_shift: x")]
    level = as_int(level, "sequence_shift: level")
    if fill is not None:
        inputs.append(fill_rows("sequence_shift", x, fill, x.shape, level))
    return emit(
        "sequence_shift",
        *inputs,
        shift=as_int(shift, "sequence_shift: shift"),
        grow=int(as_bool(grow, "sequence_shift: grow")),
        level=level,
    )


def sequence_gather(x: Variable, index: Variable, level: int = -1) -> Variable:
    """The entries that `index` names in each sequence of `level`, counted from 0.

    `index` has a sequence of integers for each of those sequences, and no finer level. A position
    may come any number of times. One that its sequence lacks is an IndexError.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_gather(lr.data("x", (), "int64", 1), lr.data("index", (), "int64", 1))
    >>> feed = {"x": [[7, 8, 9], [6]], "index": [[2, 2, 0], []]}
    >>> lr.Executor().run(program, feed, [y])[0].tolist()
    [[9, 9, 7], []]
    """
    level = as_int(level, "sequence_gather: level")
    return emit("sequence_gather", x, index, level=level)
