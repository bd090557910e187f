import collections

import numpy as np
import pytest

import lodrt as lr


def weight_names(program, fetch, feed):
    exe = lr.Executor()
    exe.run(program, feed, fetch)
    return sorted(set(exe.state_dict()) - {"lodrt.random"})


def test_linear_and_layer_norm_match_their_formulas(device, rng):
    drawn = lr.ParamAttr(initializer=lr.initializers.Normal(1, 0.5))
    with lr.Program() as program:
        hidden = lr.nn.Linear(5, name="a", bias_attr=drawn)(lr.data("x", [2, 3], "float64"))
        y = lr.nn.LayerNorm(name="b", weight_attr=drawn, bias_attr=drawn)(hidden)
    exe, x = lr.Executor(device), rng.standard_normal((4, 2, 3))
    (got,) = exe.run(program, {"x": x}, [y])
    w = exe.state_dict()
    h = x @ w["a.weight"] + w["a.bias"]
    h = (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(got, h * w["b.weight"] + w["b.bias"], rtol=1e-10)


@pytest.mark.parametrize(
    ("initializer", "mean", "std"),
    [
        (lr.initializers.Constant(3), 3, 0),
        (lr.initializers.Uniform(1, 3), 2, 3**-0.5),
        (lr.initializers.Normal(-1, 2), -1, 2),
        (lr.initializers.GlorotUniform(), 0, (2 / 300) ** 0.5),
    ],
)
def test_initializers_draw_from_their_distributions(initializer, mean, std):
    with lr.Program() as program:
        attr = lr.ParamAttr(initializer=initializer)
        lr.nn.Linear(200, name="a", weight_attr=attr)(lr.data("x", [100]))
    (weight,) = lr.Executor().run(program, fetch=["a.weight"])
    assert (weight.mean(), weight.std()) == pytest.approx((mean, std), abs=0.03 * std)


def test_a_layer_shares_its_weights_in_any_program():
    layer, feed = lr.nn.Linear(2), {"x": [[1, 2, 3]]}
    with lr.Program() as first:
        a = layer(lr.data("x", [3]))
        update = lr.optim.SGD(0.5).minimize(lr.sum(a))
    with lr.Program() as second:
        b = layer(lr.data("x", [3]))
        c = lr.nn.Linear(4, bias=False)(b)
    assert weight_names(second, [c], feed) == [
        "linear_0.bias",
        "linear_0.weight",
        "linear_1.weight",
    ]
    exe = lr.Executor()
    before, _ = exe.run(first, feed, [a, update])
    np.testing.assert_allclose(exe.run(second, feed, [b])[0], before - 0.5 * 15, rtol=1e-5)


def test_two_parameters_with_one_name_are_an_error():
    with lr.Program():
        x = lr.data("x", [2])
        lr.nn.Linear(2, name="a")(x)
        with pytest.raises(ValueError, match='Two different parameters are named "a.weight"'):
            lr.nn.Linear(2, name="a")(x)
        lr.parameter("w", 1)
        with pytest.raises(ValueError, match="Two different"):
            lr.parameter("w", 1)
        with pytest.raises(ValueError, match='named "x"'):
            lr.parameter("x", [1, 2])


def test_a_parameter_starts_at_a_copy_and_keeps_the_dtype_of_an_array():
    start = np.array([1.0, 2.0])
    with lr.Program() as program:
        fetch = [lr.parameter("a", start[::-1]), lr.parameter("b", 3)]
    start[:] = 0
    a, b = lr.Executor().run(program, fetch=fetch)
    assert (a.dtype, a.tolist(), b.dtype, b.tolist()) == (np.float64, [2, 1], np.float32, 3)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_step(w, x, state):
    h, c = state
    i, f, g, o = np.split(x @ w("w_input") + h @ w("w_hidden") + w("bias"), 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return [sigmoid(o) * np.tanh(c), c]


def gru_step(w, x, state):
    (h,) = state
    x_r, x_z, x_n = np.split(x @ w("w_input") + w("bias"), 3)
    h_r, h_z, h_n = np.split(h @ w("w_hidden"), 3)
    n = np.tanh(x_n + sigmoid(x_r + h_r) * (h_n + w("bias_hidden")))
    z = sigmoid(x_z + h_z)
    return [(1 - z) * n + z * h]


def run_stack(step, weights, rows, starts, layers, directions):
    """One sequence. `starts` and the finals are indexed by part, cell and element."""
    finals = []
    for layer in range(layers):
        outputs = np.zeros((len(rows), len(directions), starts.shape[-1]))
        for d, direction in enumerate(directions):
            state = starts[:, len(finals)]
            prefix = f"stack.{layer}.{direction}."
            for t in range(len(rows))[:: -1 if d else 1]:
                state = step(lambda key, prefix=prefix: weights[prefix + key], rows[t], state)
                outputs[t, d] = state[0]
            finals.append(state)
        rows = outputs.reshape(len(rows), len(directions) * starts.shape[-1])
    return rows, np.concatenate(finals, axis=-1)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(("layers", "bidirectional"), [(1, False), (2, False), (2, True)])
@pytest.mark.parametrize(("kind", "step", "parts"), [("LSTM", lstm_step, 2), ("GRU", gru_step, 1)])
def test_stacks_match_a_plain_loop(kind, step, parts, layers, bidirectional, given, device, rng):
    directions = ["forward", "backward"][: 1 + bidirectional]
    cells = layers * len(directions)
    with lr.Program() as program:
        x, start = lr.data("x", [2], "float64", 1), lr.data("start", [parts, cells * 3], "float64")
        state = (start[0], start[1]) if parts == 2 else start[0]
        layer = getattr(lr.nn, kind)(3, layers, bidirectional, dropout=0.5, name="stack")
        outputs, final = layer(x, state if given else None)
        fetch = [outputs, *(final if parts == 2 else [final])]
    sequences = [rng.standard_normal((n, 2)) for n in (3, 0, 5, 1)]
    starts = rng.standard_normal((4, parts, cells, 3)) * given
    exe = lr.Executor(device)
    got, *finals = exe.run(program, {"x": sequences, "start": starts.reshape(4, parts, -1)}, fetch)
    want = [
        run_stack(step, exe.state_dict(), rows, first, layers, directions)
        for rows, first in zip(sequences, starts, strict=True)
    ]
    np.testing.assert_allclose(got.values, np.concatenate([w[0] for w in want]), atol=1e-12)
    np.testing.assert_allclose(np.stack(finals, 1), [w[1] for w in want], atol=1e-12)


@pytest.mark.parametrize(("layers", "changes"), [(1, False), (2, True)])
def test_dropout_acts_only_between_layers(layers, changes):
    with lr.Program() as program:
        outputs, _ = lr.nn.LSTM(8, layers, dropout=0.5)(lr.data("x", lod_level=1))
    exe, feed = lr.Executor(), {"x": [[1, 2, 3]]}
    on, off = (exe.run(program, feed, [outputs], training=t)[0].tolist() for t in (True, False))
    assert (on != off) == changes


def test_a_cell_takes_and_returns_nested_tuples(device):
    State = collections.namedtuple("State", "total rest")

    def cell(x_t, state):
        a, b = x_t
        state.rest[0] += 1
        return (a * b, [state.total]), State(state.total + a, state.rest)

    with lr.Program() as program:
        x = lr.data("x", lod_level=2)
        (product, [before]), final = lr.nn.RNN(cell)((x, x + 1), State(0.0, [10.0]))
    fetch = [product, before, final.total, final.rest[0]]
    results = lr.Executor(device).run(program, {"x": [[[1, 2], []], []]}, fetch)
    assert [r.tolist() for r in results] == [
        [[[2, 6], []], []],
        [[[0, 1], []], []],
        [[3, 0], []],
        [[12, 10], []],
    ]


def test_layers_made_in_a_cell_are_shared_between_calls():
    made_before = lr.nn.Linear(2, bias=False)

    def cell(x_t, h):
        a, b = (lr.nn.Linear(2, bias=False)(v) for v in (x_t, h))
        h = lr.tanh(made_before(a + b) * lr.parameter("gain", [1, 2]))
        return h, h

    layer, stack, feed = lr.nn.RNN(cell, state_size=2), lr.nn.GRU(2), {"x": [[1, 2]]}
    with lr.Program() as program:
        x = lr.data("x", lod_level=1)
        first = stack(layer(x)[0])[1]
        second = stack(layer(x)[0])[1]
    a, b = lr.Executor().run(program, feed, [first, second])
    np.testing.assert_array_equal(a, b)
    names = [name for name in weight_names(program, [first], feed) if "gru" not in name]
    assert names == ["gain", "linear_0.weight", "linear_1.weight", "linear_2.weight"]


def call_twice(x):
    layer = lr.nn.Linear(2)
    layer(layer(x))


MISTAKES = {
    "another_width": (call_twice, r"shape \(3, 2\), but this call needs.*\(2, 2\)"),
    "ids": (lambda x: lr.nn.Linear(2)(lr.argmax(x)), "Embedding"),
    "outputs_and_state": (lambda x: lr.nn.Linear(2)(lr.nn.GRU(2)(x)), "must be a Variable"),
    "no_size": (lambda x: lr.nn.Linear(0), "at least 1"),
    "no_state_size": (lambda x: lr.nn.RNN(lambda x, h: (x, h))(x), "state_size="),
    "no_cell": (lambda x: lr.nn.RNN(128), "cell must be a function"),
    "no_pair": (lambda x: lr.nn.RNN(lambda x, h: h)(x, 0), r"a pair \(output, state\)"),
    "other_form": (lambda x: lr.nn.RNN(lambda x, h: (x, (h, h)))(x, 0), r"\(value, value\)"),
    "lstm_state": (lambda x: lr.nn.LSTM(3)(x, x), r"a pair \(h, c\)"),
    "state_width": (lambda x: lr.nn.GRU(3, 2)(x, lr.sequence_pool(x, "sum")), r"needs \(6,\)"),
    "cell_state_width": (lambda x: lr.nn.GRUCell(2)(x, x), r"needs \(2,\)"),
    "no_sequences": (lambda x: lr.nn.GRU(2)(lr.sequence_pool(x, "sum")), "holds no sequences"),
    "attr": (lambda x: lr.nn.Linear(2, weight_attr="w"), "must be a ParamAttr"),
    "start_shape": (
        lambda x: lr.nn.Linear(2, weight_attr=lr.ParamAttr(np.ones((2, 3))))(x),
        r"shape \(3, 2\), but its initializer",
    ),
    "two_starts": (lambda x: lr.parameter("w", 1, lr.ParamAttr(np.ones(()))), "starts at its"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_with_a_layer_is_named(case):
    mistake, message = MISTAKES[case]
    with lr.Program(), pytest.raises(lr.Error, match=message):
        mistake(lr.data("x", [3], lod_level=1))


def test_a_stack_starts_from_arrays_and_numbers():
    with lr.Program() as program:
        x = lr.data("x", [3], lod_level=1)
        _, (h, c) = lr.nn.LSTM(1, bidirectional=True)(x, (np.array([1.0, 2.0]), 3))
    finals = lr.Executor().run(program, {"x": [[]]}, [h, c])
    assert [final.tolist() for final in finals] == [[[1, 2]], [[3, 3]]]


@pytest.mark.parametrize("weight_first", [False, True])
def test_a_tied_embedding_learns_from_both_of_its_uses(weight_first, device, rng):
    table, ids, mix = rng.standard_normal((4, 3)), [1, 1, 3], rng.standard_normal((3, 4))
    embed = lr.nn.Embedding(4, 3, dtype="float64", weight_attr=lr.ParamAttr(table))
    with lr.Program() as program:
        early = embed.weight if weight_first else None
        rows = embed(lr.data("ids", dtype="int64"))
        logits = rows @ (early if weight_first else embed.weight).T
        update = lr.optim.SGD(1).minimize(lr.sum(logits * lr.data("mix", [4], "float64")))
    exe = lr.Executor(device)
    exe.run(program, {"ids": ids, "mix": mix}, [update])
    gradient = mix.T @ table[ids]
    np.add.at(gradient, ids, mix @ table)
    np.testing.assert_allclose(exe.state_dict()["embedding_0.weight"], table - gradient)


@pytest.mark.parametrize(
    "call",
    [
        "Linear(3)",
        "Linear(3, bias=False, name='out')",
        "Embedding(10, 4, dtype='float64')",
        "LayerNorm()",
        "RMSNorm(epsilon=0.001)",
        "SequenceConv(8, 1, padding='causal', dilation=2)",
        "CRF(name='crf')",
        "LSTM(16, num_layers=2, bidirectional=True, dropout=0.5)",
        "GRU(16)",
        "RNN(LSTMCell(4), state_size=(4, 4), reverse=True)",
    ],
)
def test_a_layer_shows_the_call_that_makes_it(call):
    assert repr(eval(call, vars(lr.nn).copy())) == call


def test_a_used_layer_shows_its_name_and_its_program_counts_the_parameters():
    layer = lr.nn.Linear(500)
    with lr.Program() as program:
        layer(lr.data("x", [2]))
    assert repr(layer) == "Linear(500, name='linear_0')"
    assert repr(program) == "<Program: variables 5, parameters 2, numbers in them 1,500>"
