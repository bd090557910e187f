"""What a stream gives when, what it takes, and what it refuses."""

import inspect
import subprocess

import numpy as np
import pytest

import lodrt as lr


@pytest.fixture
def stream(tmp_path):
    """Saves and loads `function` of the sequence x."""

    def make(function, shape=(), lod_level=1, **options):
        with lr.Program() as program:
            y = function(lr.data("x", shape, lod_level=lod_level))
        exe = lr.Executor(seed=0)
        lr.save(tmp_path / "stream.lodrt", program, exe, {"y": y}, stream=True, **options)
        model = lr.load(tmp_path / "stream.lodrt")
        model.whole = lambda x: exe.run(program, {"x": [x]}, [y])[0].tolist()[0]
        return model

    return make


def replies(model, chunks):
    """The last chunk ends the stream."""
    states, ys = {}, []
    for i, chunk in enumerate(chunks):
        states = model.run({"x": [chunk], "stream_end": [i + 1 == len(chunks)]} | states)
        ys.append(states.pop("y").tolist()[0])
    return ys


def conv(x, size, **options):
    return lr.sequence_conv(x[None], np.ones((size, 1, 1)), **options)[0]


# The number of rows after each of six inputs and at the end, and the delay.
TIMINGS = {
    "causal": (lambda x: conv(x, 3, padding="causal"), [1, 1, 1, 1, 1, 1, 0], 0),
    "centred": (lambda x: conv(x, 5, padding="same"), [0, 0, 1, 1, 1, 1, 2], 2),
    "residual": (lambda x: x + conv(x, 3, padding="same"), [0, 1, 1, 1, 1, 1, 1], 1),
    "strided": (lambda x: conv(x, 3, stride=2), [0, 0, 1, 0, 1, 0, 0], 2),
    "transposed": (lambda x: conv(x, 3, stride=2, transposed=True), [2, 2, 2, 2, 2, 2, 1], 0),
    "padded_by_hand": (lambda x: conv(lr.sequence_shift(x, 2, grow=True), 3), [1] * 6 + [0], 0),
    "reflected": (
        lambda x: conv(x, 3, padding="causal", padding_mode="reflect"),
        [0, 0, 3, 1, 1, 1, 0],
        2,
    ),
    "framed": (lambda x: lr.sequence_reshape(x, 3), [0, 0, 1, 0, 0, 1, 0], 2),
    "recut": (
        lambda x: lr.sequence_reshape(lr.stack([x, -x]), 3),
        [0, 1, 1, 0, 1, 1, 0],
        1,
    ),
}


@pytest.mark.parametrize("name", TIMINGS)
def test_each_row_comes_as_soon_as_its_inputs_have(stream, name):
    function, counts, delay = TIMINGS[name]
    model, signal = stream(function), [3, 1, 4, 1, 5, 9]
    ys = replies(model, [*([x] for x in signal), []])
    assert [len(y) for y in ys] == counts
    assert [row for y in ys for row in y] == model.whole(signal)
    assert model.outputs[0].delay == delay


