import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from tests.support.harness import LODS, check, grouped, run, sequences

import lodrt as lr


def distances(a, b, level=-1):
    return lr.edit_distance(a, b, level), lr.edit_distance(a, b, level, normalized=True)


def draw_ids(rng, lengths, dtype="int64"):
    return grouped(rng.integers(0, 3, sum(lengths[-1]), dtype), lengths)


def reference(a, b):
    pairs = list(zip(sequences(a), sequences(b), strict=True))
    edits = np.int64([Levenshtein.distance(x.tolist(), y.tolist()) for x, y in pairs])
    rates = np.float32(edits / np.maximum([len(y) for _, y in pairs], 1))
    return [grouped(edits, a.lengths[:-1]), grouped(rates, a.lengths[:-1])]


@pytest.mark.parametrize("lod", LODS)
def test_it_keeps_the_outer_levels(lod, device, rng):
    *outer, lengths = LODS[lod]
    a = draw_ids(rng, LODS[lod])
    b = draw_ids(rng, [*outer, rng.integers(0, 5, len(lengths)).tolist()], "int32")
    check(device, distances, [a, b], reference(a, b))


def test_lengths_of_every_proportion(device, rng):
    a = draw_ids(rng, [[*np.repeat(range(6), 6), 300, 2, 150]])
    b = draw_ids(rng, [[*np.tile(range(6), 6), 1, 400, 140]])
    check(device, distances, [a, b], reference(a, b))


@pytest.mark.parametrize(
    ("a", "b", "depth", "want"),
    [
        ([[[1, 2], [3], []], []], [[[1, 2], [3, 3], [], [4]], [[]]], 2, [2, 1]),
        ([[[1], [2, 3]]], [[[1, 2], [3]]], 2, [2]),
        ([[[[1], [2]], [[5], []]]], [[[[1, 2], []], [[5], []]]], 3, [1]),
        ([[[1, 2], [3, 4], [5, 6]]], [[[1, 2], [3, 9]]], 1, [2]),
    ],
    ids=["words", "same_ids_in_other_words", "same_ids_grouped_otherwise", "wide_rows"],
)
def test_items_are_compared_whole(a, b, depth, want, device):
    operands = [lr.lod_tensor(x, depth, "int64") for x in (a, b)]
    assert run(device, lambda a, b: lr.edit_distance(a, b, 0), *operands).tolist() == want


def test_it_works_inside_a_step(device, rng):
    def in_steps(a, b):
        rnn = lr.DynamicRNN()
        with rnn.block():
            rnn.output(*distances(rnn.step_input(a), rnn.step_input(b)))
        return rnn()

    a, b = draw_ids(rng, LODS["nested"]), draw_ids(rng, [[2, 0, 3], [1, 4, 0, 3, 2]])
    check(device, in_steps, [a, b], reference(a, b))


def test_inputs_that_do_not_pair_up_are_refused(device, rng):
    a = draw_ids(rng, [[2, 1], [1, 1, 1]])
    with pytest.raises(ValueError, match="different outer sequences"):
        run(device, lr.edit_distance, a, draw_ids(rng, [[1, 2], [1, 1, 1]]))
    with pytest.raises(ValueError, match="equally many levels"):
        run(device, lr.edit_distance, a, draw_ids(rng, [[1, 2]]))
    with pytest.raises(TypeError, match="must hold integers"):
        run(device, lr.edit_distance, a, grouped(np.zeros(3), a.lengths))
