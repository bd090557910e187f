import numpy as np
import pytest
from tests.support.harness import LODS, Model, Weight, assert_same, check, draw_rows, run

import lodrt as lr


def collatz_steps(n):
    steps = 0
    while n != 1:
        n, steps = (3 * n + 1 if n % 2 else n // 2), steps + 1
    return steps


@pytest.mark.parametrize("starts", [[27, 1, 6, 7, 2], [1], []])
def test_each_sample_stops_by_itself(device, starts):
    def count(n):
        def body(n, steps):
            return lr.where(n % 2 == 1, 3 * n + 1, n // 2), steps + 1

        return lr.while_loop(lambda n, steps: n != 1, body, (n, 0))[1]

    want = np.array([*map(collatz_steps, starts)], "int64")
    check(device, count, [np.array(starts, "int64")], want)


def test_one_condition_runs_the_whole_batch_with_shared_weights(device, rng):
    x, w = rng.standard_normal((3, 4), "float32"), rng.standard_normal((4, 4), "float32")

    def repeat(x, w):
        return lr.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, lr.tanh(h @ w) + x), (0, x))

    want = x
    for _ in range(3):
        want = np.tanh(want @ w) + x
    check(device, repeat, [x, Weight(w)], [np.array(3), want])


def test_a_loop_that_never_starts_returns_its_values(device):
    def never(x):
        return lr.while_loop(lambda x: lr.any(x > 9), lambda x: x + 1, x, max_iterations=0)

    check(device, never, [np.float32([1, 2])], np.float32([1, 2]))


@pytest.mark.parametrize("lengths", LODS.values(), ids=LODS)
def test_nested_values_and_outer_variables_follow_their_samples(device, rng, lengths):
    x = draw_rows(rng, lengths, (2,))
    turns = np.arange(len(lengths[0]))[::-1] % 3

    def add_up(x, turns):
        def body(total, left):
            running, _ = lr.nn.RNN(lambda x, h: (x + 0 * h, h), state_size=2)(x)
            return total + running, left - 1

        return lr.while_loop(lambda total, left: left > 0, body, (x, turns))[0]

    factor = run(device, lr.sequence_expand, turns + 1, x).values
    check(device, add_up, [x, turns], lr.LoDTensor(x.values * factor[:, None], lengths=lengths))


def test_a_finished_sample_raises_no_error(device):
    def walk(at, links):
        def body(at, total):
            link = lr.embedding(links, at)
            return lr.cast(link[0], "int64"), total + link[1]

        return lr.while_loop(lambda at, total: at >= 0, body, (at, 0.0))[1]

    links = Weight(np.float32([[1, 10], [2, 20], [-1, 30]]))
    check(device, walk, [np.array([0, -1, 2]), links], np.float32([60, 0, 30]))


def test_a_step_reads_the_counter_of_the_loop_around_it(device):
    def weighted(x):
        def body(i, total):
            weight = lr.cast(i, "float32")
            _, last = lr.nn.RNN(lambda x, h: (None, h + weight * x))(x, 0.0)
            return i + 1, total + last

        return lr.while_loop(lambda i, _: i < 4, body, (0, lr.sequence_pool(x, "sum")))[1]

    x = lr.lod_tensor([[1, 2], [], [4]], 1, "float32")
    check(device, weighted, [x], np.float32([21, 0, 28]))


def test_loops_nest_in_steps_and_in_each_other(device):
    def triangle(n):
        def outer(i, total):
            inner = lr.while_loop(lambda j, t: j < i, lambda j, t: (j + 1, t + 1), (0, total))
            return i - 1, inner[1]

        return lr.while_loop(lambda i, total: i > 0, outer, (n, 0))[1]

    def running(x):
        return lr.nn.RNN(lambda n, h: (h + triangle(n),) * 2)(x, lr.sequence_pool(x, "sum") * 0)[0]

    x = lr.lod_tensor([[3, 0, 4], [], [2]], 1, "int64")
    check(device, running, [x], lr.lod_tensor([[6, 6, 16], [], [3]], 1, "int64"))


@pytest.mark.parametrize("per_sample", [False, True])
def test_a_loop_that_never_ends_hits_its_limit(device, per_sample):
    def endless(x):
        test = (lambda x: x > 0) if per_sample else (lambda x: lr.any(x > 0))
        return lr.while_loop(test, lambda x: x + 1, x, max_iterations=50)

    model = Model(device, endless, np.float32([0, 1]))
    with pytest.raises(RuntimeError, match=r"while: .* after 50 .*max_iterations.*test_while.py"):
        model.run()
    assert_same(model.run(np.float32([0, -1]))[0], np.float32([0, -1]))


