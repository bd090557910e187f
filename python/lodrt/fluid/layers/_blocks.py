"""Loops and branches. Their bodies act on the outside by writing to its variables."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from lodrt._errors import InvalidValueError
from lodrt.fluid._coverage import Partial
from lodrt.fluid._errors import OutOfOrderError, WrongKindError
from lodrt.fluid._program import Block
from lodrt.fluid._types import VarType
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._layer import Layer
from lodrt.fluid.layers._math import logical_and, logical_not


def new_block(layer: Layer) -> contextlib.AbstractContextManager[Block]:
    return layer.program._adding_to(Block(layer.program, layer.program.current_block().idx))


def outer_variables(block: Block) -> tuple[list[Variable], list[Variable]]:
    """The variables of the enclosing blocks that `block` reads, and those that it writes."""

    def find(names: list[str]) -> list[Variable]:
        found = (block.program._find(name) for name in dict.fromkeys(names))
        return [variable for variable in found if variable and variable.block is not block]

    return (
        find([name for op in block.ops for name in op.input_arg_names]),
        find([name for op in block.ops for name in op.output_arg_names]),
    )


def _as_condition(layer: Layer, cond: Variable) -> Variable:
    if layer.check(cond).dtype != VarType.BOOL or any(size > 1 for size in cond.shape):
        raise WrongKindError(f"{layer.key}: the condition must be one bool, but it is {cond!r}.")
    return cond


class While(Partial):
    """Runs `with loop.block():` for as long as `cond` holds. The body has to write to `cond`.

    >>> L = fluid.layers
    >>> with fluid.program_guard(fluid.Program()):
    ...     i, limit = L.zeros([1], "int64"), L.fill_constant([1], "int64", 3)
    ...     running = L.less_than(i, limit)
    ...     with While(running).block():
    ...         _ = L.less_than(L.increment(i, 2), limit, cond=running)
    ...     fluid.Executor().run(fetch_list=[i])
    [array([4])]
    """

    def __init__(self, cond: Variable, is_test: bool = False, name: str | None = None) -> None:
        self._layer = Layer("while", name)
        self._cond, self._is_test = _as_condition(self._layer, cond), bool(is_test)

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """Layers that are called within its `with` make up the body."""
        with new_block(self._layer) as body:
            yield
        read, written = outer_variables(body)
        if self._cond.name not in (variable.name for variable in written):
            raise InvalidValueError(
                f'While: the body never writes to its condition "{self._cond.name}", so the loop '
                "could not end. Pass it to a comparison, as in less_than(i, limit, cond=cond)."
            )
        self._layer.append(
            "while",
            {"X": read, "Condition": self._cond},
            {"Out": written, "StepScopes": self._layer.temporary(VarType.STEP_SCOPES)},
            sub_block=body.idx,
            is_test=self._is_test,
        )


class ConditionalBlock(Partial):
    """Runs `with branch.block():` if its one input is true or, if not scalar, none is empty."""

    def __init__(
        self, inputs: Sequence[Variable], is_scalar_condition: bool = False, name: str | None = None
    ) -> None:
        self._layer = Layer("conditional_block", name)
        self._inputs, self._is_scalar = list(inputs), bool(is_scalar_condition)

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """Layers that are called within its `with` make up the branch."""
        with new_block(self._layer) as body:
            yield
        read, written = outer_variables(body)
        self._layer.append(
            "conditional_block",
            {"Cond": self._inputs, "Input": read},
            {"Out": written, "Scope": self._layer.temporary(VarType.STEP_SCOPES)},
            sub_block=body.idx,
            is_scalar_condition=self._is_scalar,
        )


class Switch(Partial):
    """Within its own `with`, runs the first `case` whose condition holds, or else the `default`."""

    def __init__(self, name: str | None = None) -> None:
        self._layer = Layer("switch", name)
        self._none_so_far: Variable | None = None

    def __enter__(self) -> Switch:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def case(self, condition: Variable) -> contextlib.AbstractContextManager[None]:
        """Layers that are called within its `with` make up the case."""
        taken = _as_condition(self._layer, condition)
        passed = logical_not(condition)
        if self._none_so_far is not None:
            taken, passed = (logical_and(self._none_so_far, each) for each in (taken, passed))
        self._none_so_far = passed
        return ConditionalBlock([taken], is_scalar_condition=True).block()

    def default(self) -> contextlib.AbstractContextManager[None]:
        """Layers that are called within its `with` run if no case did."""
        if self._none_so_far is None:
            raise OutOfOrderError("Switch.default: there must be a case before it.")
        return ConditionalBlock([self._none_so_far], is_scalar_condition=True).block()
