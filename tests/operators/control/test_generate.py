import numpy as np
import pytest
from tests.support.harness import assert_same, check, check_gradients, grouped, run

import lodrt as lr


def doubling(x, total):
    return 2 * x, total + x


@pytest.mark.parametrize("counts", [[3, 0, 1, 4], [0, 0], []])
@pytest.mark.parametrize("nested", [False, True])
def test_each_sample_takes_its_own_number_of_steps(counts, nested, device):
    outer = [[len(counts), 0]] * nested
    starts, counts = np.arange(1, len(counts) + 1, dtype="float32"), np.array(counts, "int32")
    rows = [x * 2 ** (t + 1) for x, n in zip(starts, counts, strict=True) for t in range(n)]
    totals = np.float32(starts * (2**counts - 1))
    check(
        device,
        lambda x, n: lr.generate(doubling, 0.0, start=x, steps=n),
        [grouped(starts, outer), grouped(counts, outer)],
        [grouped(np.float32(rows), [*outer, counts]), grouped(totals, outer)],
    )


def test_gradients_flow_through_the_outputs_that_are_fed_back(device, rng):
    def free_running(x):
        def step(pair, state):
            return (lr.tanh(lr.nn.Linear(2)(pair[0] * pair[1])), pair[0]), state

        return lr.generate(step, None, start=(x, x), steps=3)[0]

    check_gradients(device, free_running, rng.standard_normal((2, 2)))


def test_a_saved_model_generates_what_it_would_draw_given_its_own_text(device, tmp_path):
    embed, gru, letters = lr.nn.Embedding(6, 8), lr.nn.GRU(8), "^abcde"
    options = {"temperature": 1.5, "top_k": 5, "symbols": letters}

    def step(ids, h):
        output, h = gru.step(embed(ids), h)
        return lr.sample(output @ embed.weight.T, seed, **options), h

    with lr.Program() as program:
        prompt = lr.data("prompt", (), "int64", 1, symbols=letters)
        seed, count = lr.data("seed", dtype="int64"), lr.data("count", dtype="int64")
        _, h = gru(embed(prompt))
        text, _ = lr.generate(step, h, start=0, steps=count)
        taught, _ = gru(embed(lr.sequence_shift(text, fill="^")), h)
        again = lr.sample(taught @ embed.weight.T, seed, **options)
    lr.save(tmp_path / "model", program, lr.Executor(seed=0), {"text": text, "again": again})
    model = lr.load(tmp_path / "model", device)
    feed = {"prompt": ["ab", "", "ab", "ab"], "seed": [1, 1, 2, 1], "count": [12, 0, 12, 5]}
    results = model.run(feed)
    assert_same(results["text"], results["again"])
    first, empty, other, short = results["text"].tolist()
    assert (empty, short) == ([], first[:5])
    assert other != first
    assert set(first) <= set(letters)


@pytest.mark.parametrize("count", [-1, 2**32, 2**63 - 1])
def test_a_count_out_of_range_is_refused(count, device):
    with pytest.raises(ValueError, match=f'row 1 of "x" asks for {count} steps'):
        run(device, lambda n: lr.generate(doubling, 0, start=1, steps=n), np.array([1, count]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lr.generate(doubling, 0, start=1, steps=2), "number of samples is not known"),
        (lambda x: lr.generate(doubling, x, start=x, steps=-1), "steps must be at least 0"),
        (lambda x: lr.generate(doubling, x, start=x, steps=x), "steps .* is float32"),
        (lambda x: lr.generate(doubling, x, start=None, steps=2), "start must be a Variable"),
        (lambda x: lr.generate(lambda x, s: x, x, start=x, steps=2), "returned the form value"),
        (lambda x: lr.generate(lambda _, s: (s, s), x, start=0, steps=2), "^generate: .*int64"),
        (lambda x: lr.generate(doubling, x, start=lr.lod_add_level(x), steps=2), "both need one"),
        (lambda x: lr.generate(None, x, start=x, steps=2), "step must be a function"),
    ],
)
def test_mistakes(call, message):
    with lr.Program(), pytest.raises(lr.Error, match=message):
        call(lr.data("x"))


def test_a_step_that_draws_still_trains(device, rng):
    def rollout(h, seed):
        table = lr.parameter("table", np.linspace(-1, 1, 6, dtype=h.dtype).reshape(3, 2))

        def step(ids, h):
            h = lr.tanh(h + lr.embedding(table, ids))
            return lr.sample(h @ table.T, seed), h

        return lr.generate(step, h, start=0, steps=4)[1]

    check_gradients(device, rollout, rng.standard_normal((3, 2)), np.arange(3))
