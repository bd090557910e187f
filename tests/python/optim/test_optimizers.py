import numpy as np
import pytest

import lodrt as lr


def one_step(optimizer, gradients, attrs=None, start=0.0):
    """The parameters after a step on a loss that has exactly these gradients."""
    with lr.Program() as program:
        loss = 0
        for name, gradient in gradients.items():
            w = lr.parameter(name, np.full(len(gradient), start), (attrs or {}).get(name))
            loss += lr.sum(w * gradient)
        update = optimizer.minimize(loss)
    exe = lr.Executor()
    assert exe.run(program, fetch=[update]) == [None]
    return [value for name in gradients for value in exe.state_dict()[name]]


@pytest.mark.parametrize(
    ("max_norm", "attrs", "want"),
    [
        (6.5, {}, [1.5, 2, 6]),
        (14, {}, [3, 4, 12]),
        (6.5, {"b": lr.ParamAttr(need_clip=False)}, [3, 4, 12]),
        (2.5, {"b": lr.ParamAttr(need_clip=False)}, [1.5, 2, 12]),
        (1, dict.fromkeys("ab", lr.ParamAttr(need_clip=False)), [3, 4, 12]),
        (2.5, {"b": lr.ParamAttr(trainable=False)}, [1.5, 2, 0]),
        (6.5, {"b": lr.ParamAttr(learning_rate=0.5)}, [1.5, 2, 3]),
        (6.5, {"b": lr.ParamAttr(regularizer=lr.optim.L2Decay(10))}, [1.5, 2, 6 - 20]),
        (6.5, {"b": lr.ParamAttr(regularizer=lr.optim.L1Decay(10))}, [1.5, 2, 6 - 10]),
    ],
)
def test_gradients_are_clipped_and_then_regularized(max_norm, attrs, want):
    sgd = lr.optim.SGD(1, clip=lr.optim.ClipByGlobalNorm(max_norm))
    after = one_step(sgd, {"a": [3, 4], "b": [12]}, attrs, start=-2.0)
    np.testing.assert_allclose(-2 - np.array(after), want)


UNCLIPPED_B = {"b": lr.ParamAttr(need_clip=False)}


@pytest.mark.parametrize(
    ("clip", "attrs", "want"),
    [
        (lr.optim.ClipByNorm(6.5), {}, [3, 4, 6.5]),
        (lr.optim.ClipByNorm(2.5), {}, [1.5, 2, 2.5]),
        (lr.optim.ClipByNorm(2.5), UNCLIPPED_B, [1.5, 2, 12]),
        (lr.optim.ClipByValue(3.5), {}, [3, 3.5, 3.5]),
        (lr.optim.ClipByValue(5, min_value=3.5), {}, [3.5, 4, 5]),
        (lr.optim.ClipByValue(3.5), UNCLIPPED_B, [3, 3.5, 12]),
    ],
)
def test_each_gradient_is_clipped_alone(clip, attrs, want):
    after = one_step(lr.optim.SGD(1, clip=clip), {"a": [3, 4], "b": [12]}, attrs)
    np.testing.assert_allclose(np.negative(after), want)


@pytest.mark.parametrize("clip", [lr.optim.ClipByNorm(1), lr.optim.ClipByGlobalNorm(1)])
def test_a_norm_of_zero_passes_and_one_that_is_not_finite_is_refused(clip):
    assert one_step(lr.optim.SGD(1, clip=clip), {"a": [0, 0]}) == [0, 0]
    for value, word in [(np.inf, "infinite"), (np.nan, "NaN")]:
        with pytest.raises(lr.Error, match=f"norm of the gradients is {word}"):
            one_step(lr.optim.SGD(1, clip=clip), {"a": [1, value]})


def test_clipping_by_value_clamps_infinity_and_passes_nan():
    sgd = lr.optim.SGD(1, clip=lr.optim.ClipByValue(2))
    np.testing.assert_equal(one_step(sgd, {"a": [np.inf, -np.inf, np.nan]}), [-2, 2, np.nan])


@pytest.mark.parametrize("kind", [lr.optim.SGD, lr.optim.AdamW])
@pytest.mark.parametrize("exempt", [lr.optim.L1Decay(0), lr.optim.L2Decay(0)])
def test_a_regularizer_of_zero_exempts_from_weight_decay(kind, exempt):
    attrs = {"b": lr.ParamAttr(regularizer=exempt)}
    assert one_step(kind(1, weight_decay=0.25), {"a": [0], "b": [0]}, attrs, start=4.0) == [3, 4]


