import itertools

import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    LODS,
    Weight,
    assert_same,
    check,
    check_gradients,
    draw,
    draw_rows,
    grouped,
    run,
    sequences,
)

import lodrt as lr


def places(path):
    """The entries of the transition that a path uses."""
    return [(0, path[0]), (1, path[-1]), *((2 + a, b) for a, b in itertools.pairwise(path))]


def all_paths(rows, transition):
    rows, transition = np.float64(rows), np.float64(transition)
    return {
        path: rows[range(len(path)), path].sum() + sum(transition[p] for p in places(path))
        for path in itertools.product(range(rows.shape[1]), repeat=len(rows))
    }


def enumerated(emissions, labels, transition):
    """The losses, the best tags, and the gradients of the summed loss on both scores."""
    losses, best, on_rows = [], [], [emissions.values[:0]]
    on_transition = np.zeros(transition.shape)
    for rows, tags in zip(sequences(emissions), sequences(labels), strict=True):
        losses.append(0)
        on_rows.append(np.zeros(rows.shape))
        if not len(rows):
            continue
        scores, labelled = all_paths(rows, transition), tuple(tags)
        best += max(scores, key=scores.get)
        total = np.logaddexp.reduce(list(scores.values()))
        if scores[labelled] == -np.inf:
            losses[-1] = np.inf
            continue
        losses[-1] = total - scores[labelled]
        for path, score in scores.items():
            share = np.exp(score - total) - (path == labelled)
            on_rows[-1][range(len(path)), path] += share
            for place in places(path):
                on_transition[place] += share
    dtype, lengths = transition.dtype, emissions.lengths
    return [
        grouped(np.array(losses, dtype), lengths[:-1]),
        grouped(np.array(best, "int64"), lengths),
        grouped(np.concatenate(on_rows).astype(dtype), lengths),
        on_transition.astype(dtype),
    ]


def everything(emissions, labels, transition):
    loss = lr.crf_loss(emissions, labels, transition)
    return loss, lr.crf_decode(emissions, transition), *lr.gradients(loss, [emissions, transition])


