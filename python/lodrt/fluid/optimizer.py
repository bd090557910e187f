"""Fluid's optimizers, on lodrt's gradients and update rules."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import lodrt as lr
from lodrt import _core
from lodrt._arguments import as_instance, wrong_type
from lodrt._graph.variable import emit
from lodrt.fluid import unique_name
from lodrt.fluid._coverage import Partial, refuser
from lodrt.fluid._gradients import Backward
from lodrt.fluid._program import (
    Program,
    declare_persistable,
    program_guard,
)
from lodrt.fluid._translation import Translation
from lodrt.fluid._types import VarType, element_type
from lodrt.fluid._variable import Parameter, Variable
from lodrt.fluid.backward import append_backward
from lodrt.fluid.initializer import Constant
from lodrt.fluid.layers._schedules import STEP_COUNTER
from lodrt.fluid.regularizer import Regularizer
from lodrt.optim._optimizer import LearningRate, Step
from lodrt.optim._optimizer import Optimizer as Rule

__all__ = ["SGD", "Adagrad", "AdagradOptimizer", "Adam", "AdamOptimizer", "SGDOptimizer"]
__getattr__ = refuser(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Minimization:
    """One call of `minimize`, by the names of its variables, so that a clone can share it."""

    optimizer: Optimizer
    name: str
    backward: Backward  # Its targets are the parameters to update.
    counts_steps: bool

    @property
    def regularizer(self) -> Regularizer | None:
        return self.optimizer._regularization

    @property
    def needs(self) -> list[str]:
        rate = self.optimizer._learning_rate
        names = [self.backward.loss, *([rate.name] if isinstance(rate, Variable) else [])]
        return [*names, STEP_COUNTER] if self.counts_steps else names

    def updates(self, values: Mapping[str, lr.Variable]) -> list[lr.Variable]:
        """Adds the step to the translated program. `values` has what it `needs`."""
        rate = self.optimizer._learning_rate
        rule = self.optimizer._rule(
            (lambda _: lr.sum(values[rate.name])) if isinstance(rate, Variable) else rate, self.name
        )
        loss = values[self.backward.loss]
        updates = [rule.minimize(loss, parameters=[*map(loss._program.var, self.backward.targets)])]
        if self.counts_steps:
            counter = loss._program.var(STEP_COUNTER)
            updates.append(emit("assign", counter, counter + 1))
        return updates


class Optimizer(Partial, abc.ABC):
    def __init__(
        self,
        learning_rate: float | Variable,
        parameter_list: Sequence[Variable | str] | None,
        regularization: Regularizer | None,
    ) -> None:
        if not isinstance(regularization, Regularizer | None):
            raise wrong_type(regularization, "regularization", "one of fluid.regularizer")
        self._learning_rate = learning_rate
        self._parameter_list = parameter_list
        self._regularization = regularization
        self._rule(1.0 if isinstance(learning_rate, Variable) else learning_rate, "checked")

    @abc.abstractmethod
    def _rule(self, rate: LearningRate, name: str) -> Rule:
        """The optimizer of lodrt that does the work. It checks the arguments."""

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Sequence[Variable | str] | None = None,
        no_grad_set: set[Any] | None = None,
    ) -> tuple[list[Minimization], list[tuple[Parameter, Variable]]]:
        """Makes each run of the loss's program take a step.

        Gives what to fetch for a step under `use_prune`, and each parameter with its gradient.
        """
        program = as_instance(loss, Variable, "minimize: loss").block.program
        block = program.global_block()
        pairs = append_backward(loss, parameter_list or self._parameter_list, no_grad_set)
        assert program._backward is not None
        step = Minimization(
            self,
            unique_name.generate(type(self).__name__.removesuffix("Optimizer").lower()),
            program._backward._replace(targets=frozenset(each.name for each, _ in pairs)),
            block.has_var(STEP_COUNTER) and not any(m.counts_steps for m in program._minimizations),
        )
        # Translating now finds mistakes at this line, and tells which state the rule keeps.
        with program_guard(program, startup_program):
            for spec in Translation(program, [], [step]).program._native.states():
                if f".{step.name}." in f".{spec.name}":
                    _declare_state(program, spec)
        program._minimizations.append(step)
        return [step], pairs


def _declare_state(program: Program, spec: _core.StateSpec) -> None:
    block, dtype = program.global_block(), element_type(spec.type.dtype)
    state = Variable(block, spec.name, VarType.LOD_TENSOR, dtype, spec.type.shape, 0, True)
    declare_persistable(state, Constant())


class SGDOptimizer(Optimizer):
    """Gradient descent. In every optimizer `learning_rate` is a number or a Variable of one."""

    def __init__(
        self,
        learning_rate: float | Variable,
        parameter_list: Sequence[Variable | str] | None = None,
        regularization: Regularizer | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization)

    def _rule(self, rate: LearningRate, name: str) -> Rule:
        return lr.optim.SGD(rate, name=name)


class AdagradOptimizer(Optimizer):
    """Divides each gradient by `epsilon` plus the root of the sum of its squares so far."""

    def __init__(
        self,
        learning_rate: float | Variable,
        epsilon: float = 1e-6,
        parameter_list: Sequence[Variable | str] | None = None,
        regularization: Regularizer | None = None,
        name: str | None = None,
    ) -> None:
        self._epsilon = epsilon
        super().__init__(learning_rate, parameter_list, regularization)

    def _rule(self, rate: LearningRate, name: str) -> Rule:
        return lr.optim.Adagrad(rate, epsilon=self._epsilon, name=name)


class _FluidAdam(lr.optim.Adam):
    """Corrects the bias in the rate alone, so that `epsilon` meets the uncorrected moment."""

    lazy = False

    def _update(self, step: Step) -> list[lr.Variable]:
        gradient, rate, scale = step.operands
        if gradient._type.kind is _core.Kind.SPARSE_ROWS and not self.lazy:
            gradient = emit("sparse_to_dense", gradient)
        taken = step.declare("step", "float64", ())
        count = taken + 1
        beta1, beta2 = self._attributes["beta1"], self._attributes["beta2"]
        rate = rate * lr.sqrt(1 - beta2**count) / (1 - beta1**count)
        # After this many steps the operator has no bias left to correct.
        inputs = (step.zeros("moment1"), step.zeros("moment2"), gradient, rate, scale, count + 1e18)
        return [
            emit("adam", step.parameter, *inputs, **self._attributes),
            emit("assign", taken, count),
        ]


class AdamOptimizer(Optimizer):
    """Adam. With `lazy_mode` a step leaves alone the rows of a table that the batch did not use."""

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Sequence[Variable | str] | None = None,
        regularization: Regularizer | None = None,
        name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:
        self._betas, self._epsilon, self._lazy = (beta1, beta2), epsilon, lazy_mode
        super().__init__(learning_rate, parameter_list, regularization)

    def _rule(self, rate: LearningRate, name: str) -> Rule:
        beta1, beta2 = self._betas
        rule = _FluidAdam(rate, beta1=beta1, beta2=beta2, epsilon=self._epsilon, name=name)
        rule.lazy = self._lazy
        return rule


SGD = SGDOptimizer
Adagrad = AdagradOptimizer
Adam = AdamOptimizer
