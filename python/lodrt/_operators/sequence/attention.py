"""Attention over the sequences of a ragged batch, which needs no mask."""

from lodrt._arguments import as_float
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Variable, as_variable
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
    factor = max(shape[-1], 1) ** -0.5 if scale is None else as_float(scale, "attention: scale")
    scores = sum(keys * sequence_expand(query, keys), axis=-1)
    weights = sequence_softmax(scores * factor)
    return sequence_pool(weights[..., None] * values, "sum"), weights
