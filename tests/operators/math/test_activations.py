"""The activations beyond tanh, sigmoid and relu, and the losses of single elements."""

import math

import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    LODS,
    Weight,
    check,
    check_gradients,
    draw,
    draw_rows,
    like,
    run,
)

import lodrt as lr


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def normal_cdf(x):
    return np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2


# The function, its formula, its values at -inf and inf, and its slopes at -inf, 0 and inf.
ACTIVATIONS = {
    "leaky_relu": (
        lambda x: lr.leaky_relu(x, negative_slope=0.25),
        lambda x: np.where(x > 0, x, x / 4),
        [-np.inf, np.inf],
        [0.25, 0.25, 1],
    ),
    "elu": (
        lambda x: lr.elu(x, alpha=2),
        lambda x: np.where(x > 0, x, 2 * np.expm1(np.minimum(x, 0))),
        [-2, np.inf],
        [0, 2, 1],
    ),
    "gelu": (lr.gelu, lambda x: x * normal_cdf(x), [0, np.inf], [0, 0.5, 1]),
    "silu": (lr.silu, lambda x: x * sigmoid(x), [0, np.inf], [0, 0.5, 1]),
    "softplus": (lr.softplus, lambda x: np.logaddexp(0, x), [0, np.inf], [0, 0.5, 1]),
    "log_sigmoid": (lr.log_sigmoid, lambda x: -np.logaddexp(0, -x), [-np.inf, 0], [1, 0.5, 0]),
    "softsign": (lr.softsign, lambda x: x / (1 + abs(x)), [-1, 1], [0, 1, 0]),
    "relu6": (lr.relu6, lambda x: np.clip(x, 0, 6), [0, 6], [0, 0, 0]),
    "hard_sigmoid": (lr.hard_sigmoid, lambda x: np.clip(x / 5 + 0.5, 0, 1), [0, 1], [0, 0.2, 0]),
    "hard_swish": (
        lr.hard_swish,
        lambda x: x * (np.clip(x + 3, 0, 6) / 6),
        [0, np.inf],
        [0, 0.5, 1],
    ),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_match_their_formulas(name, dtype, device):
    function, formula, limits, _ = ACTIVATIONS[name]
    sizes = np.array([*np.linspace(0, 12, 97), 1e-30, 100, 1e4, 1e30, 3e38])
    finite = np.concatenate([sizes, -sizes]).astype(dtype)
    x = np.array([*finite, -np.inf, np.inf, np.nan], dtype)
    want = np.array([*formula(finite.astype(float)), *limits, np.nan], dtype)
    check(device, function, [x], want)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("name", ["elu", "gelu", "silu", "softplus", "log_sigmoid"])
def test_small_results_keep_their_precision(name, device):
    function, formula, *_ = ACTIVATIONS[name]
    sizes = np.geomspace(1e-20, 5 if name == "gelu" else 80, 4000, dtype="float32")
    x = np.concatenate([sizes, -sizes])
    np.testing.assert_allclose(run(device, function, x), formula(x.astype(float)), rtol=3e-6)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_slopes_at_zero_and_far_out(name, device):
    function, _, _, (low, middle, high) = ACTIVATIONS[name]
    x = np.float32([-np.inf, -3e38, 0, 3e38, np.inf])
    want = np.float32([low, low, middle, high, high])
    check(device, lambda x: lr.gradients(function(x), [x]), [x], want)


@pytest.mark.parametrize("lod", ["nested", "all_empty", "no_samples"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_gradients(name, lod, device, rng):
    x = draw_rows(rng, LODS[lod], (3,))
    check_gradients(device, ACTIVATIONS[name][0], like(x, 3 * x.values))


@pytest.mark.parametrize("name", ["leaky_relu", "elu", "gelu", "silu", "softplus"])
def test_gradients_of_gradients(name, device, rng):
    def slope(x):
        return lr.gradients(ACTIVATIONS[name][0](x) * x, [x])

    check_gradients(device, slope, draw(rng, (3, 2)))


def test_a_slope_can_be_learnt(device, rng):
    def activate(x, w):
        return [lr.leaky_relu(x, negative_slope=w), lr.elu(x, alpha=w)]

    check_gradients(device, activate, draw(rng, (4, 3)), Weight(draw(rng, (3,))))


@pytest.mark.parametrize("lod", ["nested", "all_empty", "no_samples"])
def test_losses_match_their_formulas(lod, device, rng):
    def losses(scores, targets, labels):
        return [
            lr.mse_loss(scores, targets),
            lr.binary_cross_entropy_with_logits(scores, targets),
            lr.cross_entropy(scores, labels, label_smoothing=0.3),
        ]

    scores = draw_rows(rng, LODS[lod], (3,))
    s = scores.values
    t, labels = rng.uniform(size=s.shape), rng.integers(0, 3, len(s))
    logs = s - np.log(np.exp(s).sum(-1, keepdims=True))
    wants = [
        (s - t) ** 2,
        -t * np.log(sigmoid(s)) - (1 - t) * np.log(1 - sigmoid(s)),
        -((0.7 * np.eye(3)[labels] + 0.1) * logs).sum(-1),
    ]
    operands = [scores, like(scores, t), like(scores, labels)]
    check(device, losses, operands, [like(scores, want) for want in wants])
    check_gradients(device, losses, *operands)


@pytest.mark.usefixtures("both_paths")
def test_a_confident_score_has_an_accurate_loss_and_slope(device):
    def loss_and_slope(scores, labels):
        loss = lr.binary_cross_entropy_with_logits(scores, labels)
        return [loss, *lr.gradients(loss, [scores])]

    scores, labels = np.float32([[30], [-30], [1e30], [0]]), np.array([1, 0, 0, 1])
    loss, slope = run(device, loss_and_slope, scores, labels)
    tiny = math.exp(-30)
    np.testing.assert_allclose(loss, [[tiny], [tiny], [1e30], [math.log(2)]], rtol=1e-6)
    np.testing.assert_allclose(slope, [[-tiny], [tiny], [1], [-0.5]], rtol=1e-6)


MISTAKES = {
    "integers": (lambda x: lr.relu6(lr.argmax(x)), TypeError, "relu6: x .* is int64"),
    "one_target": (lambda x: lr.mse_loss(x, x[0]), ValueError, "one target for each element"),
    "smoothing": (
        lambda x: lr.cross_entropy(x, lr.argmax(x), label_smoothing=2),
        ValueError,
        "label_smoothing must be at least 0 and below 1",
    ),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case):
    function, kind, text = MISTAKES[case]
    with lr.Program(), pytest.raises(kind, match=text):
        function(lr.data("x", [3]))
