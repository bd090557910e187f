"""The state behind FP8 products: what it is called, and the updates that move it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING

from lodrt import _core
from lodrt._errors import InvalidValueError
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable, emit, program_for

if TYPE_CHECKING:
    from lodrt.fp8 import DelayedScaling

# Optimizers that share a loss share these, so that one run can fetch them all. For each program,
# the update by the numbers of the loss and of the scale.
_updates: weakref.WeakKeyDictionary[Program, dict[tuple[int, int], int]] = (
    weakref.WeakKeyDictionary()
)


def main_parameter(weights: Variable) -> str | None:
    """The largest parameter that `weights` are made of, as a table is of its transpose."""
    program = program_for(weights)
    native = program._native
    sources, pending, seen = [], [program._number(weights)], set()
    while pending:
        number = pending.pop()
        if number in seen or native.type(number).has_rows:
            continue
        seen.add(number)
        if producer := native.producer(number):
            pending += reversed(producer[1])
        elif _is_state(program, native.name(number)):
            sources.append(number)
    if not sources:
        return None
    return native.name(max(sources, key=lambda number: math.prod(native.type(number).shape)))


def delayed_scale(
    program: Program, parameter: str, role: str, format: str, recipe: DelayedScaling
) -> Variable:
    """The scale of one operand of the products with `parameter`."""
    name = f"{parameter}.fp8.{role}.scale"
    earlier = program._owners.get(name)
    if isinstance(earlier, type(recipe)) and earlier != recipe:
        raise InvalidValueError(
            f'The products with "{parameter}" are built under {earlier} and under {recipe}, but '
            "they share their scales. Use one recipe for them."
        )
    return emit(
        "fp8_scale",
        _declare(program, name, (), 1, recipe),
        format=format,
        history_length=int(recipe.amax_history_len),
        margin=int(recipe.margin),
        most_recent=int(recipe.amax_compute_algo == "most_recent"),
    )


def scale_updates(
    loss: Variable, gradients: Iterable[Variable], due: tuple[Variable, ...]
) -> list[Variable]:
    """An update for each scale that the loss or its gradients use."""
    program = program_for(loss)
    results = [program._number(x) for x in (loss, *gradients)]
    # An optimizer that accumulates updates in fewer runs, so it shares none.
    shared = {} if due else _updates.setdefault(program, {})
    updates = []
    for number, amax, recipe in program._block().measure_fp8(results):
        key = (results[0], number)
        if key not in shared:
            scale = Variable(program, number)
            # Declared only here, so that a program which only predicts may have any recipe.
            name = scale.name.removesuffix("scale") + "history"
            history = _declare(program, name, (recipe["history_length"],), 0, scale.name)
            operands = (scale, history, Variable(program, amax), *due)
            shared[key] = emit("fp8_update", *operands, **recipe)._number
        updates.append(Variable(program, shared[key]))
    return updates


def _declare(
    program: Program, name: str, shape: tuple[int, ...], start: float, owner: object
) -> Variable:
    if program._owners.get(name, owner) != owner:
        raise InvalidValueError(f'FP8 needs the name "{name}" for itself. Rename that parameter.')
    spec = _core.StateSpec(name, "float32", shape, is_parameter=False)
    spec.start_from(_core.Draw.CONSTANT, start, 0)
    number = program._block().find_or_add_state(spec)
    program._owners[name] = owner
    return Variable(program, number)


def _is_state(program: Program, name: str) -> bool:
    # A parsed program has no owners.
    return name in program._owners or any(spec.name == name for spec in program._native.states())
