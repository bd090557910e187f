"""Functions between sequences and rows that have an axis of a fixed length.

As `sequence_pool` does, they take all the rows under a sequence of `level` as one run. Any dtype
will do, and ids keep their symbols.
"""

import numpy.typing as npt

from lodrt._arguments import as_int
from lodrt._data.arrays import as_dtype
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Variable, as_variable, emit
from lodrt._operators.dense.elementwise import cast
from lodrt._operators.sequence.fill import Fill, fill_rows


def sequence_pad(x: Variable, length: int, fill: Fill = None, level: int = -1) -> Variable:
    """Makes one row of the shape `(length, *x.shape)` from the rows under each sequence of `level`.

    `fill` takes the places past a sequence's end. It is a number, one of the symbols of `x`, an
    array or a parameter, or a Variable with one row for each sequence. By default it is 0. A
    sequence that is too long is an error; `sequence_slice` cuts it first. To give each level of a
    nested input its own axis, pad again.

    >>> with lr.Program() as program:
    ...     words = lr.sequence_pad(lr.data("x", (), "int64", 2), 3, fill=-1)
    ...     sentences = lr.sequence_pad(words, 2, fill=-1)
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [[[1, 2]]]}, [words, sentences])]
    [[[[1, 2, -1]]], [[[1, 2, -1], [-1, -1, -1]]]]
    """
    shape = as_variable(x, "sequence_pad: x").shape
    length, level = as_int(length, "sequence_pad: length"), as_int(level, "sequence_pad: level")
    rows = [] if fill is None else [fill_rows("sequence_pad", x, fill, shape, level)]
    return emit("sequence_pad", x, *rows, length=length, level=level)


def sequence_mask(
    x: Variable, length: int, dtype: npt.DTypeLike = "bool", level: int = -1
) -> Variable:
    """A row of `length` for each sequence of `level`: true where `sequence_pad` puts a row of `x`.

    >>> with lr.Program() as program:
    ...     mask = lr.sequence_mask(lr.data("x", lod_level=1), 3, dtype="int64")
    >>> lr.Executor().run(program, {"x": [[7, 0], []]}, [mask])[0].tolist()
    [[1, 1, 0], [0, 0, 0]]
    """
    length, level = as_int(length, "sequence_mask: length"), as_int(level, "sequence_mask: level")
    dtype = as_dtype(dtype, "sequence_mask: dtype")
    return cast(emit("sequence_mask", x, length=length, level=level), dtype)


def sequence_unpad(
    x: Variable, lengths: Variable | None = None, *, like: Variable | None = None
) -> Variable:
    """Turns the start of each row's first axis into a sequence. It undoes `sequence_pad`.

    Give `lengths`, with one integer for each row of `x`, for a new innermost level. Or give the
    variable that was padded, at any level, as `like`; the result then has its LoD.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_unpad(lr.data("x", [3], "int64"), lr.data("lengths", (), "int64"))
    >>> feed = {"x": [[1, 2, 3], [4, 5, 6]], "lengths": [2, 0]}
    >>> lr.Executor().run(program, feed, [y])[0].tolist()
    [[1, 2], []]
    """
    if lengths is not None and like is None:
        return emit("sequence_unpad", x, lengths)
    if like is not None and lengths is None:
        return emit("sequence_unpad_like", x, like)
    raise InvalidValueError("sequence_unpad: give either lengths or like=.")


def sequence_window(
    x: Variable,
    size: int,
    start: int | None = None,
    dilation: int = 1,
    fill: Fill = None,
    level: int = -1,
) -> Variable:
    """Stacks `size` neighbours of each row t on a new first axis: t + start, and on by `dilation`.

    By default the window is centred: `start` is `-(size // 2) * dilation`. It stays within the
    rows under its sequence of `level`, and places outside them hold `fill`, as for `sequence_pad`.
    A `fill` with one axis more than a row has a row for each such place: first those before the
    start, and then those past the end.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", (), "int64", 1)
    ...     centred = lr.sequence_window(x, 3, fill=np.array([-1, -2]))
    ...     causal = lr.sequence_window(x, 2, start=-1)
    >>> for y in lr.Executor().run(program, {"x": [[1, 2], [], [3]]}, [centred, causal]):
    ...     print(y.tolist())
    [[[-1, 1, 2], [1, 2, -2]], [], [[-1, 3, -2]]]
    [[[0, 1], [1, 2]], [], [[0, 3]]]
    """
    shape = as_variable(x, "sequence_window: x").shape
    size = as_int(size, "sequence_window: size", 1)
    dilation = as_int(dilation, "sequence_window: dilation", 1)
    start = as_int(-(size // 2) * dilation if start is None else start, "sequence_window: start")
    level = as_int(level, "sequence_window: level")
    rows = []
    if fill is not None:
        places = max(0, -start) + max(0, start + (size - 1) * dilation)
        places = as_int(places, "sequence_window: the reach of the window")
        rows.append(fill_rows("sequence_window", x, fill, (places, *shape), level))
    return emit("sequence_window", x, *rows, size=size, start=start, dilation=dilation, level=level)
