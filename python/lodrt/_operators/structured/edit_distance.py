"""How far one sequence of ids is from another."""

from lodrt._arguments import as_bool, as_int
from lodrt._graph.variable import Variable, as_variable, emit


def edit_distance(
    a: Variable, b: Variable, level: int = -1, *, normalized: bool = False
) -> Variable:
    """The fewest insertions, deletions and substitutions that turn each sequence of `a` into `b`'s.

    It compares ids, so both need the same symbols, if any. The result is int64. With `normalized`
    it is a float32 error rate: the count divided by the length of `b`, the reference, or by 1 where
    that is empty. Time grows with the product of the two lengths, and memory with the shorter one.

    Above the innermost level, whole inner sequences are inserted, deleted or substituted. So on
    sentences of words of characters, level 0 counts word errors.

    >>> with lr.Program() as program:
    ...     a, b = (lr.data(name, (), "int64", 2, symbols=list("act")) for name in "ab")
    ...     fetch = [lr.edit_distance(a, b), lr.edit_distance(a, b, level=0, normalized=True)]
    >>> feed = {"a": [["a", "cat"], [""]], "b": [["a", "act"], ["tact"]]}
    >>> [y.tolist() for y in lr.Executor().run(program, feed, fetch)]
    [[[0, 2], [4]], [0.5, 1.0]]
    """
    return emit(
        "edit_distance",
        as_variable(a, "edit_distance: a"),
        as_variable(b, "edit_distance: b"),
        level=as_int(level, "edit_distance: level"),
        normalized=int(as_bool(normalized, "edit_distance: normalized")),
    )
