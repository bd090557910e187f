"""A Fluid program as one of lodrt's, for one list of fetches."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import lodrt as lr
from lodrt import _core
from lodrt._errors import InvalidValueError, WrongTypeError
from lodrt._graph.parameters import parameter_spec
from lodrt.fluid._errors import WrongKindError
from lodrt.fluid._gradients import Backward, stopped_names
from lodrt.fluid._ports import Fed, Layout, to_fluid, to_lodrt
from lodrt.fluid._program import Block, Operator, Program
from lodrt.fluid._types import GRADIENT_SUFFIX, VarType, dtype_name, is_float
from lodrt.fluid._variable import Parameter, Variable

if TYPE_CHECKING:
    from lodrt.fluid.optimizer import Minimization


class Translation:
    """Computes `fetches`, and takes a step of each of `minimizations`.

    `layouts` replace the declarations of some inputs, and the variables in `given` are inputs even
    if an operator writes them. `independent_feeds` need not be one batch.
    """

    def __init__(
        self,
        source: Program,
        fetches: Sequence[str],
        minimizations: Sequence[Minimization],
        layouts: Mapping[str, Layout] | None = None,
        given: Collection[str] = (),
        independent_feeds: bool = False,
    ) -> None:
        self._independent_feeds = independent_feeds
        self.program = lr.Program()
        for variable in source.list_vars():
            if isinstance(variable, Parameter):
                self._declare(variable, minimizations)

        bases = [name.removesuffix(GRADIENT_SUFFIX) for name in fetches]
        for_fetches = _backward_for(source, fetches)
        wanted = [*bases, *(backward.loss for backward in for_fetches)]
        wanted += [name for minimization in minimizations for name in minimization.needs]
        wanted = list(dict.fromkeys(wanted))
        passes = [*for_fetches, *(minimization.backward for minimization in minimizations)]
        stopped = stopped_names(source.global_block(), passes)
        blocks = [_describe(block, layouts or {}, given, stopped) for block in source.blocks]
        native = self.program._native
        self._inputs, outputs = _core.translate_fluid(native, blocks, wanted, independent_feeds)
        ports = dict(zip(wanted, outputs, strict=True))
        values = {name: lr.Variable(self.program, port[0]) for name, port in ports.items()}

        self._outputs = [ports[base] for base in bases]
        self._fetch = []
        for name, base in zip(fetches, bases, strict=True):
            value = values[base]
            if name != base:
                (value,) = lr.gradients(values[for_fetches[0].loss], value)
            self._fetch.append(value)
        for minimization in minimizations:
            self._fetch += minimization.updates(values)
        self._depths = {
            name: lr.Variable(self.program, port[0])._type.depth
            for name, port in self._inputs.items()
        }
        self.persistables = {
            spec.name for spec in self.program._native.states() if source._find(spec.name)
        }

    def reads(self, name: str) -> bool:
        return name in self._inputs

    def convert(self, feed: Mapping[str, Fed]) -> dict[str, Fed]:
        """The feeds that the program reads, in its own shapes."""
        return {
            name: to_lodrt(name, feed, port, self._depths[name])
            for name, port in self._inputs.items()
            if name in feed
        }

    def run(self, executor: lr.Executor, converted: Mapping[str, Fed]) -> list[Any]:
        feed = {
            name: (fed.as_one_sample() if self._independent_feeds else fed).as_lodrt()
            for name, fed in converted.items()
        }
        # In Fluid it is each operator's is_test that turns dropout off.
        try:
            results = executor.run(self.program, feed, self._fetch, training=True)
        except WrongTypeError as error:  # The dtype of a feed.
            raise WrongKindError(str(error)) from None
        except InvalidValueError as error:
            # Feeds may differ in size, so a short one is noticed only by some operator far inside.
            samples = {name: fed.samples for name, fed in converted.items()}
            if len(set(samples.values())) > 1:
                error.args = (f"{error} The numbers of samples in the feeds differ: {samples}.",)
            raise
        return [to_fluid(*pair) for pair in zip(results, self._outputs, strict=False)]

    def _declare(self, parameter: Parameter, minimizations: Sequence[Minimization]) -> None:
        """Declares the parameter, if it is to be trained, with what the optimizer must know."""
        for minimization in minimizations:
            if parameter.name in minimization.backward.targets:
                own = parameter._attr
                regularizer = own.regularizer or minimization.regularizer
                attr = lr.ParamAttr(learning_rate=own.learning_rate, regularizer=regularizer)
                dtype, unused = dtype_name(parameter.dtype), lr.initializers.Constant()
                spec = parameter_spec(parameter.name, parameter.shape, dtype, attr, unused)
                self.program._block().find_or_add_state(spec)
                return


def _backward_for(source: Program, fetches: Sequence[str]) -> list[Backward]:
    """The pass that gives the gradients among `fetches`, if there are any."""
    gradients = [name for name in fetches if name.endswith(GRADIENT_SUFFIX)]
    if not gradients:
        return []
    if source._backward is None:
        raise InvalidValueError(
            f'"{gradients[0]}" is a gradient, so call minimize or append_backward to fetch it.'
        )
    targets = frozenset(name.removesuffix(GRADIENT_SUFFIX) for name in gradients)
    return [source._backward._replace(targets=targets)]


def _describe(
    block: Block, layouts: Mapping[str, Layout], given: Collection[str], stopped: Collection[str]
) -> _core.FluidBlock:
    """The block, with an operator after each write to a variable that stops gradients."""
    variables = []
    for variable in block.vars.values():
        name, kind, dtype, dims, lod_level, is_stored = variable._describe()
        layout = layouts.get(name, Layout(tuple(dims), lod_level))
        variables.append((name, kind, dtype, list(layout.dims), layout.lod_level, is_stored))
    ops = []
    for op in block.ops:
        if block.idx == 0 and given and set(op.output_arg_names).issubset(given):
            continue
        ops.append(op)
        for name in op.output_arg_names:
            if _stops_gradient(block.program._find(name), stopped):
                ops.append(Operator("stop_gradient", {"X": [name]}, {"Out": [name]}, {}))
    return block.parent_idx, variables, [op._describe() for op in ops if op.type != "chunk_eval"]


def _stops_gradient(variable: Variable | None, stopped: Collection[str]) -> bool:
    return (
        variable is not None
        and (variable.stop_gradient or variable.name in stopped)
        and variable.type == VarType.LOD_TENSOR
        and is_float(variable.dtype)
    )
