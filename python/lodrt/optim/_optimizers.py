"""Optimizers. They emit gradients and updates, and keep their state in the executor."""

import abc
import dataclasses
from collections.abc import Callable
from typing import TypeAlias

from lodrt import _core
from lodrt._arguments import as_float, as_fraction, as_instance, as_positive
from lodrt._elementwise import cast, sign
from lodrt._errors import InvalidValueError
from lodrt._ownership import Owner
from lodrt._program import Program
from lodrt._variable import Variable, as_variable, constant, emit, program_for

LearningRate: TypeAlias = float | Callable[[Variable], Variable]


@dataclasses.dataclass(frozen=True)
class ClipByGlobalNorm:
    """Scales all gradients alike, so that their joint Euclidean norm is at most `max_norm`.

    A parameter with `need_clip=False` takes no part. If the norm is not finite, the run raises an
    error and changes nothing.
    """

    max_norm: float

    def __post_init__(self) -> None:
        as_positive(self.max_norm, "ClipByGlobalNorm: max_norm")

    def _scale(self, gradients: list[Variable]) -> Variable:
        norms = [emit("squared_norm", gradient) for gradient in gradients]
        return emit("clip_scale", *norms, max_norm=float(self.max_norm))


class _Optimizer(abc.ABC):
    def __init__(
        self,
        learning_rate: LearningRate,
        *,
        clip: ClipByGlobalNorm | None = None,
        name: str | None = None,
    ) -> None:
        kind = type(self).__name__
        self._owner = Owner.create(kind, name)
        self._learning_rate: LearningRate = (
            learning_rate
            if callable(learning_rate)
            else as_float(learning_rate, f"{kind}: learning_rate", 0)
        )
        self._clip = None if clip is None else as_instance(clip, ClipByGlobalNorm, f"{kind}: clip")

    def minimize(self, loss: Variable) -> Variable:
        """The update that takes one step down the gradient of the sum of `loss`, when fetched.

        It changes each trainable parameter that `loss` depends on: it clips the gradient, adds the
        regularizer's term, and then applies the optimizer's rule.
        """
        program = program_for(as_variable(loss, "minimize: loss"))
        program._require_no_step("minimize")
        with program:
            pairs = _gradients(program, loss)
            rate, updates = self._rate(program)
            one = _number(program, 1)
            clipped = [gradient for spec, gradient in pairs if spec.need_clip]
            clip_scale = self._clip._scale(clipped) if self._clip and clipped else one
            for spec, gradient in pairs:
                parameter = Variable(program, spec.number)
                term, scale = gradient, clip_scale if spec.need_clip else one
                if spec.l1_decay or spec.l2_decay:
                    term, scale = _regularized(spec, parameter, gradient, scale), one
                own_rate = rate if spec.learning_rate == 1 else rate * spec.learning_rate
                updates += self._update(parameter, term, own_rate, scale)
            return emit("group", *updates)

    @abc.abstractmethod
    def _update(
        self, parameter: Variable, gradient: Variable, rate: Variable, scale: Variable
    ) -> list[Variable]:
        """The updates of one parameter and its state. `scale` is a factor on the gradient."""

    def _state(self, program: Program, name: str, dtype: str, shape: tuple[int, ...]) -> Variable:
        return self._owner.declare(program, _core.StateSpec(name, dtype, shape, is_parameter=False))

    def _rate(self, program: Program) -> tuple[Variable, list[Variable]]:
        """The learning rate, and the update that moves its schedule on."""
        if not callable(self._learning_rate):
            return _number(program, self._learning_rate), []
        step = self._state(program, f"{self._owner.name_in(program)}.step", "float64", ())
        rate = as_variable(self._learning_rate(step), "What the learning-rate schedule returns")
        if rate.shape or rate._type.has_rows:
            raise InvalidValueError(
                f"The learning-rate schedule returned {rate!r}, but the rate must be one number."
            )
        # An update cannot read state directly, which the schedule may have returned.
        return cast(rate, "float64") * 1, [emit("assign", step, step + 1)]


class SGD(_Optimizer):
    """Plain gradient descent: `parameter -= learning_rate * gradient`.

    `learning_rate` is a number, or a schedule: any function from the number of updates so far, a
    float64 Variable, to a Variable.

    >>> with lr.Program() as program:
    ...     w = lr.parameter("w", 0.0)
    ...     update = lr.optim.SGD(lambda step: 0.5**step).minimize(-w)
    >>> exe = lr.Executor()
    >>> [float(exe.run(program, fetch=[w, update])[0]) for _ in range(4)]
    [0.0, 1.0, 1.5, 1.75]
    """

    def _update(
        self, parameter: Variable, gradient: Variable, rate: Variable, scale: Variable
    ) -> list[Variable]:
        return [emit("sgd", parameter, gradient, rate, scale)]


class Adam(_Optimizer):
    """Adam, with bias correction. `learning_rate` is a number or a schedule, as for `SGD`.

    For a parameter "w" it keeps "w.adam_0.moment1", "w.adam_0.moment2" and "w.adam_0.step", where
    "adam_0" is the optimizer's name. Of a table that is only looked up, it changes just the rows
    that the batch used, and their moments.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        clip: ClipByGlobalNorm | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, clip=clip, name=name)
        self._attributes = {
            "beta1": as_fraction(beta1, "Adam: beta1"),
            "beta2": as_fraction(beta2, "Adam: beta2"),
            "epsilon": as_positive(epsilon, "Adam: epsilon"),
        }

    def _update(
        self, parameter: Variable, gradient: Variable, rate: Variable, scale: Variable
    ) -> list[Variable]:
        program = parameter._program
        prefix = f"{parameter.name}.{self._owner.name_in(program)}"
        moments = [
            self._state(program, f"{prefix}.{key}", parameter._type.dtype, parameter.shape)
            for key in ("moment1", "moment2")
        ]
        # Each parameter counts for itself, as programs that share an optimizer may not share it.
        taken = self._state(program, f"{prefix}.step", "float64", ())
        step = taken + 1
        return [
            emit("adam", parameter, *moments, gradient, rate, scale, step, **self._attributes),
            emit("assign", taken, step),
        ]


def _number(program: Program, value: float) -> Variable:
    return constant(program, value, "float64", "The learning rate")


def _gradients(program: Program, loss: Variable) -> list[tuple[_core.StateSpec, Variable]]:
    specs = [spec for spec in program._native.states() if spec.is_parameter and spec.trainable]
    numbers = program._block().gradients(
        program._number(loss), [spec.number for spec in specs], for_optimizer=True
    )
    pairs = [
        (spec, Variable(program, number))
        for spec, number in zip(specs, numbers, strict=True)
        if number != _core.NO_VARIABLE
    ]
    if not pairs:
        raise InvalidValueError(
            f'minimize: the loss "{loss.name}" depends on no trainable parameter, so there is '
            "nothing to update. Compute it with a layer or lr.parameter."
        )
    return pairs


def _regularized(
    spec: _core.StateSpec, parameter: Variable, gradient: Variable, scale: Variable
) -> Variable:
    if gradient._type.kind is _core.Kind.SPARSE_ROWS:
        gradient = emit("sparse_to_dense", gradient)
    total = gradient * cast(scale, gradient.dtype)
    if spec.l1_decay:
        total += spec.l1_decay * sign(parameter)
    if spec.l2_decay:
        total += spec.l2_decay * parameter
    return total
