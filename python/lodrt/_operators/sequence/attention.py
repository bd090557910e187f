"""Attention over the sequences of a ragged batch, which needs no mask."""

from lodrt._arguments import as_bool, as_float, as_int
from lodrt._errors import Error, InvalidValueError
from lodrt._graph.variable import Variable, as_variable, emit
from lodrt._operators.dense.rows import sum
from lodrt._operators.sequence.sequences import sequence_expand, sequence_pool, sequence_softmax


def attention(
    query: Variable, keys: Variable, values: Variable | None = None, *, scale: float | None = None
) -> tuple[Variable, Variable]:
    """Dot-product attention of each query over its own sequence. Returns (context, weights).

    `query` has one row for each innermost sequence of `keys`. In a step, that is a memory or a
    step input beside a static input. `values` has the LoD of `keys`, and defaults to them. Scores
    are the products along the last axis times `scale`, by default one over the root of its size.
    An axis before the last holds separate heads. An empty sequence gives a context of zeros.

    >>> with lr.Program() as program:
    ...     keys = lr.data("keys", [2], lod_level=1)
    ...     fetch = lr.attention(lr.data("query", [2]), keys)
    >>> feed = {"query": [[0, 1], [1, 1]], "keys": [[[2, 5], [4, 5]], []]}
    >>> [y.tolist() for y in lr.Executor().run(program, feed, fetch)]
    [[[3.0, 5.0], [0.0, 0.0]], [[0.5, 0.5], []]]
    """
    shape = as_variable(query, "attention: query").shape
    as_variable(keys, "attention: keys")
    values = keys if values is None else as_variable(values, "attention: values")
    if not shape or shape[-1:] != keys.shape[-1:] or not values.shape:
        raise InvalidValueError(
            f"attention: the query has the row shape {shape}, the keys {keys.shape} and the values "
            f"{values.shape}. All need vectors, and the first two of one size; use lr.nn.Linear."
        )
    factor = _scale("attention", scale, query)
    try:
        spread = sequence_expand(query, keys)
    except Error:
        # Only now: in a step, an outer variable has fewer levels than its own lod_level says.
        _require_one_query_each(query, keys)
        raise
    scores = sum(keys * spread, axis=-1)
    weights = sequence_softmax(scores * factor)
    return sequence_pool(weights[..., None] * values, "sum"), weights


def self_attention(
    query: Variable,
    keys: Variable | None = None,
    values: Variable | None = None,
    *,
    causal: bool = False,
    window: int | None = None,
    scale: float | None = None,
) -> Variable:
    """Dot-product attention of each row over the rows of its own innermost sequence.

    `keys` default to `query`, and `values` to the keys. Scores and heads are as in `attention`, so
    `lr.reshape(x, [4, -1])` makes four heads. The result has the LoD of `query` and the row shape
    of `values`. The weights are never stored, so memory is linear in the length, in training too.

    With `causal`, a row sees itself and the rows before it. With `window`, it sees only the rows
    that are fewer than so many places away, and the time is linear in the length as well.

    Equal keys give equal weights, so these are means of the values that each row sees:

    >>> with lr.Program() as program:
    ...     x = lr.data("x", [1], lod_level=1)
    ...     options = [{}, {"causal": True}, {"causal": True, "window": 2}]
    ...     fetch = [lr.self_attention(x, 0 * x, x, **each)[0] for each in options]
    >>> for y in lr.Executor().run(program, {"x": [[[1], [3], [8]], []]}, fetch):
    ...     print(y.tolist())
    [[4.0, 4.0, 4.0], []]
    [[1.0, 2.0, 4.0], []]
    [[1.0, 2.0, 5.5], []]

    Keys and values may start with extra rows, such as those kept from an earlier chunk. The queries
    then belong to their last rows. A NaN or an infinity among the values can also reach nearby rows
    that do not see it.
    """
    as_variable(query, "self_attention: query")
    keys = query if keys is None else as_variable(keys, "self_attention: keys")
    values = keys if values is None else as_variable(values, "self_attention: values")
    return emit(
        "self_attention",
        query,
        keys,
        values,
        scale=_scale("self_attention", scale, query),
        causal=int(as_bool(causal, "self_attention: causal")),
        window=0 if window is None else as_int(window, "self_attention: window", 1),
    )


def _scale(function: str, scale: float | None, query: Variable) -> float:
    if scale is not None:
        return as_float(scale, f"{function}: scale")
    return float(max((1, *query.shape[-1:])) ** -0.5)


def _require_one_query_each(query: Variable, keys: Variable) -> None:
    if keys.lod_level == 0:
        raise InvalidValueError(
            f"attention: the keys are {keys!r}, but must be sequences. Declare them with "
            "lod_level=1."
        ) from None
    if not query._type.has_rows or query.lod_level >= keys.lod_level:
        raise InvalidValueError(
            f"attention: the query is {query!r}, but needs one row for each sequence of the keys, "
            f"which are {keys!r}. To let every row of a sequence attend to the others, use "
            "lr.self_attention. For a sequence of queries over another, call this in an lr.nn.RNN."
        ) from None
