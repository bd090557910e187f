"""What one kind of call of `Executor.run` has to compute, and where its results go."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import lodrt as lr
from lodrt._errors import Error, InvalidValueError
from lodrt.fluid import _chunks
from lodrt.fluid._coverage import NotCoveredError, not_covered
from lodrt.fluid._data_flow import left_in_scope, needed
from lodrt.fluid._ports import Fed, Layout
from lodrt.fluid._program import Program
from lodrt.fluid._scope import Scope
from lodrt.fluid._translation import Translation
from lodrt.fluid._types import GRADIENT_SUFFIX
from lodrt.fluid.optimizer import Minimization

# Each new shape of a feed has a plan of its own, so their number needs a limit.
_MAX_PLANS = 64


class Request(NamedTuple):
    """All that a plan depends on, besides its program."""

    fetches: tuple[str, ...]
    fed: frozenset[str]
    steps: tuple[Minimization, ...] = ()
    prunes: bool = False
    layouts: tuple[tuple[str, Layout], ...] = ()  # Of the feeds that differ from their inputs.
    independent_feeds: bool = False


def plan_for(program: Program, request: Request) -> Plan:
    plan = program._plans.get(request)
    if plan is None:
        plan = program._plans[request] = Plan(program, request)
        for oldest in list(program._plans)[:-_MAX_PLANS]:
            program._plans.pop(oldest, None)
    return plan


class Plan:
    """A translation, the operators that are left to the host, and the values for the scope."""

    def __init__(self, program: Program, request: Request) -> None:
        for name in request.fetches:
            if program._find(name.removesuffix(GRADIENT_SUFFIX)) is None:
                raise InvalidValueError(f'run: the program has no variable "{name}" to fetch.')
        self._fetches = request.fetches
        self._kept = {name: program.global_block().var(name) for name in _kept(program, request)}
        wanted = [*request.fetches, *self._kept]
        self.is_empty = not wanted and not request.steps
        on_host = program._computed_on_host()
        self._host_ops = {on_host[name] for name in wanted if name in on_host}
        self._names = [name for name in wanted if name not in on_host]
        self._names += [name for op in self._host_ops for name in op.input_arg_names]
        self.translation = _translate(program, self._names, request)

    def run(self, executor: lr.Executor, feed: Mapping[str, Fed], scope: Scope) -> list[Any]:
        values = dict(zip(self._names, self.translation.run(executor, feed), strict=True))
        for op in self._host_ops:
            inputs = {slot: values[name] for slot, (name,) in op.inputs.items()}
            for slot, value in _chunks.evaluate(inputs, op.attrs).items():
                values[op.outputs[slot][0]] = value
        if self._kept:
            scope._keep({name: values[name] for name in self._kept})
        return [values[name] for name in self._fetches]


def _kept(program: Program, request: Request) -> list[str]:
    block = program.global_block()
    targets = [*request.fetches, *(name for step in request.steps for name in step.needs)]
    ops = needed(block, targets, request.fed)[0] if request.prunes else block.ops
    names = left_in_scope(block, ops, request.fed)
    for step in request.steps:
        if both := step.backward.targets.intersection(names):
            what = f'Writing to the parameter "{min(both)}" in the program that trains it'
            raise NotCoveredError(not_covered(what))
    return names


def _translate(program: Program, names: list[str], request: Request) -> Translation:
    layouts = dict(request.layouts)
    given = request.fed if request.prunes else ()
    try:
        return Translation(program, names, request.steps, layouts, given, request.independent_feeds)
    except Error as error:
        for name, layout in layouts.items():
            declared = program.global_block().var(name).shape
            if layout.dims != declared and -1 not in declared[2:]:
                raise InvalidValueError(
                    f'The feed "{name}" has rows of shape {list(layout.dims[1:])}, but it was '
                    f"declared as {list(declared)}, and the program fails on them: {error}"
                ) from None
        raise
