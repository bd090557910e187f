"""A Fluid program as one of lodrt's, for one list of fetches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import lodrt as lr
from lodrt import _core
from lodrt._errors import InvalidValueError
from lodrt._graph.parameters import parameter_spec
from lodrt.fluid._lod_tensor import LoDTensor
from lodrt.fluid._ports import to_fluid, to_lodrt
from lodrt.fluid._program import Block, Operator, Program
from lodrt.fluid._types import VarType, dtype_name, is_float
from lodrt.fluid._variable import Parameter, Variable

if TYPE_CHECKING:
    from lodrt.fluid.optimizer import Minimization

GRADIENT_SUFFIX = "@GRAD"


class Translation:
    """Computes `fetches`, and takes a step of each of `minimizations`."""

    def __init__(
        self, source: Program, fetches: Sequence[str], minimizations: Sequence[Minimization]
    ) -> None:
        self.program = lr.Program()
        for variable in source.list_vars():
            if isinstance(variable, Parameter):
                self._declare(variable, minimizations)

        # A gradient is of the loss that the program last minimized.
        losses = [minimization.loss for minimization in source._minimizations[-1:]]
        bases = [name.removesuffix(GRADIENT_SUFFIX) for name in fetches]
        wanted = [*bases, *(losses if bases != list(fetches) else [])]
        wanted += [name for minimization in minimizations for name in minimization.needs]
        wanted = list(dict.fromkeys(wanted))
        blocks = [_describe(block) for block in source.blocks]
        self._inputs, outputs = _core.translate_fluid(self.program._native, blocks, wanted)
        ports = dict(zip(wanted, outputs, strict=True))
        values = {name: lr.Variable(self.program, port[0]) for name, port in ports.items()}

        self._outputs = [ports[base] for base in bases]
        self._fetch = []
        for name, base in zip(fetches, bases, strict=True):
            if name != base and not losses:
                raise InvalidValueError(f'"{name}" is a gradient, so call minimize to fetch it.')
            value = values[base]
            self._fetch.append(value if name == base else lr.gradients(values[losses[0]], value)[0])
        for minimization in minimizations:
            self._fetch += minimization.updates(values)
        self._types = {name: self.program.var(name)._type for name in self._inputs}
        self.persistables = {
            spec.name for spec in self.program._native.states() if source._find(spec.name)
        }

    def run(self, executor: lr.Executor, feed: Mapping[str, Any]) -> list[LoDTensor]:
        converted = {
            name: to_lodrt(name, feed, port, self._types[name])
            for name, port in self._inputs.items()
            if name in feed
        }
        # In Fluid it is each operator's is_test that turns dropout off.
        results = executor.run(self.program, converted, self._fetch, training=True)
        return [to_fluid(*pair) for pair in zip(results, self._outputs, strict=False)]

    def _declare(self, parameter: Parameter, minimizations: Sequence[Minimization]) -> None:
        """Declares the parameter, if it is to be trained, with what the optimizer must know."""
        for minimization in minimizations:
            if parameter.name in minimization.parameters:
                own = parameter._attr
                regularizer = own.regularizer or minimization.regularizer
                attr = lr.ParamAttr(learning_rate=own.learning_rate, regularizer=regularizer)
                dtype, unused = dtype_name(parameter.dtype), lr.initializers.Constant()
                spec = parameter_spec(parameter.name, parameter.shape, dtype, attr, unused)
                self.program._block().find_or_add_state(spec)
                return


def _describe(block: Block) -> _core.FluidBlock:
    """The block, with an operator after each write to a variable that stops gradients."""
    parent, variables, _ = block._describe()
    ops = []
    for op in block.ops:
        ops.append(op)
        for name in op.output_arg_names:
            if _stops_gradient(block.program._find(name)):
                ops.append(Operator("stop_gradient", {"X": [name]}, {"Out": [name]}, {}))
    return parent, variables, [op._describe() for op in ops if op.type != "chunk_eval"]


def _stops_gradient(variable: Variable | None) -> bool:
    return (
        variable is not None
        and variable.stop_gradient
        and variable.type == VarType.LOD_TENSOR
        and is_float(variable.dtype)
    )
