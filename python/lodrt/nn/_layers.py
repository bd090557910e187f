"""The layers that work on one row at a time."""

import inspect
from contextlib import AbstractContextManager

import numpy.typing as npt

from lodrt._arguments import as_bool, as_int, as_positive
from lodrt._data.arrays import Array, as_dtype
from lodrt._errors import WrongTypeError
from lodrt._graph.context import current_program
from lodrt._graph.ownership import Owner
from lodrt._graph.parameters import ParamAttr, as_attr, parameter_spec, pretrained
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable, as_variable, program_for
from lodrt._operators.dense.neural import embedding, layer_norm, rms_norm
from lodrt.initializers import Constant, GlorotUniform, Initializer, Normal


class Layer:
    def __init__(self, name: str | None) -> None:
        self._kind = type(self).__name__
        self._owner = Owner.create(self._kind, name)
        self._starts: dict[str, Array] = {}  # Trained values, by key, in place of the defaults.

    def __repr__(self) -> str:
        """The call that would make it, without defaults, arrays and parameter attributes."""
        parameters = inspect.signature(type(self)).parameters
        shown = []
        for key, value in (self._settings() | {"name": self._owner.name}).items():
            default = parameters[key].default if key in parameters else None
            if default is inspect.Parameter.empty:
                shown.append(repr(value))
            elif value != default:
                shown.append(f"{key}={value!r}")
        return f"{self._kind}({', '.join(shown)})"

    def _settings(self) -> dict[str, object]:
        """Its constructor's arguments, by name."""
        return {}

    def _features(self, x: Variable) -> Variable:
        """`x` as vectors of floats. A scalar counts as a vector of one."""
        if as_variable(x, f"{self._kind}: the input").dtype.kind != "f":
            raise WrongTypeError(
                f"{self._kind}: the input is {x!r}, but must hold floats. Look ids up with "
                "lr.nn.Embedding, or convert numbers with lr.cast."
            )
        return x if x.shape else x[None]

    def _parameter(
        self,
        x: Variable,
        key: str,
        shape: tuple[int, ...],
        attr: ParamAttr,
        default: Initializer,
    ) -> Variable:
        """The layer's parameter `key`, in the program and the dtype of `x`."""
        return self._declare(program_for(x), key, shape, attr, default, x._type.dtype)

    def _declare(
        self,
        program: Program,
        key: str,
        shape: tuple[int, ...],
        attr: ParamAttr,
        default: Initializer,
        dtype: str,
    ) -> Variable:
        name = f"{self._owner.name_in(program)}.{key}"
        with self._pretrained(program):
            spec = parameter_spec(name, shape, dtype, attr, default)
        return self._owner.declare(program, spec)

    def _pretrained(self, program: Program) -> AbstractContextManager[None]:
        """Puts `_starts` in force, for this layer and for those that it names after itself."""
        name = self._owner.name_in(program)
        attrs = {f"{name}.{key}": ParamAttr(start) for key, start in self._starts.items()}
        return pretrained(program, attrs)


class Linear(Layer):
    """`x @ weight + bias` on the last axis, which gets `size` elements.

    The weight starts Glorot-uniform, and the bias at 0.

    >>> layer = lr.nn.Linear(3, name="out")
    >>> with lr.Program() as program:
    ...     y = layer(lr.data("x", [2], lod_level=1))
    >>> y.shape, program.var("out.weight").shape
    ((3,), (2, 3))
    """

    def __init__(
        self,
        size: int,
        *,
        bias: bool = True,
        name: str | None = None,
        weight_attr: ParamAttr | None = None,
        bias_attr: ParamAttr | None = None,
    ) -> None:
        super().__init__(name)
        self._size = as_int(size, "Linear: size", 1)
        self._has_bias = as_bool(bias, "Linear: bias")
        self._weight_attr = as_attr(weight_attr, "Linear: weight_attr")
        self._bias_attr = as_attr(bias_attr, "Linear: bias_attr")

    def __call__(self, x: Variable) -> Variable:
        x = self._features(x)
        shape = (x.shape[-1], self._size)
        y = x @ self._parameter(x, "weight", shape, self._weight_attr, GlorotUniform())
        if not self._has_bias:
            return y
        return y + self._parameter(x, "bias", shape[1:], self._bias_attr, Constant(0))

    def _settings(self) -> dict[str, object]:
        return {"size": self._size, "bias": self._has_bias}


