"""The translation models of the Paddle book: attention, and beam search."""

from case import BATCHES, Batch, case, constant, integers
from paddle.fluid import layers

WORDS, WIDTH, START, END = 6, 3, 0, 1


def encode(inputs):
    source = inputs.sequence("source", [1], "int64", integers(WORDS))
    x = layers.fc(layers.embedding(source, [WORDS, 2]), 3 * WIDTH, bias_attr=False)
    return layers.dynamic_gru(x, WIDTH)


def attend(encoded, keys, state):
    query = layers.sequence_expand(layers.fc(state, WIDTH, bias_attr=False), keys)
    scores = layers.fc(layers.tanh(keys + query), 1, bias_attr=False)
    weights = layers.reshape(layers.sequence_softmax(scores), [-1])
    return layers.sequence_pool(layers.elementwise_mul(encoded, weights, axis=0), "sum")


@case()
def attention_decoder(inputs):
    encoded = encode(inputs)
    keys = layers.fc(encoded, WIDTH, bias_attr=False)
    first_state = layers.fc(layers.sequence_last_step(encoded), WIDTH, act="tanh")
    target = inputs.other_sequence("target", [1], "int64", integers(WORDS))
    target = layers.embedding(target, [WORDS, 2])
    rnn = layers.DynamicRNN()
    with rnn.block():
        word = rnn.step_input(target)
        state = rnn.memory(init=first_state, need_reorder=True)
        context = attend(rnn.static_input(encoded), rnn.static_input(keys), state)
        new_state, _, _ = layers.gru_unit(layers.fc([context, word], 3 * WIDTH), state, 3 * WIDTH)
        rnn.update_memory(state, new_state)
        rnn.output(layers.fc(new_state, WORDS, act="softmax"))
    return {"probabilities": rnn()}


def first_beams(inputs):
    """One prefix for each source, holding the start token."""

    def lengths(batch):
        return [[1] * len(batch.lengths)] * 2

    return (
        inputs.add("init_ids", [1], "int64", constant(START), lengths),
        inputs.add("init_scores", [1], "float32", constant(0), lengths),
    )


def search(inputs, max_length, beam_size):
    context = layers.sequence_last_step(encode(inputs))
    init_ids, init_scores = first_beams(inputs)
    limit = layers.fill_constant([1], "int64", max_length)
    i = layers.zeros([1], "int64", force_cpu=True)
    states = layers.array_write(context, i, layers.create_array("float32"))
    ids = layers.array_write(init_ids, i, layers.create_array("int64"))
    scores = layers.array_write(init_scores, i, layers.create_array("float32"))
    running = layers.less_than(i, limit)
    loop = layers.While(running)
    with loop.block():
        pre_ids, pre_scores = layers.array_read(ids, i), layers.array_read(scores, i)
        pre_state = layers.sequence_expand(layers.array_read(states, i), pre_scores)
        word = layers.embedding(pre_ids, [WORDS, 2])
        state = layers.fc([pre_state, word], WIDTH, act="tanh")
        logits = layers.fc(layers.lod_reset(state, pre_scores), WORDS)
        # Sharp probabilities make some hypotheses end early.
        best, best_ids = layers.topk(layers.softmax(layers.scale(logits, 3.0)), beam_size)
        totals = layers.elementwise_add(layers.log(best), layers.reshape(pre_scores, [-1]), axis=0)
        new_ids, new_scores = layers.beam_search(
            pre_ids, pre_scores, best_ids, totals, beam_size, END
        )
        layers.increment(i)
        layers.array_write(state, i, states)
        layers.array_write(new_ids, i, ids)
        layers.array_write(new_scores, i, scores)
        unfinished = layers.logical_not(layers.is_empty(new_ids))
        layers.logical_and(layers.less_than(i, limit), unfinished, out=running)
    ids, scores = layers.beam_search_decode(ids, scores, beam_size, END)
    return {"ids": ids, "scores": scores}


@case()
def beam_search_decoder(inputs):
    return search(inputs, max_length=6, beam_size=3)


@case()
def beam_search_attention(inputs):
    """Attention over a source that is repeated for each prefix, and states that follow parents."""
    encoded = encode(inputs)
    init_ids, init_scores = first_beams(inputs)
    limit, i = layers.fill_constant([1], "int64", 4), layers.zeros([1], "int64")
    states = layers.array_write(layers.sequence_last_step(encoded), i)
    sources = layers.array_write(encoded, i)
    ids, scores = layers.array_write(init_ids, i), layers.array_write(init_scores, i)
    running = layers.less_than(i, limit)
    loop = layers.While(running)
    with loop.block():
        pre_ids, pre_scores = layers.array_read(ids, i), layers.array_read(scores, i)
        source, pre_state = layers.array_read(sources, i), layers.array_read(states, i)
        context = attend(source, source, pre_state)
        word = layers.embedding(pre_ids, [WORDS, 2])
        state = layers.fc([context, word, pre_state], WIDTH, act="tanh")
        p = layers.lod_reset(layers.fc(state, WORDS, act="softmax"), pre_scores)
        new_ids, new_scores, parents = layers.beam_search(
            pre_ids, pre_scores, None, p, 2, END, is_accumulated=False, return_parent_idx=True
        )
        layers.increment(i)
        layers.array_write(layers.gather(state, parents), i, states)
        layers.array_write(layers.sequence_expand(source, new_scores), i, sources)
        layers.array_write(new_ids, i, ids)
        layers.array_write(new_scores, i, scores)
        layers.less_than(i, limit, cond=running)
    ids, scores = layers.beam_search_decode(ids, scores, 2, END)
    return {"ids": ids, "scores": scores}


@case((*BATCHES, Batch([3, 1, 1, 2, 1], None, None)))
def beam_search_step(inputs):
    """A third of the prefixes have ended."""

    def lengths(batch):
        return [batch.lengths, [1] * sum(batch.lengths)]

    pre_ids = inputs.add("pre_ids", [1], "int64", integers(3), lengths)
    pre_scores = inputs.add("pre_scores", [1], "float32", None, lengths)
    ids = inputs.add("ids", [3], "int64", integers(9), lengths)
    scores = inputs.add("scores", [3], "float32", None, lengths)
    selected = layers.beam_search(pre_ids, pre_scores, ids, scores, 2, END, return_parent_idx=True)
    return dict(zip(("ids", "scores", "parents"), selected))
