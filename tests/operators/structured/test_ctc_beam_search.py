import collections
import itertools

import numpy as np
import pytest
from tests.support.harness import FLOATS, LODS, Model, assert_same, draw_rows, run, sequences, using

import lodrt as lr


def chances_of(logits):
    powers = np.exp(logits.astype("float64"))
    return powers / powers.sum(1, keepdims=True)


def ranked(chances):
    return sorted(((list(word), p) for word, p in chances.items() if p), key=lambda pair: -pair[1])


def enumerated(logits, blank):
    """Every word with the summed probability of all the paths that spell it."""
    chances, words = chances_of(logits), collections.Counter()
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        word = tuple(label for label, _ in itertools.groupby(path) if label != blank)
        words[word] += chances[range(len(path)), path].prod()
    return ranked(words)


def searched(logits, beam_size):
    """Follows paths by their word and their last class, and keeps those of the best words."""
    paths, best = {((), 0): 1.0}, [([], 1.0)]
    for frame in chances_of(logits):
        longer, words = collections.Counter(), collections.Counter()
        for ((word, last), p), label in itertools.product(paths.items(), range(len(frame))):
            spelled = word if label in (0, last) else (*word, label)
            longer[spelled, label] += p * frame[label]
            words[spelled] += p * frame[label]
        best = ranked(words)[:beam_size]
        kept = {tuple(word) for word, _ in best}
        paths = {key: p for key, p in longer.items() if key[0] in kept}
    return best


def assert_lists(results, wants):
    ids, scores = results
    assert [rows.tolist() for rows in sequences(ids)] == [w for want in wants for w, _ in want]
    assert scores.lengths[-1] == [*map(len, wants)]
    np.testing.assert_allclose(scores.values, np.log([p for w in wants for _, p in w]), atol=2e-5)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("blank", [0, 1, 2])
def test_a_wide_beam_matches_enumeration(blank, dtype, device, rng):
    logits = draw_rows(rng, [range(7)], (3,), dtype)
    logits.values[-3, 1] = -np.inf
    results = run(device, lambda x: lr.ctc_beam_search(x, 2**62, blank=blank), logits)
    assert results[1].values.dtype == dtype
    assert_lists(results, [enumerated(rows, blank) for rows in sequences(logits)])


@pytest.mark.parametrize("classes", [1, 3, 12])
@pytest.mark.parametrize("beam_size", [1, 2, 5])
def test_a_narrow_beam_matches_a_search_that_tries_every_class(beam_size, classes, device, rng):
    logits = draw_rows(rng, [[40] * 6], (classes,))
    results = run(device, lambda x: lr.ctc_beam_search(x, beam_size, n_best=3), logits)
    assert_lists(results, [searched(rows, beam_size)[:3] for rows in sequences(logits)])


@pytest.mark.parametrize("lod", LODS)
def test_it_keeps_the_outer_levels(lod, device, rng):
    logits = draw_rows(rng, LODS[lod], (3,))
    ids, scores = run(device, lambda x: lr.ctc_beam_search(x, 99, n_best=2), logits)
    assert ids.lengths[:-2] == scores.lengths[:-1] == LODS[lod][:-1]
    assert_lists((ids, scores), [enumerated(rows, 0)[:2] for rows in sequences(logits)])


def test_long_sequences_keep_finite_scores_on_any_number_of_threads(device, rng):
    model = Model(device, lambda x: lr.ctc_beam_search(x, 4), draw_rows(rng, [[2000] * 3], (9,)))
    with using({"num_threads": 1}):
        ids, scores = model.run()
    assert np.all((scores.values < -800) & np.isfinite(scores.values))
    with using({"num_threads": 3}):
        assert_same(model.run()[0], ids)


def test_a_nan_shows_in_the_scores_of_its_sequence(device, rng):
    logits = draw_rows(rng, [[3, 3]], (4,))
    logits.values[1, 2] = np.nan
    _, scores = run(device, lambda x: lr.ctc_beam_search(x, 2), logits)
    assert np.isnan(scores.values).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lr.ctc_beam_search(x, 0), "beam_size must be at least 1"),
        (lambda x: lr.ctc_beam_search(x, 2, blank=3), "blank 3 is out of range"),
        (lambda x: lr.ctc_beam_search(x[0], 2), "one score for each class"),
        (lambda x: lr.ctc_beam_search(lr.sequence_pool(x, "sum"), 2), "LoD"),
        (lambda x: lr.ctc_beam_search(x, 2, symbols="ab"), "2 symbols for 3 classes"),
    ],
)
def test_mistakes(call, message):
    with lr.Program(), pytest.raises(lr.Error, match=f"ctc_beam_search: .*{message}"):
        call(lr.data("x", [3], lod_level=1))