def draw_chains(rng, lengths, tags, dtype="float64"):
    labels = grouped(rng.integers(0, tags, sum(lengths[-1]), "int32"), lengths)
    return draw_rows(rng, lengths, (tags,), dtype), labels, draw(rng, (tags + 2, tags), dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("lod", LODS)
def test_it_equals_an_enumeration_of_all_paths(lod, dtype, device, rng):
    emissions, labels, transition = draw_chains(rng, LODS[lod], 3, dtype)
    want = enumerated(emissions, labels, transition)
    check(device, everything, [emissions, labels, Weight(transition)], want)


@pytest.mark.parametrize(("tags", "lengths"), [(1, [3, 1]), (37, [2, 1]), (90, [2])])
def test_any_number_of_tags(tags, lengths, device, rng):
    emissions, labels, transition = draw_chains(rng, [lengths], tags)
    want = enumerated(emissions, labels, transition)
    check(device, everything, [emissions, labels, Weight(transition)], want)


@pytest.mark.parametrize("lod", ["empty_first_middle_last", "nested"])
def test_gradients(lod, device, rng):
    emissions, labels, transition = draw_chains(rng, LODS[lod], 2)
    check_gradients(device, lr.crf_loss, emissions, labels, Weight(transition))


@pytest.mark.parametrize("scale", [1, 300, 1e4])
@pytest.mark.parametrize("forbidden", [0, 0.3, 0.7])
def test_huge_and_forbidden_scores(scale, forbidden, device, rng):
    emissions, labels, transition = draw_chains(rng, [[1, 2, 3, 4] * 4], 3, "float32")
    emissions.values[:] *= scale
    emissions.values[rng.random(emissions.values.shape) < forbidden / 4] = -np.inf
    transition = np.where(rng.random((5, 3)) < forbidden, -np.inf, transition * scale)
    transition = transition.astype("float32")
    # Half of the labels follow a best path, so that not all are forbidden.
    labels.values[:20] = enumerated(emissions, labels, transition)[1].values[:20]
    want = enumerated(emissions, labels, transition)
    got = run(device, everything, emissions, labels, Weight(transition))
    for i in (0, 2, 3):
        assert_same(got[i], want[i], 1e-5)
    for rows, path in zip(sequences(emissions), sequences(got[1]), strict=True):
        scores = all_paths(rows, transition)
        assert scores[tuple(path)] == max(scores.values())


def test_a_path_that_falls_far_behind_can_still_win(device):
    emissions = lr.lod_tensor([[[5000, 0], [0, 0], [0, 9000]]], 1, "float32")
    never_change = np.float32([[0, 0], [0, 0], [0, -np.inf], [-np.inf, 0]])
    operands = [emissions, lr.lod_tensor([[0, 0, 0]], 1, "int64"), Weight(never_change)]
    assert [y.tolist() for y in run(device, everything, *operands)] == [
        [4000],
        [[1, 1, 1]],
        [[[-1, 1]] * 3],
        [[-1, 1], [-1, 1], [-2, 0], [0, 2]],
    ]


def test_a_long_float32_sequence_loses_no_precision(device, rng):
    """With no transition scores, the CRF is a softmax at each step."""
    length = 30_000 if device == "cpu" else 500
    emissions, labels, _ = draw_chains(rng, [[length]], 4, "float32")
    emissions.values[:] += 1e4
    exact = np.float64(emissions.values)
    logs = exact - np.logaddexp.reduce(exact, axis=1, keepdims=True)
    zeros = Weight(np.zeros((6, 4), "float32"))
    loss, best, gradient, _ = run(device, everything, emissions, labels, zeros)
    np.testing.assert_allclose(loss, -logs[range(length), labels.values].sum(), rtol=1e-7)
    np.testing.assert_allclose(gradient.values, np.exp(logs) - np.eye(4)[labels.values], atol=1e-7)
    np.testing.assert_array_equal(best.values, exact.argmax(axis=1))


def test_nan_reaches_its_own_loss_alone(device, rng):
    emissions, labels, transition = draw_chains(rng, [[3, 2]], 3)
    emissions.values[1, (labels.values[1] + 1) % 3] = np.nan
    loss, best, _, _ = run(device, everything, emissions, labels, Weight(transition))
    assert np.isnan(loss).tolist() == [True, False]
    assert set(best.values) <= {0, 1, 2}


def test_viterbi_is_not_greedy_and_ties_go_to_the_lowest_tag(device):
    emissions = lr.lod_tensor([[[2, 0], [0, 1]], [], [[1, 1], [1, 1]]], 1, "float32")
    transition = Weight(np.float32([[0, 0], [0, 0], [0, -5], [-5, 0]]))
    assert run(device, lr.crf_decode, emissions, transition).tolist() == [[0, 0], [], [0, 0]]


def test_it_works_inside_a_step(device, rng):
    def in_steps(emissions, labels, transition):
        rnn = lr.DynamicRNN()
        with rnn.block():
            x = rnn.step_input(emissions)
            rnn.output(
                lr.crf_loss(x, rnn.step_input(labels), transition), lr.crf_decode(x, transition)
            )
        loss, best = rnn()
        return loss, best, *lr.gradients(loss, [emissions, transition])

    emissions, labels, transition = draw_chains(rng, LODS["nested"], 3, "float32")
    want = enumerated(emissions, labels, transition)
    check(device, in_steps, [emissions, labels, Weight(transition)], want)


def test_the_layer_learns_moves_keeps_its_rules_and_saves(device, tmp_path):
    allowed = np.ones((5, 3), bool)
    allowed[:, 2] = False
    crf = lr.nn.CRF(allowed=allowed, weight_attr=lr.ParamAttr(regularizer=lr.optim.L2Decay(1e-3)))
    with lr.Program() as program:
        x, labels = lr.data("x", [3], lod_level=1), lr.data("y", (), "int64", 1, list("abc"))
        update = lr.optim.Adam(0.2).minimize(lr.mean(crf.loss(x, labels)))
        best = crf.decode(x, symbols=list("abc"))
    exe = lr.Executor(device)
    for _ in range(20):
        exe.run(program, {"x": [np.zeros((n, 3)) for n in (4, 3)], "y": ["baba", "bab"]}, [update])
    assert np.isfinite(exe.state_dict()["crf_0.transition"]).all()
    lr.save(tmp_path / "crf.lodrt", program, exe, {"tags": best})
    result = lr.load(tmp_path / "crf.lodrt", device).run({"x": [[[0, 0, 99]] * 5]})
    assert result["tags"].tolist() == [list("babab")]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([[0, 2], [1]], "the label 2 is out of range"),
        ([[0, 1], [-1]], "the label -1 is out of range"),
        ([[0], [1, 1]], '"x" and "y" have different LoDs'),
    ],
)
def test_bad_labels_are_refused(labels, message, device, rng):
    emissions, _, transition = draw_chains(rng, [[2, 1]], 2)
    with pytest.raises(lr.Error, match=message):
        run(device, everything, emissions, lr.lod_tensor(labels, 1, "int64"), Weight(transition))


def test_mistakes_in_the_program_are_refused():
    with lr.Program():
        x, moves = lr.data("x", [2], lod_level=1), np.zeros((4, 2))
        refused = {
            r"2 tags need \(4, 2\)": lambda: lr.crf_decode(x, np.zeros((2, 2))),
            "must be rowless": lambda: lr.crf_decode(x, lr.data("rows", [4, 2])),
            "one score for each tag": lambda: lr.crf_decode(x[0], moves),
            "LoD": lambda: lr.crf_decode(lr.data("flat", [2]), moves),
            "3 symbols for 2": lambda: lr.crf_decode(x, moves, symbols=list("abc")),
            "needs one id in a row": lambda: lr.crf_loss(x, lr.data("y", dtype="int64"), moves),
            "allowed has the shape": lambda: lr.nn.CRF(allowed=np.ones((2, 2), bool)).decode(x),
            "must hold bools": lambda: lr.nn.CRF(allowed=moves),
        }
        for message, build in refused.items():
            with pytest.raises(lr.Error, match=message):
                build()
