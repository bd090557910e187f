"""Graphs with an open batch and length: one translation serves all, and so does a ragged batch."""

import itertools

import numpy as np
import pytest
from tests.support.onnx_models import assert_close, check_ragged, check_session, model_of

import lodrt as lr
import lodrt.onnx

END = np.iinfo("int64").max


def ints(**lists):
    return {name: np.array(values, "int64") for name, values in lists.items()}


# Graphs may use these by name. `t` and `b` are the length and the batch size, as vectors of one.
CONSTANTS = ints(i0=0, i1=1, i2=2, i3=3, im1=-1, end=[END], start=[-END])
CONSTANTS |= ints(**{f"v{i}".replace("-", "m"): [i] for i in range(-3, 9)})
PRELUDE = "t = Shape<start=2>(x) b = Shape<end=1>(x) n = Squeeze(t, v0)"

# From x of the shape (batch, 4, time) to y: the nodes, where y has time, and the shapes of weights.
GRAPHS = {
    "strided_conv": ("y = Conv<strides=[2], pads=[2,1], dilations=[2]>(x, w)", 2, {"w": (3, 4, 3)}),
    "same_conv": ('y = Conv<strides=[3], auto_pad="SAME_LOWER">(x, w)', 2, {"w": (3, 4, 5)}),
    "transposed_conv": (
        "y = ConvTranspose<strides=[3], pads=[1,0], output_padding=[2], group=2>(x, w)",
        2,
        {"w": (4, 3, 4)},
    ),
    "chomped_conv": (
        "c = Conv<pads=[2,2]>(x, w) s = Slice(c, v0, t, v2) y = Add(s, x)",
        2,
        {"w": (4, 4, 3)},
    ),
    "conv_over_a_spectrogram": (
        "u = Unsqueeze(x, v1) y = Conv<pads=[1,2,1,0], strides=[2,1]>(u, w)",
        3,
        {"w": (2, 1, 3, 3)},
    ),
    "pools": (
        "m = MaxPool<kernel_shape=[3], strides=[2], ceil_mode=1>(x) y = AveragePool<"
        "kernel_shape=[3], strides=[2], pads=[1,1], ceil_mode=1, count_include_pad=1>(m)",
        2,
        {},
    ),
    "same_pool": ('y = MaxPool<kernel_shape=[3], strides=[2], auto_pad="SAME_UPPER">(x)', 2, {}),
    "norms": (
        "i = InstanceNormalization(x, w, w) y = LayerNormalization<axis=1>(i, one)",
        2,
        {"w": (4,), "one": (1,)},
    ),
    "pad_to_a_multiple_and_fold": (
        "r = Mod(t, v3) m = Sub(v3, r) p = Concat<axis=0>(v0, v0, v0, v0, v0, m)"
        ' padded = Pad<mode="reflect">(x, p) s = Concat<axis=0>(b, v4, vm1, v3)'
        " y = Reshape(padded, s)",
        2,
        {},
    ),
    "pad_and_cut": (
        "p = Concat<axis=0>(v0, v1, vm2, v0, v0, v3) y = Pad(x, p, w)",
        2,
        {"w": ()},
    ),
    **{
        f"{mode}_pad_by_computed_amounts": (
            "h = Div(t, v3) d = Sub(v2, h) p = Concat<axis=0>(v0, v0, h, v0, v0, d)"
            f' y = Pad<mode="{mode}">(x, p, w)',
            2,
            {"w": ()},
        )
        for mode in ("constant", "reflect", "edge", "wrap")
    },
    **{
        f"{mode}_resize_to_a_skip_connection": (
            "m = MaxPool<kernel_shape=[2], strides=[2]>(x) s = Shape(x) r = Resize<"
            f'mode="{mode}", coordinate_transformation_mode="asymmetric", nearest_mode="floor">'
            '(m, "", "", s) y = Add(r, x)',
            2,
            {},
        )
        for mode in ("nearest", "linear")
    },
    "resize_by_a_fraction": (
        's = Constant<value_floats=[1.0, 1.0, 0.7]>() y = Resize<mode="linear">(x, "", s)',
        2,
        {},
    ),
    "zeros_of_a_computed_length": (
        "h = Div(t, v2) s = Concat<axis=0>(b, v4, h) z = ConstantOfShape(s)"
        " y = Concat<axis=2>(z, x)",
        2,
        {},
    ),
    "table_cut_at_a_computed_place": (
        "d = Sub(t, v8) s = Slice(w, v0, d, v1) m = ReduceMean<axes=[2]>(x) y = Add(s, m)",
        2,
        {"w": (4, 3)},
    ),
    "one_length_in_two_spellings": (
        "c = Conv<strides=[2], pads=[1,1]>(x, w) d = Sub(t, v1) h = Div(d, v2) k = Add(h, v1)"
        " s = Concat<axis=0>(b, vm1, k) y = Reshape(c, s)",
        2,
        {"w": (2, 4, 3)},
    ),
    "slice_to_a_billion": (
        "far = Constant<value_ints=[1000000000]>() y = Slice(x, v0, far, v0)",
        2,
        {},
    ),
    "strided_slice_whose_end_is_near": (
        "s = Constant<value_ints=[1000000000]>() e = Slice(x, v6, v5, v2, s)"
        " y = Concat<axis=2>(x, e)",
        2,
        {},
    ),
    "steps_as_opset_9_counts_them": (
        "o = ConstantOfShape<value=int64[1] {1}>(t) r = NonZero(o) f = Cast<to=1>(r) y = Add(x, f)",
        2,
        {},
    ),
    "separable_conv": (
        "c = Conv<group=2, pads=[2,0]>(x, w, wb) y = Conv(c, u, ub)",
        2,
        {"w": (16, 2, 3), "wb": (16,), "u": (5, 16, 1), "ub": (5,)},
    ),
    "separable_transposed_conv": (
        "c = ConvTranspose<group=2, strides=[2]>(x, w, wb) y = Conv(c, u)",
        2,
        {"w": (4, 8, 3), "wb": (16,), "u": (5, 16, 1)},
    ),
    "loop_that_slices_before_it_gathers": (
        "y = Loop<body = f (int64 i, bool c) => (bool d, float[B,4] g) { d = Identity(c)"
        ' s = Slice(x, v0, end, v0) e = Gather<axis=2>(s, i) g = Sin(e) }>(n, "")',
        0,
        {},
    ),
    "upsample_by_reshape": (
        "u = Unsqueeze(x, v3) c = Concat<axis=3>(u, u) s = Concat<axis=0>(v0, v0, vm1)"
        " r = Reshape(c, s) y = Conv(r, w)",
        2,
        {"w": (2, 4, 3)},
    ),
    "linear_upsampling": (
        'one = Constant<value_floats=[1.0, 1.5, 3.0]>() y = Resize<mode="linear">(x, "", one)',
        2,
        {},
    ),
    "stft": (
        "m = ReduceMean<axes=[1], keepdims=0>(x) u = Unsqueeze(m, v2) y = STFT(u, i2, w)",
        1,
        {"w": (4,)},
    ),
    "differences": ("a = Slice(x, v1, end, v2) c = Slice(x, v0, vm1, v2) y = Sub(a, c)", 2, {}),
    "reversed_and_strided": ("y = Slice(x, vm2, start, v2, vm2)", 2, {}),
    "second_half": ("h = Div(t, v2) y = Slice(x, h, t, v2)", 2, {}),
    "joined_with_a_summary": ("m = ReduceMax<axes=[2]>(x) y = Concat<axis=2>(m, x, x)", 2, {}),
    "steps_by_number": (
        "a = Gather<axis=2>(x, im1) c = Gather<axis=2>(x, i2) e = Sub(n, i2)"
        " d = Gather<axis=2>(x, e) y = Sum(a, c, d)",
        None,
        {},
    ),
    "mean_by_the_length": (
        "s = ReduceSum<keepdims=0>(x, v2) f = Cast<to=1>(t) y = Div(s, f)",
        None,
        {},
    ),
    "attention_pool": (
        "s = MatMul(w, x) p = Softmax<axis=2>(s) r = Transpose<perm=[0,2,1]>(x) y = MatMul(p, r)",
        None,
        {"w": (2, 4)},
    ),
    "log_softmax_and_cumsum": ("s = LogSoftmax<axis=2>(x) y = CumSum<reverse=1>(s, i2)", 2, {}),
    "best_steps": (
        "v, i = TopK<axis=2, largest=0>(x, v3) a = ArgMax<axis=2>(x) j = Add(i, a)"
        " f = Cast<to=1>(j) y = Add(v, f)",
        None,
        {},
    ),
    "repeated": (
        "r = Concat<axis=0>(v1, v1, v3) c = Tile(x, r) y = Conv(c, w)",
        2,
        {"w": (1, 4, 2)},
    ),
    "unbound_steps": (
        "l = SplitToSequence<axis=2, keepdims=0>(x, i1) k = SequenceLength(l) y = Loop<body = f"
        " (int64 i, bool c) => (bool d, float[B,4] e) { d = Identity(c) e = SequenceAt(l, i) }>"
        '(k, "")',
        0,
        {},
    ),
    "positions": (
        "r = Range(i0, n, i1) f = Cast<to=1>(r) table = Slice(w, v0, t, v1) y = Sum(x, f, table)",
        2,
        {"w": (4, 20)},
    ),
    "rows_of_batch_and_time": (
        "r = Transpose<perm=[0,2,1]>(x) s = Concat<axis=0>(vm1, v4) flat = Reshape(r, s)"
        " z = Gemm<transB=1>(flat, w) back = Concat<axis=0>(b, t, vm1) y = Reshape(z, back)",
        1,
        {"w": (5, 4)},
    ),
    "gru_along_the_row": (
        "r = Transpose<perm=[1,0,2]>(x) s = Concat<axis=0>(v4, vm1, v1) f = Reshape(r, s)"
        ' h = GRU<hidden_size=2, direction="bidirectional">(f, w, u)'
        " back = Concat<axis=0>(v8, b, t, v2) g = Reshape(h, back)"
        " y = Transpose<perm=[1,2,0,3]>(g)",
        1,
        {"w": (2, 6, 1), "u": (2, 6, 2)},
    ),
    "gru_for_each_bin": (
        "r = Transpose<perm=[2,0,1]>(x) s = Concat<axis=0>(t, vm1, v1) f = Reshape(r, s)"
        " h = GRU<hidden_size=2>(f, w, u) back = Concat<axis=0>(t, b, v8) y = Reshape(h, back)",
        0,
        {"w": (1, 6, 1), "u": (1, 6, 2)},
    ),
    "scan": (
        "first = ReduceMean<axes=[2], keepdims=0>(x) last, y = Scan<num_scan_inputs=1,"
        " scan_input_axes=[2], scan_input_directions=[1], scan_output_axes=[1], body = f"
        " (float[B,4] h, float[B,4] e) => (float[B,4] g, float[B,4] o)"
        " { p = MatMul(h, w) q = Add(p, e) g = Tanh(q) o = Neg(g) }>(first, x)",
        1,
        {"w": (4, 4)},
    ),
    "loop_over_time": (
        "first = Gather<axis=2>(x, i0) empty = SequenceEmpty()"
        " last, all = Loop<body = f (int64 i, bool c, float[B,4] h, seq(float[B,4]) l) =>"
        " (bool d, float[B,4] g, seq(float[B,4]) m) { d = Identity(c) e = Gather<axis=2>(x, i)"
        " k = Cast<to=1>(i) p = Sum(h, e, k) g = Sin(p) m = SequenceInsert(l, g) }>"
        '(n, "", first, empty) y = ConcatFromSequence<axis=1, new_axis=1>(all)',
        1,
        {},
    ),
    "branch_on_the_length": (
        "long = Greater(t, v8) y = If<then_branch = f () => (float[B,4,T] p) { p = Relu(x) },"
        " else_branch = e () => (float[B,4,T] q) { q = Neg(x) }>(long)",
        2,
        {},
    ),
}
CAUSAL = ["strided_conv", "chomped_conv", "conv_over_a_spectrogram", "gru_for_each_bin"]
CAUSAL += ["separable_conv", "loop_that_slices_before_it_gathers"]


