import itertools

import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    LODS,
    check,
    check_gradients,
    draw_rows,
    grouped,
    like,
    run,
    sequences,
)

import lodrt as lr


def collapse(path, blank):
    return [label for label, _ in itertools.groupby(path) if label != blank]


def enumerated_loss(logits, labels, blank):
    """Adds up the probability of every path that spells `labels`."""
    frames, classes = logits.shape
    if not frames:
        return np.inf if labels else 0
    powers = np.exp(logits.astype("float64"))
    chances = powers / powers.sum(1, keepdims=True)
    paths = itertools.product(range(classes), repeat=frames)
    total = sum(chances[range(frames), p].prod() for p in paths if collapse(p, blank) == labels)
    return -np.log(total) if total else np.inf


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("blank", [0, 1, 2])
def test_the_loss_matches_enumeration_for_all_short_labels(blank, dtype, device, rng):
    others = [label for label in range(3) if label != blank]
    words = [list(word) for n in range(5) for word in itertools.product(others, repeat=n)]
    frames, labels = zip(*itertools.product(range(6), words), strict=True)
    logits = draw_rows(rng, [frames], (3,), dtype)
    pairs = zip(sequences(logits), labels, strict=True)
    want = np.array([enumerated_loss(*pair, blank) for pair in pairs], dtype)

    def losses(*operands):
        return [lr.ctc_loss(*operands, blank, zero_infinity) for zero_infinity in (False, True)]

    operands = [logits, lr.lod_tensor(labels, 1, "int64")]
    check(device, losses, operands, [want, np.where(np.isinf(want), 0, want)])


@pytest.mark.parametrize("lod", LODS)
def test_the_loss_keeps_the_outer_levels(lod, device, rng):
    *outer, frames = LODS[lod]
    logits = draw_rows(rng, LODS[lod], (3,), "float32")
    counts = [n // 2 for n in frames]
    labels = grouped(rng.integers(1, 3, sum(counts), "int32"), [*outer, counts])
    pairs = zip(sequences(logits), sequences(labels), strict=True)
    want = np.float32([enumerated_loss(rows, word.tolist(), 0) for rows, word in pairs])
    check(device, lr.ctc_loss, [logits, labels], grouped(want, outer))
    check_gradients(device, lr.ctc_loss, logits, labels)


@pytest.mark.parametrize("blank", [0, 3])
def test_the_gradient_with_repeats_and_impossible_labels(blank, device, rng):
    labels = lr.lod_tensor([[1, 1, 2], [2, 2], [], [1], [1, 2, 1], [2, 2]], 1, "int64")
    logits = draw_rows(rng, [[7, 3, 2, 0, 3, 2]], (4,))
    check_gradients(device, lambda *xs: lr.ctc_loss(*xs, blank, zero_infinity=True), logits, labels)


def loss_and_slope(logits, labels):
    loss = lr.ctc_loss(logits, labels)
    return [loss, *lr.gradients(loss, [logits])]


@pytest.mark.parametrize("frames", [0, 2])
def test_an_infinite_loss_has_a_zero_gradient(frames, device, rng):
    logits = draw_rows(rng, [[frames]], (3,), "float32")
    wants = [np.float32([np.inf]), like(logits, np.zeros_like(logits.values))]
    check(device, loss_and_slope, [logits, lr.lod_tensor([[1, 1]], 1, "int64")], wants, exact=True)


def test_a_long_sequence_does_not_underflow(device):
    # With even chances, one label has a path for each run of frames.
    frames = 3000
    logits = lr.LoDTensor(np.zeros((frames, 4), "float32"), lengths=[[frames]])
    t = np.arange(frames)
    runs = frames * (frames + 1) / 2
    on_label = (t + 1) * (frames - t) / runs
    slope = 0.25 - np.stack([1 - on_label, on_label, 0 * t, 0 * t], 1)
    wants = [np.float32([frames * np.log(4) - np.log(runs)]), like(logits, np.float32(slope))]
    check(device, loss_and_slope, [logits, lr.lod_tensor([[1]], 1, "int64")], wants)


CONFIDENT = {
    "wrong": ([[0, -1000, -1000]], [1], 1000, [[1, -1, 0]]),
    "wrong_until_the_end": ([[0, -900, -900]] * 2, [1, 2], 1800, [[1, -1, 0], [1, 0, -1]]),
    "masked_class": ([[0, 0, -np.inf]], [1], np.log(2), [[0.5, -0.5, 0]]),
    "masked_label": ([[0, 0, -np.inf]], [2], np.inf, [[0, 0, 0]]),
}


@pytest.mark.parametrize("case", CONFIDENT)
def test_extreme_scores(case, device):
    logits, labels, loss, slope = CONFIDENT[case]
    operands = [lr.lod_tensor([logits]), lr.lod_tensor([labels], 1, "int64")]
    check(device, loss_and_slope, operands, [np.float32([loss]), lr.lod_tensor([slope])])


def test_the_only_alignment_counts_however_far_it_trails_the_others(device):
    """Scaling each frame by its likeliest state would round this one to zero."""
    logits = lr.LoDTensor(np.tile([0.0, -900, -900], (4, 1)), lengths=[[4]])
    loss, slope = run(device, loss_and_slope, logits, lr.lod_tensor([[1, 2, 1, 2]], 1, "int64"))
    np.testing.assert_allclose(loss, [3600], rtol=1e-14)
    np.testing.assert_allclose(slope.values, [[1, -1, 0], [1, 0, -1]] * 2, atol=1e-12)


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_a_nan_reaches_only_its_own_loss(zero_infinity, device):
    operands = [lr.lod_tensor([[[0, np.nan]], [[0, 0]]]), lr.lod_tensor([[1], [1]], 1, "int64")]
    want = np.float32([np.nan, np.log(2)])
    check(device, lambda *xs: lr.ctc_loss(*xs, 0, zero_infinity), operands, want)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("blank", [0, 2])
def test_greedy_decoding_merges_repeats_and_then_drops_blanks(blank, dtype, device, rng):
    for lengths in [*LODS.values(), [[40, 1, 1, 1, 1, 30]]]:
        scores = draw_rows(rng, lengths, (3,), dtype)
        words = [collapse(rows.argmax(1), blank) for rows in sequences(scores)]
        ids = np.int64([*itertools.chain(*words)])
        want = grouped(ids, [*lengths[:-1], [*map(len, words)]])
        check(device, lambda x: lr.ctc_greedy_decode(x, blank), [scores], want)


MISTAKES = {
    "blank_label": (
        [[1], [0]],
        0,
        ValueError,
        "sequence 1 of the labels has the label 0, which is the b",
    ),
    "large_label": ([[1], [3]], 0, IndexError, "the label 3 is out of range: there are 3 classes"),
    "negative_label": ([[-1], []], 0, IndexError, "the label -1 is out of range"),
    "large_blank": ([[1], [1]], 3, IndexError, "the blank 3 is out of range"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case, device, rng):
    labels, blank, kind, text = MISTAKES[case]
    operands = [draw_rows(rng, [[2, 2]], (3,)), lr.lod_tensor(labels, 1, "int64")]
    with pytest.raises(kind, match=f"ctc_loss: {text}"):
        run(device, lambda *xs: lr.ctc_loss(*xs, blank), *operands)
