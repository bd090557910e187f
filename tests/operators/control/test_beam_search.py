import itertools
import json
import subprocess

import numpy as np
import pytest
from tests.support.harness import PATHS, Model, Weight, draw, draw_rows, sequences, using

import lodrt as lr

CLASSES, WIDTH, START, END = 4, 3, 4, 0


def log_softmax(x):
    return x - np.logaddexp.reduce(x)


class Decoder:
    """A cell with attention, in NumPy and in lodrt."""

    def __init__(self, rng, dtype="float64"):
        shapes = [(CLASSES + 1, WIDTH), (WIDTH, WIDTH), (WIDTH, CLASSES)]
        self.weights = [draw(rng, shape, dtype) for shape in shapes]

    def step(self, token, h, memory):
        table, w, out = self.weights
        context = np.exp(log_softmax(memory @ h)) @ memory if len(memory) else 0
        h = np.tanh(table[token] + h @ w + context)
        return log_softmax(2 * h @ out), h

    def search(self, h, memory, beam_size, max_length, start=START):
        beam = [(0.0, [start], h, False)]
        for _ in range(max_length):
            candidates = []
            for score, tokens, h, ended in beam:
                if ended:
                    candidates.append((score, tokens, h, True))
                    continue
                scores, h = self.step(tokens[-1], h, memory)
                for token, more in enumerate(scores):
                    longer = tokens if token == END else [*tokens, token]
                    candidates.append((score + more, longer, h, token == END))
            beam = sorted(candidates, key=lambda candidate: -candidate[0])[:beam_size]
        return [(tokens[1:], score) for score, tokens, _, _ in beam]

    def model(self, device, h, memory, *extra, search=lr.beam_search, **options):
        def decode(h, memory, table, w, out, *extra):
            def step(ids, h):
                context, _ = lr.attention(h, memory, scale=1)
                h = lr.tanh(lr.embedding(table, ids) + h @ w + context)
                return 2 * h @ out, h

            given = dict(zip(["start", "max_length"], extra, strict=False))
            return search(step, h, **({"start": START, "end": END} | given | options))

        return Model(device, decode, h, memory, *map(Weight, self.weights), *extra)


def assert_lists(results, want, tolerance=1e-9):
    ids, scores = results
    assert ids.tolist() == [[tokens for tokens, _ in one] for one in want]
    assert scores.lengths == [[*map(len, want)]]
    np.testing.assert_allclose(scores.values, [s for one in want for _, s in one], tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("beam_size", "max_length"), [(1, 6), (2, 1), (3, 7), (9, 4), (3, 0)])
def test_it_equals_a_plain_search_of_each_sample(device, rng, dtype, beam_size, max_length):
    decoder = Decoder(rng, dtype)
    memory, h = draw_rows(rng, [[3, 0, 1, 5, 2]], (WIDTH,), dtype), draw(rng, (5, WIDTH), dtype)
    model = decoder.model(device, h, memory, beam_size=beam_size, max_length=max_length)
    want = [
        decoder.search(*one, beam_size, max_length)
        for one in zip(h, sequences(memory), strict=True)
    ]
    for path in PATHS:
        with using(path):
            results = model.run()
        assert results[1].values.dtype == dtype
        assert_lists(results, want, 1e-4 if dtype == "float32" else 1e-9)


def test_a_beam_that_holds_everything_finds_every_output(device, rng):
    decoder, memory, h = Decoder(rng), draw_rows(rng, [[2]], (WIDTH,)), draw(rng, (1, WIDTH))

    def score(tokens):
        total, state = 0, h[0]
        for last, token in itertools.pairwise([START, *tokens, END][:4]):
            scores, state = decoder.step(last, state, memory.values)
            total += scores[token]
        return total

    outputs = [[*ids] for n in range(4) for ids in itertools.product([1, 2, 3], repeat=n)]
    for penalty, n_best in [(0, 100), (0.7, 5)]:
        want = [(tokens, score(tokens) / (1 + len(tokens)) ** penalty) for tokens in outputs]
        options = {"beam_size": 100, "max_length": 3, "length_penalty": penalty, "n_best": n_best}
        results = decoder.model(device, h, memory, **options).run()
        assert_lists(results, [sorted(want, key=lambda pair: -pair[1])[:n_best]])


def test_greedy_search_is_a_beam_of_one(device, rng):
    decoder, memory, h = Decoder(rng), draw_rows(rng, [[2, 4]], (WIDTH,)), draw(rng, (2, WIDTH))
    results = decoder.model(device, h, memory, search=lr.greedy_search, max_length=5).run()
    assert_lists(
        results, [decoder.search(*one, 1, 5) for one in zip(h, sequences(memory), strict=True)]
    )


