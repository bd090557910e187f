"""Random cells whose state has several axes, in any order and of odd sizes."""

import random
import re

import numpy as np
import pytest
from tests.support.harness import (
    PLAIN,
    SEEDS,
    TUNED,
    Loss,
    Model,
    Weight,
    assert_same,
    draw,
    draw_entries,
    draw_rows,
    grouped,
    sequences,
    using,
    values_of,
)

import lodrt as lr

# Some fit a vector or several slabs exactly, some have short lines, and some are not large at all.
SHAPES = [
    (3, 5),
    (17, 19),
    (70, 6),
    (64, 16),
    (5, 67),
    (2, 9, 33),
    (3, 48, 17),
    (4, 32, 32),
    (9, 144),
    (3, 24, 48),
    (6, 4, 2, 16),
]


class Cell:
    """Mixes a state with one vector for each of its axes. The same seed makes the same choices."""

    def __init__(self, seed, shape):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.shape = shape
        self.weights = 0

    def weight(self, *shape):
        self.weights += 1
        return lr.parameter(f"weight{self.weights}", draw(self.rng, shape, "float32") * 0.5)

    def along(self, axis):
        """A vector that broadcasts along all other axes."""
        vector = lr.tanh(self.random.choice(self.vectors[axis]))
        return lr.reshape(vector, [-1 if i == axis else 1 for i in range(len(self.shape))])

    def outer(self):
        axes = self.random.sample(range(len(self.shape)), len(self.shape))
        product = self.along(axes[0])
        for axis in axes[1:]:
            product = product * self.along(axis)
        return product

    def contract(self, state):
        """Folds one axis, and keeps a mean of the result as another vector."""
        rank = len(self.shape)
        axis, kept = self.random.sample(range(rank), 2)
        vector = self.along(axis) / self.shape[axis] ** 0.5
        form = self.random.random()
        if form < 0.5 and axis >= rank - 2:
            column = lr.reshape(vector, [-1, 1])
            column = column * np.ones((*self.shape[:-2], 1, 1), "float32")
            turn = [*range(rank - 2), rank - 1, rank - 2]
            folded = state @ column if axis == rank - 1 else lr.transpose(column, turn) @ state
        elif form < 0.85:
            folded = lr.sum(state * vector, axis, keepdims=True)
        else:
            peak = lr.stop_gradient(lr.max(state, axis, keepdims=True))
            folded = lr.mean(lr.exp(state - peak), axis, keepdims=True)
        self.vectors[kept].append(lr.mean(folded, [i for i in range(rank) if i != kept]))
        return folded, vector

    def correct(self, state):
        folded, vector = self.contract(state)
        return state - 0.5 * folded * vector

    def turned(self, state):
        axes = self.random.sample(range(len(self.shape)), len(self.shape))
        return lr.transpose(lr.tanh(lr.transpose(state, axes)), np.argsort(axes).tolist())

    def rolled(self, state):
        axis = self.random.randrange(len(self.shape))
        cut = self.random.randrange(1, self.shape[axis])
        return lr.concat(lr.split(state, [cut, self.shape[axis] - cut], axis)[::-1], axis)

    def __call__(self, steps, states):
        self.vectors = [[vector] for vector in steps]
        some_axis = self.random.randrange(len(self.shape))
        moves = [
            lambda s: s * lr.sigmoid(self.along(some_axis)),
            lambda s: s * lr.sigmoid(self.along(some_axis) * self.weight(*self.shape)),
            lambda s: s * 0.75 + self.outer(),
            lambda s: (s + self.random.choice(states)) * 0.5,
            lambda s: lr.tanh(s @ (self.weight(self.shape[-1], self.shape[-1]) * 0.2)),
            *[self.correct] * 3,
            self.turned,
            self.rolled,
        ]
        updates = []
        for state in states:
            for _ in range(self.random.randint(0, 3)):
                state = self.random.choice(moves)(state)
            fresh = self.outer() if self.random.random() < 0.7 else self.along(some_axis)
            updates.append(
                state * 0.5 + fresh if self.random.random() < 0.7 else -state * 0.5 - fresh
            )
        outputs = [self.contract(self.random.choice([*updates, *updates, *states]))[0]]
        return outputs + [self.random.choice(updates + states)] * (
            self.random.random() < 0.15
        ), updates


