import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    LODS,
    PATHS,
    Model,
    assert_same,
    check,
    check_gradients,
    draw_rows,
    like,
    run,
    sequences,
    using,
)

import lodrt as lr

FORMS = {
    "whole": {},
    "causal": {"causal": True},
    "window": {"window": 19},
    "causal_window": {"causal": True, "window": 35},
    "itself_alone": {"window": 1, "scale": 3.0},
}
# Around the sizes of a tile, a block, and a GPU's team.
LENGTHS = [1, 15, 16, 0, 17, 33, 131]


def weights_of(q, k, causal=False, window=np.inf, scale=None):
    """By head, query and key, for one sequence."""
    scores = np.einsum("ihd,jhd->hij", q, k, dtype="float64") * (scale or q.shape[-1] ** -0.5)
    ahead = np.arange(len(k)) - np.arange(len(k) - len(q), len(k))[:, None]
    scores[:, (np.abs(ahead) >= window) | (causal & (ahead > 0))] = -np.inf
    powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def expected(q, k, v, **form):
    triples = zip(*map(sequences, (q, k, v)), strict=True)
    rows = [np.einsum("hij,jhd->ihd", weights_of(q, k, **form), v) for q, k, v in triples]
    return like(q, np.concatenate([v.values[:0], *rows]).astype(v.values.dtype))


def operands(rng, queries, keys=None, dtype="float64", sizes=(5, 6)):
    shapes = [(queries, sizes[0]), (keys or queries, sizes[0]), (keys or queries, sizes[1])]
    return [draw_rows(rng, lengths, (2, size), dtype) for lengths, size in shapes]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("form", FORMS)
def test_it_matches_a_masked_softmax(form, dtype, device, rng):
    xs = operands(rng, [LENGTHS], dtype=dtype)
    check(
        device, lambda *xs: lr.self_attention(*xs, **FORMS[form]), xs, expected(*xs, **FORMS[form])
    )


@pytest.mark.parametrize("lod", LODS)
def test_any_lod_with_its_gradients(lod, device, rng):
    def attend(*xs):
        return lr.self_attention(*xs, causal=True)

    xs = operands(rng, LODS[lod], sizes=(2, 1))
    check(device, attend, xs, expected(*xs, causal=True))
    check_gradients(device, attend, *xs)


@pytest.mark.parametrize("extra", [0, 21])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("form", FORMS)
def test_long_gradients_match_the_chain_rule(form, dtype, extra, device, rng):
    q, k, v = operands(rng, [LENGTHS], [[n + extra for n in LENGTHS]], dtype)
    mix = draw_rows(rng, [LENGTHS], (2, 6), dtype)
    parts = []
    for q_i, k_i, v_i, mix_i in zip(*map(sequences, (q, k, v, mix)), strict=True):
        weights = weights_of(q_i, k_i, **FORMS[form])
        on_weights = np.einsum("ihd,jhd->hij", mix_i, v_i, dtype="float64")
        on_scores = weights * (on_weights - (weights * on_weights).sum(-1, keepdims=True))
        on_scores *= FORMS[form].get("scale", 5**-0.5)
        terms = [("hij,jhd->ihd", on_scores, k_i), ("hij,ihd->jhd", on_scores, q_i)]
        parts.append([np.einsum(*term) for term in [*terms, ("hij,ihd->jhd", weights, mix_i)]])

    def gradients(q, k, v, mix):
        return lr.gradients(lr.self_attention(q, k, v, **FORMS[form]) * mix, [q, k, v])

    results = run(device, gradients, q, k, v, mix)
    for i, (x, got) in enumerate(zip((q, k, v), results, strict=True)):
        want = like(x, np.concatenate([part[i] for part in parts]).astype(dtype))
        assert_same(got, want, 1e-4 if dtype == "float32" else 1e-11)


@pytest.mark.parametrize("window", [None, 20])
def test_queries_at_the_end_of_longer_keys_get_the_same_bits(window, device, rng):
    def both(x):
        whole = lr.self_attention(x, causal=True, window=window)
        last = lr.self_attention(lr.sequence_slice(x, -7), x, causal=True, window=window)
        return last, lr.sequence_slice(whole, -7)

    assert_same(*run(device, both, draw_rows(rng, [LENGTHS], (8,), "float32")))


