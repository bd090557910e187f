"""Runs Fluid programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lodrt._arguments import as_dict, as_instance, wrong_type
from lodrt._data.arrays import Array
from lodrt._errors import Error
from lodrt.fluid._coverage import Partial
from lodrt.fluid._lod_tensor import LoDTensor
from lodrt.fluid._one_number import convertible
from lodrt.fluid._places import CPUPlace, Place
from lodrt.fluid._plan import Request, plan_for
from lodrt.fluid._ports import Fed, Layout, are_independent, layout_of, to_stored
from lodrt.fluid._program import Program, as_program
from lodrt.fluid._scope import Scope, global_scope
from lodrt.fluid._types import dtype_name
from lodrt.fluid._variable import Variable
from lodrt.fluid.optimizer import Minimization

if TYPE_CHECKING:
    from lodrt.fluid._predictor import PaddlePredictor


class ProgramWrapper(Partial):
    """What `Executor.run` needs of a `CompiledProgram`, whose predictor itself has an executor."""

    _program: Program
    _predictor: PaddlePredictor | None = None


class Executor(Partial):
    """Runs programs on one device, by default the CPU. The weights belong to a `Scope`."""

    def __init__(self, place: Place | None = None) -> None:
        if not isinstance(place, Place | None):
            raise wrong_type(place, "Executor: place", "a CPUPlace() or a CUDAPlace(0)")
        self.place = place or CPUPlace()

    def run(
        self,
        program: Program | ProgramWrapper | None = None,
        feed: Any = None,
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

        A feed under the name of a parameter replaces it in the scope. The run also leaves there
        what it writes to any persistable variable.

        >>> with fluid.program_guard(fluid.Program()):
        ...     x = fluid.data("x", [-1, 1], lod_level=1)
        ...     total = fluid.layers.sequence_pool(x, "sum")
        ...     feed = fluid.DataFeeder([x]).feed([([1, 2],), ([],)])
        ...     Executor().run(feed=feed, fetch_list=[total])[0].tolist()
        [[3.0], [0.0]]
        """
        if isinstance(program, ProgramWrapper):
            if program._predictor is not None:
                return program._predictor.run(feed)
            program = program._program
        program = as_program(program, "run: program")
        scope = global_scope() if scope is None else as_instance(scope, Scope, "run: scope")
        feed = {} if feed is None else as_dict(feed, "run: feed")
        fetches, steps = _sort_fetches(fetch_list)
        if not use_prune:
            steps = program._minimizations
        if program._initializers:
            _start(program, scope)
        readable, errors = _read_feeds(program, feed)
        inputs, layouts, stored = _sort_feeds(program, readable)
        request = Request(tuple(fetches), frozenset(inputs), tuple(steps), bool(use_prune), layouts)
        plan = plan_for(program, request)
        for name, error in errors.items():
            if plan.translation.reads(name):
                raise error
        converted = plan.translation.convert(inputs)
        if are_independent(inputs, converted, dict(layouts)):
            plan = plan_for(program, request._replace(independent_feeds=True))
            converted = plan.translation.convert(inputs)
        scope._write(stored)
        if plan.is_empty:
            return []
        scope._require(plan.translation.persistables)
        results = plan.run(scope._executor_for(self.place._device), converted, scope)
        return _as_arrays(results) if return_numpy else results

    def close(self) -> None:
        """Does nothing, as an executor holds nothing."""


def _as_arrays(results: list[Any]) -> list[Any]:
    return [_as_array(result) for result in results]


def _as_array(result: Any) -> Any:
    if isinstance(result, LoDTensor):
        return convertible(result._read())
    return _as_arrays(result) if isinstance(result, list) else result


def _read_feeds(
    program: Program, feed: Mapping[str, Any]
) -> tuple[dict[str, Fed], dict[str, Error]]:
    """The program's feeds, and the errors of inputs such as `None`, which count only if read."""
    readable, errors = {}, {}
    variables = program.global_block().vars
    for name in sorted(feed.keys() & variables.keys()):
        try:
            readable[name] = Fed.of(name, feed[name])
        except Error as error:
            if variables[name].persistable:
                raise
            errors[name] = error
    return readable, errors


def _sort_feeds(
    program: Program, feed: Mapping[str, Fed]
) -> tuple[dict[str, Fed], tuple[tuple[str, Layout], ...], dict[str, Array]]:
    """The inputs, the layouts of those that differ from their declarations, and scope entries."""
    inputs, layouts, stored = {}, [], {}
    variables = program.global_block().vars
    for name, fed in feed.items():
        variable = variables[name]
        if variable._is_stored:
            stored[name] = to_stored(variable, fed)
            continue
        if fed.array.dtype == bool and not variable._checks_feed:
            # Scripts declare a mask with the default dtype, and Paddle never looks.
            fed = Fed(fed.array.astype(dtype_name(variable.dtype)), fed.offsets)
        inputs[name], layout = fed, layout_of(variable, fed)
        if layout != (variable.shape, variable.lod_level):
            layouts.append((name, layout))
    return inputs, tuple(layouts), stored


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
