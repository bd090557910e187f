"""`lr.save(state=...)` warns of just those models whose chunks differ from the whole.

Each case takes the signal and a state of one number, and returns an output and the next state.
"""

import warnings

import numpy as np
import pytest

import lodrt as lr


def sums(x, start=0.0, reverse=False):
    return lr.nn.RNN(lambda row, h: (h + row, h + row), reverse=reverse)(x, start)


def then(operator):
    def build(x, state):
        y, final = sums(x, state)
        return operator(y), final

    return build


def shift_by(places):
    return lambda x, state: (lr.sequence_shift(x, places, state), lr.sequence_pool(x, "last"))


def window_over_the_past(x, _):
    past = lr.data("past", lod_level=1)
    joined = lr.sequence_concat([past, x])
    y = lr.sequence_slice(lr.sequence_window(joined, 3, -2), lr.sequence_lengths(past))
    return y, {past: lr.sequence_slice(joined, -2)}


def window_filled_from_a_state(x, _):
    past = lr.data("past", [2])
    y = lr.sequence_window(x, 3, -2, fill=past)
    return y, {past: lr.sequence_pool(y, "last")[1:]}


def window_of(size):
    return lambda x, s: (lr.sequence_window(x, size, 1 - size, fill=s), lr.sequence_pool(x, "last"))


def final_is_not_fed_back(x, state):
    return sums(x, state)[0], state + 1


def attends_to_a_whole_source(x, state):
    source = lr.sequence_pool(lr.sequence_reverse(lr.data("source", lod_level=1)), "first")
    return sums(x + lr.sequence_expand(source, x), state)


EXACT = {
    "loop": sums,
    "rows_alone": then(lr.tanh),
    "last_output_as_state": lambda x, s: (y := sums(x, s)[0], lr.sequence_pool(y, "last")),
    "last_row": then(lambda y: lr.sequence_pool(y, "last")),
    "shift_from_a_state": shift_by(1),
    "window_of_one": then(lambda y: lr.sequence_window(y, 1, 0)),
    "window_of_two": window_of(2),
    "window_filled_from_a_state": window_filled_from_a_state,
    "window_over_the_past": window_over_the_past,
    "running_total": lambda x, s: (s + lr.sequence_pool(x, "sum"),) * 2,
    "running_maximum": lambda x, s: (lr.maximum(s, lr.sequence_pool(x, "max")),) * 2,
    "whole_source": attends_to_a_whole_source,
}
INEXACT = {
    "shift": (then(lr.sequence_shift), "sequence_shift", "reads earlier rows"),
    "shift_past_the_state": (shift_by(2), "sequence_shift", "reads earlier rows"),
    "shift_back": (shift_by(-1), "sequence_shift", "reads later rows"),
    "causal_window": (then(lambda y: lr.sequence_window(y, 2, -1)), "sequence_window", "earlier"),
    "window_past_the_state": (window_of(3), "sequence_window", "reads earlier rows"),
    "centred_window": (then(lambda y: lr.sequence_window(y, 3)), "sequence_window", "later"),
    "convolution": (then(lambda y: lr.nn.SequenceConv(2, 3)(y)), "sequence_conv", "later"),
    "reverse": (then(lr.sequence_reverse), "sequence_reverse", "reads later rows"),
    "softmax": (then(lr.sequence_softmax), "sequence_softmax", "reads later rows"),
    "reverse_loop": (lambda x, s: sums(x, s, reverse=True), "", "runs in reverse"),
    "second_loop": (then(lambda y: sums(y)[0]), "", "has a memory that no state carries"),
    "final_is_not_fed_back": (final_is_not_fed_back, "", "has a memory that no state carries"),
    "mean": (then(lambda y: lr.sequence_pool(y, "mean")), "sequence_pool", "takes each chunk"),
    "ctc": (
        then(lambda y: lr.ctc_greedy_decode(y * np.float32([0, 1]))),
        "ctc_greedy_decode",
        "takes each chunk",
    ),
    "centring": (
        then(lambda y: y - lr.sequence_expand(lr.sequence_pool(y, "mean"), y)),
        "sequence_pool",
        "depends on where the chunk ends",
    ),
}


def save_and_compare(build, path):
    """The warnings of the save, and whether two chunks then give what the whole does."""
    with lr.Program() as program:
        state = lr.data("state")
        y, after = build(lr.data("x", lod_level=1), state)
    pairs = after if isinstance(after, dict) else {state: after}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lr.save(path, program, lr.Executor(), {"y": y}, pairs)
    model = lr.load(path)
    fixed = {port.source: [[5, 7]] for port in model.inputs if port.source == "source"}
    whole = model.run({"x": [[1, 4, 2, 3, 1, 2]], **fixed})["y"].tolist()[0]
    results = model.run({"x": [[1, 4, 2]], **fixed})
    first = results.pop("y").tolist()[0]
    second = model.run({"x": [[3, 1, 2]], **fixed, **results})["y"].tolist()[0]
    return caught, np.array_equal(first + second if y.lod_level else second, whole)


@pytest.mark.parametrize("case", EXACT)
def test_a_model_that_streams_gets_no_warning(case, tmp_path):
    assert save_and_compare(EXACT[case], tmp_path / "model") == ([], True)


@pytest.mark.parametrize("case", INEXACT)
def test_a_model_that_cannot_stream_has_its_operator_named(case, tmp_path):
    build, operator, cause = INEXACT[case]
    [warning], is_exact = save_and_compare(build, tmp_path / "model")
    assert not is_exact
    assert warning.filename == __file__
    for part in ('the output "y"', f"the operator {operator}", "test_streaming_warnings.py", cause):
        assert part in str(warning.message)


def test_a_model_without_states_gets_no_warning(tmp_path):
    with lr.Program() as program, warnings.catch_warnings(record=True) as caught:
        y = lr.sequence_reverse(lr.data("x", lod_level=1))
        lr.save(tmp_path / "model", program, lr.Executor(), {"y": y})
    assert not caught


def test_a_layer_within_each_frame_needs_no_state(tmp_path):
    with lr.Program() as program, warnings.catch_warnings(record=True) as caught:
        h0 = lr.data("h", [2])
        _, frames = lr.nn.GRU(2, bidirectional=True)(lr.data("x", lod_level=2))
        y, h = lr.nn.GRU(2)(frames, h0)
        lr.save(tmp_path / "model", program, lr.Executor(), {"y": y}, {h0: h})
    assert not caught
