"""Random cells over random batches.

A cell is written once, on a namespace of functions. With lodrt's it builds a DynamicRNN, and with
NumPy's it runs one step of one sequence. Cells are smooth and their states are bounded, so that a
rounding error neither flips a branch nor grows without limit.
"""

import dataclasses
import random
from types import SimpleNamespace

import numpy as np
from tests.support.harness import (
    Weight,
    draw,
    draw_entries,
    draw_rows,
    grouped,
    sequences,
    values_of,
)

import lodrt as lr

WIDTHS = [1, 2, 3, 5, 8, 9, 16, 17, 33]
VOCABULARY = 7


def attend(query, keys):
    scores = keys @ lr.sequence_expand(query, keys)
    return lr.sequence_pool(lr.sequence_softmax(scores) * keys, "sum")


def attend_in_numpy(query, keys):
    powers = np.exp(keys @ query)
    return powers @ keys / powers.sum() if len(keys) else np.zeros_like(query)


def fold_in_numpy(step, rows, state, reverse):
    for row in rows[::-1] if reverse else rows:
        state = step(row, state)
    return state


LODRT = SimpleNamespace(
    tanh=lr.tanh,
    sigmoid=lr.sigmoid,
    softmax=lr.softmax,
    layer_norm=lambda x: lr.layer_norm(x, epsilon=1),
    mean=lambda x: lr.mean(x, -1),
    concat=lr.concat,
    split=lr.split,
    reshape=lr.reshape,
    embedding=lr.embedding,
    dropout=lr.dropout,
    attend=attend,
    fold=lambda step, rows, state, reverse: lr.nn.RNN(
        lambda row, h: (None, step(row, h)), reverse=reverse
    )(rows, state)[1],
)
NUMPY = SimpleNamespace(
    tanh=np.tanh,
    sigmoid=lambda x: 1 / (1 + np.exp(-x)),
    softmax=lambda x: np.exp(x) / np.exp(x).sum(),
    layer_norm=lambda x: (x - x.mean()) / np.sqrt(x.var() + 1),
    mean=np.mean,
    concat=np.concatenate,
    split=lambda x, sizes: np.split(x, np.cumsum(sizes)[:-1]),
    reshape=np.reshape,
    embedding=lambda table, index: table[index],
    dropout=lambda x, p, per_sequence: x,
    attend=attend_in_numpy,
    fold=fold_in_numpy,
)


def width(value):
    return value.shape[-1]


