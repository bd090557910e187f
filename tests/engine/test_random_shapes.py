"""Random operators on rows of any rank, where the passes must often see that they do not apply.

The cells of test_random_cells.py hold vectors. Here rows may be scalars, matrices or empty,
operands may have no rows, and results may be repeated or constant.
"""

import contextlib
import random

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
    using,
    values_of,
)

import lodrt as lr

SHAPES = [(), (1,), (3,), (3,), (3,), (9,), (9,), (0,), (1, 3), (3, 1), (3, 3), (2, 3, 3)]


class Grower:
    def __init__(self, seed, variables):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.variables = list(variables)
        self.weights = 0

    def weight(self, *shape):
        self.weights += 1
        return lr.parameter(f"weight{self.weights}", draw(self.rng, shape, "float32") * 0.4)

    def pick(self):
        if self.random.random() < 0.1:
            return self.weight(*self.random.choice(SHAPES))
        return self.random.choice(self.variables[-self.random.choice([2, 5, 99]) :])

    def axis(self, x):
        return self.random.randrange(len(x.shape)) if x.shape else 0

    def split(self, x):
        size = x.shape[axis := self.axis(x)]
        cuts = sorted(self.random.randint(0, size) for _ in range(self.random.randint(0, 3)))
        return lr.split(x, np.diff([0, *cuts, size]).tolist(), axis)

    def product(self, x):
        size = self.random.choice([0, 1, 3, 3, 3, 9])
        if len(x.shape) == 1 and self.random.random() < 0.3:
            return self.weight(size, x.shape[0]) @ x
        return x @ self.weight(x.shape[-1], size)

    def grow(self, count):
        on_any = [
            lambda x: x,
            lambda x: x + self.pick(),
            lambda x: self.pick() + x + x,
            lambda x: x - self.pick(),
            lambda x: lr.tanh(x) * self.pick(),
            lambda x: lr.reshape(x, self.random.choice([[-1], [3, -1], [-1, 3], [1, -1]])),
            lambda x: lr.cast(lr.sin(lr.cast(x, "float64")), "float32"),
            lambda x: lr.dropout(x, 0.2),
        ]
        on_axes = [
            self.split,
            self.product,
            lambda x: self.split(self.product(x)),
            lambda x: self.product(x) + self.pick(),
            lambda x: self.product(x) + self.product(self.random.choice([x, self.pick()[None]])),
            lambda x: [self.product(x) + self.pick(), self.product(x) + self.pick()],
            lambda x: lr.concat([x, self.pick(), x][: self.random.randint(1, 3)], self.axis(x)),
            lambda x: self.product(lr.concat([x, self.pick()], self.axis(x))),
            lambda x: lr.mean(x, self.axis(x), self.random.random() < 0.5),
            lambda x: lr.softmax(x, self.axis(x)),
            lambda x: lr.layer_norm(x, epsilon=1),
        ]
        for _ in range(count):
            x = self.pick()
            # Operands that do not fit are refused, and leave the program as it was.
            with contextlib.suppress(lr.Error):
                made = self.random.choice(on_any + on_axes * bool(x.shape))(x)
                self.variables += made if isinstance(made, list) else [made]

    def some(self):
        return [self.pick() for _ in range(self.random.randint(1, 3))]

    def update(self, memory):
        value = self.random.choice([x for x in self.variables if x.shape == memory.shape][-3:])
        return value if value is memory else lr.tanh(value)


def random_model(seed, device):
    rng = np.random.default_rng(seed)
    lengths = [rng.integers(0, 6, rng.choice([1, 3, 7, 130])).tolist()]
    shapes = [SHAPES[i] for i in rng.integers(len(SHAPES), size=5)]
    operands = [draw_rows(rng, lengths, shape, "float32") for shape in shapes[:2]]
    operands += [draw_entries(rng, lengths, 0, shape, "float32") for shape in shapes[2:4]]
    operands += [Weight(draw(rng, shapes[4], "float32"))]

    def function(x, y, static, *starts):
        grower = Grower(seed, [])

        def cell(inputs, memories):
            grower.variables = [static, *inputs, *memories]
            grower.grow(rng.integers(3, 25))
            return grower.some(), [*map(grower.update, memories)]

        outputs, finals = lr.nn.RNN(cell, reverse=seed % 2 == 0)((x, y), starts)
        grower.variables = [x, y, *outputs]
        grower.grow(rng.integers(12))
        return [*outputs, *finals, *grower.some()]

    return Model(device, function, *operands)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_tuned_path_matches_the_plain_one(seed, device):
    loss = Loss(random_model(seed, device))
    fetch = loss.model.outputs + loss.gradients
    with using(PLAIN):
        wants = loss.run(fetch)
    for path in TUNED:
        with using(path):
            results = loss.run(fetch)
        for variable, got, want in zip(fetch, results, wants, strict=True):
            size = np.abs(values_of(want)).max(initial=10)
            assert np.isfinite(size)
            assert_same(got, want, 5e-5, f"{variable.name}, {path}", size)
