"""The optimizers. Each emits its rule's updates, and keeps its state in the executor."""

from lodrt._arguments import as_bool, as_fraction, as_positive
from lodrt._errors import InvalidValueError
from lodrt._graph.variable import Variable, emit
from lodrt.optim._clipping import Clip
from lodrt.optim._optimizer import LearningRate, Optimizer, Step, counted


class SGD(Optimizer):
    """Gradient descent: `parameter -= learning_rate * gradient`.

    With `momentum`, it keeps `velocity = momentum * velocity + gradient` and steps along that or,
    with `nesterov`, along `momentum * velocity + gradient`.

    All optimizers share the other arguments:

    - `learning_rate` is a number, or a schedule: any function from the number of updates so far, a
      float64 Variable, to a Variable.
    - `weight_decay` is an `L2Decay` for each parameter that has no regularizer of its own.
    - `clip` is a `ClipByGlobalNorm`, `ClipByNorm` or `ClipByValue`.
    - With `accumulate=k`, every k-th run makes one update, on the mean of the k gradients.

    Of a table that is only looked up and has no regularizer, each changes just the rows that the
    batch used, and their state.

    >>> with lr.Program() as program:
    ...     w = lr.parameter("w", 0.0)
    ...     update = lr.optim.SGD(lambda step: 0.5**step, accumulate=2).minimize(-w)
    >>> exe = lr.Executor()
    >>> [float(exe.run(program, fetch=[w, update])[0]) for _ in range(7)]
    [0.0, 0.0, 1.0, 1.0, 1.5, 1.5, 1.75]
    """

    def __init__(
        self,
        learning_rate: LearningRate,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        clip: Clip | None = None,
        accumulate: int = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, weight_decay, clip, accumulate, name)
        self._momentum = as_fraction(momentum, "SGD: momentum")
        self._nesterov = as_bool(nesterov, "SGD: nesterov")
        if self._nesterov and not self._momentum:
            raise InvalidValueError("SGD: nesterov needs a momentum above 0, such as 0.9.")

    def _update(self, step: Step) -> list[Variable]:
        if not self._momentum:
            return [emit("sgd", step.parameter, *step.operands, *step.due)]
        inputs = (step.parameter, step.zeros("velocity"), *step.operands, *step.due)
        return [emit("momentum", *inputs, momentum=self._momentum, nesterov=int(self._nesterov))]


class Adagrad(Optimizer):
    """Divides each gradient by `epsilon` plus the root of the sum of its squares so far.

    The other arguments are those of `SGD`.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 1e-2,
        *,
        epsilon: float = 1e-10,
        weight_decay: float = 0.0,
        clip: Clip | None = None,
        accumulate: int = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, weight_decay, clip, accumulate, name)
        self._epsilon = as_positive(epsilon, "Adagrad: epsilon")

    def _update(self, step: Step) -> list[Variable]:
        inputs = (step.parameter, step.zeros("squares"), *step.operands, *step.due)
        return [emit("adagrad", *inputs, epsilon=self._epsilon)]


class Adam(Optimizer):
    """Adam, with bias correction. The arguments that it shares with `SGD` mean the same.

    For a parameter "w" it keeps "w.adam_0.moment1", "w.adam_0.moment2" and "w.adam_0.step", where
    "adam_0" is the optimizer's name.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        clip: Clip | None = None,
        accumulate: int = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, weight_decay, clip, accumulate, name)
        self._attributes = {
            "beta1": as_fraction(beta1, f"{self._kind}: beta1"),
            "beta2": as_fraction(beta2, f"{self._kind}: beta2"),
            "epsilon": as_positive(epsilon, f"{self._kind}: epsilon"),
        }

    def _update(self, step: Step) -> list[Variable]:
        moments = [step.zeros("moment1"), step.zeros("moment2")]
        # Each parameter counts for itself, as programs that share an optimizer may not share it.
        taken = step.declare("step", "float64", ())
        count = counted(taken, step.due)
        inputs = (step.parameter, *moments, *step.operands, count, *step.due)
        if step.weight_decay:
            update = emit("adamw", *inputs, weight_decay=step.weight_decay, **self._attributes)
        else:
            update = emit("adam", *inputs, **self._attributes)
        return [update, emit("assign", taken, count)]


class AdamW(Adam):
    """Adam that first multiplies each parameter by `1 - learning_rate * weight_decay`.

    So the decay does not pass through the moments. A parameter's own regularizer replaces it, and
    `L2Decay(0)` exempts one. Of a table that is only looked up, just the batch's rows decay.

    >>> exempt = lr.ParamAttr(regularizer=lr.optim.L2Decay(0))
    >>> with lr.Program() as program:
    ...     w, b = lr.parameter("w", 8.0), lr.parameter("b", 8.0, exempt)
    ...     update = lr.optim.AdamW(0.5, weight_decay=0.5).minimize((w + b) * 0)
    >>> exe = lr.Executor()
    >>> [np.array(exe.run(program, fetch=[w, b, update])[:2]).tolist() for _ in range(3)]
    [[8.0, 8.0], [6.0, 8.0], [4.5, 8.0]]
    """

    _decays_in_rule = True

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 1e-2,
        clip: Clip | None = None,
        accumulate: int = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            weight_decay=weight_decay,
            clip=clip,
            accumulate=accumulate,
            name=name,
        )