def test_weight_decay_comes_after_clipping_and_gives_way_to_a_regularizer():
    sgd = lr.optim.SGD(1, weight_decay=10, clip=lr.optim.ClipByValue(1))
    attrs = {"b": lr.ParamAttr(regularizer=lr.optim.L1Decay(3))}
    assert one_step(sgd, {"a": [5], "b": [5]}, attrs, start=2.0) == [2 - 1 - 20, 2 - 1 - 3]


def test_an_exemption_survives_a_copy_of_the_program():
    with lr.Program() as program:
        w = lr.parameter("w", 4.0, lr.ParamAttr(regularizer=lr.optim.L2Decay(0)))
    with lr.Program.parse(program.serialize()) as copy:
        update = lr.optim.SGD(1, weight_decay=0.5).minimize(w)
    exe = lr.Executor()
    exe.run(copy, fetch=[update])
    assert exe.state_dict()["w"] == 3


@pytest.mark.parametrize(
    ("parameters", "changed"),
    [
        ("head", ["head.bias", "head.weight"]),
        (["head2.bias", "head.bias"], ["head.bias", "head2.bias"]),
    ],
)
@pytest.mark.parametrize("as_variables", [False, True])
def test_only_the_chosen_parameters_change_or_get_state(parameters, changed, as_variables):
    with lr.Program() as program:
        y = lr.nn.Linear(1, name="head2")(lr.nn.Linear(1, name="head")(lr.data("x")))
        chosen = [*map(program.var, changed)] if as_variables else parameters
        update = lr.optim.SGD(1, momentum=0.5).minimize(y, parameters=chosen)
    exe = lr.Executor()
    exe.run(program, {"x": [1]}, [y])
    before = exe.state_dict()
    exe.run(program, {"x": [1]}, [update])
    after = exe.state_dict()
    velocities = [f"{name}.sgd_0.velocity" for name in changed]
    assert [name for name in after if "sgd" in name] == velocities
    moved = {name for name in after if (before[name] != after[name]).any()}
    assert moved == {*changed, *velocities, "lodrt.random"}


def adam_step(state, gradient, step, rate, beta1=0.9, beta2=0.999, epsilon=1e-8):
    w, m, v = state
    m = beta1 * m + (1 - beta1) * gradient
    v = beta2 * v + (1 - beta2) * gradient**2
    return w - rate * m / (1 - beta1**step) / (np.sqrt(v / (1 - beta2**step)) + epsilon), m, v


def adam_state(exe, name):
    return [exe.state_dict()[name + key] for key in ("", ".adam_0.moment1", ".adam_0.moment2")]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
def test_adam_follows_its_formula(dtype, tolerance, device, rng):
    settings = {"beta1": 0.8, "beta2": 0.9, "epsilon": 1e-2}
    state = (rng.standard_normal(19).astype(dtype), 0, 0)
    with lr.Program() as program:
        loss = lr.sum(lr.parameter("w", state[0]) ** 2 * lr.data("x", [19], dtype))
        update = lr.optim.Adam(lambda step: 0.1 / (1 + step), **settings).minimize(loss)
    exe = lr.Executor(device)
    for step in range(1, 6):
        x = rng.standard_normal((1, 19))
        exe.run(program, {"x": x}, [update])
        state = adam_step(state, 2 * state[0] * x[0], step, 0.1 / step, **settings)
    np.testing.assert_allclose(adam_state(exe, "w"), state, atol=tolerance)
    assert exe.state_dict()["adam_0.step"] == exe.state_dict()["w.adam_0.step"] == 5


def table_program(optimizer, attr=None):
    with lr.Program() as program:
        table = lr.parameter("table", np.ones((3, 1)), attr)
        rows = lr.embedding(table, lr.data("ids", dtype="int64"))
        return program, optimizer.minimize(lr.sum(rows * lr.data("x", dtype="float64")))


def test_adam_changes_only_the_rows_that_were_looked_up(device):
    (program, update), exe = table_program(lr.optim.Adam(0.1)), lr.Executor(device)
    exe.run(program, {"ids": [0, 0], "x": [3, 4]}, [update])
    exe.run(program, {"ids": [2], "x": [5]}, [update])
    want = [adam_step((1, 0, 0), 7, 1, 0.1), (1, 0, 0), adam_step((1, 0, 0), 5, 2, 0.1)]
    np.testing.assert_allclose(np.hstack(adam_state(exe, "table")), want)


@pytest.mark.parametrize(("decay", "want"), [(0, [1, 1 - 3.5, 1]), (0.25, [0.75, -2.75, 0.75])])
def test_repeated_rows_are_added_before_the_norm(decay, want, device):
    sgd = lr.optim.SGD(1, clip=lr.optim.ClipByGlobalNorm(3.5))
    program, update = table_program(sgd, lr.ParamAttr(regularizer=lr.optim.L2Decay(decay)))
    exe = lr.Executor(device)
    exe.run(program, {"ids": [1, 1], "x": [3, 4]}, [update])
    np.testing.assert_allclose(exe.state_dict()["table"].ravel(), want)


