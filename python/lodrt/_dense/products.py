"""Matrix products, and sums of products in Einstein's notation."""

import math
import string
from collections.abc import Sequence

import numpy as np

from lodrt._dense.reductions import reduce
from lodrt._dense.scope import UnsupportedError, aligned, check_size
from lodrt._dense.shapes import broadcast, transpose, unsqueeze
from lodrt._dense.tensor import Axis, Tensor, fixed_size, from_rows, known, rearranged
from lodrt._graph.variable import Variable, emit, linear
from lodrt._operators.convolution.convolutions import conv


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As in NumPy."""
    left, right = ("k" if a.ndim == 1 else "...mk"), ("k" if b.ndim == 1 else "...kn")
    if min(a.ndim, b.ndim) == 0 or (a.shape[-1] == 1) != (b.shape[-2:][0] == 1):
        raise UnsupportedError(f"multiplies matrices of the shapes {a.shape} and {b.shape}")
    return einsum(f"{left},{right}->...{'m' * (a.ndim > 1)}{'n' * (b.ndim > 1)}", [a, b])


def einsum(equation: str, tensors: Sequence[Tensor]) -> Tensor:
    """As in NumPy. The tensors are multiplied from left to right."""
    terms, result = _parse(equation, tensors)
    labels = list(dict.fromkeys([*result, *(label for term in terms for label in term)]))
    # With an axis for every label, the operands broadcast, and a product is a sum over some axes.
    xs = [_spread_out(x, term, labels) for x, term in zip(tensors, terms, strict=True)]
    total = xs[0]
    for i, x in enumerate(xs[1:], 2):
        later = {label for term in terms[i:] for label in term}
        summed = [a for a in range(len(result), len(labels)) if labels[a] not in later]
        total = _contract(total, x, summed)
    return reduce("sum", total, range(len(result), len(labels)))


def _parse(equation: str, tensors: Sequence[Tensor]) -> tuple[list[list[str]], list[str]]:
    """The labels of each operand and of the result. Those of an ellipsis are numbers."""
    refusal = UnsupportedError(f'has the equation "{equation}" for {[x.shape for x in tensors]}')
    left, arrow, right = equation.replace(" ", "").partition("->")
    if left.count(",") + 1 != len(tensors):
        raise refusal

    def labels(term: str, spare: int) -> list[str]:
        head, dots, tail = term.partition("...")
        if not set(head + tail) <= set(string.ascii_letters):
            raise refusal
        return [*head, *(str(i) for i in range(spare * bool(dots), 0, -1)), *tail]

    terms = [labels(t, x.ndim - len(t) + 3) for t, x in zip(left.split(","), tensors, strict=True)]
    used = [label for term in terms for label in term]
    if not arrow:
        right = "..." + "".join(sorted(x for x in used if x.isalpha() and used.count(x) == 1))
    result = labels(right, len({label for label in used if label.isdigit()}))
    fits = all(len(term) == x.ndim for term, x in zip(terms, tensors, strict=True))
    if not fits or not set(result) <= set(used) or len(set(result)) < len(result):
        raise refusal
    return terms, result


def _spread_out(x: Tensor, term: list[str], labels: list[str]) -> Tensor:
    while repeated := [label for label in term if term.count(label) > 1]:
        i = term.index(repeated[0])
        j = term.index(repeated[0], i + 1)
        if x.is_open(i) or x.axes[i] != x.axes[j]:
            raise UnsupportedError(f"takes a diagonal of {x.shape}")
        kept = [*(a for a in range(x.ndim) if a not in (i, j)), i]
        x = rearranged(lambda c, i=i, j=j: c.diagonal(0, i, j), [x], [x.axes[a] for a in kept])
        term = [term[a] for a in kept]
    x = transpose(x, [term.index(label) for label in labels if label in term])
    return unsqueeze(x, [a for a, label in enumerate(labels) if label not in term])


def _contract(a: Tensor, b: Tensor, summed: list[int]) -> Tensor:
    """The sum of a * b over the axes `summed`, which stay with size 1."""
    a = reduce("sum", a, [i for i in summed if not b.axes[i]], keepdims=True)
    b = reduce("sum", b, [i for i in summed if not a.axes[i]], keepdims=True)
    (a, b), both = broadcast([a, b])
    inner = [i for i in summed if both[i]]
    empty = 0 in map(fixed_size, both)
    if not inner or empty or a.dtype.kind != "f" or any(a.is_open(i) for i in inner):
        return reduce("sum", a * b, inner, keepdims=True)
    if b.has_rows and not a.has_rows:
        a, b = b, a
    axes: list[Axis] = [() if i in inner else axis for i, axis in enumerate(both)]
    check_size(map(fixed_size, axes))

    # The axes keep the order in which the operands have them, so that neither need move.
    order_a, order_b = a.natural_order(), b.natural_order()
    wide_a, wide_b = ({i for i, size in enumerate(x.cells.shape) if size > 1} for x in (a, b))
    inner = [i for i in (order_b if b.sources and not b.has_rows else order_a) if i in inner]
    shared = [i for i in order_a if i in wide_a & wide_b and i not in inner]
    left = [i for i in order_a if i in wide_a - wide_b]
    right = [i for i in order_b if i in wide_b - wide_a]
    g, m, k, n = (math.prod(fixed_size(both[i]) for i in s) for s in (shared, left, inner, right))

    def full(*groups: list[int]) -> list[int]:
        named = [i for group in groups for i in group]
        return [i for i in range(len(axes)) if i not in named] + named

    if a.is_constant and b.is_constant:
        first = a.cells.transpose(full(shared, left, inner)).reshape(g, m, k)
        values = first @ b.cells.transpose(full(shared, inner, right)).reshape(g, k, n)
        order = full(shared, left, right)
        values = values.reshape([fixed_size(axes[i]) for i in order])
        return known(axes, values.transpose(np.argsort(order).tolist()), a.dtype)
    lead = [a.cells.shape[i] for i in left]
    if not b.has_rows and not shared:
        x = a.rows(full(left, inner), [*lead, k])
        if b.sources and right and order_b.index(right[0]) < order_b.index(inner[0]):
            y = linear(x, b.rows(full(right, inner), [n, k]), 1)
        else:
            y = linear(x, b.rows(full(inner, right), [k, n]), 0)
        return from_rows(y, axes, full(left, right))
    if b.is_constant:
        # A matrix for each group is a grouped convolution with a window of one.
        x = a.rows(full(left, shared, inner), [m, g * k])
        y = conv(x, b.rows(full(inner, shared, right), [1, k, g * n]), groups=g)
        return from_rows(y, axes, full(left, shared, right))
    groups = [g] * (g > 1)
    x, transpose_a = _matrices(
        a, full(shared, left, inner), full(shared, inner, left), [*groups, m, k]
    )
    y, transpose_b = _matrices(
        b, full(shared, inner, right), full(shared, right, inner), [*groups, k, n]
    )
    result = emit("matmul", *aligned([x, y]), transpose_a=transpose_a, transpose_b=transpose_b)
    return from_rows(result, axes, full(shared, left, right))


def _matrices(
    x: Tensor, order: list[int], swapped: list[int], shape: list[int]
) -> tuple[Variable, int]:
    """The matrices of x, and 1 if they come transposed, because they lie that way."""
    wide = [i for i in x.natural_order() if x.cells.shape[i] > 1]
    if wide == [i for i in swapped if i in wide] != [i for i in order if i in wide]:
        return x.rows(swapped, [*shape[:-2], shape[-1], shape[-2]]), 1
    return x.rows(order, shape), 0
