"""Arithmetic, comparisons and reductions."""

from collections.abc import Sequence
from typing import Protocol

from lodrt._errors import InvalidValueError
from lodrt.fluid._errors import MismatchError, widening
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._layer import Layer, apply, ints


class _Elementwise(Protocol):
    def __call__(
        self,
        x: Variable,
        y: Variable,
        axis: int = -1,
        act: str | None = None,
        name: str | None = None,
    ) -> Variable: ...


def _elementwise(type: str, formula: str) -> _Elementwise:
    def function(
        x: Variable, y: Variable, axis: int = -1, act: str | None = None, name: str | None = None
    ) -> Variable:
        layer = Layer(type, name)
        return layer.activate(layer.op(type, {"X": x, "Y": y}, axis=int(axis)), act)

    function.__name__ = function.__qualname__ = type
    function.__doc__ = f"{formula}, with y's axes lined up with x's from `axis`, or at the end."
    return function


elementwise_add = _elementwise("elementwise_add", "x + y")
elementwise_div = _elementwise("elementwise_div", "x / y")
elementwise_max = _elementwise("elementwise_max", "max(x, y)")
elementwise_min = _elementwise("elementwise_min", "min(x, y)")
elementwise_mul = _elementwise("elementwise_mul", "x * y")
elementwise_pow = _elementwise("elementwise_pow", "x to the power y")
elementwise_sub = _elementwise("elementwise_sub", "x - y")


class _Comparison(Protocol):
    def __call__(self, x: Variable, y: Variable, cond: Variable | None = None) -> Variable: ...


def _comparison(type: str, formula: str) -> _Comparison:
    def function(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
        return Layer(type).op(type, {"X": x, "Y": y}, cond)

    function.__name__ = function.__qualname__ = type
    function.__doc__ = f"{formula}, written to `cond` if that is given."
    return function


equal = _comparison("equal", "x == y")
greater_equal = _comparison("greater_equal", "x >= y")
greater_than = _comparison("greater_than", "x > y")
less_equal = _comparison("less_equal", "x <= y")
not_equal = _comparison("not_equal", "x != y")


def less_than(
    x: Variable, y: Variable, force_cpu: bool | None = None, cond: Variable | None = None
) -> Variable:
    """x < y, written to `cond` if that is given."""
    return Layer("less_than").op("less_than", {"X": x, "Y": y}, cond)


def logical_and(
    x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
) -> Variable:
    """x and y, written to `out` if that is given."""
    return Layer("logical_and", name).op("logical_and", {"X": x, "Y": y}, out)


def logical_or(
    x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
) -> Variable:
    """x or y, written to `out` if that is given."""
    return Layer("logical_or", name).op("logical_or", {"X": x, "Y": y}, out)


def logical_not(x: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """Not x, written to `out` if that is given."""
    return Layer("logical_not", name).op("logical_not", {"X": x}, out)


class _Reduction(Protocol):
    def __call__(
        self,
        input: Variable,
        dim: int | Sequence[int] | None = None,
        keep_dim: bool = False,
        name: str | None = None,
    ) -> Variable: ...


def _reduction(type: str, noun: str) -> _Reduction:
    def function(
        input: Variable,
        dim: int | Sequence[int] | None = None,
        keep_dim: bool = False,
        name: str | None = None,
    ) -> Variable:
        axes = [] if dim is None else ints(dim, f"{type}: dim")
        return apply(
            type, input, name, dim=axes or [0], keep_dim=bool(keep_dim), reduce_all=not axes
        )

    function.__name__ = function.__qualname__ = type
    function.__doc__ = f"The {noun} along the axes `dim`, or of all elements."
    return function


reduce_max = _reduction("reduce_max", "maximum")
reduce_mean = _reduction("reduce_mean", "mean")
reduce_min = _reduction("reduce_min", "minimum")
reduce_prod = _reduction("reduce_prod", "product")
reduce_sum = _reduction("reduce_sum", "sum")


def mean(x: Variable, name: str | None = None) -> Variable:
    """The mean of all elements, with shape [1]."""
    return apply("mean", x, name)


def argmax(x: Variable, axis: int = 0) -> Variable:
    """Where along `axis` the largest element is."""
    return apply("arg_max", x, None, axis=int(axis))


def argmin(x: Variable, axis: int = 0) -> Variable:
    """Where along `axis` the smallest element is."""
    return apply("arg_min", x, None, axis=int(axis))


def topk(input: Variable, k: int, name: str | None = None) -> tuple[Variable, Variable]:
    """The `k` largest elements along the last axis, largest first, and their indices."""
    values, indices = Layer("top_k", name).ops("top_k", {"X": input}, ["Out", "Indices"], k=int(k))
    return values, indices


def sums(input: Sequence[Variable], out: Variable | None = None) -> Variable:
    """The sum of variables of one shape, written to `out` if that is given."""
    return Layer("sum").op("sum", {"X": input}, out)


def sum(x: Variable | Sequence[Variable]) -> Variable:
    """The same as `sums`."""
    return apply("sum", x, None)


def scale(
    x: Variable,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """scale * x + bias or, without `bias_after_scale`, scale * (x + bias)."""
    layer = Layer("scale", name)
    order = {"bias_after_scale": bool(bias_after_scale)}
    scaled = layer.op("scale", {"X": x}, None, scale=float(scale), bias=float(bias), **order)
    return layer.activate(scaled, act)


def mul(
    x: Variable,
    y: Variable,
    x_num_col_dims: int = 1,
    y_num_col_dims: int = 1,
    name: str | None = None,
) -> Variable:
    """The matrix product, where the first so many axes of each side make up its rows."""
    attrs = {"x_num_col_dims": int(x_num_col_dims), "y_num_col_dims": int(y_num_col_dims)}
    return Layer("mul", name).op("mul", {"X": x, "Y": y}, None, **attrs)


def matmul(
    x: Variable,
    y: Variable,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
) -> Variable:
    """`alpha` times the matrix product over the last two axes."""
    attrs = {"transpose_X": bool(transpose_x), "transpose_Y": bool(transpose_y)}
    with widening(InvalidValueError, MismatchError):
        return Layer("matmul", name).op(
            "matmul", {"X": x, "Y": y}, None, alpha=float(alpha), **attrs
        )
