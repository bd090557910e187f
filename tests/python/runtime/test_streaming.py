import itertools

import numpy as np
import pytest
from safetensors.numpy import load_file

import lodrt as lr


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.lodrt"


@pytest.fixture
def summer(path):
    """Running sums. The state's feed key is not its name."""
    with lr.Program() as program:
        start = lr.data("start", source="total")
        sums, total = lr.nn.RNN(lambda x, h: (h + x, h + x))(lr.data("x", lod_level=1), start)
    lr.save(path, program, lr.Executor(), {"sums": sums, "last": total}, state={start: total})
    return lr.load(path)


def listed(results):
    return {name: value.tolist() for name, value in results.items()}


@pytest.mark.parametrize(
    ("state", "want"),
    [
        ({}, [3, 0, 3]),
        ({"total": None}, [3, 0, 3]),
        ({"total": [10, 20, 30]}, [13, 20, 33]),
        ({"total": [None, 20, None]}, [3, 20, 3]),
    ],
)
def test_a_state_starts_where_it_is_fed_or_at_zero(summer, state, want):
    for _ in range(2):  # The model keeps nothing.
        results = listed(summer.run({"x": [[1, 2], [], [3]], **state}))
        assert list(results) == ["sums", "last", "total"]
        assert results["total"] == results["last"] == want


def test_a_batch_of_none_has_no_states(summer):
    assert listed(summer.run({"x": []})) == {"sums": [], "last": [], "total": []}


def test_ports_say_which_are_states(summer):
    assert [(p.source, p.is_state) for p in summer.inputs] == [("total", True), ("x", False)]
    outputs = [(p.name, p.is_state) for p in summer.outputs]
    assert outputs == [("sums", False), ("last", False), ("total", True)]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"total": [1]}, 'The feed "x" is missing. .* keys: "x".'),
        ({"x": None}, "x: expected lists nested 2 deep, but found None"),
        ({"x": [None]}, r"x\[0\]: expected a list, but found None"),
        ({"x": [[1]], "total": [None, None]}, "have 2 and 1 samples"),
        ({"x": [[1]], "totl": [1]}, "which no input reads"),
    ],
)
def test_only_states_may_be_left_out(summer, feed, message):
    with pytest.raises(lr.Error, match=message):
        summer.run(feed)


def test_a_model_of_states_alone_needs_to_be_told_its_samples(path):
    with lr.Program() as program:
        n = lr.data("n", [2], "int32")
        lr.save(path, program, lr.Executor(), {}, state={"n": n + 1})
    model = lr.load(path)
    assert listed(model.run({"n": [None, [4, 5]]})) == {"n": [[1, 1], [5, 6]]}
    with pytest.raises(KeyError, match="number of samples is not known"):
        model.run({})
    with pytest.raises(TypeError, match=r"n\[0\]\[1\]: expected an integer, but found None"):
        model.run({"n": [[1, None]]})


def test_a_state_with_a_lod_starts_empty(path):
    with lr.Program() as program:
        x, previous = lr.data("x", lod_level=2), lr.data("previous", lod_level=2)
        total = lr.sequence_pool(previous, "sum", level=0)
    lr.save(path, program, lr.Executor(), {"total": total}, state={previous: x})
    model = lr.load(path)
    first = model.run({"x": [[[1, 2], [3]], [[4]]]})
    assert first["total"].tolist() == [0, 0]
    assert model.run({"x": [[], []], "previous": first["previous"]})["total"].tolist() == [6, 4]
    assert model.run({"x": [[], []], "previous": [None, [[7]]]})["total"].tolist() == [0, 7]


def test_a_state_comes_back_in_the_symbols_of_its_input(path):
    with lr.Program() as program:
        light = lr.data("light", dtype="int64", symbols=["off", "on"])
        lr.save(path, program, lr.Executor(), {}, state={light: 1 - light})
    model = lr.load(path)
    first = model.run({"light": [None, "on"]})
    assert listed(first) == {"light": ["on", "off"]}
    assert listed(model.run(first)) == {"light": ["off", "on"]}


@pytest.mark.parametrize("cuts", [[0, 300], [0, 1, 2, 2, 130, 300], range(301)])
def test_chunks_equal_the_whole_bit_for_bit(cuts, path, rng):
    with lr.Program() as program:
        h0, c0 = lr.data("h", [34]), lr.data("c", [34])
        y, (h, c) = lr.nn.LSTM(17, 2)(lr.data("x", [3], lod_level=1), (h0, c0))
    lr.save(path, program, lr.Executor(), {"y": y}, state={h0: h, c0: c})
    model = lr.load(path)
    signals = [rng.standard_normal((n, 3), "float32") for n in (41, 0, 300, 1)]

    state, joined = {}, [[] for _ in signals]
    for start, end in itertools.pairwise(cuts):
        state = model.run({"x": [signal[start:end] for signal in signals], **state})
        joined = [a + b for a, b in zip(joined, state.pop("y").tolist(), strict=True)]
    assert listed(model.run({"x": signals})) == {"y": joined, **listed(state)}