def graph_model(name, rng):
    nodes, _, shapes = GRAPHS[name]
    weights = {key: rng.standard_normal(shape) / 2 for key, shape in shapes.items()}
    text = f"(float[batch, 4, time] x) => (float[] y) {{ {PRELUDE} {nodes} }}"
    return model_of(text, 19 if "wrap" in name else 17, **weights, **CONSTANTS)


def signals(rng, *shapes):
    return [{"x": rng.standard_normal(shape, "float32")} for shape in shapes]


@pytest.mark.parametrize("name", GRAPHS)
def test_one_translation_serves_every_batch_and_length(name, rng):
    feeds = signals(rng, (2, 4, 7), (1, 4, 12), (4, 4, 8), (3, 4, 9))
    assert check_session(graph_model(name, rng), feeds) == 1


@pytest.mark.parametrize("name", GRAPHS)
def test_each_sample_of_a_ragged_batch_is_as_if_alone(name, rng):
    feeds = signals(rng, *((1, 4, length) for length in (7, 12, 8, 9)))
    check_ragged(graph_model(name, rng), feeds, {"x": 2, "y": GRAPHS[name][1]})


@pytest.mark.parametrize("name", CAUSAL)
def test_a_causal_graph_streams(name, rng, tmp_path):
    whole = lodrt.onnx.load(graph_model(name, rng))
    whole.save(tmp_path / "stream.lodrt", stream=True)
    stream, x = lr.load(tmp_path / "stream.lodrt"), rng.standard_normal((15, 4), "float32")
    states, parts = {}, []
    for start, stop in itertools.pairwise([0, 1, 1, 6, 15]):
        states = stream.run({"x": [x[start:stop]], "stream_end": [stop == 15], **states})
        parts.append(states.pop("y")[0])
    np.testing.assert_array_equal(np.concatenate(parts), whole.run({"x": [x]})["y"][0])
    assert stream.outputs[0].delay == 0 or name == "strided_conv"