def test_a_failed_run_or_an_empty_batch_changes_nothing(device):
    adam = lr.optim.Adam(lr.optim.LinearDecay(0.1, 9), clip=lr.optim.ClipByGlobalNorm(1))
    (program, update), exe = table_program(adam), lr.Executor(device)
    exe.run(program, {"ids": [0], "x": [1]}, [update])
    before = exe.state_dict()
    with pytest.raises(lr.Error, match="norm"):
        exe.run(program, {"ids": [0], "x": [np.inf]}, [update])
    exe.run(program, {"ids": [], "x": []}, [update])
    np.testing.assert_equal(exe.state_dict(), before)


def test_one_optimizer_serves_several_programs():
    adam, exe = lr.optim.Adam(lambda step: 1 + step), lr.Executor()
    for name in "aba":
        with lr.Program() as program:
            lr.parameter("unused", 1)
            update = adam.minimize(lr.parameter(name, 0))
        exe.run(program, fetch=[update])
    state = exe.state_dict()
    assert [state[name] for name in ("a", "b", "unused")] == pytest.approx([-1 - 3, -2, 1])
    assert [state[f"{name}adam_0.step"] for name in ("", "a.", "b.")] == [3, 2, 1]


def test_cosine_decay_warms_up_falls_and_stays():
    schedule = lr.optim.CosineDecay(4, 5, warmup_steps=2, final_rate=2)
    with lr.Program() as program:
        rate = schedule(lr.data("step", dtype="float64"))
    (rates,) = lr.Executor().run(program, {"step": range(7)}, [rate])
    np.testing.assert_allclose(rates, [2, 4, 4, 3.5, 2.5, 2, 2])


MISTAKES = {
    "no_parameters": (lambda w: lr.optim.SGD(1).minimize(lr.data("x")), "no trainable parameter"),
    "negative_rate": (lambda w: lr.optim.SGD(-1), "at least 0"),
    "nan_rate": (lambda w: lr.optim.SGD(float("nan")), "finite"),
    "parameters_as_rate": (lambda w: lr.optim.Adam([w]), "must be a number"),
    "beta": (lambda w: lr.optim.Adam(beta2=1), "below 1"),
    "clip_of_a_number": (lambda w: lr.optim.Adam(clip=5.0), "must be a ClipByGlobalNorm"),
    "zero_norm": (lambda w: lr.optim.ClipByGlobalNorm(0), "above 0"),
    "zero_bound": (lambda w: lr.optim.ClipByValue(0), "above 0"),
    "crossed_bounds": (lambda w: lr.optim.ClipByValue(1, min_value=2), "above max_value"),
    "momentum": (lambda w: lr.optim.SGD(1, momentum=1), "below 1"),
    "nesterov_alone": (lambda w: lr.optim.SGD(1, nesterov=True), "needs a momentum"),
    "negative_decay": (lambda w: lr.optim.AdamW(weight_decay=-1), "AdamW: weight_decay"),
    "no_runs": (lambda w: lr.optim.Adagrad(accumulate=0), "at least 1"),
    "unknown_layer": (lambda w: lr.optim.SGD(1).minimize(w, parameters="v"), r"are \['w'\]"),
    "nothing_chosen": (lambda w: lr.optim.SGD(1).minimize(w, parameters=[]), "no trainable"),
    "input_for_layer": (
        lambda w: lr.optim.SGD(1).minimize(lr.parameter("x.w", 1), parameters=lr.data("x")),
        '"x" is neither',
    ),
    "chosen_number": (lambda w: lr.optim.SGD(1).minimize(w, parameters=[1]), "or a name"),
    "long_warm_up": (lambda w: lr.optim.LinearDecay(1, 5, warmup_steps=5), "includes the warm-up"),
    "many_rates": (lambda w: lr.optim.SGD(lambda step: step * [1, 2]).minimize(w), "one number"),
    "no_rate": (lambda w: lr.optim.SGD(lambda step: None).minimize(w), "schedule returns"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_with_an_optimizer_is_named(case):
    mistake, message = MISTAKES[case]
    with lr.Program(), pytest.raises(lr.Error, match=message):
        mistake(lr.parameter("w", 1))


def test_a_schedule_may_return_a_parameter():
    with lr.Program() as program:
        rate, w = lr.parameter("rate", np.float64(0.5)), lr.parameter("w", 0.0)
        update = lr.optim.SGD(lambda _: rate).minimize(w)
    executor = lr.Executor()
    executor.run(program, fetch=[update])
    assert executor.state_dict()["w"] == -0.5