class Step:
    """Grows a list of vectors from those of one step. The same seed makes the same choices."""

    def __init__(self, seed, ops, weight, vectors, token, keys):
        self.random = random.Random(seed)
        self.ops, self.weight = ops, weight
        self.vectors, self.token, self.keys = list(vectors), token, keys

    def pick(self):
        return self.random.choice(self.vectors if self.chance(0.6) else self.vectors[-2:])

    def chance(self, p):
        return self.random.random() < p

    def some_width(self):
        return self.random.choice(WIDTHS)

    def product(self, x, size):
        if self.chance(0.25):
            return self.weight(size, width(x)) @ x
        return x @ self.weight(width(x), size)

    def of_width(self, size):
        fitting = [vector for vector in self.vectors if width(vector) == size]
        if fitting and self.chance(0.7):
            return self.random.choice(fitting)
        return self.product(self.pick(), size)

    def sum_of_products(self, size=None, operands=None):
        size = size or self.some_width()
        operands = operands or [self.pick() for _ in range(self.random.randint(1, 3))]
        terms = [self.product(x, size) for x in operands]
        if self.chance(0.6):
            terms.append(self.weight(size))
        if self.chance(0.2):
            terms.append(self.of_width(size))
        self.random.shuffle(terms)
        return [sum(terms[1:], terms[0])]

    def product_of_a_concat(self):
        parts = [self.pick() for _ in range(self.random.randint(2, 4))]
        if self.chance(0.15):
            parts.insert(1, self.weight(self.some_width()))
        joined = self.ops.concat(parts)
        return self.sum_of_products(operands=[joined]) + [joined] * self.chance(0.2)

    def split_of_a_product(self):
        sizes = [self.some_width() for _ in range(self.random.randint(2, 4))]
        whole = self.sum_of_products(sum(sizes))[0]
        return self.ops.split(whole, sizes) + [whole] * self.chance(0.15)

    def gate_by_gate(self):
        size, operands = self.some_width(), [self.pick(), self.pick()]
        a, b, c = (self.sum_of_products(size, operands)[0] for _ in range(3))
        return [self.ops.sigmoid(a) * self.ops.tanh(b) + self.ops.sigmoid(c) * self.of_width(size)]

    def slice(self):
        x = self.pick()
        start = self.random.randrange(width(x))
        return [x[start : self.random.randint(start + 1, width(x))]]

    def activation(self):
        name = self.random.choice(["tanh", "sigmoid", "softmax", "layer_norm"])
        return [getattr(self.ops, name)(self.pick())]

    def arithmetic(self):
        x = self.pick()
        y = self.weight(width(x)) if self.chance(0.2) else self.of_width(width(x))
        forms = [
            lambda: (x + y) * 0.5,
            lambda: 0.25 - (y - x),
            lambda: x * self.ops.tanh(y),
            lambda: x / (1 + y * y),
            lambda: x - self.ops.mean(y),
            lambda: self.ops.sigmoid(y[0]) * x,
        ]
        return [self.random.choice(forms)()]

    def matrix_rows(self):
        outer = self.ops.tanh(self.pick()[:3])[:, None] * self.pick()[:5]
        return [self.ops.reshape(outer @ self.weight(width(outer), 2), [-1])]

    def embedding(self):
        return [self.ops.embedding(self.weight(VOCABULARY, self.some_width()), self.token)]

    def dropout(self):
        return [self.ops.dropout(self.pick(), 0.2, self.chance(0.5))]

    def attention(self):
        keys = self.random.choice(self.keys)
        if self.chance(0.3):
            keys = self.ops.tanh(keys @ self.weight(width(keys), self.some_width()))
        return [self.ops.attend(self.ops.tanh(self.of_width(width(keys))), keys)]

    def inner_loop(self):
        keys, start = self.random.choice(self.keys), self.pick()
        weight = self.weight(width(keys) + width(start), width(start))
        bias = self.of_width(width(start))

        def step(row, h):
            return self.ops.tanh(self.ops.concat([row, h]) @ weight + bias)

        return [self.ops.fold(step, keys, start, self.chance(0.5))]

    def grow(self):
        moves = [self.sum_of_products, self.product_of_a_concat, self.split_of_a_product] * 2
        moves += [self.activation, self.arithmetic] * 3
        moves += [self.gate_by_gate, self.slice, self.matrix_rows, self.embedding, self.dropout]
        if self.keys:
            moves += [self.attention, self.inner_loop] * 2
        for _ in range(self.random.randint(1, 8)):
            self.vectors += self.random.choice(moves)()

    def update(self, memory, given):
        """`given` holds the step's inputs and memories, which may pass straight through."""
        size, form = width(memory), self.random.random()
        if form < 0.25:
            return self.random.choice([vector for vector in given if width(vector) == size])
        fresh = self.ops.tanh(self.sum_of_products(size)[0] if form < 0.7 else self.of_width(size))
        if self.chance(0.4):
            fresh = fresh + self.ops.sigmoid(self.of_width(size)) * (memory - fresh)
        self.vectors.append(fresh)
        return fresh