def test_each_sample_has_its_own_start_and_limit(device, rng):
    decoder, memory, h = Decoder(rng), draw_rows(rng, [[2, 1, 3]], (WIDTH,)), draw(rng, (3, WIDTH))
    starts, limits = np.array([END, 2, START], "int32"), np.array([5, 0, 2])
    samples = zip(h, sequences(memory), limits, starts, strict=True)
    want = [decoder.search(h, memory, 3, limit, start) for h, memory, limit, start in samples]
    assert_lists(decoder.model(device, h, memory, starts, limits, beam_size=3).run(), want)


@pytest.mark.parametrize("lengths", [[[2, 0, 1], [2, 0, 3]], [[0], []], [[], []]])
def test_it_searches_for_each_entry_of_a_nested_batch(device, rng, lengths):
    decoder, memory = Decoder(rng), draw_rows(rng, lengths, (WIDTH,))
    h = draw_rows(rng, lengths[:1], (WIDTH,))
    ids, scores = decoder.model(device, h, memory, beam_size=2, max_length=4).run()
    want = [decoder.search(*one, 2, 4) for one in zip(h.values, sequences(memory), strict=True)]
    assert (len(ids.lengths), ids.lengths[0], scores.lengths[0]) == (3, lengths[0], lengths[0])
    assert [found for sample in ids.tolist() for found in sample] == [
        [tokens for tokens, _ in one] for one in want
    ]


def test_nested_searches_end_in_any_order(device, rng):
    lengths = [[2, 0, 1, 3, 1], [2, 0, 3, 1, 1, 2, 4]]
    decoder, memory = Decoder(rng), draw_rows(rng, lengths, (WIDTH,))
    h = draw_rows(rng, lengths[:1], (WIDTH,))
    limits = [1, 3, 1, 0, 6, 2, 4]
    extra = [lr.LoDTensor(np.array(x), lengths=lengths[:1]) for x in ([START] * 7, limits)]
    ids, _ = decoder.model(device, h, memory, *extra, beam_size=9).run()
    sources = zip(h.values, sequences(memory), limits, strict=True)
    assert [found for sample in ids.tolist() for found in sample] == [
        [tokens for tokens, _ in decoder.search(h, memory, 9, limit)]
        for h, memory, limit in sources
    ]


def test_samples_that_are_done_take_no_part_in_later_steps(allow):
    """One offset for each of them at each step would take 64 MB."""

    def decode(logits, limit):
        return lr.greedy_search(lambda _, x: (x, x), logits, start=0, end=0, max_length=limit)

    limits = np.ones(4000, "int64")
    limits[7] = 2000
    allow(16)
    ids, _ = Model("cpu", decode, np.tile(np.float32([0, 1]), (4000, 1)), limits).run()
    assert ids.tolist() == [[[1] * limit] for limit in limits]


def test_the_step_may_read_a_tensor_array_of_the_whole_batch(device):
    def decode(logits, limit):
        array = lr.array_write(lr.tensor_array(logits), logits)

        def step(_, x):
            return lr.array_read(array, 0), x

        return lr.greedy_search(step, logits, start=0, end=0, max_length=limit)

    ids, _ = Model(device, decode, np.float32([[0, 1, 0], [0, 0, 1]]), np.array([1, 3])).run()
    assert ids.tolist() == [[[1]], [[2, 2, 2]]]


def test_a_state_with_its_own_sequence_follows_its_hypothesis(device):
    """The state lists the ids so far, and forbids them."""

    def decode(bias):
        def step(ids, used):
            used = lr.sequence_concat([used[1], lr.lod_add_level(ids)])
            seen = lr.sequence_pool(lr.one_hot(used, 5), "sum")[:4]
            return lr.where(seen > 0, -np.inf, bias), (bias, used)

        nothing = lr.sequence_slice(lr.lod_add_level(lr.argmax(bias)), 0, 0)
        return lr.beam_search(step, (bias, nothing), start=4, end=0, beam_size=99, max_length=9)

    ids, _ = Model(device, decode, np.float32([[0, 1, 2, 3]])).run()
    want = [[*ids] for n in range(4) for ids in itertools.permutations([1, 2, 3], n)]
    assert sorted(ids.tolist()[0]) == sorted(want)


def test_a_hypothesis_that_may_take_no_id_is_dropped(device):
    def decode(table):
        def step(ids, table):
            return lr.take(table, ids, axis=0), table

        return lr.beam_search(step, table, start=0, end=0, beam_size=2, max_length=5)

    no = -np.inf
    one_way_out = [[no, 0, 0], [no, no, no], [0, no, no]]
    no_way_out = [[no, 0, 0], [no, no, no], [no, 0, no]]
    tables = np.float64([one_way_out, no_way_out, np.full((3, 3), no)])
    assert_lists(Model(device, decode, tables).run(), [[([2], np.log(0.5))], [], []])


