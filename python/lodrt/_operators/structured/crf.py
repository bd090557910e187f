"""A linear-chain conditional random field on the innermost sequences."""

from collections.abc import Sequence

from lodrt._graph.inputs import as_vocabulary, with_symbols
from lodrt._graph.variable import Operand, Variable, as_operands, as_variable, emit


def crf_loss(emissions: Variable, labels: Variable, transition: Operand) -> Variable:
    """The CRF loss of each innermost sequence: -log of the probability of its labels.

    `emissions` has a row of K unnormalised tag scores for each label. `transition` is a parameter
    or an array of the shape (K + 2, K). Row 0 scores the first tag, row 1 the last, and
    `transition[2 + i, j]` a move from tag i to tag j. A path's score is the sum of those it uses.

    A score of -inf forbids a path. Labels that take one have an infinite loss and a zero gradient.
    An empty sequence has the loss 0.

    >>> never_change = [[0, 0], [0, 0], [0, -np.inf], [-np.inf, 0]]
    >>> with lr.Program() as program:
    ...     emissions, labels = lr.data("x", [2], lod_level=1), lr.data("y", (), "int64", 1)
    ...     loss = lr.crf_loss(emissions, labels, never_change)
    >>> feed = {"x": [np.zeros((2, 2)), np.zeros((2, 2)), []], "y": [[1, 1], [0, 1], []]}
    >>> np.exp(-lr.Executor().run(program, feed, [loss])[0])
    array([0.5, 0. , 1. ], dtype=float32)
    """
    as_variable(emissions, "crf_loss: emissions")
    as_variable(labels, "crf_loss: labels")
    return emit("crf_loss", *as_operands("crf_loss", (emissions, transition)), labels)


def crf_decode(
    emissions: Variable, transition: Operand, symbols: Sequence[str] | None = None
) -> Variable:
    """The int64 tags of the best path through each innermost sequence, by Viterbi's algorithm.

    The scores are those of `crf_loss`. In a tie the lowest tag wins, from the end backwards. With
    `symbols`, one for each tag, results read as strings.

    >>> costly_change = [[0, 0], [0, 0], [0, -5], [-5, 0]]
    >>> with lr.Program() as program:
    ...     tags = lr.crf_decode(lr.data("x", [2], lod_level=1), costly_change, symbols=["A", "B"])
    >>> lr.Executor().run(program, {"x": [[[2, 0], [0, 1]], []]}, [tags])[0].tolist()
    [['A', 'A'], []]
    """
    as_variable(emissions, "crf_decode: emissions")
    tags = emit("crf_decode", *as_operands("crf_decode", (emissions, transition)))
    return with_symbols(tags, as_vocabulary(symbols, "crf_decode", emissions.shape[-1]))