def test_the_ports(stream, runner, tmp_path):
    model = stream(lambda x: lr.nn.GRU(2)(conv(x, 4, stride=2))[0])
    states = [port.name for port in model.inputs if port.is_state]
    assert [port.name for port in model.inputs] == ["x", "stream_end", *states]
    assert [port.name for port in model.outputs] == ["y", *states]
    assert all(port.is_state for port in model.outputs[1:])
    assert model.run({"x": [[1, 2, 3, 4]]})["y"].lengths == [[1]]
    assert model.run({"x": []})["y"].tolist() == []
    command = [runner, tmp_path / "stream.lodrt", "--describe"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "  stream_end: bool, shape (), lod_level 0, optional\n" in text
    assert "  y: float32, shape (2,), lod_level 1, stride 2, delay 3\n" in text
    assert text.endswith('{"x": [0.5, 0.5]}\n')


def test_rows_after_the_end_are_an_error_and_a_new_stream_can_take_its_place(stream):
    model = stream(lambda x: conv(x, 2, padding="causal"))
    states = model.run({"x": [[1], [2]], "stream_end": [False, True]})
    del states["y"]
    with pytest.raises(ValueError, match='sample 1 has more of "x", but its stream has ended'):
        model.run({"x": [[10], [20]]} | states)
    restarted = {key: [value.tolist()[0], None] for key, value in states.items()}
    assert model.run({"x": [[10], [20]]} | restarted)["y"].tolist() == [[11], [20]]


def test_a_long_sum_has_the_bits_of_the_whole(stream, rng):
    """It is long enough for sums of sums of sums."""
    model = stream(lambda x: lr.sequence_pool(x, "mean"))
    signal = rng.uniform(size=140_000).astype("float32")
    assert replies(model, np.split(signal, [255, 256, 65_536, 99_999]))[-1] == model.whole(signal)


LONG = 2**19
LONG_WINDOWS = {
    "convolution": lambda x: conv(x, LONG, padding="causal"),
    "pool": lambda x: (
        LONG
        * lr.sequence_window_pool(x, "mean", LONG, stride=1, padding="causal", count_padding=True)
    ),
    "window": lambda x: lr.sum(lr.sequence_window(x, LONG, 1 - LONG), axis=0),
}


@pytest.mark.parametrize("name", LONG_WINDOWS)
def test_a_long_window_computes_only_the_rows_of_the_chunk(stream, name):
    """Those of its whole past would be 2^38 elements."""
    model = stream(LONG_WINDOWS[name])
    states = model.run({"x": [[]]})
    del states["y"]
    (past,) = (key for key in states if key.endswith("past"))
    states[past] = [np.ones((LONG - 1, *states[past].values.shape[1:]), "float32")]
    assert model.run({"x": [[2, 3]]} | states)["y"].tolist() == [[LONG + 1, LONG + 3]]


def test_a_sequence_that_is_made_of_a_final_value_comes_whole_with_each_chunk(stream):
    model = stream(
        lambda x: lr.sequence_unpad(lr.sequence_pool(x, "max"), lr.sequence_lengths(x)), [3]
    )
    assert replies(model, [[[1, 5, 2]], [[4, 0, 0]]]) == [[1], [4, 5]]


def test_entries_that_are_sequences_stream_whole(stream):
    def spelled(words):
        letters, _ = lr.nn.GRU(2, bidirectional=True)(lr.sequence_reverse(words))
        later = lr.sequence_shift(lr.sequence_pool(letters, "max"), -1)
        return lr.nn.GRU(2)(letters * lr.sequence_expand(later, letters))[0]

    model, words = stream(spelled, lod_level=2), [[1, 2], [], [3], [4, 5, 6]]
    ys = replies(model, [words[:1], [], words[1:3], words[3:]])
    assert [len(y) for y in ys] == [0, 0, 2, 2]
    assert [word for y in ys for word in y] == model.whole(words)


def test_inputs_at_two_rates_meet_where_their_rows_do(tmp_path):
    with lr.Program() as program:
        fast, slow = lr.data("fast", lod_level=1), lr.data("slow", lod_level=1)
        y = conv(fast, 2, stride=2) + slow
    lr.save(tmp_path / "model", program, lr.Executor(), {"y": y}, stream=True)
    model = lr.load(tmp_path / "model")
    states = model.run({"fast": [[1, 2, 3]], "slow": [[10, 20]]})
    assert states.pop("y").tolist() == [[13]]
    assert model.run({"fast": [[4]], "slow": [[]]} | states)["y"].tolist() == [[27]]
    with pytest.raises(ValueError, match="different LoDs"):
        model.run({"fast": [[]], "slow": [[]], "stream_end": [True]} | states)


def test_dropout_is_left_out_and_a_branch_may_work_on_rows(stream):
    def branching(x):
        y = conv(lr.dropout(x, 0.5), 3, padding="same")
        return lr.cond(lr.parameter("switch", 1.0) > 0, lambda: y + x, lambda: -x)

    assert replies(stream(branching), [[1, 2], [3]]) == [[4], [8, 8]]


def test_a_loaded_model_is_saved_as_a_stream_and_a_stream_stays_one(tmp_path):
    with lr.Program() as program:
        y = conv(lr.data("x", lod_level=1), 3, padding="same")
    lr.save(tmp_path / "whole", program, lr.Executor(), {"y": y})
    lr.load(tmp_path / "whole").save(tmp_path / "stream", stream=True)
    lr.load(tmp_path / "stream").save(tmp_path / "copy")
    copy = lr.load(tmp_path / "copy")
    assert replies(copy, [[1, 2], [3]]) == [[3], [6, 5]]
    assert copy.outputs[0].delay == 1
    with pytest.raises(ValueError, match="a stream derives its own"):
        copy.save(tmp_path / "again", stream=True)


def test_filters_may_be_stored_in_fp8(stream):
    weight = lr.ParamAttr(np.array([[7], [0.3]]))
    model = stream(lr.nn.SequenceConv(1, 2, padding="causal", weight_attr=weight), fp8=True)
    assert replies(model, [[1], [0]]) == [[[0.3125]], [[7]]]


def test_keys_that_outlast_their_queries_are_an_error(stream):
    """In the whole, the queries would stand at the end of the keys, which no chunk can know."""

    def attend(x):
        keys = lr.sequence_shift(x, 1, grow=True)
        return lr.self_attention(x, keys, keys, causal=True, window=2)

    with pytest.raises(ValueError, match='has 2 rows and "x" has 1'):
        replies(stream(attend, [1]), [[[1]], [[2]]])


def attending(x):
    return lr.nn.RNN(lambda row, h: (lr.attention(h, x)[0] + row, h), state_size=1)(x)[0]


REFUSED = {
    "dynamic_rnn.* runs in reverse": lambda x: lr.nn.GRU(2, bidirectional=True)(x)[0],
    "sequence_norm.* the whole sequence": lambda x: lr.sequence_norm(x),
    "sequence_softmax.* the whole sequence": lambda x: lr.sequence_softmax(x),
    "sequence_reverse.* the whole sequence": lambda x: lr.sequence_reverse(x),
    "sequence_slice.* the whole sequence": lambda x: lr.sequence_slice(x, -2),
    "sequence_pool.* to each row": lambda x: x - lr.sequence_expand(lr.sequence_pool(x, "max"), x),
    "dynamic_rnn.* to each row": lambda x: lr.nn.GRU(1)(x, lr.nn.GRU(1)(x)[1])[0],
    "dynamic_rnn.* attention with no bound": attending,
    "self_attention.* the whole": lambda x: lr.self_attention(x, x, x, causal=True),
    "cond.* the whole": lambda x: lr.cond(lr.data("c") > 0, lambda: conv(x[0], 2), lambda: x[0]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_stream_is_refused_with_its_line(stream, tmp_path, message):
    lines, first = inspect.getsourcelines(REFUSED[message])
    place = rf"\(built at test_streams.py:{first + len(lines) - 1}\)"
    with pytest.raises(ValueError, match="the operator " + message.replace(".*", f" {place}.*")):
        stream(REFUSED[message], [1])
    assert not list(tmp_path.iterdir())


def test_other_refusals(stream):
    with pytest.raises(ValueError, match="none of its inputs is a sequence"):
        stream(lambda x: x, lod_level=0)
    with pytest.raises(ValueError, match='keeps the name "stream_end"'):
        stream(lambda x: x * lr.data("stream_end", lod_level=1))
    with pytest.raises(ValueError, match="is a rank table"):
        stream(lr.lod_rank_table)
    with pytest.raises(ValueError, match="mixes samples"):
        stream(lr.mean)
    with pytest.raises(ValueError, match="does not come in chunks"):
        stream(lambda x: x + lr.sequence_unpad(lr.data("row", [3]), lr.data("n", (), "int64")))
    with pytest.raises(ValueError, match="sequence_conv.* the whole sequence"):
        stream(lambda x: conv(x, 2, level=0), lod_level=2)
    with pytest.raises(ValueError, match="lod_drop_level.* the whole sequence"):
        stream(lr.lod_drop_level, lod_level=2)
