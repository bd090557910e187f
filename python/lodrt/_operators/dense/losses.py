"""Losses with one result for each element. `lr.mean` of one is the loss of a batch."""

from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Operand, Variable, as_floats, as_operands, with_shape
from lodrt._operators.dense.activations import softplus
from lodrt._operators.dense.elementwise import cast, square


def mse_loss(predictions: Variable, targets: Operand) -> Variable:
    """(prediction - target)² for each element.

    `targets` has the row shape of `predictions`, apart from axes of size 1, or is one number. It
    is cast to their dtype.

    >>> with lr.Program() as program:
    ...     loss = lr.mean(lr.mse_loss(lr.data("guess", [1]), lr.data("truth")))
    >>> float(lr.Executor().run(program, {"guess": [[1], [5]], "truth": [1, 2]}, [loss])[0])
    4.5
    """
    as_floats(predictions, "mse_loss: predictions")
    return square(predictions - _lined_up("mse_loss", predictions, targets))


def binary_cross_entropy_with_logits(scores: Variable, targets: Operand) -> Variable:
    """-t log(p) - (1 - t) log(1 - p) for each element, where p = sigmoid(score).

    It is accurate for any finite score. Targets are probabilities, or bools or integers that are 0
    or 1, and are shaped as for `mse_loss`.

    >>> with lr.Program() as program:
    ...     loss = lr.binary_cross_entropy_with_logits(lr.data("s"), lr.data("t", dtype="bool"))
    >>> lr.Executor().run(program, {"s": [1000, 1000], "t": [True, False]}, [loss])[0].tolist()
    [0.0, 1000.0]
    """
    function = "binary_cross_entropy_with_logits"
    as_floats(scores, f"{function}: scores")
    truth = _lined_up(function, scores, targets)
    # The shorter softplus(s) - t * s would cancel to 0 for a confident, correct score.
    return truth * softplus(-scores) + (1 - truth) * softplus(scores)


def _lined_up(function: str, x: Variable, targets: Operand) -> Variable:
    """`targets` with the dtype and shape of x. Broadcasting would pair all with all, unnoticed."""
    truth = cast(as_operands(function, (x, targets))[1], x.dtype)
    if not truth.shape and not truth._type.has_rows:
        return truth
    if [size for size in truth.shape if size != 1] != [size for size in x.shape if size != 1]:
        raise InvalidValueError(
            f'{function}: "{x.name}" has the row shape {x.shape} and the targets have '
            f"{truth.shape}. Give one target for each element."
        )
    return with_shape(truth, x.shape)
