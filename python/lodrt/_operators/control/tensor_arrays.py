"""Tensor arrays, and the functions that let a `while_loop` step through sequences in rank order."""

from lodrt._arguments import as_int
from lodrt._graph.variable import Variable, as_variable, constant, emit, program_for


def tensor_array(like: Variable) -> Variable:
    """An empty list for values with the dtype, row shape and LoD depth of `like`.

    The elements may differ in their numbers of rows. An array fetches as a Python list. It is a
    value like any other, so writing gives a new one; that copies no elements.

    >>> with lr.Program() as program:
    ...     x = lr.data("x")
    ...     array = lr.array_write(lr.array_write(lr.tensor_array(x), x), 2 * x)
    ...     fetch = [array, lr.array_read(array, -1), lr.array_length(array)]
    >>> lr.Executor().run(program, {"x": [3]}, fetch)
    [[array([3.], dtype=float32), array([6.], dtype=float32)], array([6.], dtype=float32), array(2)]
    """
    type_ = as_variable(like, "tensor_array: like")._type
    return program_for(like)._emit(
        "tensor_array", (), {"dtype": type_.dtype, "shape": type_.shape, "depth": type_.depth}
    )[0]


def array_write(array: Variable, x: Variable, index: Variable | int | None = None) -> Variable:
    """`array` with `x` appended, or with `x` at `index`, which is at most the array's length."""
    place = [] if index is None else [_as_index(index, array, "array_write")]
    return emit("array_write", array, x, *place)


def array_read(array: Variable, index: Variable | int) -> Variable:
    """The element at `index`, which counts from the end if it is negative."""
    return emit("array_read", array, _as_index(index, array, "array_read"))


def array_length(array: Variable) -> Variable:
    """The number of elements, as an int64 with no rows."""
    return emit("array_length", array)


def max_sequence_len(table: Variable) -> Variable:
    """The length of the longest sequence of a rank table, or 0 if it has none."""
    return emit("max_sequence_len", table)


def lod_tensor_to_array(x: Variable, table: Variable) -> Variable:
    """An array whose element t holds entry t of each sequence that has one, in rank order.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", dtype="int64", lod_level=1)
    ...     steps = lr.lod_tensor_to_array(x, lr.lod_rank_table(x))
    >>> lr.Executor().run(program, {"x": [[1, 2], [], [3, 4, 5]]}, [steps])
    [[array([3, 1]), array([4, 2]), array([5])]]
    """
    return emit("lod_tensor_to_array", x, table)


def array_to_lod_tensor(array: Variable, table: Variable) -> Variable:
    """The inverse of `lod_tensor_to_array`: the steps as sequences, in batch order."""
    return emit("array_to_lod_tensor", array, table)


def reorder_by_rank(x: Variable, table: Variable) -> Variable:
    """The entry of `x` that belongs to each sequence of the table, in rank order."""
    return emit("reorder_by_rank", x, table)


def restore_order(x: Variable, table: Variable) -> Variable:
    """The inverse of `reorder_by_rank`."""
    return emit("restore_order", x, table)


def shrink_memory(x: Variable, step: Variable | int, table: Variable) -> Variable:
    """Of `x`, which is in rank order, the entries of the sequences that are longer than `step`.

    >>> with lr.Program() as program:
    ...     table = lr.lod_rank_table(lr.data("x", lod_level=1))
    ...     alive = lr.shrink_memory(lr.reorder_by_rank(lr.data("h"), table), 1, table)
    >>> lr.Executor().run(program, {"x": [[0, 0], [0], [0, 0, 0]], "h": [7, 8, 9]}, [alive])
    [array([9., 7.], dtype=float32)]
    """
    return emit("shrink_memory", x, _as_index(step, x, "shrink_memory"), table)


def _as_index(index: Variable | int, beside: Variable, function: str) -> Variable:
    if isinstance(index, Variable):
        return index
    program = program_for(as_variable(beside, f"{function}: the first argument"))
    what = f"{function}: the index"
    return constant(program, as_int(index, what), "int64", what)
