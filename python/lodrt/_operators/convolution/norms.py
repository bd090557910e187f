"""Norms of channels, which are the last axis of a row."""

from lodrt._arguments import as_float, as_int, as_positive
from lodrt._graph.variable import Operand, Variable, as_operands, as_variable, emit


def sequence_norm(
    x: Variable,
    weight: Operand | None = None,
    bias: Operand | None = None,
    level: int = -1,
    *,
    groups: int | None = None,
    epsilon: float = 1e-5,
) -> Variable:
    """Brings each channel to mean 0 and variance 1 over each sequence of `level`.

    That is instance normalisation: it takes in all rows of the sequence, and all axes of a row but
    the last. With `groups`, the channels of each group are normalised together. The result is then
    multiplied by `weight`, and `bias` is added.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_norm(lr.data("x", lod_level=1), epsilon=1e-12)
    >>> lr.Executor().run(program, {"x": [[1, 5], [], [7]]}, [y])[0].tolist()
    [[-1.0, 1.0], [], [0.0]]
    """
    shape = as_variable(x, "sequence_norm: x").shape
    channels = shape[-1] if shape else 1
    y = emit(
        "sequence_norm",
        x,
        groups=channels if groups is None else as_int(groups, "sequence_norm: groups", 1),
        level=as_int(level, "sequence_norm: level"),
        epsilon=as_positive(epsilon, "sequence_norm: epsilon"),
    )
    if weight is not None:
        y = y * weight
    return y if bias is None else y + bias


def batch_norm(
    x: Variable,
    mean: Operand,
    variance: Operand,
    weight: Operand = 1,
    bias: Operand = 0,
    *,
    epsilon: float = 1e-5,
) -> Variable:
    """Batch normalisation as at inference, with a `mean` and a `variance` that are given.

    It is `(x - mean) / sqrt(variance + epsilon) * weight + bias`. Right after a convolution it costs
    nothing, as it is folded into the weights.

    >>> with lr.Program() as program:
    ...     y = lr.batch_norm(lr.data("x", [2]), [1, 0], [4, 1], epsilon=0)
    >>> lr.Executor().run(program, {"x": [[5, 5]]}, [y])[0].tolist()
    [[2.0, 5.0]]
    """
    operands = (as_variable(x, "batch_norm: x"), mean, variance, weight, bias)
    x, centre, spread, factor, term = as_operands("batch_norm", operands)
    scale = factor / emit("sqrt", spread + as_float(epsilon, "batch_norm: epsilon", 0))
    return x * scale + (term - centre * scale)
