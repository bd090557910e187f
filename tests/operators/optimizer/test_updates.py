"""The optimizers' kernels: each rule, on dense and sparse gradients, alone and accumulated."""

import numpy as np
import pytest

import lodrt as lr

RATE, DECAY, EPSILON = 0.1, 0.3, 1e-2
ROWS, WIDTH = 6, 19  # The width leaves a tail after a whole tile.


# Each takes and returns the parameter and two pieces of state.
def sgd(w, a, b, g, step):
    return w - RATE * g, a, b


def momentum(w, v, b, g, step):
    return w - RATE * (0.9 * v + g), 0.9 * v + g, b


def nesterov(w, v, b, g, step):
    return w - RATE * (0.9 * (0.9 * v + g) + g), 0.9 * v + g, b


def adagrad(w, total, b, g, step):
    return w - RATE * g / (np.sqrt(total + g * g) + EPSILON), total + g * g, b


def adam(w, m, v, g, step):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return w - RATE * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + EPSILON), m, v


def adamw(w, m, v, g, step):
    return adam(w * (1 - RATE * DECAY), m, v, g, step)


RULES = {
    sgd: lambda **more: lr.optim.SGD(RATE, **more),
    momentum: lambda **more: lr.optim.SGD(RATE, momentum=0.9, **more),
    nesterov: lambda **more: lr.optim.SGD(RATE, momentum=0.9, nesterov=True, **more),
    adagrad: lambda **more: lr.optim.Adagrad(RATE, epsilon=EPSILON, **more),
    adam: lambda **more: lr.optim.Adam(RATE, epsilon=EPSILON, **more),
    adamw: lambda **more: lr.optim.AdamW(RATE, epsilon=EPSILON, weight_decay=DECAY, **more),
}

CLIPS = {
    "value": (lr.optim.ClipByValue(0.5, min_value=0.1), lambda g: g.clip(0.1, 0.5)),
    "norm": (lr.optim.ClipByNorm(2), lambda g: g * 2 / max(np.linalg.norm(g), 2)),
}


class Table:
    """A table whose gradient, for each fed id, is the fed row. It is sparse unless `dense`."""

    def __init__(self, optimizer, start, device, dense=False):
        with lr.Program() as self.program:
            table = lr.parameter("table", start)
            ids = lr.data("ids", dtype="int64", lod_level=1)
            x = lr.data("x", start.shape[1:], start.dtype, lod_level=1)
            self.update = optimizer.minimize(lr.embedding(table * 1 if dense else table, ids) * x)
        self.exe = lr.Executor(device)

    def run(self, ids, x):
        self.exe.run(self.program, {"ids": [ids], "x": [x]}, [self.update])
        return self.exe.state_dict()["table"]


def follow(rule, optimizer, rng, device, dense, runs=1, dtype="float64", adjust=lambda g, w: g):
    """Compares four updates, of `runs` runs each, with the rule on their mean gradient."""
    state = np.zeros((3, ROWS, WIDTH))
    state[0] = rng.standard_normal((ROWS, WIDTH)).astype(dtype)
    table = Table(optimizer, state[0].astype(dtype), device, dense)
    for step in range(1, 5):
        gradient, used = np.zeros((ROWS, WIDTH)), np.full(ROWS, dense)
        for run in range(runs):
            ids = rng.integers(ROWS - 1, size=(step + run) % 4)
            x = rng.standard_normal((len(ids), WIDTH))
            got = table.run(ids, x)
            np.add.at(gradient, ids, x / runs)
            used[ids] = True
            if run == runs - 1:
                state[:, used] = rule(*state[:, used], adjust(gradient, state[0])[used], step)
            np.testing.assert_allclose(got, state[0], atol=1e-5 if dtype == "float32" else 1e-12)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
@pytest.mark.parametrize(("runs", "dtype"), [(1, "float32"), (1, "float64"), (3, "float32")])
def test_a_rule_follows_its_formula(rule, dense, runs, dtype, rng, device):
    follow(rule, RULES[rule](accumulate=runs), rng, device, dense, runs, dtype)


