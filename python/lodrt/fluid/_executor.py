"""Runs Fluid programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import lodrt as lr
from lodrt._arguments import as_dict, as_instance, wrong_type
from lodrt._errors import InvalidValueError
from lodrt.fluid import _chunks
from lodrt.fluid._coverage import Partial
from lodrt.fluid._lod_tensor import LoDTensor
from lodrt.fluid._places import CPUPlace, Place
from lodrt.fluid._program import Program, as_program
from lodrt.fluid._scope import Scope, global_scope
from lodrt.fluid._translation import GRADIENT_SUFFIX, Translation
from lodrt.fluid._types import dtype_name
from lodrt.fluid._variable import Variable
from lodrt.fluid.optimizer import Minimization


class Executor(Partial):
    """Runs programs on one device, by default the CPU. The weights belong to a `Scope`."""

    def __init__(self, place: Place | None = None) -> None:
        if not isinstance(place, Place | None):
            raise wrong_type(place, "Executor: place", "a CPUPlace() or a CUDAPlace(0)")
        self.place = place or CPUPlace()

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Sequence[Any] | Variable | str | None = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:
        """Gives an array for each fetch or, without `return_numpy`, a LoDTensor.

        A program on which `minimize` was called takes a step in each run, whatever is fetched. With
        `use_prune` it does so only if what `minimize` returned is in `fetch_list`. Results show
        the values from before the step. Only the feeds that the run depends on are needed.

        >>> with fluid.program_guard(fluid.Program()):
        ...     x = fluid.data("x", [-1, 1], lod_level=1)
        ...     total = fluid.layers.sequence_pool(x, "sum")
        ...     feed = fluid.DataFeeder([x]).feed([([1, 2],), ([],)])
        ...     Executor().run(feed=feed, fetch_list=[total])[0].tolist()
        [[3.0], [0.0]]
        """
        program = as_program(program, "run: program")
        scope = global_scope() if scope is None else as_instance(scope, Scope, "run: scope")
        feed = {} if feed is None else as_dict(feed, "run: feed")
        fetches, steps = _sort_fetches(fetch_list)
        if not use_prune:
            steps = program._minimizations
        if program._initializers:
            _start(program, scope)
        if not fetches and not steps:
            return []
        plan, executor = self._prepare(program, scope, fetches, steps)
        results = plan.run(executor, feed)
        return _as_arrays(results) if return_numpy else results

    def close(self) -> None:
        """Does nothing, as an executor holds nothing."""

    def _prepare(
        self, program: Program, scope: Scope, fetches: list[str], steps: list[Minimization]
    ) -> tuple[Plan, lr.Executor]:
        key = (*fetches, *steps)
        if key not in program._plans:
            program._plans[key] = Plan(program, fetches, steps)
        plan = program._plans[key]
        scope._require(plan.translation.persistables)
        return plan, scope._executor_for(self.place._device)


class Plan:
    """A translation, and the operators that are left to the host."""

    def __init__(self, program: Program, fetches: list[str], steps: list[Minimization]) -> None:
        for name in fetches:
            if program._find(name.removesuffix(GRADIENT_SUFFIX)) is None:
                raise InvalidValueError(f'run: the program has no variable "{name}" to fetch.')
        on_host = program._computed_on_host()
        self._fetches = fetches
        self._host_ops = {on_host[name] for name in fetches if name in on_host}
        self._names = [name for name in fetches if name not in on_host]
        self._names += [name for op in self._host_ops for name in op.input_arg_names]
        self.translation = Translation(program, self._names, steps)

    def run(self, executor: lr.Executor, feed: Mapping[str, Any]) -> list[LoDTensor]:
        results = self.translation.run(executor, feed)
        values = dict(zip(self._names, results, strict=True))
        for op in self._host_ops:
            inputs = {slot: values[name] for slot, (name,) in op.inputs.items()}
            for slot, value in _chunks.evaluate(inputs, op.attrs).items():
                values[op.outputs[slot][0]] = value
        return [values[name] for name in self._fetches]


def _as_arrays(results: list[Any]) -> list[Any]:
    return [_as_arrays(each) if isinstance(each, list) else each._read() for each in results]


def _sort_fetches(fetch_list: object) -> tuple[list[str], list[Minimization]]:
    """The names to fetch, and the steps that are asked for."""
    items = fetch_list if isinstance(fetch_list, list | tuple) else [fetch_list]
    names, steps = [], []
    for item in () if fetch_list is None else items:
        if isinstance(item, Variable | str):
            names.append(item if isinstance(item, str) else item.name)
        elif isinstance(item, Minimization):
            steps.append(item)
        elif isinstance(item, list | tuple):
            # Of the pair that minimize returns, only the first half counts.
            more_names, more_steps = _sort_fetches(item[0] if isinstance(item, tuple) else item)
            names, steps = names + more_names, steps + more_steps
        else:
            raise wrong_type(item, "run: an item of fetch_list", "a Variable or its name")
    return names, steps


def _start(startup: Program, scope: Scope) -> None:
    arrays = {}
    for name, initializer in startup._initializers.items():
        variable = startup.global_block().var(name)
        dtype = dtype_name(variable.dtype)
        arrays[name] = initializer._draw(name, variable.shape, dtype, startup.random_seed)
    scope._write(arrays)
    scope._reseed(startup.random_seed)
