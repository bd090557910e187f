"""What all optimizers share: the way from a loss to the operands of each parameter's update."""

import abc
import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from lodrt import _core
from lodrt._arguments import as_float, as_int, as_list, wrong_type
from lodrt._errors import InvalidValueError, MissingKeyError
from lodrt._graph.fp8_scales import scale_updates
from lodrt._graph.ownership import Owner
from lodrt._graph.parameters import has_regularizer
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable, as_variable, constant, emit, program_for
from lodrt._operators.dense.elementwise import cast, sign
from lodrt.optim._accumulation import Accumulation, Declare
from lodrt.optim._clipping import Clip, Scaled

LearningRate: TypeAlias = float | Callable[[Variable], Variable]
Selection: TypeAlias = Sequence[Variable | str] | Variable | str


@dataclasses.dataclass(frozen=True)
class Step:
    """What a rule needs to update one parameter."""

    parameter: Variable
    operands: tuple[Variable, Variable, Variable]  # The gradient, the rate and the scale.
    due: tuple[Variable, ...]  # The update's last input, which only accumulation needs.
    weight_decay: float  # What is left for the rule itself to apply.
    declare: Declare

    def zeros(self, key: str) -> Variable:
        """State in the shape of the parameter."""
        return self.declare(key, self.parameter._type.dtype, self.parameter.shape)


class Optimizer(abc.ABC):
    _decays_in_rule = False

    def __init__(
        self,
        learning_rate: LearningRate,
        weight_decay: float,
        clip: Clip | None,
        accumulate: int,
        name: str | None,
    ) -> None:
        self._kind = kind = type(self).__name__
        self._owner = Owner.create(kind, name)
        self._learning_rate: LearningRate = (
            learning_rate
            if callable(learning_rate)
            else as_float(learning_rate, f"{kind}: learning_rate", 0)
        )
        self._weight_decay = as_float(weight_decay, f"{kind}: weight_decay", 0)
        if not isinstance(clip, Clip | None):
            raise wrong_type(clip, f"{kind}: clip", "a ClipByGlobalNorm, ClipByNorm or ClipByValue")
        self._clip = clip
        self._accumulate = as_int(accumulate, f"{kind}: accumulate", 1)
        self._accumulated: dict[str, _core.Kind] | None = None

    def minimize(self, loss: Variable, *, parameters: Selection | None = None) -> Variable:
        """The update that takes one step down the gradient of the sum of `loss`, when fetched.

        It changes each trainable parameter that `loss` depends on: it clips the gradient, adds the
        regularizer's term, and then applies the optimizer's rule. `parameters` narrows that to a
        list of parameters, their names, or the names of their layers.

        >>> with lr.Program() as program:
        ...     y = lr.nn.Linear(1, name="head")(lr.nn.Linear(2, name="body")(lr.data("x")))
        ...     update = lr.optim.SGD(1).minimize(y, parameters=["head"])
        >>> exe = lr.Executor()
        >>> _ = exe.run(program, {"x": [1]}, [update])
        >>> exe.state_dict()["head.bias"], exe.state_dict()["body.bias"]
        (array([-1.], dtype=float32), array([0., 0.], dtype=float32))
        """
        program = program_for(as_variable(loss, "minimize: loss"))
        program._require_no_step("minimize")
        with program:
            gradients = _gradients(program, loss, _select(program, parameters))
            due: tuple[Variable, ...] = ()
            updates: list[Variable] = []
            if self._accumulate > 1:
                self._require_same_parameters(gradients)
                mean = Accumulation(self._accumulate, self._declare(program))
                for spec, gradient in gradients.items():
                    gradients[spec] = mean.add(gradient, self._declare(program, spec))
                due, updates = (mean.due,), mean.updates
            rate = self._rate(program, due, updates)
            one = _number(program, 1)
            clipped = self._clipped(gradients, one)

            for spec, gradient in gradients.items():
                parameter = Variable(program, spec.number)
                gradient, scale = clipped.get(spec, (gradient, one))
                decay = 0.0 if has_regularizer(spec) else self._weight_decay
                l1 = spec.l1_decay or 0.0
                l2 = (spec.l2_decay or 0.0) + (0 if self._decays_in_rule else decay)
                if l1 or l2:
                    gradient, scale = _regularized(parameter, gradient, scale, l1, l2), one
                own_rate = rate if spec.learning_rate == 1 else rate * spec.learning_rate
                operands = (gradient, own_rate, scale)
                left = decay if self._decays_in_rule else 0.0
                step = Step(parameter, operands, due, left, self._declare(program, spec))
                updates += self._update(step)
            updates += scale_updates(loss, gradients.values(), due)
            return emit("group", *updates)

    @abc.abstractmethod
    def _update(self, step: Step) -> list[Variable]:
        """The updates of one parameter and its state."""

    def _declare(self, program: Program, parameter: _core.StateSpec | None = None) -> Declare:
        """Declares the optimizer's own state, or what it keeps for a parameter."""
        prefix = "" if parameter is None else f"{parameter.name}."
        return functools.partial(self._state, program, prefix)

    def _state(
        self, program: Program, prefix: str, key: str, dtype: str, shape: tuple[int, ...]
    ) -> Variable:
        name = f"{prefix}{self._owner.name_in(program)}.{key}"
        return self._owner.declare(program, _core.StateSpec(name, dtype, shape, is_parameter=False))

    def _require_same_parameters(self, gradients: dict[_core.StateSpec, Variable]) -> None:
        """The run that completes an accumulation has to apply all that the others added."""
        kinds = {spec.name: gradient._type.kind for spec, gradient in gradients.items()}
        known = self._accumulated = self._accumulated or kinds
        if odd := sorted(name for name in known | kinds if known.get(name) != kinds.get(name)):
            raise InvalidValueError(
                f"minimize: this {self._kind} accumulates, so all of its losses must use the same "
                f'parameters in the same way, but they differ in "{odd[0]}". Give each loss an '
                "optimizer of its own."
            )

    def _rate(
        self, program: Program, due: tuple[Variable, ...], updates: list[Variable]
    ) -> Variable:
        """The learning rate. The update that moves its schedule on is added to `updates`."""
        if not callable(self._learning_rate):
            return _number(program, self._learning_rate)
        step = self._state(program, "", "step", "float64", ())
        rate = as_variable(self._learning_rate(step), "What the learning-rate schedule returns")
        if rate.shape or rate._type.has_rows:
            raise InvalidValueError(
                f"The learning-rate schedule returned {rate!r}, but the rate must be one number."
            )
        updates.append(emit("assign", step, counted(step, due)))
        # An update cannot read state directly, which the schedule may have returned.
        return cast(rate, "float64") * 1

    def _clipped(
        self, gradients: dict[_core.StateSpec, Variable], one: Variable
    ) -> dict[_core.StateSpec, Scaled]:
        if self._clip is None:
            return {}
        specs = [spec for spec in gradients if spec.need_clip]
        return dict(zip(specs, self._clip._apply([gradients[s] for s in specs], one), strict=True))


