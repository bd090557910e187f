"""The stateless parts of a network: look-ups, normalisation, dropout and classification."""

from collections.abc import Sequence

from lodrt._arguments import as_axis, as_bool, as_fraction, as_int, as_positive
from lodrt._errors import InvalidValueError
from lodrt._graph.inputs import as_vocabulary, with_symbols
from lodrt._graph.variable import (
    Operand,
    Variable,
    as_floats,
    as_ids,
    as_variable,
    emit,
    program_for,
)
from lodrt._operators.dense.rows import mean
from lodrt._operators.dense.selection import where


def embedding(table: Variable, ids: Variable) -> Variable:
    """`table[id]` for each id. An id outside the table is an error when the program runs.

    Optimizers change only the rows that a batch looked up.
    """
    return emit("embedding", table, ids)


def softmax(x: Variable, axis: int = -1) -> Variable:
    """exp(x), scaled to add up to 1 along an axis of each row. Large scores do not overflow."""
    return emit("softmax", x, axis=as_int(axis, "softmax: axis"))


def log_softmax(x: Variable, axis: int = -1) -> Variable:
    """The logarithm of `softmax`, which stays finite where that rounds to 0."""
    return emit("log_softmax", x, axis=as_int(axis, "log_softmax: axis"))


def layer_norm(
    x: Variable, weight: Operand | None = None, bias: Operand | None = None, epsilon: float = 1e-5
) -> Variable:
    """Brings the last axis to mean 0 and variance 1, then multiplies by `weight` and adds `bias`.

    `epsilon` is added to the variance, so a constant row gives zeros.
    """
    y = emit("normalize", x, epsilon=as_positive(epsilon, "layer_norm: epsilon"))
    if weight is not None:
        y = y * weight
    return y if bias is None else y + bias


def rms_norm(x: Variable, weight: Operand | None = None, epsilon: float = 1e-5) -> Variable:
    """Divides the last axis by the root of its mean square, and then multiplies by `weight`.

    `epsilon` is added to the mean square, so zeros stay zeros.

    >>> with lr.Program() as program:
    ...     y = lr.rms_norm(lr.data("x", [2]))
    >>> lr.Executor().run(program, {"x": [[1, -7], [0, 0]]}, [y])[0].round(3)
    array([[ 0.2, -1.4],
           [ 0. ,  0. ]], dtype=float32)
    """
    as_axis(-1, as_floats(x, "rms_norm: x").shape, "rms_norm")
    square = mean(x * x, axis=-1, keepdims=True)
    y = x * emit("rsqrt", square + as_positive(epsilon, "rms_norm: epsilon"))
    return y if weight is None else y * weight


def dropout(x: Variable, p: float, per_sequence: bool = False) -> Variable:
    """In training, zeroes each element with probability `p` and divides the rest by 1 - p.

    With `per_sequence`, all rows of an innermost sequence share one mask. Inside a step, that
    keeps the mask fixed over time. Masks change with each update.

    >>> with lr.Program() as program:
    ...     y = lr.dropout(lr.data("x", [64]), 0.5)
    >>> feed = {"x": np.ones((1, 64))}
    >>> [np.unique(lr.Executor().run(program, feed, [y], training=t)) for t in (True, False)]
    [array([0., 2.], dtype=float32), array([1.], dtype=float32)]
    """
    program = program_for(as_variable(x, "dropout: x"))
    rate = as_fraction(p, "dropout: p")
    per_sequence = as_bool(per_sequence, "dropout: per_sequence")
    if rate == 0:
        return x
    block = program._block()
    keys = Variable(program, block.row_keys(program._number(x), per_sequence))
    state = Variable(program, block.random_state())
    return emit("dropout", x, keys, state, rate=rate, salt=program._native.num_vars)


def cross_entropy(
    scores: Variable,
    labels: Variable,
    *,
    label_smoothing: float = 0,
    ignore_index: int | str | None = None,
) -> Variable:
    """-log_softmax(scores)[label] for each row. `scores` are not normalised beforehand.

    `label_smoothing` is the share of the target that is spread evenly over all the classes.

    >>> with lr.Program() as program:
    ...     scores, label = lr.data("scores", [2]), lr.data("label", dtype="int64")
    ...     losses = [lr.cross_entropy(scores, label, label_smoothing=share) for share in (0, 0.5)]
    >>> lr.Executor().run(program, {"scores": [[0, 1000]], "label": [0]}, losses)
    [array([1000.], dtype=float32), array([750.], dtype=float32)]

    Where the label is `ignore_index`, which may be one of its symbols, the loss and its gradient
    are 0. `lr.mean` would still count those rows, so divide by the number of the others:

    >>> with program:
    ...     losses = lr.cross_entropy(scores, label, ignore_index=-100)
    ...     loss = lr.sum(losses) / lr.maximum(lr.sum(lr.cast(label != -100, "float32")), 1)
    >>> feed = {"scores": [[0, 1000], [5, 7]], "label": [0, -100]}
    >>> [y.tolist() for y in lr.Executor().run(program, feed, [losses, loss])]
    [[1000.0, 0.0], 1000.0]
    """
    as_variable(scores, "cross_entropy: scores")
    as_variable(labels, "cross_entropy: labels")
    share = as_fraction(label_smoothing, "cross_entropy: label_smoothing")
    if ignore_index is None:
        return _cross_entropy(scores, labels, share)
    if not isinstance(ignore_index, str):
        ignore_index = as_int(ignore_index, "cross_entropy: ignore_index")
    if scores.shape[:-1] != as_ids(labels, "cross_entropy: labels").shape or not scores.shape:
        raise InvalidValueError(
            f"cross_entropy: the scores have the row shape {scores.shape} and the labels "
            f"{labels.shape}. The scores need the labels' shape and one more axis, for the classes."
        )
    # The scores are replaced too, or a NaN among them would reach the gradient.
    counts = labels != ignore_index
    losses = _cross_entropy(where(counts[..., None], scores, 0), where(counts, labels, 0), share)
    return where(counts, losses, 0)


def _cross_entropy(scores: Variable, labels: Variable, share: float) -> Variable:
    logs = log_softmax(scores)
    picked = emit("pick", logs, labels)
    return -picked if share == 0 else (share - 1) * picked - share * mean(logs, axis=-1)


def argmax(x: Variable, axis: int = -1, symbols: Sequence[str] | None = None) -> Variable:
    """The int64 position of the first largest element along an axis of each row.

    With `symbols`, one for each position, results read as strings.

    >>> with lr.Program() as program:
    ...     best = lr.argmax(lr.data("x", [2], lod_level=1), symbols=["no", "yes"])
    >>> (result,) = lr.Executor().run(program, {"x": [[[0, 1], [3, 3]], []]}, [best])
    >>> result.tolist(), result.values
    ([['yes', 'no'], []], array([1, 0]))
    """
    axis = as_axis(axis, as_variable(x, "argmax: x").shape, "argmax")
    vocabulary = as_vocabulary(symbols, "argmax", x.shape[axis])
    return with_symbols(emit("argmax", x, axis=axis), vocabulary)