def random_model(seed, device):
    rng = np.random.default_rng(seed)
    shape = SHAPES[seed % len(SHAPES)]
    # Several groups, or several chunks where each has few rows.
    count, longest = [(1, 90), (3, 50), (12, 6)][rng.integers(3)] if device == "cpu" else (3, 4)
    lengths = [rng.integers(0, longest + 1, count).tolist()]
    inputs = [draw_rows(rng, lengths, (size,), "float32") for size in shape]
    starts = [
        draw_entries(rng, lengths, 0, shape, "float32")
        if rng.integers(2)
        else Weight(draw(rng, shape, "float32"))
        for _ in range(rng.choice([1, 1, 2]))
    ]

    def function(*variables):
        layer = lr.nn.RNN(Cell(seed, shape), reverse=bool(rng.integers(2)))
        outputs, finals = layer(variables[: len(shape)], list(variables[len(shape) :]))
        return outputs + finals * int(rng.integers(2))

    return Model(device, function, *inputs, *starts)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_values_and_gradients_match_the_plain_path(seed, device):
    loss = Loss(random_model(seed, device))
    fetch = loss.model.outputs + loss.gradients
    with using(PLAIN):
        wants = loss.run(fetch)
    for i, path in enumerate(TUNED if device == "cpu" else TUNED[:1]):
        with using(path | {"num_threads": 1 + (seed + i) % 3}):
            results = loss.run(fetch)
        for variable, got, want in zip(fetch, results, wants, strict=True):
            size = np.abs(values_of(want)).max(initial=1)
            assert_same(got, want, 1e-4, f"{variable.name}, {path}", size)
    assert "plain kernel" not in loss.model.executor.explain(loss.model.program, fetch)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_a_sequence_has_the_same_bits_alone_and_on_any_threads(seed, device):
    if device != "cpu":
        pytest.skip("only the CPU promises that")
    model = random_model(seed, device)
    for path in TUNED:
        with using(path | {"num_threads": 3}):
            together = sequences(model.run()[0])
        for i, want in list(enumerate(together))[:3]:
            feed = {
                name: grouped(sequences(x)[i], [[len(want)]])
                if isinstance(x, lr.LoDTensor)
                else x[i : i + 1]
                for name, x in model.feed.items()
            }
            with using(path | {"num_threads": 1}):
                alone = model.executor.run(model.program, feed, model.outputs)[0]
            assert_same(alone.values, want)


def delta_rule(k, v):
    def cell(step, s):
        k, v = step
        s = s + (v - s @ k)[:, None] * k * 0.5
        return s @ k, s

    return lr.nn.RNN(cell)((k, v), np.zeros((64, 64)))[0]


def gated_matrix(k, v):
    """It has no outer product."""

    def cell(step, s):
        k, v = step
        s = lr.tanh(s * lr.sigmoid(k)[:, None] + v)
        return s @ k, s

    return lr.nn.RNN(cell)((k, v), np.zeros((64, 64)))[0]


@pytest.mark.parametrize("layer", [delta_rule, gated_matrix])
def test_training_keeps_no_state_for_each_step(layer, rng, allow):
    """Those of these 20,000 steps would take 328 MB."""
    k, v = (draw_rows(rng, [[20_000]], (64,), "float32") for _ in "kv")
    model = Model("cpu", lambda k, v: layer(k / 8, v), k, v)
    with model.program:
        gradients = lr.gradients(model.outputs[0] * model.outputs[0], model.variables)
    lr.empty_cache()
    allow(100)
    results = model.executor.run(model.program, model.feed, gradients)
    assert all(np.isfinite(x.values).all() and x.values[0].any() for x in results)