def test_a_search_for_some_of_the_samples_is_refused():
    with lr.Program():
        h = lr.data("h", [3])

        def search():
            return lr.greedy_search(lambda ids, h: (h, h), h, start=0, end=1, max_length=3)

        with pytest.raises(lr.Error, match="greedy_search cannot be called .* own condition"):
            lr.cond(h[0] > 0, search, search)


def test_nan_shows_in_the_scores(device):
    def decode(logits):
        return lr.beam_search(
            lambda _, x: (x, x), logits, start=0, end=0, beam_size=2, max_length=3
        )

    _, scores = Model(device, decode, np.float32([[0, np.nan], [0, 0]])).run()
    assert np.isnan(scores.tolist()[0]).all()
    np.testing.assert_allclose(scores.tolist()[1], np.log([0.5, 0.25]), 1e-6)


def cell(x, h):
    h = lr.tanh(lr.nn.Linear(24)(lr.concat([x, h])))
    return h, h


@pytest.mark.parametrize("kind", ["own_cell", "gru", "lstm"])
def test_the_trained_cell_decodes_in_python_and_in_the_runner(device, runner, tmp_path, kind):
    letters = [".", "a", "b", "c"]
    embed, out = lr.nn.Embedding(4, 8), lr.nn.Linear(4)
    decoder = {
        "own_cell": lr.nn.RNN(cell),
        "gru": lr.nn.GRU(12, num_layers=2),
        "lstm": lr.nn.LSTM(24),
    }[kind]

    def step(ids, state):
        y, state = decoder.step(embed(ids), state)
        return out(y), state

    with lr.Program() as program:
        h = lr.nn.Embedding(3, 24)(lr.data("which", dtype="int64"))
        state = (h, h) if kind == "lstm" else h
        given, wanted = (lr.data(name, (), "int64", 1, letters) for name in ("given", "wanted"))
        loss = lr.mean(lr.cross_entropy(out(decoder(embed(given), state)[0]), wanted))
        update = lr.optim.Adam(0.05).minimize(loss)
        options = {"start": ".", "end": ".", "max_length": 9, "symbols": letters}
        ids, scores = lr.beam_search(step, state, beam_size=3, **options)
    words = ["abba", "", "cab"]
    feed = {
        "which": [0, 1, 2],
        "given": ["." + w for w in words],
        "wanted": [w + "." for w in words],
    }
    exe = lr.Executor(device)
    for _ in range(40):
        exe.run(program, feed, [update])
    found, logs = exe.run(program, {"which": [0, 1, 2]}, [ids, scores])
    assert ["".join(best) for best, *_ in found.tolist()] == words

    lr.save(tmp_path / "model", program, exe, {"ids": ids, "scores": scores})
    lines = "".join(json.dumps({"which": i}) + "\n" for i in range(3))
    command = [runner, tmp_path / "model", f"--device={device}", "--batch_size=2"]
    answers = [
        *map(json.loads, subprocess.check_output(command, input=lines, text=True).splitlines())
    ]
    assert [answer["ids"] for answer in answers] == found.tolist()
    got = [answer["scores"] for answer in answers]
    np.testing.assert_allclose(got, logs.tolist(), 0 if device == "cpu" else 1e-4)


def test_a_layer_first_built_in_the_step_is_refused():
    never_called = lr.nn.Linear(3)
    steps = [
        lambda ids, h: (never_called(h), h),
        lambda ids, h: (lr.nn.Linear(3)(h), h),
        lambda ids, h: lr.nn.GRU(3).step(h, h),
        lambda ids, h: (h * lr.parameter("new", 1.0), h),
    ]
    with lr.Program():
        h = lr.data("h", [3])
        for step in steps:
            with pytest.raises(
                ValueError, match="first built in a decoding step, so it would be untrained"
            ):
                lr.beam_search(step, h, start=0, end=1, beam_size=2, max_length=3)
        assert never_called(h).shape == (3,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"end": 3}, "the end marker 3 included"),
        ({"end": "z", "symbols": "abc"}, 'end is "z", which is not one of the symbols'),
        ({"symbols": "ab"}, "2 symbols for 3 classes"),
        ({"beam_size": 0}, "beam_size must be at least 1"),
        ({"state": 0.0}, "nothing to search for"),
        ({"state": {"h": 0.0}}, "state must be a Variable, or tuples"),
        ({"step": lambda ids, h: h}, r"a pair \(logits, state\)"),
        ({"step": lambda ids, h: (h, (h, h))}, "given a state of the form value"),
        ({"step": lambda ids, h: (h, h[:2])}, r"state .* \(3,\).* \(2,\)"),
    ],
)
def test_mistakes_are_named(change, message):
    with lr.Program():
        arguments = {"step": lambda ids, h: (h, h), "state": lr.data("h", [3])}
        arguments |= {"start": 0, "end": 1, "beam_size": 2, "max_length": 3} | change
        with pytest.raises(lr.Error, match=message):
            lr.beam_search(**arguments)