def test_the_default_limit_is_the_stated_one():
    with lr.Program() as program:
        endless = lr.while_loop(lambda i: i >= 0, lambda i: i, 0)
    with pytest.raises(lr.Error, match="after 100000 iterations"):
        lr.Executor().run(program, {}, [endless])


def test_an_unused_value_is_not_computed(device):
    with lr.Program() as program:
        x, unfed = lr.data("x"), lr.data("unfed")
        result, _ = lr.while_loop(lambda a, b: a < 3, lambda a, b: (a + 1, b * a), (x, unfed))
    assert lr.Executor(device).run(program, {"x": [0.5]}, [result])[0].tolist() == [3.5]


def test_a_program_with_blocks_round_trips(device):
    with lr.Program() as program:
        x = lr.data("x")

        def body(x, n):
            return lr.cond(x > 4, lambda: x / 2, lambda: x - 1), n + 1

        steps = lr.while_loop(lambda x, n: x > 0, body, (x, 0))[1]
    copy = lr.Program.parse(program.serialize())
    assert copy.serialize() == program.serialize()
    assert "while" in str(copy)
    assert lr.Executor(device).run(copy, {"x": [16, 0]}, [steps])[0].tolist() == [6, 0]


def test_only_a_loop_that_keeps_samples_apart_is_saved(device, tmp_path):
    with lr.Program() as program:
        x = lr.data("x")
        alone = lr.while_loop(lambda x: x < 5, lambda x: x * 2, x)
        together = lr.while_loop(lambda x: lr.any(x < 5), lambda x: x * 2, x)
    path = tmp_path / "model.lodrt"
    lr.save(path, program, lr.Executor(device), {"y": alone})
    assert lr.load(path, device).run({"x": [1, 3]})["y"].tolist() == [8, 6]
    with pytest.raises(ValueError, match="mixes samples"):
        lr.save(path, program, lr.Executor(device), {"y": together})


def test_ids_keep_their_symbols_unless_the_body_computes_others():
    with lr.Program() as program:
        first, second = (lr.data(name, dtype="int64", symbols="ab") for name in "xy")

        def swapped(change):
            def body(a, b, n):
                return b, change(a), n + 1 + lr.cast(a == "b", "int64")

            return lr.while_loop(lambda a, b, n: n < 2, body, (first, second, lr.zeros_like(first)))

        fetch = [swapped(lambda a: a)[0], swapped(lambda a: a + 5)[0]]
    results = lr.Executor().run(program, {"x": ["a", "b"], "y": ["b", "a"]}, fetch)
    assert [y.tolist() for y in results] == [["a", "a"], [5, 0]]


MISTAKES = {
    "must be one bool": lambda x, s: lr.while_loop(lambda x: x, lambda x: x, x),
    "under 1 LoD level, but must be one bool": lambda x, s: lr.while_loop(
        lambda s: s > 0, lambda s: s, s
    ),
    "value 0 is float32 rows of shape .. at the start, but .* after the body": lambda x, s: (
        lr.while_loop(lambda x: x > 0, lambda x: x[None], x)
    ),
    "the body returns the form value": lambda x, s: lr.while_loop(
        lambda a, b: a > 0, lambda a, b: a, (x, x)
    ),
    "would mix the samples": lambda x, s: lr.while_loop(
        lambda x: x > 0, lambda x: x - lr.sum(x), x
    ),
    "each sample has its own condition": lambda x, s: lr.while_loop(
        lambda x, a: x > 0, lambda x, a: (x, a), (x, lr.tensor_array(x))
    ),
    "while has no gradient": lambda x, s: lr.gradients(
        lr.while_loop(lambda x: x > 1, lambda x: x / 2, x), [x]
    ),
    "cannot be called inside": lambda x, s: lr.while_loop(
        lambda x: x > 0, lambda x: lr.gradients(x, [x])[0], x
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_raised_at_once_and_leaves_the_program_usable(message):
    with lr.Program() as program:
        x, s = lr.data("x"), lr.data("s", lod_level=1)
        with pytest.raises(lr.Error, match=message):
            MISTAKES[message](x, s)
        y = x + 1
    copy = lr.Program.parse(program.serialize())
    assert lr.Executor().run(copy, {"x": [1]}, [y])[0].tolist() == [2]


def test_a_variable_of_the_body_does_not_leak():
    inside = []
    with lr.Program():
        lr.while_loop(lambda x: x > 0, lambda x: inside.append(x - 1) or inside[0], lr.data("x"))
        with pytest.raises(ValueError, match="cannot be read here"):
            inside[0] + 1