def test_truncated_backpropagation_equals_a_reference(rng):
    """h = tanh(a * h + b * x), with the loss sum(h)."""
    signals = [rng.standard_normal(n) for n in (7, 0, 2, 9)]
    weights, states = np.array([0.8, -0.5]), np.zeros(4)
    with lr.Program() as program:
        w = lr.parameter("w", weights)
        layer = lr.nn.RNN(lambda x, h: (lr.tanh(w[0] * h + w[1] * x),) * 2)
        outputs, final = layer(lr.data("x", (), "float64", 1), lr.data("h", (), "float64"))
        update = lr.optim.SGD(0.1).minimize(lr.sum(outputs))
    exe, carried = lr.Executor(), np.zeros(4)

    for start in range(0, 9, 3):
        chunks = [signal[start : start + 3] for signal in signals]
        carried, _ = exe.run(program, {"x": chunks, "h": carried}, [final, update])
        gradient = np.zeros(2)
        for i, chunk in enumerate(chunks):
            slope = np.zeros(2)  # Of the state on the weights, which a cut forgets.
            for x in chunk:
                h = np.tanh(weights @ [states[i], x])
                slope = (1 - h**2) * (weights[0] * slope + [states[i], x])
                states[i] = h
                gradient += slope
        weights = weights - 0.1 * gradient
        np.testing.assert_allclose(carried, states, rtol=1e-12)
        np.testing.assert_allclose(exe.state_dict()["w"], weights, rtol=1e-12)


def test_a_state_may_be_fetched_under_its_own_key(path):
    with lr.Program() as program:
        h0 = lr.data("h")
        h = h0 + lr.data("x")
    lr.save(path, program, lr.Executor(), {"h": h}, state={h0: h})
    assert listed(lr.load(path).run({"x": [2]})) == {"h": [2]}


def test_pairs_that_do_not_fit_are_refused(path):
    with lr.Program() as program:
        h0, unused = lr.data("h", [2]), lr.data("unused", [2])
        y, h = lr.nn.GRU(2)(lr.data("x", lod_level=1), h0)
        shared, _ = lr.data("a", [2], source="key"), lr.data("b", [2], source="key")
        word = lr.data("word", dtype="int64", symbols=["a", "b"])
        refused = {
            "is not an input": ({}, {h: h0}),
            'state "h" is .* but its next value .* 1 LoD level': ({}, {h0: y}),
            r"but its next value .* shape \(1,\)": ({}, {h0: h[:1]}),
            "but its next value .* float64": ({}, {h0: lr.cast(h, "float64")}),
            'No output depends on the state "unused"': ({}, {unused: h}),
            'Two outputs have the name "h". A state': ({"h": y}, {h0: h}),
            '"a" and "b" both read the feed key "key"': ({}, {shared: h + shared}),
            "different symbols": ({}, {word: lr.argmax(h, symbols=["b", "a"])}),
            "mixes samples": ({}, {h0: h - lr.mean(h)}),
            "state must be a dict from each input": ({}, [h0, h]),
            "as in {h0: h, c0: c}": ({}, {(h0, unused): (h, h)}),
        }
    for message, (fetch, state) in refused.items():
        with pytest.raises(lr.Error, match=message):
            lr.save(path, program, lr.Executor(), fetch, state)
    assert not path.exists()


@pytest.mark.parametrize(
    ("name", "message"), [("x", "but its next value"), ("y", "No output depends on the state")]
)
def test_a_file_with_a_pair_that_does_not_fit_is_refused(name, message):
    with lr.Program() as program:
        lr.data("x"), lr.data("wide", [2])
    # Program.outputs { name, variable: 1, is_state: true }
    output = b"\x32\x07\x0a\x01" + name.encode() + b"\x10\x01\x18\x01"
    with pytest.raises(ValueError, match=message):
        lr.Program.parse(program.serialize() + output)


def test_a_model_without_states_lacks_the_field_that_older_readers_refuse(path):
    with lr.Program() as program:
        x = lr.data("x")
    lr.save(path, program, lr.Executor(), {"x": x}, state={})
    # Program.outputs { name: "x", variable: 0 }
    assert load_file(path)["lodrt.program"].tobytes().endswith(b"\x32\x05\x0a\x01x\x10\x00")