def random_lengths(rng, large):
    """The levels down to the one that the loop steps along."""
    if large:
        # More sequences than step together, or more rows than one chunk of steps holds.
        count, longest = [(230, 4), (100, 9), (7, 120), (1, 600)][rng.integers(4)]
    else:
        count, longest = rng.integers(15), rng.integers(12)
    levels = [rng.integers(longest // 2 * (count == 1), longest + 1, count).tolist()]
    for _ in range(rng.choice([0, 0, 1, 2])):
        cuts = np.sort(rng.integers(0, len(levels[0]) + 1, rng.integers(4)))
        levels.insert(0, np.diff([0, *cuts, len(levels[0])]).tolist())
    return levels


@dataclasses.dataclass
class Problem:
    """A cell, with its float64 operands in groups."""

    seed: int
    lengths: list
    reverse: bool
    tokens: lr.LoDTensor
    inputs: list  # A vector for each step.
    statics: list  # A vector for each sequence.
    starts: list  # A vector for each sequence, or one for all.
    step_keys: list  # A sequence of vectors for each step.
    static_keys: list  # A sequence of vectors for each sequence.
    weights: dict = dataclasses.field(default_factory=dict)

    @classmethod
    def draw(cls, seed, large=False):
        rng = np.random.default_rng(seed)
        lengths = random_lengths(rng, large)
        widths = rng.choice(WIDTHS, 2)

        def some(make, counts):
            return [make((int(rng.choice(widths)),)) for _ in range(rng.choice(counts))]

        def entries(shape):
            return draw_entries(rng, lengths, -1, shape)

        def keys(outer, count):
            return lambda shape: draw_rows(rng, [*outer, rng.integers(0, 4, count).tolist()], shape)

        return cls(
            seed,
            lengths,
            reverse=bool(rng.integers(2)),
            tokens=grouped(rng.integers(0, VOCABULARY, sum(lengths[-1])), lengths),
            inputs=some(lambda shape: draw_rows(rng, lengths, shape), [1, 1, 2]),
            statics=some(entries, [0, 0, 1, 2]),
            starts=some(
                lambda shape: entries(shape) if rng.integers(3) else Weight(draw(rng, shape)),
                [0, 1, 1, 1, 2, 2, 3, 4],
            ),
            step_keys=some(keys(lengths, sum(lengths[-1])), [0, 0, 0, 0, 0, 1]),
            static_keys=some(keys(lengths[:-1], len(lengths[-1])), [0, 0, 0, 0, 1]),
        )

    @property
    def groups(self):
        steps = [[self.tokens], self.inputs, self.step_keys]
        return [*steps, self.statics, self.static_keys, self.starts]

    @property
    def operands(self):
        return [operand for group in self.groups for operand in group]

    def cell(self, ops, declare, token, inputs, keys, memories):
        """The outputs and the next memories. `declare(name, values)` makes a weight."""
        shapes = []
        sharing = random.Random(self.seed)

        def weight(*shape):
            if shape not in shapes or sharing.random() < 0.8:
                shapes.append(shape)
            name = f"weight{len(shapes) - 1 - shapes[::-1].index(shape)}"
            if name not in self.weights:
                rng = np.random.default_rng([self.seed, len(shapes)])
                self.weights[name] = draw(rng, shape) * 0.6 / max(shape) ** 0.5
            return declare(name, self.weights[name])

        step = Step(self.seed, ops, weight, [*inputs, *memories], token, keys)
        step.grow()
        updates = [step.update(memory, [*inputs, *memories]) for memory in memories]
        count = step.random.choice([0, 1, 1, 2, 3]) or int(not memories)
        return [step.pick() for _ in range(count)], updates

    def build(self, *variables):
        """The stacked outputs and the finals, from a variable for each operand."""
        rest = iter(variables)
        groups = [[next(rest) for _ in group] for group in self.groups]
        statics, static_keys, starts = groups[3:]
        parameters = {}

        def declare(name, values):
            if name not in parameters:
                parameters[name] = lr.parameter(name, values.astype(variables[1].dtype))
            return parameters[name]

        def cell(steps, memories):
            (token,), inputs, keys = steps
            return self.cell(LODRT, declare, token, inputs + statics, keys + static_keys, memories)

        layer = lr.nn.RNN(cell, reverse=self.reverse)
        outputs, finals = layer(groups[:3], starts, level=len(self.lengths) - 1)
        return outputs + finals

    def run_in_numpy(self):
        """The rows of each result of `build`, one sequence and one step at a time."""
        outputs, finals = {}, []
        step_keys = [sequences(keys) for keys in self.step_keys]
        static_keys = [sequences(keys) for keys in self.static_keys]
        offsets = self.tokens.offsets[-1]
        for i in range(len(offsets) - 1):
            state = [x.values if isinstance(x, Weight) else values_of(x)[i] for x in self.starts]
            rows = range(offsets[i], offsets[i + 1])
            for row in reversed(rows) if self.reverse else rows:
                inputs = [x.values[row] for x in self.inputs]
                inputs += [values_of(x)[i] for x in self.statics]
                keys = [parts[row] for parts in step_keys] + [parts[i] for parts in static_keys]
                outputs[row], state = self.cell(
                    NUMPY, lambda _, values: values, self.tokens.values[row], inputs, keys, state
                )
            finals.append(state)
        return [outputs[row] for row in sorted(outputs)], finals
