"""Connectionist temporal classification, on the innermost sequences."""

from collections.abc import Sequence

from lodrt._arguments import as_bool, as_int
from lodrt._graph.inputs import as_vocabulary, with_symbols
from lodrt._graph.variable import Variable, as_floats, as_variable, emit, emit_all
from lodrt._operators.dense.neural import log_softmax


def ctc_loss(
    logits: Variable, labels: Variable, blank: int = 0, zero_infinity: bool = False
) -> Variable:
    """The CTC loss of each innermost sequence: -log of the probability of its labels.

    `logits` has one row of unnormalised class scores for each frame. Where there are too few
    frames for the labels, the loss is infinite, or 0 with `zero_infinity`, and its gradient is 0.
    So a sequence of no frames has the loss 0 only if it has no labels either.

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


def ctc_beam_search(
    logits: Variable,
    beam_size: int,
    *,
    n_best: int | None = None,
    blank: int = 0,
    symbols: Sequence[str] | None = None,
) -> tuple[Variable, Variable]:
    """Searches for the likeliest labels of each innermost sequence. Returns (ids, scores).

    After each frame it keeps the `beam_size` likeliest prefixes, each with the summed probability
    of its alignments. `ids` has one more LoD level than `logits`: up to `n_best` hypotheses (by
    default `beam_size`), best first. A score is the logarithm of that sum. It equals `-ctc_loss`
    if the beam dropped none of the alignments, and is lower otherwise. There is no gradient.

    Here the blank wins both frames, but the three alignments of "a" together are likelier:

    >>> with lr.Program() as program:
    ...     fetch = lr.ctc_beam_search(lr.data("x", [2], lod_level=1), 2, symbols=["-", "a"])
    >>> frame = np.log([0.6, 0.4])
    >>> ids, scores = lr.Executor().run(program, {"x": [[frame, frame], []]}, fetch)
    >>> ids.tolist(), np.exp(scores.values).round(2)
    ([[['a'], []], [[]]], array([0.64, 0.36, 1.  ], dtype=float32))
    """
    shape = as_floats(logits, "ctc_beam_search: logits").shape
    ids, scores = emit_all(
        "ctc_beam_search",
        log_softmax(logits) if shape else logits,  # The operator says what is wrong with a scalar.
        beam_size=as_int(beam_size, "ctc_beam_search: beam_size", 1),
        n_best=as_int(beam_size if n_best is None else n_best, "ctc_beam_search: n_best", 1),
        blank=as_int(blank, "ctc_beam_search: blank"),
    )
    return with_symbols(ids, as_vocabulary(symbols, "ctc_beam_search", shape[-1])), scores
