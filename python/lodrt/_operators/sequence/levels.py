"""Functions that group the same rows under another LoD.

The forms that regroup the samples themselves are refused inside a step, and by `lr.save`.
"""

from collections.abc import Sequence

import numpy as np

from lodrt._arguments import as_bool, as_int, as_ints
from lodrt._graph.variable import Variable, as_variable, constant, emit, program_for


def lod_add_level(
    x: Variable, lengths: Variable | Sequence[int] | None = None, level: int = -1
) -> Variable:
    """Adds a LoD level, which has the number `level` in the result.

    By default each entry there becomes a sequence of one. With `lengths`, the entries are grouped
    instead: it has one integer for each new sequence, under `level` levels, as `sequence_lengths`
    gives them. A list of lengths cuts every sequence above the new level alike. Grouping at level
    0 regroups the samples.

    >>> with lr.Program() as program:
    ...     x, lengths = lr.data("x", (), "int64", 1), lr.data("lengths", (), "int64", 1)
    ...     fetch = [lr.lod_add_level(x), lr.lod_add_level(x, level=0)]
    ...     fetch.append(lr.lod_add_level(x, lengths))
    >>> feed = {"x": [[1, 2, 3], []], "lengths": [[2, 1], [0]]}
    >>> for y in lr.Executor().run(program, feed, fetch):
    ...     print(y.tolist())
    [[[1], [2], [3]], []]
    [[[1, 2, 3]], [[]]]
    [[[1, 2], [3]], [[]]]
    """
    inputs = [as_variable(x, "lod_add_level: x")]
    if isinstance(lengths, Variable):
        inputs.append(lengths)
    elif lengths is not None:
        what = "lod_add_level: lengths"
        inputs.append(constant(program_for(x), np.array(as_ints(lengths, what)), "int64", what))
    level = as_int(level, "lod_add_level: level")
    return emit("lod_add_level", *inputs, level=level)


def lod_drop_level(x: Variable, level: int = -1) -> Variable:
    """Removes a LoD level, so that the entries of its sequences join in the sequence above.

    Dropping level 0 regroups the samples: their entries become the batch.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", (), "int64", 2)
    ...     fetch = [lr.lod_drop_level(x), lr.lod_drop_level(x, level=0)]
    >>> [y.tolist() for y in lr.Executor().run(program, {"x": [[[1, 2], [], [3]], []]}, fetch)]
    [[[1, 2, 3], []], [[1, 2], [], [3]]]
    """
    level = as_int(level, "lod_drop_level: level")
    return emit("lod_drop_level", x, level=level)


def lod_reset(x: Variable, like: Variable, *, across_samples: bool = False) -> Variable:
    """The rows of `x` under the LoD of `like`.

    Each sample must have equally many rows in both. With `across_samples`, only the whole batch
    must, which regroups the samples.

    >>> with lr.Program() as program:
    ...     y = lr.lod_reset(lr.data("x", (), "int64", 1), lr.data("like", lod_level=2))
    >>> feed = {"x": [[1, 2, 3], []], "like": [[[0], [0, 0]], [[]]]}
    >>> lr.Executor().run(program, feed, [y])[0].tolist()
    [[[1], [2, 3]], [[]]]
    """
    across = int(as_bool(across_samples, "lod_reset: across_samples"))
    return emit("lod_reset", x, like, across_samples=across)
