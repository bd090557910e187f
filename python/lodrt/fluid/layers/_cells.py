"""Recurrent layers. Only `lstm_unit` has a weight for its input: put an `fc` before the others."""

from lodrt._arguments import as_int
from lodrt._errors import InvalidValueError
from lodrt.fluid._types import DType
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._layer import Layer
from lodrt.fluid.layers._neural import fc
from lodrt.fluid.layers._tensors import concat
from lodrt.fluid.param_attr import Attr


def _width(size: int, gates: int, function: str) -> int:
    if as_int(size, f"{function}: size", gates) % gates:
        raise InvalidValueError(
            f"{function}: size is {size}, but it must be {gates} times the width of the state."
        )
    return size // gates


def dynamic_gru(
    input: Variable,
    size: int,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Variable | None = None,
    origin_mode: bool = False,
) -> Variable:
    """A GRU's states, of width `size`, over sequences of width `3 * size`."""
    layer = Layer("gru")
    dtype = layer.check(input).dtype
    weight = layer.parameter(param_attr, [size, 3 * size], dtype)
    bias = None if bias_attr is False else layer.parameter(bias_attr, [1, 3 * size], dtype, True)
    return layer.ops(
        "gru",
        {"Input": input, "H0": h_0, "Weight": weight, "Bias": bias},
        ["Hidden", "BatchGate", "BatchResetHiddenPrev", "BatchHidden"],
        is_reverse=bool(is_reverse),
        gate_activation=gate_activation,
        activation=candidate_activation,
        origin_mode=bool(origin_mode),
    )[0]


def dynamic_lstm(
    input: Variable,
    size: int,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    dtype: DType = "float32",
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """An LSTM's hidden and cell states, of width `size / 4`, over sequences of width `size`."""
    layer, width = Layer("lstm", name), _width(size, 4, "dynamic_lstm")
    weight = layer.parameter(param_attr, [width, size], dtype)
    bias = layer.parameter(bias_attr, [1, (7 if use_peepholes else 4) * width], dtype, True)
    hidden, cell, *_ = layer.ops(
        "lstm",
        {"Input": input, "H0": h_0, "C0": c_0, "Weight": weight, "Bias": bias},
        ["Hidden", "Cell", "BatchGate", "BatchCellPreAct"],
        use_peepholes=bool(use_peepholes),
        is_reverse=bool(is_reverse),
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
    )
    return hidden, cell


def dynamic_lstmp(
    input: Variable,
    size: int,
    proj_size: int,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    proj_activation: str = "tanh",
    dtype: DType = "float32",
    name: str | None = None,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    cell_clip: float | None = None,
    proj_clip: float | None = None,
) -> tuple[Variable, Variable]:
    """As `dynamic_lstm`, but the hidden state is projected to the width `proj_size`."""
    layer, width = Layer("lstmp", name), _width(size, 4, "dynamic_lstmp")
    weights = {
        "Weight": layer.parameter(param_attr, [proj_size, size], dtype),
        "ProjWeight": layer.parameter(param_attr, [width, proj_size], dtype),
        "Bias": layer.parameter(bias_attr, [1, (7 if use_peepholes else 4) * width], dtype, True),
    }
    projection, cell, *_ = layer.ops(
        "lstmp",
        {"Input": input, "H0": h_0, "C0": c_0, **weights},
        ["Projection", "Cell", "BatchHidden", "BatchGate", "BatchCellPreAct"],
        use_peepholes=bool(use_peepholes),
        is_reverse=bool(is_reverse),
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
        proj_activation=proj_activation,
        cell_clip=float(cell_clip or 0),
        proj_clip=float(proj_clip or 0),
    )
    return projection, cell


def gru_unit(
    input: Variable,
    hidden: Variable,
    size: int,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    origin_mode: bool = False,
) -> tuple[Variable, Variable, Variable]:
    """One step of a GRU of width `size / 3`: the new state, the reset old one, and the gates.

    As in Paddle 1.8, on which old weights depend, it uses tanh and sigmoid whatever is asked for.
    """
    layer, width = Layer("gru_unit"), _width(size, 3, "gru_unit")
    dtype = layer.check(input).dtype
    weight = layer.parameter(param_attr, [width, size], dtype)
    bias = None if bias_attr is False else layer.parameter(bias_attr, [1, size], dtype, True)
    gate, reset_hidden, new_hidden = layer.ops(
        "gru_unit",
        {"Input": input, "HiddenPrev": hidden, "Weight": weight, "Bias": bias},
        ["Gate", "ResetHiddenPrev", "Hidden"],
        origin_mode=bool(origin_mode),
    )
    return new_hidden, reset_hidden, gate


def lstm_unit(
    x_t: Variable,
    hidden_t_prev: Variable,
    cell_t_prev: Variable,
    forget_bias: float = 0.0,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """One step of an LSTM: the new hidden and cell states. Its weights are those of an `fc`."""
    layer = Layer("lstm_unit", name)
    size = 4 * layer.check(cell_t_prev).shape[-1]
    gates = fc(concat([x_t, hidden_t_prev], 1), size, param_attr=param_attr, bias_attr=bias_attr)
    inputs = {"X": gates, "C_prev": cell_t_prev}
    cell, hidden = layer.ops("lstm_unit", inputs, ["C", "H"], forget_bias=float(forget_bias))
    return hidden, cell
