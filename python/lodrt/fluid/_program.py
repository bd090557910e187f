"""Programs as Fluid has them: blocks of operators over named variables.

Nothing here knows what an operator means. The translator in the core tells the shapes while a
script builds, and turns the program into one of lodrt's when it runs.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from lodrt import _core
from lodrt._arguments import as_instance, as_name, wrong_type
from lodrt._errors import InvalidValueError
from lodrt._graph.context import user_location
from lodrt.fluid import unique_name
from lodrt.fluid._coverage import Partial
from lodrt.fluid._type_inference import UNTRANSLATED, TypeInference
from lodrt.fluid._types import DType, VarType, element_type
from lodrt.fluid._variable import Parameter, Variable

if TYPE_CHECKING:
    from lodrt.fluid._gradients import Backward
    from lodrt.fluid._plan import Plan, Request
    from lodrt.fluid.initializer import Initializer
    from lodrt.fluid.optimizer import Minimization

# None, or an empty list, leaves a slot out.
Slots: TypeAlias = Mapping[str, Variable | Sequence[Variable] | None]

# Outputs that only Paddle's gradients read. They are declared so that Paddle can run a saved model.
SCRATCH_SLOTS = frozenset(
    {"XShape", "Mask", "MaxIndex", "Mean", "Variance", "XNorm", "YNorm", "Norm"}
    | {"SavedMean", "SavedVariance"}
    | {"BatchGate", "BatchResetHiddenPrev", "BatchHidden", "BatchCellPreAct"}
    | {"Alpha", "EmissionExps", "TransitionExps", "WarpCTCGrad"}
)


@dataclasses.dataclass(frozen=True, eq=False)
class Operator:
    """One step of a block. Its slots hold the names of variables."""

    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attrs: dict[str, Any]
    location: str = ""

    @property
    def input_arg_names(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names]

    @property
    def output_arg_names(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]

    def _describe(self) -> _core.FluidOp:
        return self.type, self.inputs, self.outputs, self.attrs, self.location


class Block(Partial):
    """The operators of a program, a loop's body or a branch, and the variables that it declares."""

    def __init__(self, program: Program, parent_idx: int) -> None:
        self.program = program
        self.idx = len(program.blocks)
        self.parent_idx = parent_idx
        self.vars: dict[str, Variable] = {}
        self.ops: list[Operator] = []
        program.blocks.append(self)

    def has_var(self, name: str) -> bool:
        """Whether the block itself declares that name."""
        return name in self.vars

    def var(self, name: str) -> Variable:
        """The variable that the block declares under that name."""
        if name not in self.vars:
            raise InvalidValueError(f'Block {self.idx} of the program has no variable "{name}".')
        return self.vars[name]

    def all_parameters(self) -> list[Parameter]:
        """Its parameters, in the order in which they were made."""
        return [var for var in self.vars.values() if isinstance(var, Parameter)]

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int] = (),
        dtype: DType = "float32",
        lod_level: int = 0,
        type: VarType = VarType.LOD_TENSOR,
        persistable: bool = False,
    ) -> Variable:
        """Declares a variable. The first operator that writes it settles its shape and dtype."""
        name = unique_name.generate("_generated_var") if name is None else name
        variable = Variable(
            self, name, type, element_type(dtype), tuple(shape), lod_level, persistable
        )
        return self._declare(variable)

    def append_op(
        self,
        type: str,
        inputs: Slots | None = None,
        outputs: Slots | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Operator:
        """Appends any operator that `lr.load` would accept in a model."""
        read, written = (self._variables(type, slots or {}) for slots in (inputs, outputs))
        op = Operator(type, _names(read), _names(written), dict(attrs or {}), user_location())
        if type not in UNTRANSLATED and "sub_block" not in op.attrs:
            inference = self.program._type_inference()
            inference.add(op)
            for slot in written.keys() - SCRATCH_SLOTS:
                for variable in written[slot]:
                    inference.infer(variable)
        self.ops.append(op)
        self.program._plans.clear()
        return op

    def _declare(self, variable: Variable) -> Variable:
        known = self.vars.setdefault(as_name(variable.name, "A variable's name"), variable)
        if known._describe() != variable._describe():
            raise InvalidValueError(
                f"The program already has {known!r}, so it cannot also have {variable!r}. Give one "
                "of them another name, or build each network in a Program of its own."
            )
        return known

    def _variables(self, operator: str, slots: Slots) -> dict[str, list[Variable]]:
        found = {}
        for slot, value in slots.items():
            variables = list(value) if isinstance(value, list | tuple) else [value]
            if value is None or not variables:
                continue
            found[slot] = [self._own(item, f"{operator}: {slot}") for item in variables]
        return found

    def _own(self, variable: object, what: str) -> Variable:
        """This program's variable of the same name, as a clone shares its original's names."""
        if not isinstance(variable, Variable):
            raise wrong_type(variable, what, "a Variable of lodrt.fluid")
        own = self.program._find(variable.name)
        if own is None:
            raise InvalidValueError(
                f"{what} is {variable!r}, which belongs to another program. Build the whole "
                "network under one program_guard."
            )
        return own

    def _describe(self) -> _core.FluidBlock:
        variables = [variable._describe() for variable in self.vars.values()]
        return self.parent_idx, variables, [op._describe() for op in self.ops]


class Program(Partial):
    """What layers add to, and an `Executor` runs.

    Attributes:
        random_seed: In a startup program, it decides the first weights and the dropout masks.
    """

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.random_seed = 0
        self._current = Block(self, -1)
        # What running it does besides: it starts these variables, and takes these steps.
        self._initializers: dict[str, Initializer] = {}
        self._minimizations: list[Minimization] = []
        self._backward: Backward | None = None  # The pass that gives each "<name>@GRAD".
        self._inference: TypeInference | None = None
        self._plans: dict[Request, Plan] = {}

    def global_block(self) -> Block:
        """The outermost block, which declares the inputs and the parameters."""
        return self.blocks[0]

    def block(self, index: int) -> Block:
        """The block of that number."""
        return self.blocks[index]

    def current_block(self) -> Block:
        """The block that layers are adding to."""
        return self._current

    def list_vars(self) -> Iterator[Variable]:
        """The variables of all blocks."""
        return (variable for block in self.blocks for variable in block.vars.values())

    def all_parameters(self) -> list[Parameter]:
        """The parameters, in the order in which they were made."""
        return self.global_block().all_parameters()

    def clone(self, for_test: bool = False) -> Program:
        """A copy with the same names. One `for_test` has no dropout, and updates nothing."""
        clone = Program()
        clone.blocks.clear()
        for block in self.blocks:
            twin = Block(clone, block.parent_idx)
            twin.ops = [_for_test(op) if for_test else op for op in block.ops]
            for name, variable in block.vars.items():
                twin.vars[name] = copy.copy(variable)
                twin.vars[name].block = twin
        clone._current = clone.global_block()
        clone.random_seed = self.random_seed
        clone._initializers = dict(self._initializers)
        clone._minimizations = [] if for_test else list(self._minimizations)
        clone._backward = None if for_test else self._backward
        return clone

    def __str__(self) -> str:
        lines = []
        for block in self.blocks:
            lines.append(f"block {block.idx}:")
            for op in block.ops:
                arguments = [*op.input_arg_names, *(f"{k}={v!r}" for k, v in op.attrs.items())]
                results = ", ".join(op.output_arg_names)
                lines.append(f"  {results} = {op.type}({', '.join(arguments)})")
        return "\n".join(lines)

    @staticmethod
    def _from_blocks(blocks: list[_core.FluidBlock]) -> Program:
        program = Program()
        program.blocks.clear()
        for parent, variables, ops in blocks:
            block = Block(program, parent)
            block.ops = [Operator(*op) for op in ops]
            for name, kind, dtype, dims, lod_level, persistable in variables:
                block.vars[name] = Variable(
                    block, name, VarType(kind), VarType(dtype), tuple(dims), lod_level, persistable
                )
        program._current = first = program.global_block()
        for name in (name for op in first.ops if op.type == "feed" for name in op.output_arg_names):
            first.var(name)._is_input = True
        return program

    def _find(self, name: str) -> Variable | None:
        return next((block.vars[name] for block in self.blocks if name in block.vars), None)

    @contextlib.contextmanager
    def _adding_to(self, block: Block) -> Iterator[Block]:
        before, self._current = self._current, block
        try:
            yield block
        finally:
            self._current = before

    def _type_inference(self) -> TypeInference:
        if self._inference is None:
            self._inference = TypeInference(self)
        return self._inference

    def _computed_on_host(self) -> dict[str, Operator]:
        ops = (op for op in self.global_block().ops if op.type == "chunk_eval")
        return {name: op for op in ops for name in op.output_arg_names}


def _names(slots: dict[str, list[Variable]]) -> dict[str, list[str]]:
    return {slot: [variable.name for variable in variables] for slot, variables in slots.items()}


def _for_test(op: Operator) -> Operator:
    if "is_test" not in op.attrs:
        return op
    return dataclasses.replace(op, attrs={**op.attrs, "is_test": True})


_defaults = [(Program(), Program())]


def default_main_program() -> Program:
    """The program that layers add to."""
    return _defaults[-1][0]


def default_startup_program() -> Program:
    """The program that gives the layers' parameters their first values, when it is run."""
    return _defaults[-1][1]


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Makes these the default programs within its `with`."""
    startup = default_startup_program() if startup_program is None else startup_program
    as_instance(main_program, Program, "program_guard: main_program")
    _defaults.append((main_program, as_instance(startup, Program, "program_guard: startup")))
    try:
        yield
    finally:
        _defaults.pop()


def switch_main_program(program: Program) -> Program:
    """Makes `program` the default main program, and gives the one that was."""
    before, startup = _defaults[-1]
    _defaults[-1] = (as_instance(program, Program, "switch_main_program: program"), startup)
    return before


def switch_startup_program(program: Program) -> Program:
    """Makes `program` the default startup program, and gives the one that was."""
    main, before = _defaults[-1]
    _defaults[-1] = (main, as_instance(program, Program, "switch_startup_program: program"))
    return before


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Does nothing. In Paddle it labels operators for drawings, and changes no variable's name."""
    yield


def as_program(program: object, what: str) -> Program:
    return default_main_program() if program is None else as_instance(program, Program, what)


def declare_persistable(variable: Variable, initializer: Initializer) -> Variable:
    """Declares `variable` in its block, and has the startup program give it a value."""
    known = variable.block._declare(variable)
    startup = default_startup_program()
    if variable.name not in startup._initializers:
        twin = copy.copy(known)
        twin.block = startup.global_block()
        twin.block._declare(twin)
        startup._initializers[variable.name] = initializer
    return known