def test_the_bits_depend_on_no_neighbour_thread_or_instruction_set(device, rng):
    x = draw_rows(rng, [[70, 150, 3]], (3, 9), "float32")
    model = Model(device, lr.self_attention, x)
    alone = np.concatenate([model.run([rows])[0].values for rows in sequences(x)])
    for flags in [*PATHS, {"num_threads": 1}, {"num_threads": 3}]:
        with using(flags):
            np.testing.assert_array_equal(model.run()[0].values, alone)


def test_scores_far_apart_choose_one_value(device):
    keys = lr.lod_tensor([np.linspace(-1e4, 1e4, 70)[:, None]], 1, "float32")

    def attend(keys):
        return [lr.self_attention(lr.ones_like(keys) * s, keys, causal=True) for s in (1, -1)]

    check(device, attend, [keys], [keys, like(keys, np.full((70, 1), -1e4, "float32"))], exact=True)


def test_a_nan_shows_and_stays_in_its_sequence(device, rng):
    x = draw_rows(rng, [[3, 4, 2]], (2,), "float32")
    x.values[4, 0] = np.nan
    lost = np.isnan(run(device, lr.self_attention, x).values).all(1)
    assert lost.tolist() == [False] * 3 + [True] * 4 + [False] * 2


def test_it_trains_inside_a_step(device, rng):
    def over_sentences(x):
        def cell(words, h):
            h = lr.sequence_pool(lr.self_attention(words + lr.sequence_expand(h, words)), "sum")
            return h, h

        return lr.nn.RNN(cell, state_size=2)(x, level=0)[0]

    check_gradients(device, over_sentences, draw_rows(rng, LODS["nested"], (2,)))


def test_training_needs_no_room_for_all_pairs(rng, allow):
    x = draw_rows(rng, [[4096]], (2,), "float32")
    model = Model("cpu", lambda x: lr.gradients(lr.self_attention(x, causal=True), [x]), x)
    allow(32)  # The weights alone would take 64.
    assert np.isfinite(model.run()[0].values).all()


@pytest.mark.parametrize(
    ("keys", "values", "message"),
    [
        ([[2, 2]], [[2, 2]], 'sequence 1 has 3 rows in "x" and only 2 in "y"'),
        ([[2, 3]], [[3, 2]], '"y" and "z" have different sequences'),
    ],
)
def test_sequences_that_do_not_fit_are_refused(keys, values, message, device, rng):
    xs = [draw_rows(rng, lengths, (2,)) for lengths in ([[2, 3]], keys, values)]
    with pytest.raises(ValueError, match=f"self_attention: {message}"):
        run(device, lr.self_attention, *xs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lr.self_attention(lr.sequence_pool(x, "sum")), "no sequences to look along"),
        (lambda x: lr.self_attention(x[0, 0]), "needs a vector for each head"),
        (lambda x: lr.self_attention(x, x[:, :2]), "They must agree"),
        (lambda x: lr.self_attention(x, x, x[:1]), "They must agree"),
        (lambda x: lr.self_attention(x, window=0), "window must be at least 1"),
        (lambda x: lr.attention(x, x), "^attention: .* use lr.self_attention"),
        (lambda x: lr.attention(*[lr.sequence_pool(x, "sum")] * 2), "^attention: the keys are"),
    ],
)
def test_mistakes_name_the_function_that_was_called(call, message):
    with lr.Program(), pytest.raises(ValueError, match=message):
        call(lr.data("x", [2, 3], lod_level=1))


def test_a_saved_model_attends_to_the_chunks_that_it_keeps_as_state(device, rng, tmp_path):
    with lr.Program() as program:
        x, kept = (lr.data(name, [2, 3], lod_level=1) for name in ("x", "kept"))
        seen = lr.sequence_concat([kept, x])
        y = lr.self_attention(x, seen, causal=True, window=4)
        state = {kept: lr.sequence_slice(seen, -3)}
    lr.save(tmp_path / "model", program, lr.Executor(), {"y": y}, state)
    model, whole = lr.load(tmp_path / "model", device), draw_rows(rng, [[12]], (2, 3), "float32")
    results, rows = {"kept": None}, []
    for chunk in np.split(whole.values, [2, 2, 9, 10]):
        results = model.run({"x": [chunk], "kept": results["kept"]})
        rows.append(results["y"].values)
    want = expected(whole, whole, whole, causal=True, window=4)
    assert_same(np.concatenate(rows), want.values, 1e-5)
