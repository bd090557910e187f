"""Tells the types of variables while a script is still building its program."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lodrt import _core
from lodrt._errors import WrongTypeError
from lodrt.fluid._coverage import NotCoveredError, not_covered
from lodrt.fluid._errors import WrongKindError, widening
from lodrt.fluid._types import GRADIENT_SUFFIX, VarType, element_type

if TYPE_CHECKING:
    from lodrt.fluid._program import Block, Operator, Program
    from lodrt.fluid._variable import Variable

UNTRANSLATED = ("feed", "fetch", "chunk_eval")


class TypeInference:
    """Translates each operator as it is added, only to learn the types of its results.

    It passes once through each loop and branch, and what it makes is never run.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._native = _core.FluidTypeInference()
        self._known: set[str] = set()
        # A clone or a loaded program has operators already.
        self._add_block(program.global_block())

    def add(self, op: Operator) -> None:
        """Checks an operator that holds no block."""
        self._append(op._describe())

    def infer(self, variable: Variable) -> None:
        """Gives a variable that has just been written its type, unless the scope decides that."""
        if variable._is_stored and variable.shape:
            return
        variable._is_computed = True
        if variable.type in (VarType.LOD_TENSOR, VarType.LOD_TENSOR_ARRAY):
            dtype, dims, variable.lod_level = self._native.describe(variable.name)
            variable.dtype, variable.shape = element_type(dtype), tuple(dims)

    def copy(self, source: str, target: str) -> None:
        self._append(("assign", {"X": [source]}, {"Out": [target]}, {}, ""))

    def enter_step(self, name: str) -> None:
        """Inside a StaticRNN, the name of a step input stands for one step of it."""
        self.copy(name, _all_steps(name))
        first = {"axes": [0], "starts": [0], "ends": [1], "decrease_axis": [0]}
        self._append(("slice", {"Input": [name]}, {"Out": [name]}, first, ""))

    def leave_steps(self, recurrent: Operator) -> None:
        for name in recurrent.inputs["inputs"]:
            self.copy(_all_steps(name), name)
        self.add(recurrent)

    def _add_block(self, block: Block) -> None:
        for op in block.ops:
            if op.type == "recurrent":
                for first, memory in _memories(op):
                    self.copy(first, memory)
                for name in dict.fromkeys(op.inputs["inputs"]):
                    self.enter_step(name)
                self._add_block(self._program.blocks[op.attrs["sub_block"]])
                self.leave_steps(op)
            elif "sub_block" in op.attrs:
                self._add_block(self._program.blocks[op.attrs["sub_block"]])
            elif op.type not in UNTRANSLATED:
                self.add(op)

    def _append(self, op: _core.FluidOp) -> None:
        _, inputs, outputs, _, _ = op
        for name in (name for names in inputs.values() for name in names):
            if name not in self._known:
                self._declare(name)
        with widening(WrongTypeError, WrongKindError):
            self._native.append(op)
        self._known.update(*outputs.values())

    def _declare(self, name: str) -> None:
        variable = self._program._find(name)
        if variable is None or variable.type != VarType.LOD_TENSOR:
            return
        if name in self._program._computed_on_host():
            raise NotCoveredError(not_covered("Computing with a result of chunk_eval"))
        if name.endswith(GRADIENT_SUFFIX) and self._program._backward is not None:
            raise NotCoveredError(not_covered(f'Computing with the gradient "{name}"'))
        self._native.declare(variable._describe())
        self._known.add(name)


def _all_steps(name: str) -> str:
    return f"{name}@ALL_STEPS"


def _memories(recurrent: Operator) -> Iterator[tuple[str, str]]:
    firsts = recurrent.inputs.get("initial_states", [])
    return zip(firsts, recurrent.attrs["ex_states"], strict=False)
