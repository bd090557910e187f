"""LSTM, GRU and RNN, as ordinary cells."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import onnx

from lodrt import _dense as dense
from lodrt._dense import Tensor, UnsupportedError, apply
from lodrt.onnx._node import Node, as_tensor, operator
from lodrt.onnx._operators.elementwise import ACTIVATIONS, clip

Activation: TypeAlias = Callable[[Tensor], Tensor]

_DEFAULTS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


# Up to this width, a step is all overhead, and one for both directions costs no more than for one.
_NARROW = 8


class _Cell:
    """One direction of a layer, or both side by side as one cell of twice the width."""

    def __init__(self, node: Node, directions: list[int], activations: list[Activation]) -> None:
        hidden = node["R"].cells.shape[-1]
        self.size = hidden * len(directions)

        def own(name: str) -> Tensor | None:
            """The gates come first, and the directions within each. A matrix is block diagonal."""
            if (value := node.optional(name)) is None:
                return None
            parts = [dense.select(value, 0, d) for d in directions]
            parts = [dense.reshape(x, [-1, hidden, *x.shape[1:]]) for x in parts]
            if value.ndim == 3:
                inputs, last = value.cells.shape[2], len(parts) - 1
                ends = [(i * inputs, (last - i) * inputs) for i in range(len(parts))]
                parts = [
                    dense.pad(x, [(0, 0), (0, 0), e]) for x, e in zip(parts, ends, strict=True)
                ]
            return dense.reshape(dense.concat(parts, 1), [-1, *parts[0].shape[2:]])

        self._w, self._r = (dense.transpose(as_tensor(own(name)), [1, 0]) for name in "WR")
        width = self._r.cells.shape[1]
        biases = own("B") or dense.expand(dense.constant(0, self._w.dtype), [2 * width])
        self._w_bias, self._r_bias = dense.split(biases, 0, [width] * 2)
        self._peepholes = own("P")
        self._activations = activations
        self._limit = node.attribute("clip")
        self._couples_gates = node.attribute("input_forget")
        self._resets_product = node.attribute("linear_before_reset")
        self.step: Callable[..., list[Tensor]] = getattr(self, f"_{node.type.lower()}")

    def _gate(self, activation: int, x: Tensor) -> Tensor:
        limited = x if self._limit is None else clip(x, -self._limit, self._limit)
        return self._activations[activation](limited)

    def _parts(self, x: Tensor) -> list[Tensor]:
        return dense.split(x, -1, [self.size] * (x.cells.shape[-1] // self.size))

    def _sums(self, x: Tensor, h: Tensor) -> Tensor:
        return x @ self._w + (self._w_bias + self._r_bias) + h @ self._r

    def _rnn(self, x: Tensor, h: Tensor) -> list[Tensor]:
        return [self._gate(0, self._sums(x, h))]

    def _lstm(self, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        i, o, f, g = self._parts(self._sums(x, h))
        peepholes = None if self._peepholes is None else self._parts(self._peepholes)
        if peepholes:
            i, f = i + peepholes[0] * c, f + peepholes[2] * c
        i = self._gate(0, i)
        c = (1 - i if self._couples_gates else self._gate(0, f)) * c + i * self._gate(1, g)
        o = self._gate(0, o + peepholes[1] * c if peepholes else o)
        return [o * self._activations[2](c), c]

    def _gru(self, x: Tensor, h: Tensor) -> list[Tensor]:
        if self._resets_product:
            x_z, x_r, x_n = self._parts(x @ self._w + self._w_bias)
            h_z, h_r, h_n = self._parts(h @ self._r + self._r_bias)
            h_n = self._gate(0, x_r + h_r) * h_n
        else:
            x_z, x_r, x_n = self._parts(x @ self._w + (self._w_bias + self._r_bias))
            r_gates, r_new = dense.split(self._r, 1, [2 * self.size, self.size])
            h_z, h_r = self._parts(h @ r_gates)
            h_n = (self._gate(0, x_r + h_r) * h) @ r_new
        new = self._gate(1, x_n + h_n)
        return [new + self._gate(0, x_z + h_z) * (h - new)]


@operator("LSTM", "GRU", "RNN")
def _layer(node: Node) -> tuple[Tensor, ...]:
    node.ignore("hidden_size")  # The weights have it too.
    batch_first = node.attribute("layout")
    x = dense.transpose(node["X"], [1, 0, 2]) if batch_first else node["X"]
    directions = _DIRECTIONS[node.attribute("direction")]
    activations = _activations(node, len(directions))
    lengths = node.optional("sequence_lens")
    if (
        lengths is not None
        and not lengths.sources
        and all(n == x.shape[0] for n in lengths.cells.flat)
    ):
        lengths = None
    zeros = dense.zeros_along(x, 1, node["R"].cells.shape[-1:])

    def first_states(d: int) -> list[Tensor]:
        given = [
            node.optional(name) for name in ("initial_h", "initial_c")[: 1 + (node.type == "LSTM")]
        ]
        starts = [zeros if s is None else dense.select(s, int(bool(batch_first)), d) for s in given]
        return [dense.expand_as(start, zeros) for start in starts]

    is_plain = lengths is None and not x.is_open(0) and node.attribute("activations") is None
    if len(directions) == 2 and is_plain and zeros.cells.shape[1] <= _NARROW:
        both = dense.concat([x, dense.flip(x, 0)], 2)
        states = [
            dense.concat(pair, 1) for pair in zip(first_states(0), first_states(1), strict=True)
        ]
        joined = _run(_Cell(node, [0, 1], activations[0]), both, states, None, False)
        halves = [dense.split(value, -1, [zeros.shape[1]] * 2) for value in joined]
        results = [[half[d] for half in halves] for d in (0, 1)]
        results[1][0] = dense.flip(results[1][0], 0)
    else:
        results = [
            _run(_Cell(node, [d], activations[d]), x, first_states(d), lengths, reverse)
            for d, reverse in enumerate(directions)
        ]
    y, *finals = zip(*results, strict=True)
    if batch_first:
        return dense.transpose(dense.stack(y, 2), [1, 0, 2, 3]), *(
            dense.stack(s, 1) for s in finals
        )
    return dense.stack(y, 1), *(dense.stack(states, 0) for states in finals)


def _run(
    cell: _Cell, x: Tensor, states: list[Tensor], lengths: Tensor | None, reverse: bool
) -> list[Tensor]:
    """The outputs, and then the last states. A step past its sequence's length gives zeros."""

    def step(now: list[Tensor], before: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        after = cell.step(now[0], *before)
        if lengths is None:
            return after[:1], after
        kept = [dense.where(now[1], new, old) for new, old in zip(after, before, strict=True)]
        return [dense.where(now[1], after[0], 0)], kept

    if lengths is None:
        outputs, finals = dense.scan(step, [x], states, reverse)
        return outputs + finals
    limits = dense.unsqueeze(dense.cast(lengths, "int64"), [1])
    is_inside = dense.unsqueeze(dense.arange(0, x.shape[0]), [1, 2]) < limits
    outputs, finals = dense.scan(step, [x, is_inside], states, reverse)
    return outputs + [dense.where(limits > 0, final, 0) for final in finals]


def _activations(node: Node, directions: int) -> list[list[Activation]]:
    """Those of each direction. A function takes the next alpha or beta only if it has one."""
    count = len(_DEFAULTS[node.type])
    names = node.attribute("activations") or _DEFAULTS[node.type] * directions
    numbers = {name: iter(node.attribute(f"activation_{name}") or []) for name in ("alpha", "beta")}
    table: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
        "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1, "beta": 0}),
        "scaledtanh": (lambda x, a, b: apply("tanh", x * b) * a, {"alpha": 1, "beta": 1}),
        "softsign": (lambda x: x / (1 + apply("abs", x)), {}),
    }
    for name in ("relu", "tanh", "sigmoid", "softplus"):
        table[name] = (functools.partial(apply, name), {})
    for name in ("LeakyRelu", "ThresholdedRelu", "HardSigmoid", "Elu"):
        (function, keys), schema = ACTIVATIONS[name], onnx.defs.get_schema(name)
        table[name.lower()] = (
            function,
            {key: schema.attributes[key].default_value.f for key in keys},
        )

    def bound(name: str) -> Activation:
        if name.lower() not in table:
            raise UnsupportedError(f'has the activation "{name}"')
        function, defaults = table[name.lower()]
        arguments = [next(numbers[key], default) for key, default in defaults.items()]
        return lambda x: function(x, *arguments)

    functions = [*map(bound, names)]
    return [functions[d * count : (d + 1) * count] for d in range(directions)]
