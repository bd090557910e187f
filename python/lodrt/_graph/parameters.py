"""Parameters, and the attributes that tell optimizers how to treat them."""

import contextlib
import contextvars
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping

import numpy as np
import numpy.typing as npt

from lodrt import _core
from lodrt._arguments import as_bool, as_float, as_instance, as_name, wrong_type
from lodrt._data.arrays import Array, as_dtype, as_numbers, convert
from lodrt._errors import InvalidValueError
from lodrt._graph.context import current_program
from lodrt._graph.ownership import Owner
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable
from lodrt.initializers import Initializer


@dataclasses.dataclass(frozen=True)
class L1Decay:
    """Adds `coefficient * sign(parameter)` to the gradient, after clipping."""

    coefficient: float

    def __post_init__(self) -> None:
        as_float(self.coefficient, "L1Decay: coefficient", 0)


@dataclasses.dataclass(frozen=True)
class L2Decay:
    """Adds `coefficient * parameter` to the gradient, after clipping."""

    coefficient: float

    def __post_init__(self) -> None:
        as_float(self.coefficient, "L2Decay: coefficient", 0)


@dataclasses.dataclass(frozen=True, eq=False)
class ParamAttr:
    """How a parameter starts, and how optimizers treat it.

    Attributes:
        initializer: One of `lr.initializers`, or an array of the parameter's shape.
        learning_rate: A factor on the optimizer's rate.
        regularizer: An `lr.optim.L1Decay` or `lr.optim.L2Decay`. It replaces the optimizer's
            `weight_decay`, so `L2Decay(0)` exempts the parameter from that.
        trainable: If false, optimizers leave the parameter alone.
        need_clip: If false, its gradient is neither clipped nor counted in the global norm.
    """

    initializer: Initializer | Array | None = None
    learning_rate: float = 1.0
    regularizer: L1Decay | L2Decay | None = None
    trainable: bool = True
    need_clip: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.initializer, Initializer | None):
            as_numbers(self.initializer, "ParamAttr: initializer", "an initializer or an array")
        as_float(self.learning_rate, "ParamAttr: learning_rate", 0)
        if not isinstance(self.regularizer, L1Decay | L2Decay | None):
            raise wrong_type(self.regularizer, "ParamAttr: regularizer", "an L1Decay or L2Decay")
        as_bool(self.trainable, "ParamAttr: trainable")
        as_bool(self.need_clip, "ParamAttr: need_clip")


def parameter(name: str, value: npt.ArrayLike, attr: ParamAttr | None = None) -> Variable:
    """Declares a trainable variable that starts at a copy of `value`.

    An array keeps its dtype, and Python numbers become float32. The executor holds the current
    value under `name`, so programs that use one name share one parameter.

    >>> with lr.Program() as program:
    ...     w = lr.parameter("w", [1, 2])
    ...     update = lr.optim.SGD(0.25).minimize(lr.sum(w * w))
    >>> exe = lr.Executor()
    >>> exe.run(program, fetch=[w, update])
    [array([1., 2.], dtype=float32), None]
    >>> exe.state_dict()["w"]
    array([0.5, 1. ], dtype=float32)
    """
    program = current_program("parameter")
    what = f'parameter "{as_name(name, "parameter: name")}"'
    array = as_numbers(value, f"{what}: value")
    typed = isinstance(value, np.ndarray | np.generic)
    dtype = as_dtype(array.dtype if typed else "float32", f"{what}: the dtype of value")
    attr = as_attr(attr, f"{what}: attr")
    if attr.initializer is not None:
        raise InvalidValueError(f"{what} starts at its value. Leave the initializer out of attr.")
    spec = parameter_spec(name, array.shape, dtype, attr, array)
    return Owner.create("parameter", name).declare(program, spec)


def as_attr(attr: ParamAttr | None, what: str) -> ParamAttr:
    return ParamAttr() if attr is None else as_instance(attr, ParamAttr, what)


# The arguments of each `pretrained` block that is open, innermost first.
_pretrained = contextvars.ContextVar[tuple[tuple[Program, Mapping[str, ParamAttr], str], ...]](
    "pretrained", default=()
)


@contextlib.contextmanager
def pretrained(
    program: Program, attrs: Mapping[str, ParamAttr], prefix: str = ""
) -> Iterator[None]:
    """Within it, the parameters of these names take these attributes, and so these first values.

    Their names also get `prefix`. The outermost block wins: a module that was trained as a whole
    has newer weights than its parts.
    """
    token = _pretrained.set(((program, attrs, prefix), *_pretrained.get()))
    try:
        yield
    finally:
        _pretrained.reset(token)


def _as_pretrained(name: str, attr: ParamAttr) -> tuple[str, ParamAttr]:
    """The name and the attributes that the open blocks give a parameter."""
    home = None
    for program, attrs, prefix in _pretrained.get():
        if name in attrs:
            home, attr, name = program, attrs[name], prefix + name
    if home is not None and name not in home._pretrained:
        home._pretrained[name] = checksum(np.asarray(attr.initializer))
    return name, attr


def checksum(values: Array) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()


def parameter_spec(
    name: str, shape: tuple[int, ...], dtype: str, attr: ParamAttr, default: Initializer | Array
) -> _core.StateSpec:
    name, attr = _as_pretrained(name, attr)
    spec = _core.StateSpec(name, dtype, shape, is_parameter=True)
    start = default if attr.initializer is None else attr.initializer
    if isinstance(start, Initializer):
        spec.start_from(*start._distribution(shape))
    else:
        values = convert(start, dtype, f'The first value of "{name}"')
        if values.shape != shape:
            raise InvalidValueError(
                f'The parameter "{name}" has shape {shape}, but its initializer is an array of '
                f"shape {values.shape}."
            )
        spec.start_at(values.tobytes())
    spec.trainable = bool(attr.trainable) and np.dtype(dtype).kind == "f"
    spec.need_clip = bool(attr.need_clip)
    spec.learning_rate = float(attr.learning_rate)
    if isinstance(attr.regularizer, L1Decay):
        spec.l1_decay = float(attr.regularizer.coefficient)
    if isinstance(attr.regularizer, L2Decay):
        spec.l2_decay = float(attr.regularizer.coefficient)
    return spec


def has_regularizer(spec: _core.StateSpec) -> bool:
    return spec.l1_decay is not None or spec.l2_decay is not None