@pytest.mark.parametrize("rule", [momentum, adagrad, adamw])
@pytest.mark.parametrize("clip", CLIPS)
@pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
@pytest.mark.parametrize("runs", [1, 2])
def test_the_mean_of_the_merged_rows_is_clipped_once(rule, clip, dense, runs, rng, device):
    optimizer = RULES[rule](clip=CLIPS[clip][0], accumulate=runs)
    follow(rule, optimizer, rng, device, dense, runs, adjust=lambda g, w: CLIPS[clip][1](g))


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("rule", [momentum, adam])
def test_weight_decay_joins_the_gradient_once_for_each_update(rule, rng, device):
    optimizer = RULES[rule](weight_decay=DECAY, accumulate=2)
    follow(rule, optimizer, rng, device, dense=True, runs=2, adjust=lambda g, w: g + DECAY * w)


def test_weight_decay_reaches_the_rows_that_were_not_used(device):
    table = Table(lr.optim.SGD(1, weight_decay=0.5, accumulate=2), np.full(3, 8.0), device)
    assert [table.run([i], [2]).tolist() for i in (0, 1)] == [[8, 8, 8], [3, 3, 4]]


@pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
def test_a_clamped_infinity_leaves_nothing_behind(dense, device):
    sgd = lr.optim.SGD(1, clip=lr.optim.ClipByValue(2), accumulate=2)
    table = Table(sgd, np.zeros(1), device, dense)
    assert [table.run([0], [x])[0] for x in (np.inf, 1, 1, 1)] == [0, -2, -2, -3]


@pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
def test_a_failed_run_or_an_empty_batch_does_not_count_in_an_accumulation(dense, device):
    sgd = lr.optim.SGD(1, clip=lr.optim.ClipByGlobalNorm(100), accumulate=3)
    table = Table(sgd, np.zeros(2), device, dense)
    table.run([0], [3])
    with pytest.raises(lr.Error, match="norm"):
        table.run([1], [np.nan])
    table.exe.run(table.program, {"ids": [], "x": []}, [table.update])
    assert [table.run([1], [3]).tolist() for _ in range(2)] == [[0, 0], [-1, -2]]


@pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
def test_a_checkpoint_in_the_middle_of_an_accumulation_resumes(dense, device, rng, tmp_path):
    start = rng.standard_normal(4)
    first, second = (
        Table(lr.optim.Adam(lambda step: 1 / (1 + step), accumulate=3), start, device, dense)
        for _ in range(2)
    )
    for ids in ([0], [1], [2], [3, 0]):
        first.run(ids, rng.standard_normal(len(ids)))
    lr.save_checkpoint(tmp_path / "file", first.exe)
    lr.load_checkpoint(tmp_path / "file", second.exe)
    for table in (first, second, first, second):
        table.run([1], [0.5])
    np.testing.assert_equal(second.exe.state_dict(), first.exe.state_dict())
    assert second.exe.state_dict()["adam_0.step"] == 2


def test_each_run_of_an_accumulation_has_its_own_dropout_mask(device):
    with lr.Program() as program:
        kept = lr.dropout(lr.data("x", 64) * lr.parameter("w", 1.0), 0.5)
        update = lr.optim.SGD(0, accumulate=4).minimize(kept)
    exe = lr.Executor(device)
    masks = [exe.run(program, {"x": np.ones((1, 64))}, [kept, update])[0] for _ in range(4)]
    assert len({mask.tobytes() for mask in masks}) == 4


def test_an_accumulating_optimizer_refuses_a_loss_on_other_parameters():
    sgd = lr.optim.SGD(1, accumulate=2)
    with lr.Program():
        a, b = lr.parameter("a", 0.0), lr.parameter("b", 0.0)
        sgd.minimize(a)
        sgd.minimize(a * 2)
        with pytest.raises(lr.Error, match='differ in "b"'):
            sgd.minimize(a + b)