def test_two_gradients_of_one_loop_each_replay_it(device, rng):
    k, v = (draw_rows(rng, [[5, 0, 9]], (64,), "float32") for _ in "kv")
    model = Model(device, lambda k, v: delta_rule(k / 8, v), k, v)
    with model.program:
        [y] = model.outputs
        fetch = [*lr.gradients(y * y, model.variables), *lr.gradients(lr.tanh(y), model.variables)]
    assert model.executor.explain(model.program, fetch).count("The forward loop again") == 2
    with using(PLAIN):
        wants = model.executor.run(model.program, model.feed, fetch)
    for got, want in zip(model.executor.run(model.program, model.feed, fetch), wants, strict=True):
        assert_same(got, want, 1e-4)


def synapses(x, centres, weights, level=-1):
    """As in a liquid time-constant cell, each pair of an input and a unit has its own weights."""

    def cell(x, v):
        for source in (x, v, None):
            gates = lr.sigmoid(((v if source is None else source)[:, None] - centres) * weights)
            v = lr.tanh(1 + v * lr.mean(gates * weights, 0))
        return v, v

    return lr.nn.RNN(cell, state_size=16)(x, level=level)[0]


def within_a_loop(x, *weights, layer=synapses):
    def cell(words, total):
        return (total + lr.sequence_pool(layer(words, *weights), "sum"),) * 2

    return lr.nn.RNN(cell, state_size=16)(x, level=0)[0]


def within_a_branch(x, *weights):
    test = lr.sum(lr.sequence_pool(x, "sum"), 0) > -1
    return lr.cond(test, lambda: synapses(x, *weights), lambda: x)


PLACES = {
    "alone": synapses,
    "in_a_loop": within_a_loop,
    "in_a_branch_of_a_step": lambda *operands: within_a_loop(*operands, layer=within_a_branch),
}


@pytest.mark.parametrize("place", PLACES)
def test_weights_for_each_pair_of_units(device, rng, place):
    x = draw_rows(rng, [[2, 1], [3, 0, 2]], (16,), "float32")
    weights = (Weight(draw(rng, (16, 16), "float32")) for _ in range(2))
    loss = Loss(Model(device, PLACES[place], x, *weights))
    with using(PLAIN):
        wants = loss.run(loss.gradients)
    for got, want in zip(loss.run(loss.gradients), wants, strict=True):
        assert_same(got, want, 1e-4)


def test_such_weights_need_no_replay_and_one_sum_each(rng):
    weights = (Weight(draw(rng, (16, 16), "float32")) for _ in range(2))
    model = Model("cpu", synapses, draw_rows(rng, [[3]], (16,), "float32"), *weights)
    with model.program:
        gradients = lr.gradients(model.outputs[0], model.variables[1:])
    plan = model.executor.explain(model.program, gradients)
    assert "The forward loop again" not in plan
    assert sum(int(count or 1) for count in re.findall(r"sum_rows(?: x(\d+))?", plan)) == 2


@pytest.mark.parametrize("transposes", [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 17, 1), (5, 1, 33), (19, 3, 1), (18, 70, 35)])
def test_a_product_of_matrices_and_its_gradients(sizes, transposes, device, rng):
    m, k, n = sizes
    shapes = [(2, k, m) if transposes[0] else (2, m, k), (2, n, k) if transposes[1] else (2, k, n)]
    operands = [draw(rng, (3, *shape), "float32") for shape in shapes]

    def product(a, b):
        a, b = (lr.transpose(x, [0, 2, 1]) if t else x for x, t in zip((a, b), transposes))  # noqa: B905
        return a @ b

    loss = Loss(Model(device, product, *operands))
    fetch = loss.model.outputs + loss.gradients
    with using(PLAIN):
        wants = loss.run(fetch)
    for path in TUNED:
        with using(path):
            for got, want in zip(loss.run(fetch), wants, strict=True):
                assert_same(got, want, 1e-5, str(path), floor=10)