class Embedding(Layer):
    """A table of `count` vectors of `size` elements, which ids look up. It starts standard normal.

    >>> attr = lr.ParamAttr(initializer=np.array([[0, 1], [2, 3]]), trainable=False)
    >>> with lr.Program() as program:
    ...     y = lr.nn.Embedding(2, 2, weight_attr=attr)(lr.data("ids", (), "int64", 1))
    >>> lr.Executor().run(program, {"ids": [[1, 1], []]}, [y])[0].tolist()
    [[[2.0, 3.0], [2.0, 3.0]], []]
    """

    def __init__(
        self,
        count: int,
        size: int,
        *,
        dtype: npt.DTypeLike = "float32",
        name: str | None = None,
        weight_attr: ParamAttr | None = None,
    ) -> None:
        super().__init__(name)
        self._shape = (as_int(count, "Embedding: count", 1), as_int(size, "Embedding: size", 1))
        self._dtype = as_dtype(dtype, "Embedding: dtype")
        self._weight_attr = as_attr(weight_attr, "Embedding: weight_attr")

    def __call__(self, ids: Variable) -> Variable:
        return embedding(self._table(program_for(as_variable(ids, "Embedding: the input"))), ids)

    @property
    def weight(self) -> Variable:
        """The table, in the current program. An output layer that multiplies by it is tied to it.

        >>> embed = lr.nn.Embedding(100, 8)
        >>> with lr.Program():
        ...     logits = embed(lr.data("ids", (), "int64", 1)) @ embed.weight.T
        >>> logits.shape
        (100,)
        """
        return self._table(current_program("Embedding.weight"))

    def _table(self, program: Program) -> Variable:
        return self._declare(
            program, "weight", self._shape, self._weight_attr, Normal(), self._dtype
        )

    def _settings(self) -> dict[str, object]:
        return {"count": self._shape[0], "size": self._shape[1], "dtype": self._dtype}


class LayerNorm(Layer):
    """`lr.layer_norm` over the last axis, with a weight that starts at 1 and a bias at 0."""

    def __init__(
        self,
        *,
        epsilon: float = 1e-5,
        name: str | None = None,
        weight_attr: ParamAttr | None = None,
        bias_attr: ParamAttr | None = None,
    ) -> None:
        super().__init__(name)
        self._epsilon = as_positive(epsilon, "LayerNorm: epsilon")
        self._weight_attr = as_attr(weight_attr, "LayerNorm: weight_attr")
        self._bias_attr = as_attr(bias_attr, "LayerNorm: bias_attr")

    def __call__(self, x: Variable) -> Variable:
        x = self._features(x)
        weight = self._parameter(x, "weight", x.shape[-1:], self._weight_attr, Constant(1))
        bias = self._parameter(x, "bias", x.shape[-1:], self._bias_attr, Constant(0))
        return layer_norm(x, weight, bias, self._epsilon)

    def _settings(self) -> dict[str, object]:
        return {"epsilon": self._epsilon}


class RMSNorm(Layer):
    """`lr.rms_norm` over the last axis, with a weight that starts at 1."""

    def __init__(
        self,
        *,
        epsilon: float = 1e-5,
        name: str | None = None,
        weight_attr: ParamAttr | None = None,
    ) -> None:
        super().__init__(name)
        self._epsilon = as_positive(epsilon, "RMSNorm: epsilon")
        self._weight_attr = as_attr(weight_attr, "RMSNorm: weight_attr")

    def __call__(self, x: Variable) -> Variable:
        x = self._features(x)
        weight = self._parameter(x, "weight", x.shape[-1:], self._weight_attr, Constant(1))
        return rms_norm(x, weight, self._epsilon)

    def _settings(self) -> dict[str, object]:
        return {"epsilon": self._epsilon}