def test_a_pointwise_convolution_folds_into_one_that_widens(rng):
    plan = lodrt.onnx.load(graph_model("separable_conv", rng)).explain()
    assert plan.count("pack_filters") == 1


def test_a_computed_length_past_the_limit_is_refused():
    text = (
        f"(float[1, 4, time] x) => (float[] y) {{ {PRELUDE} k = Add(n, far) y = Range(i0, k, i1) }}"
    )
    with pytest.raises(lr.Error, match="the limit is"):
        lodrt.onnx.load(model_of(text, far=2**31, **CONSTANTS))


LAYERS = {
    "lstm": ("LSTM", 4, ""),
    "lstm_clipped": ("LSTM", 4, ", clip=0.4, input_forget=1"),
    "lstm_activations": (
        "LSTM",
        4,
        ', activations=["HardSigmoid", "Softsign", "Elu", "Sigmoid", "ScaledTanh", "LeakyRelu"],'
        " activation_alpha=[0.3, 0.7, 1.5, 0.1], activation_beta=[0.4, 0.6]",
    ),
    "gru": ("GRU", 3, ", clip=0.8"),
    "gru_linear_before_reset": ("GRU", 3, ", linear_before_reset=1"),
    "rnn": ("RNN", 1, ', activations=["Relu", "Tanh"], clip=0.9'),
}


