"""Products in 8-bit floats, with delayed scaling."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Literal

from lodrt._arguments import as_bool, as_instance, as_int, as_positive, as_text
from lodrt._errors import InvalidValueError
from lodrt._graph.context import entered
from lodrt._graph.fp8_scales import delayed_scale, main_parameter
from lodrt._graph.variable import Variable, as_variable, constant, emit, linear, program_for

__all__ = ["DelayedScaling", "autocast", "cast"]

_MAX_MARGIN = 16
_MAX_HISTORY = 2**20
_FLOAT32_RANGE = (2.0**-126, 2.0**127)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DelayedScaling:
    """How the scales of FP8 products follow the largest magnitudes (amax) of earlier updates.

    Each update records a tensor's amax in its history, chooses A from that, and sets the next scale
    to the format's largest value / A / 2 ** margin. Scales start at 1.

    Attributes:
        margin: From 0 to 16. Each step of it lets a tensor double before it saturates.
        format: "hybrid" casts inputs and weights to E4M3, and gradients to E5M2. With "e4m3",
            gradients are E4M3 too.
        amax_history_len: How many updates the history covers, the current one included.
        amax_compute_algo: A is the "max" of the history, or its "most_recent" entry.
    """

    margin: int = 0
    format: Literal["hybrid", "e4m3"] = "hybrid"
    amax_history_len: int = 1024
    amax_compute_algo: Literal["max", "most_recent"] = "max"

    def __post_init__(self) -> None:
        _require_within(self.margin, "DelayedScaling: margin", 0, _MAX_MARGIN)
        _require_one_of(self.format, "DelayedScaling: format", "hybrid", "e4m3")
        _require_within(self.amax_history_len, "DelayedScaling: amax_history_len", 1, _MAX_HISTORY)
        _require_one_of(
            self.amax_compute_algo, "DelayedScaling: amax_compute_algo", "max", "most_recent"
        )


@contextlib.contextmanager
def autocast(recipe: DelayedScaling | None = None, *, enabled: bool = True) -> Iterator[None]:
    """Within it, this thread builds each product of float32 rows and a parameter in FP8.

    That covers `@` and the layers, in cells and decoding steps too, and both products of the
    gradient. Results, sums and the weights themselves stay float32. `recipe` defaults to
    `DelayedScaling()`. A block with `enabled=False` keeps its products in float32.

    The input, the weight and the gradient each have a scale, which is state named after the
    parameter. So a layer finds its scales in any program, and checkpoints hold them. Every update
    that an optimizer's `minimize` makes moves them; all other runs keep them fixed.

    >>> with lr.Program() as program, lr.fp8.autocast():
    ...     y = lr.data("x", [1]) @ lr.parameter("w", [[1]])
    ...     update = lr.optim.SGD(0).minimize(y)
    >>> exe = lr.Executor()
    >>> exe.run(program, {"x": [[7], [-0.3]]}, [y, update])[0].tolist()
    [[7.0], [-0.3125]]
    >>> float(exe.state_dict()["w.fp8.input.scale"])
    64.0
    >>> exe.run(program, {"x": [[100]]}, [y])[0].round(5).tolist()  # It saturates.
    [[7.0]]
    """
    if recipe is None:
        recipe = DelayedScaling()
    product = functools.partial(_product, as_instance(recipe, DelayedScaling, "autocast: recipe"))
    outer = entered.product
    entered.product = product if as_bool(enabled, "autocast: enabled") else None
    try:
        yield
    finally:
        entered.product = outer


def cast(
    x: Variable, format: Literal["e4m3", "e5m2"] = "e4m3", *, scale: float | Variable = 1.0
) -> Variable:
    """The float32 `x` as FP8 holds it: `x * scale`, rounded to `format`, times `1 / scale`.

    It rounds to nearest, ties to even, and keeps NaN. Whatever lies beyond 448 for E4M3, or 57,344
    for E5M2, saturates, and so does infinity. The gradient passes to `x` as it is.

    >>> with lr.Program() as program:
    ...     y = lr.fp8.cast(lr.data("x"))
    >>> lr.Executor().run(program, {"x": [17, 19, 2**-10, -np.inf, np.nan]}, [y])[0].tolist()
    [16.0, 20.0, 0.0, -448.0, nan]
    """
    program = program_for(as_variable(x, "fp8.cast: x"))
    _require_one_of(format, "fp8.cast: format", "e4m3", "e5m2")
    if not isinstance(scale, Variable):
        least, most = _FLOAT32_RANGE
        if not least <= as_positive(scale, "fp8.cast: scale") <= most:
            raise InvalidValueError(
                f"fp8.cast: scale must be from {least:g} to {most:g}, but it is {scale}."
            )
        scale = constant(program, scale, "float32", "fp8.cast: scale")
    return emit("fp8_cast", x, scale, format=format)


def _product(recipe: DelayedScaling, x: Variable, weights: Variable, transpose: int) -> Variable:
    fits = x._type.has_rows and x.dtype == weights.dtype == "float32"
    parameter = main_parameter(weights) if fits else None
    if parameter is None:
        return linear(x, weights, transpose)

    def scaled(operator: str, value: Variable, role: str, format: str) -> Variable:
        scale = delayed_scale(program_for(x), parameter, role, format, recipe)
        return emit(operator, value, scale, format=format)

    x = scaled("fp8_cast", x, "input", "e4m3")
    y = linear(x, scaled("fp8_cast", weights, "weight", "e4m3"), transpose)
    return scaled("fp8_product", y, "gradient", "e5m2" if recipe.format == "hybrid" else "e4m3")


def _require_within(value: object, what: str, least: int, most: int) -> None:
    if as_int(value, what, least) > most:
        raise InvalidValueError(f"{what} must be at most {most}, but it is {value}.")


def _require_one_of(value: object, what: str, first: str, second: str) -> None:
    if as_text(value, what) not in (first, second):
        raise InvalidValueError(f'{what} must be "{first}" or "{second}", but it is "{value}".')