def counted(updates: Variable, due: tuple[Variable, ...]) -> Variable:
    """A count of updates after this run."""
    return updates + (due[0] if due else 1)


def _number(program: Program, value: float) -> Variable:
    return constant(program, value, "float64", "The learning rate")


def _select(program: Program, parameters: Selection | None) -> list[_core.StateSpec]:
    specs = [spec for spec in program._native.states() if spec.is_parameter and spec.trainable]
    if parameters is None:
        return specs
    items = [parameters] if isinstance(parameters, Variable | str) else parameters
    by_name = {spec.name: [spec] for spec in specs}
    by_layer = collections.defaultdict(list)
    for spec in specs:
        layer = spec.name
        while "." in layer:
            layer = layer.rpartition(".")[0]
            by_layer[layer].append(spec)
    chosen: set[_core.StateSpec] = set()
    for i, item in enumerate(as_list(items, "minimize: parameters", "a list")):
        if not isinstance(item, Variable | str):
            raise wrong_type(item, f"minimize: parameters[{i}]", "a parameter or a name")
        name, within = (item, by_layer[item]) if isinstance(item, str) else (item.name, [])
        found = by_name.get(name, []) + within
        if not found:
            raise MissingKeyError(
                f'minimize: "{name}" is neither a trainable parameter nor the layer of one. The '
                f"trainable parameters are {[spec.name for spec in specs]}."
            )
        chosen.update(found)
    return [spec for spec in specs if spec in chosen]


def _gradients(
    program: Program, loss: Variable, specs: list[_core.StateSpec]
) -> dict[_core.StateSpec, Variable]:
    numbers = program._block().gradients(
        program._number(loss), [spec.number for spec in specs], for_optimizer=True
    )
    gradients = {
        spec: Variable(program, number)
        for spec, number in zip(specs, numbers, strict=True)
        if number != _core.NO_VARIABLE
    }
    if not gradients:
        raise InvalidValueError(
            f'minimize: the loss "{loss.name}" depends on no trainable parameter, so there is '
            "nothing to update. Compute it with a layer or lr.parameter, and if you give "
            "parameters=, name one that it uses."
        )
    return gradients


def _regularized(
    parameter: Variable, gradient: Variable, scale: Variable, l1: float, l2: float
) -> Variable:
    if gradient._type.kind is _core.Kind.SPARSE_ROWS:
        gradient = emit("sparse_to_dense", gradient)
    total = gradient * cast(scale, gradient.dtype)
    if l1:
        total += l1 * sign(parameter)
    if l2:
        total += l2 * parameter
    return total
