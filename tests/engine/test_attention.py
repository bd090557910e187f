import numpy as np
import pytest
from tests.support.harness import (
    LODS,
    Weight,
    check,
    check_gradients,
    draw,
    draw_entries,
    draw_rows,
    like,
    sequences,
)

import lodrt as lr


def attend(query, keys, values, scale):
    weights = np.exp(np.sum(keys * query, -1) * scale)
    weights /= weights.sum(0)
    return np.sum(weights[..., None] * values, 0), weights


@pytest.mark.parametrize("heads", [(), (2,)])
@pytest.mark.parametrize("lengths", LODS.values(), ids=LODS)
def test_each_query_attends_to_its_own_sequence(device, rng, lengths, heads):
    query = draw_entries(rng, lengths, len(lengths) - 1, (*heads, 4))
    keys, values = draw_rows(rng, lengths, (*heads, 4)), draw_rows(rng, lengths, (*heads, 3))
    queries = query if len(lengths) == 1 else query.values
    pairs = [
        attend(*one, 0.5) for one in zip(queries, sequences(keys), sequences(values), strict=True)
    ]
    contexts = np.reshape([context for context, _ in pairs], (-1, *heads, 3))
    weights = np.concatenate([np.zeros((0, *heads)), *(weights for _, weights in pairs)])
    want = [like(query, contexts), like(keys, weights)]
    check(device, lr.attention, [query, keys, values], want)


@pytest.mark.parametrize(
    ("targets", "sources"), [([2, 0, 3, 1], [3, 2, 0, 1]), ([0], [2]), ([], [])], ids=str
)
def test_a_decoder_with_attention_in_its_recurrence(device, rng, targets, sources):
    y, memory = draw_rows(rng, [targets], (2,)), draw_rows(rng, [sources], (2,))
    w = Weight(draw(rng, (2, 2)))

    def decode(y, memory, w):
        def cell(y_t, h):
            context, weights = lr.attention(h + y_t, memory @ w, memory, scale=1)
            h = lr.tanh(h @ w + context)
            return (h, weights), h

        return lr.nn.RNN(cell, state_size=2)(y)[0]

    states, alignments = [], []
    for steps, rows in zip(sequences(y), sequences(memory), strict=True):
        h = np.zeros(2)
        for y_t in steps:
            context, weights = attend(h + y_t, rows @ w.values, rows, 1)
            h = np.tanh(h @ w.values + context)
            states.append(h)
            alignments.append(weights)
    lengths = [targets, [*map(len, alignments)]]
    want = [
        like(y, np.reshape(states, (-1, 2))),
        lr.LoDTensor(np.concatenate([[], *alignments]), lengths=lengths),
    ]
    check(device, decode, [y, memory, w], want)
    check_gradients(device, decode, y, memory, w)


def test_additive_attention_trains(device, rng):
    def decode(y, memory, v):
        def cell(y_t, h):
            scores = lr.tanh(memory + lr.sequence_expand(h, memory)) @ v
            h = y_t + lr.sequence_pool(lr.sequence_softmax(scores) * memory, "sum")
            return h, h

        return lr.nn.RNN(cell, state_size=2)(y)

    y, memory = draw_rows(rng, [[2, 0, 3]], (2,)), draw_rows(rng, [[0, 2, 3]], (2,))
    check_gradients(device, decode, y, memory, Weight(draw(rng, (2,))))


def test_a_value_that_only_regroups_a_memory_is_kept_at_every_step(device):
    def wrapped(x):
        return lr.nn.RNN(lambda x, h: (lr.lod_add_level(h), h + x))(x, 0.0)[0]

    x = lr.LoDTensor(np.ones(600, "float32"), lengths=[[600]])
    want = lr.LoDTensor(np.arange(600, dtype="float32"), lengths=[[600], [1] * 600])
    check(device, wrapped, [x], want)
