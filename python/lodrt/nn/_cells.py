"""The LSTM and GRU cells. They are ordinary cells: the engine knows nothing of them."""

from lodrt._arguments import as_int, wrong_type
from lodrt._errors import InvalidValueError
from lodrt._graph.parameters import ParamAttr, as_attr
from lodrt._graph.variable import Variable, as_variable
from lodrt._operators.dense.elementwise import sigmoid, tanh
from lodrt._operators.dense.rows import split
from lodrt.initializers import Uniform
from lodrt.nn._layers import Layer


class GatedCell(Layer):
    def __init__(
        self,
        size: int,
        *,
        name: str | None = None,
        weight_attr: ParamAttr | None = None,
        bias_attr: ParamAttr | None = None,
    ) -> None:
        super().__init__(name)
        self._size = as_int(size, f"{self._kind}: size", 1)
        self._weight_attr = as_attr(weight_attr, f"{self._kind}: weight_attr")
        self._bias_attr = as_attr(bias_attr, f"{self._kind}: bias_attr")
        self._start = Uniform(-(self._size**-0.5), self._size**-0.5)

    def _settings(self) -> dict[str, object]:
        return {"size": self._size}

    def _bias(self, x: Variable, key: str, gates: int) -> Variable:
        return self._parameter(x, key, (gates * self._size,), self._bias_attr, self._start)

    def _weights(self, x: Variable, gates: int) -> tuple[Variable, Variable, Variable]:
        width = gates * self._size
        return (
            self._parameter(x, "w_input", (x.shape[-1], width), self._weight_attr, self._start),
            self._parameter(x, "w_hidden", (self._size, width), self._weight_attr, self._start),
            self._bias(x, "bias", gates),
        )

    def _checked(self, state: Variable) -> Variable:
        if as_variable(state, f"{self._kind}: the state").shape[-1:] != (self._size,):
            raise InvalidValueError(
                f"{self._kind}: the state has the row shape {state.shape}, but needs "
                f"({self._size},)."
            )
        return state


class LSTMCell(GatedCell):
    """One step of an LSTM: `h, (h, c) = cell(x, (h, c))`.

    The parameters `w_input`, `w_hidden` and `bias` hold the gates i, f, g and o side by side, and
    start uniform within 1 / sqrt(size) of 0.
    """

    @property
    def state_size(self) -> tuple[int, int]:
        return self._size, self._size

    def __call__(
        self, x: Variable, state: tuple[Variable, Variable]
    ) -> tuple[Variable, tuple[Variable, Variable]]:
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise wrong_type(state, "LSTMCell: the state", "a pair (h, c)")
        h, c = map(self._checked, state)
        x = self._features(x)
        w_input, w_hidden, bias = self._weights(x, 4)
        h, c = lstm_step(x @ w_input + h @ w_hidden + bias, c)
        return h, (h, c)


class GRUCell(GatedCell):
    """One step of a GRU: `h, h = cell(x, h)`.

    The parameters `w_input`, `w_hidden` and `bias` hold the gates r, z and n side by side. The
    reset gate scales the hidden part of n together with that part's own `bias_hidden`. All start
    uniform within 1 / sqrt(size) of 0.
    """

    @property
    def state_size(self) -> int:
        return self._size

    def __call__(self, x: Variable, state: Variable) -> tuple[Variable, Variable]:
        h = self._checked(state)
        x = self._features(x)
        w_input, w_hidden, bias = self._weights(x, 3)
        h = gru_step(x @ w_input + bias, h @ w_hidden, h, self._bias(x, "bias_hidden", 1))
        return h, h


def lstm_step(gates: Variable, c: Variable) -> tuple[Variable, Variable]:
    i, f, g, o = split(gates, 4)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def gru_step(
    from_x: Variable, from_h: Variable, h: Variable, bias_hidden: Variable | None = None
) -> Variable:
    x_r, x_z, x_n = split(from_x, 3)
    h_r, h_z, h_n = split(from_h, 3)
    r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
    n = tanh(x_n + r * (h_n if bias_hidden is None else h_n + bias_hidden))
    return n + z * (h - n)
