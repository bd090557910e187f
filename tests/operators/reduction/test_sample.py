import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    LODS,
    PATHS,
    Model,
    Weight,
    assert_same,
    draw_rows,
    grouped,
    run,
    sequences,
    using,
)

import lodrt as lr

CHANCES = np.array([0.1, 0.4, 0, 0.25, 0.05, 0.1, 0.1])


def expected_chances(chances, temperature=1, top_k=None, top_p=1):
    order = np.argsort(-chances, kind="stable")[:top_k]
    sharpened = chances[order] ** (1 / temperature)
    before = np.cumsum(sharpened) - sharpened
    result = np.zeros_like(chances)
    result[order] = np.where(before < top_p * sharpened.sum(), sharpened, 0)
    return result / result.sum()


def logs(chances, dtype="float32"):
    with np.errstate(divide="ignore"):
        return np.log(chances).astype(dtype)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.5},
        {"temperature": 4},
        {"top_k": 1},
        {"top_k": 4},  # It parts equal classes.
        {"top_k": 100},
        {"top_p": 1e-9},
        {"top_p": 0.7},
        {"temperature": 2, "top_k": 3, "top_p": 0.7},
    ],
    ids=str,
)
def test_frequencies_match_the_chances(options, device):
    count = 4000 if device == "cpu" else 300
    seeds = np.arange(count)
    ids = run(device, lambda x, seed: lr.sample(x, seed, **options), Weight(logs(CHANCES)), seeds)
    want = expected_chances(CHANCES, **options)
    error = np.abs(np.bincount(ids, minlength=len(CHANCES)) / count - want)
    assert np.all(error <= 4 * np.sqrt(want * (1 - want) / count))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("options", [{"top_k": 40}, {"top_p": 0.3, "temperature": 0.8}], ids=str)
def test_a_wide_cut_draws_as_if_the_rest_were_forbidden(options, dtype, device, rng):
    logits = rng.standard_normal((6, 1003)).round(1).astype(dtype)
    kept = np.array(
        [expected_chances(np.exp(row, dtype="float64"), **options) > 0 for row in logits]
    )

    def both(x, cut, seed):
        return lr.sample(x, seed, **options), lr.sample(
            cut, seed, temperature=options.get("temperature", 1)
        )

    operands = logits, np.where(kept, logits, -np.inf), np.arange(6)
    got, want = run(device, both, *operands)
    assert_same(got, want)
    assert_same(got, run("cpu", both, *operands)[0])


def test_top_k_tells_close_logits_apart_far_below_the_best(device):
    logits = Weight(np.float32([100, 1, 1.000002, -3]))
    options = {"top_k": 2, "temperature": 1000}
    ids = run(device, lambda x, seed: lr.sample(x, seed, **options), logits, np.arange(50))
    assert set(ids) == {0, 2}


def test_positions_seeds_and_lists_draw_independently():
    def draw(x, seed):
        return lr.sample(x, seed)

    logits = grouped(np.zeros((4000, 2, 2), "float32"), [[2, 2], [1000] * 4])
    coins = run("cpu", draw, logits, np.array([0, 1])).values.reshape(4, 1000, 2)
    series = np.concatenate([*coins.transpose(0, 2, 1), np.roll(coins[0], 1, 0).T])
    assert np.abs(np.corrcoef(series) - np.eye(10)).max() < 4 / 1000**0.5


@pytest.mark.parametrize("lod", LODS)
def test_a_sample_draws_the_same_alone_and_on_every_path(lod, device, rng):
    logits = draw_rows(rng, LODS[lod], (20,), "float32")
    seeds = rng.integers(-(2**31), 2**31, len(logits.lengths[0]), "int32")
    model = Model(device, lambda x, seed: lr.sample(x, seed, top_p=0.9), logits, seeds)
    pairs = zip(logits.tolist(), seeds.tolist(), strict=True)
    alone = [model.run([rows], [seed])[0].tolist()[0] for rows, seed in pairs]
    for flags in PATHS:
        with using(flags):
            assert model.run()[0].tolist() == alone


@pytest.mark.parametrize("lod", ["empty_first_middle_last", "nested"])
def test_a_step_draws_as_its_position_does(lod, device, rng):
    def both(x, seed):
        def cell(x_t, state):
            return lr.cond(
                seed >= 0, lambda: lr.sample(x_t, seed), lambda: lr.sample(x_t, seed)
            ), ()

        return lr.nn.RNN(cell)(x, (), level=0)[0], lr.sample(x, seed)

    logits = draw_rows(rng, LODS[lod], (50,), "float32")
    assert_same(*run(device, both, logits, np.arange(len(logits.lengths[0])) - 1))


def test_a_given_position_goes_on_from_an_earlier_run(device, rng):
    def rest(x, seed):
        return lr.sample(x, seed, position=lr.sequence_positions(x) + 4)

    logits, seeds = draw_rows(rng, [[9, 6]], (50,), "float32"), np.array([3, 4])
    tails = lr.lod_tensor([rows[4:] for rows in sequences(logits)], 1, "float32")
    whole = run(device, lr.sample, logits, seeds).tolist()
    assert run(device, rest, tails, seeds).tolist() == [ids[4:] for ids in whole]


def test_extreme_logits_and_temperatures(device):
    logits = np.float32([[1, 5, 5], [-3e38, 3e38, 0], [0, -np.inf, np.inf], [-np.inf, -9, -np.inf]])

    def draws(x):
        return lr.sample(x, 0, temperature=0), lr.sample(x, 0, temperature=1e300, top_k=1)

    for ids in run(device, draws, logits):
        assert ids.tolist() == [1, 1, 2, 1]
    assert run(device, lambda x: lr.sample(x[:1], 0), logits[:3]).tolist() == [0, 0, 0]


@pytest.mark.parametrize(("row", "message"), [([0, np.nan], "is NaN"), ([-np.inf] * 2, "are -inf")])
def test_a_row_with_nothing_to_draw_is_an_error(row, message, device):
    with pytest.raises(ValueError, match=f"sample: .*{message}"):
        run(device, lambda x: lr.sample(x, 0), np.float32([[0, 0], row]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lr.sample(x, x[0]), "sample: seed .* is float32"),
        (lambda x: lr.sample(x, lr.cast(x, "int64")), "one integer in a row"),
        (lambda x: lr.sample(x[0], 0), "a score for each class"),
        (lambda x: lr.sample(lr.data("wide", 2**24 + 1), 0), "from 1 to 16777216 classes"),
        (lambda x: lr.sample(x, 0, temperature=-1), "temperature must be at least 0"),
        (lambda x: lr.sample(x, 0, top_k=0), "top_k must be at least 1"),
        (lambda x: lr.sample(x, 0, top_p=1.5), "top_p at most 1"),
        (lambda x: lr.sample(x, 0, symbols="ab"), "2 symbols for 3 classes"),
        (lambda x: lr.while_loop(lambda n: n < 2, lambda n: lr.sample(x, 0), 0), "position="),
    ],
)
def test_mistakes(call, message):
    with lr.Program(), pytest.raises(lr.Error, match=message):
        call(lr.data("x", [3]))
