"""The recipe, on one product with an identity matrix, whose result is its input's cast."""

import numpy as np
import pytest
from tests.support import fp8_reference as reference

import lodrt as lr


class Probe:
    def __init__(self, device, accumulate=1, **options):
        recipe = lr.fp8.DelayedScaling(**{"amax_history_len": 3} | options)
        with lr.Program() as self.program, lr.fp8.autocast(recipe):
            frozen = lr.ParamAttr(trainable=False)
            self.y = lr.data("x", [1], lod_level=1) @ lr.parameter("w", [[1]], frozen)
            loss = lr.sum(self.y + lr.parameter("bias", 0))
            self.update = lr.optim.SGD(0, accumulate=accumulate).minimize(loss)
        self.executor = lr.Executor(device)

    def step(self, *values, update=True):
        feed = {"x": [np.float32(values).reshape(-1, 1)]}
        fetch = [self.y, self.update] if update else [self.y]
        return self.executor.run(self.program, feed, fetch)[0].values.ravel()

    @property
    def state(self):
        state = self.executor.state_dict()
        return state["w.fp8.input.history"].tolist(), state["w.fp8.input.scale"].item()


# The tensor is (a, -0.3). Then: a, its bytes, their values, the history and the next scales.
WORKED_EXAMPLE = [
    (2, "40aa", [2, -0.3125], [0, 0, 2], {"max": 224, "most_recent": 224}),
    (7, "7ee8", [2, -0.285714], [0, 2, 7], {"max": 64, "most_recent": 64}),
    (1, "68da", [1, -0.3125], [0, 7, 1], {"max": 64, "most_recent": 448}),
    (0.5, "60da", [0.5, -0.3125], [0, 1, 0.5], {"max": 64, "most_recent": 896}),
    (0.5, "60da", [0.5, -0.3125], [0, 0.5, 0.5], {"max": 448, "most_recent": 896}),
]


@pytest.mark.parametrize("algorithm", ["max", "most_recent"])
def test_the_worked_example(device, both_paths, algorithm):
    probe, scale = Probe(device, amax_compute_algo=algorithm), 1
    for a, codes, values, history, scales in WORKED_EXAMPLE:
        got = probe.step(a, -0.3)
        if algorithm == "max":
            np.testing.assert_allclose(got, values, rtol=2e-6)
            assert reference.encode(got, "e4m3", scale).tobytes().hex() == codes
        scale = scales[algorithm]
        assert probe.state == (history, scale)


def test_a_margin_halves_the_scale_and_one_entry_is_a_history(device):
    probe = Probe(device, margin=3, amax_history_len=1)
    for amax, scale in [(7, 8), (-2, 28)]:
        probe.step(amax)
        assert probe.state == ([0], scale)


def test_a_history_longer_than_a_block_of_threads(device):
    probe = Probe(device, amax_history_len=20_000)
    for amax in (1, 4, 2):
        probe.step(amax)
    assert probe.state == ([0] * 19_997 + [1, 4, 2], 112)


def test_a_step_with_no_magnitude_changes_nothing(device):
    probe = Probe(device)
    probe.step(2)
    for values in ([], [0, -0.0], [np.nan]):
        probe.step(*values)
        assert probe.state == ([0, 0, 2], 224)


def test_nan_is_not_measured_but_is_kept(device):
    probe = Probe(device)
    np.testing.assert_array_equal(probe.step(np.nan, -7, np.nan), [np.nan, -7, np.nan])
    assert probe.state == ([0, 0, 7], 64)


def test_an_infinity_freezes_the_scale_until_it_leaves_the_history(device):
    probe = Probe(device)
    probe.step(2)
    assert probe.step(-np.inf) == pytest.approx([-2])
    assert probe.state == ([0, 2, np.inf], 224)
    for scale in (224, 224, 448):
        probe.step(1)
        assert probe.state[1] == scale


def test_a_scale_and_its_inverse_stay_finite(device):
    small, large = Probe(device), Probe(device, margin=16)
    small.step(2e-38)
    large.step(3e38)
    assert (small.state[1], large.state[1]) == (np.finfo("f4").max, np.finfo("f4").tiny)


def test_only_an_update_moves_the_scales(device):
    probe = Probe(device)
    probe.step(2)
    probe.step(100, update=False)
    assert probe.state == ([0, 0, 2], 224)


def test_accumulated_runs_are_one_step(device):
    probe = Probe(device, accumulate=3)
    for amax, state in [(2, ([2, 0, 0], 1)), (7, ([7, 0, 0], 1)), (1, ([0, 0, 7], 64))]:
        probe.step(amax)
        assert probe.state == state


def test_two_optimizers_of_one_loss_take_one_step(device):
    with lr.Program() as program, lr.fp8.autocast(lr.fp8.DelayedScaling(amax_history_len=3)):
        y = lr.data("x", [1]) @ lr.parameter("a", [[2]]) @ lr.parameter("b", [[4]])
        updates = [lr.optim.SGD(0).minimize(y, parameters=name) for name in "ba"]
    executor = lr.Executor(device)
    executor.run(program, {"x": [[3]]}, updates)
    state = executor.state_dict()
    want = {"a.fp8.input": 3, "b.fp8.input": 6, "b.fp8.gradient": 1, "a.fp8.gradient": 4}
    for name, amax in want.items():
        assert state[f"{name}.history"].tolist() == [0, 0, amax]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"margin": -1}, "margin must be at least 0"),
        ({"margin": 17}, "margin must be at most 16"),
        ({"margin": 0.5}, "margin must be an integer"),
        ({"format": "e5m2"}, 'format must be "hybrid" or "e4m3"'),
        ({"amax_history_len": 0}, "amax_history_len must be at least 1"),
        ({"amax_history_len": 10**12}, "amax_history_len must be at most"),
        ({"amax_compute_algo": max}, "amax_compute_algo must be a string"),
    ],
)
def test_a_bad_recipe_is_refused(options, message):
    with pytest.raises(lr.Error, match=message):
        lr.fp8.DelayedScaling(**options)


def test_one_weight_has_one_recipe():
    with lr.Program():
        layer, x = lr.nn.Linear(2, name="out"), lr.data("x", [2])
        for _ in range(2):
            with lr.fp8.autocast(lr.fp8.DelayedScaling(margin=1)):
                layer(x)
        with lr.fp8.autocast(), pytest.raises(ValueError, match=r'"out.weight".*Use one recipe'):
            layer(x)


def test_a_parameter_cannot_be_a_scale():
    with lr.Program(), lr.fp8.autocast(), pytest.raises(ValueError, match="Rename that parameter"):
        (lr.data("x", [1]) * lr.parameter("w.fp8.input.scale", 2)) @ lr.parameter("w", [[1]])