@pytest.mark.parametrize("with_lengths", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_recurrent_layers_with_their_attributes(name, with_lengths, rng):
    kind, gates, attributes = LAYERS[name]
    lengths = "lengths" if with_lengths else '""'
    model = model_of(
        f"(float[time, batch, 3] x, float[2, batch, 5] h, int32[batch] lengths) => (float[] y,"
        f' float[] last) {{ y, last = {kind}<hidden_size=5, direction="bidirectional"{attributes}>'
        f"(x, w, r, b, {lengths}, h{', h, p' * (kind == 'LSTM')}) }}",
        w=rng.standard_normal((2, gates * 5, 3)),
        r=rng.standard_normal((2, gates * 5, 5)) / 2,
        b=rng.standard_normal((2, gates * 10)),
        p=rng.standard_normal((2, 15)),
    )
    feeds = [
        {
            "x": rng.standard_normal((steps, len(lengths), 3), "float32"),
            "h": rng.standard_normal((2, len(lengths), 5), "float32"),
            "lengths": np.int32(lengths),
        }
        for steps, lengths in [(6, [6, 2, 0, 5]), (1, [1]), (9, [4])]
    ]
    assert check_session(model, feeds) == 1
    check_ragged(model, feeds[1:], {"x": 0, "y": 0}, states={})


def test_a_scatter_within_each_step(rng):
    model = model_of(
        "(float[1, time, 4] x) => (float[] y) { i = ArgMax<axis=2>(x) u = ReduceMin<axes=[2]>(x)"
        " y = ScatterElements<axis=2>(x, i, u) }"
    )
    feeds = signals(rng, (1, 3, 4), (1, 5, 4))
    assert check_session(model, feeds) == 1
    check_ragged(model, feeds, {"x": 1, "y": 1})


def test_a_narrow_layer_in_both_directions_along_the_row(rng):
    model = model_of(
        "(float[5, batch, 2] x, float[2, batch, 3] h) => (float[] y, float[] g, float[] c) {"
        ' y, g, c = LSTM<hidden_size=3, direction="bidirectional">(x, w, r, b, "", h, "", p) }',
        **{
            k: rng.standard_normal((2, *s))
            for k, s in [("w", (12, 2)), ("r", (12, 3)), ("b", (24,)), ("p", (9,))]
        },
    )
    check_session(model, [{"x": rng.random((5, 4, 2), "f"), "h": rng.random((2, 4, 3), "f")}])


def test_streams_with_large_states_share_the_steps_of_a_loop_along_the_row(rng):
    model = model_of(
        "(float[5, 1, 2] x, float[1, 20000] cache) => (float[] y, float[1, 20000] next) {"
        " m = ReduceMax(cache) s = Add(x, m) y = RNN<hidden_size=2>(s, w, w)"
        " k = ReduceMax<keepdims=0>(y) next = Add(cache, k) }",
        w=rng.standard_normal((1, 2, 2)),
    )
    streams = lodrt.onnx.load(model, states={"cache": "next"})
    with lr.Profiler() as profiler:
        streams.run({"x": [rng.random((1, 5, 2), "float32")] * 8})
    (inner,) = (r for r in profiler.rows() if r["operator"] == "dynamic_rnn" and r["place"])
    assert inner["calls"] <= 4  # One for each thread, and not one for each stream.


def test_a_loop_that_the_data_ends(rng):
    model = model_of(
        "(float[1, 3] x) => (float[1, 3] y, int64 turns) { top = ReduceMax<keepdims=0>(x)"
        " big = Greater(top, one) y, turns = Loop<body = f (int64 i, bool c, float[1,3] v, int64 k)"
        " => (bool d, float[1,3] h, int64 m) { h = Mul(v, half) u = ReduceMax<keepdims=0>(h)"
        " d = Greater(u, one) m = Add(i, i1) }>(most, big, x, i0) }",
        one=1.0,
        half=0.5,
        **ints(most=6, i0=0, i1=1),
    )
    feeds = [{"x": np.float32([[top, 0, -1]])} for top in (9, 0.5, 1000)]
    assert check_session(model, feeds) == 1
    check_ragged(model, feeds, {})


def test_narrow_ids_and_their_overflow(rng):
    model = model_of(
        "(uint8[1, T] ids) => (float[] y) { next = Add(ids, step) wide = Cast<to=7>(next)"
        " y = Gather(table, wide) }",
        step=np.uint8(100),
        table=rng.standard_normal((256, 3)),
    )
    feeds = [{"ids": np.uint8([ids])} for ids in ([0, 155, 156, 255], [7])]
    assert check_session(model, feeds) == 1
    check_ragged(model, feeds, {"ids": 1, "y": 1})


@pytest.mark.parametrize(
    "nodes",
    [
        "m = ReduceMean<axes=[0]>(x) y = Sub(x, m)",
        "f = Cast<to=1>(b) y = Mul(x, f)",
        "r = Transpose<perm=[0,2,1]>(x) y = MatMul(r, x)",
        "s = Concat<axis=0>(b, t, v4) y = Reshape(x, s)",
        "m = ReduceMax<axes=[1]>(x) y = Squeeze(m)",
    ],
)
def test_what_rows_cannot_express_is_translated_for_each_shape(nodes, rng):
    model = model_of(f"(float[batch, 4, T] x) => (float[] y) {{ {PRELUDE} {nodes} }}", **CONSTANTS)
    assert check_session(model, signals(rng, (2, 4, 5), (1, 4, 1), (3, 4, 6), (2, 4, 5))) == 3


def test_lengths_that_broadcast_or_differ(rng):
    text = "(float[1, {}] a, float[1, {}] b) => (float[] y) {{ y = Add(a, b) }}"
    pairs = [(3, 3), (4, 1), (1, 5), (0, 0)]
    feeds = [{"a": np.ones((1, m), "f"), "b": rng.random((1, n), "f")} for m, n in pairs]
    for names in (("T", "T"), ("T", "S")):
        check_session(model_of(text.format(*names)), feeds)
        with pytest.raises(lr.Error):
            lodrt.onnx.load(model_of(text.format(*names))).run({"a": [[1, 2]], "b": [[1, 2, 3]]})


@pytest.mark.parametrize("name", ["gru_for_each_bin", "linear_resize_to_a_skip_connection"])
def test_an_empty_sample_and_an_empty_batch(name, rng):
    model = lodrt.onnx.load(graph_model(name, rng))
    x = rng.standard_normal((3, 4), "float32")
    empty, other = model.run({"x": [x[:0], x]})["y"]
    assert len(empty) == len(model.run({"x": []})["y"]) == 0
    assert_close(other, model.run({"x": [x]})["y"][0])
