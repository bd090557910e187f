"""The flag check_nan_inf."""

import inspect

import numpy as np
import pytest

import lodrt as lr


@pytest.fixture(autouse=True)
def _checking(flags):
    flags(check_nan_inf=True)


def here():
    return f"(built at test_check_nan_inf.py:{inspect.currentframe().f_back.f_lineno})"


def complaint(device, program, feed, fetch):
    with pytest.raises(ValueError, match=r"^check_nan_inf: ") as caught:
        lr.Executor(device).run(program, feed, fetch)
    return str(caught.value).removeprefix("check_nan_inf: ")


def scan(x, step, **options):
    """The running sums of step(x_t)."""
    rnn = lr.DynamicRNN(**options)
    with rnn.block():
        term = step(rnn.step_input(x))
        total = rnn.memory(shape=term.shape)
        rnn.update_memory(total, total + term)
        rnn.output(total + term)
    return rnn()


def test_it_names_the_operator_that_made_the_value_though_a_later_one_hides_it(device, flags):
    with lr.Program() as program:
        x = lr.data("x", shape=[2], lod_level=2)
        large, line = lr.exp(x), here()
        y = lr.tanh(large)
    feed = {"x": [[[[0, 0]]], [], [[], [[1, 1], [1, 1], [1, 100]]]]}
    assert complaint(device, program, feed, y) == (
        f'exp: "{large.name}" is inf in element [1] at sequence 2, subsequence 1, time step 2, '
        f'where "x" = 100 {line}'
    )
    flags(check_nan_inf=False)
    assert lr.Executor(device).run(program, feed, y)[0].values[-1, 1] == 1


@pytest.mark.parametrize("reverse", [False, True])
def test_a_loop_gives_the_place_in_the_batch_and_not_that_in_the_step(device, reverse, flags):
    flags(num_threads=3)
    with lr.Program() as program:
        x = lr.data("x", lod_level=1)
        y, line = scan(x, lambda x_t: lr.log(x_t), reverse=reverse), here()
    samples = [[1.0] * n for n in [2, 0, 700, 650, 3] * (1 if device == "cuda" else 30)]
    samples[3][600] = -1
    if device == "cuda":
        samples = [sample[595:605] for sample in samples]
    text = complaint(device, program, {"x": samples}, y)
    assert text.startswith("log: ")
    assert text.endswith(line)
    assert f"is NaN at sequence 3, time step {samples[3].index(-1)}," in text


def test_loops_within_loops(device):
    with lr.Program() as program:
        x = lr.data("x", lod_level=2)
        y = scan(x, lambda words: lr.sequence_pool(scan(words, lr.sqrt), "sum"))
    feed = {"x": [[[1]], [[1], [1, 1, -1]], [[1, 1, 1, 1], [1], [1]]]}
    assert "NaN at sequence 1, time step 1, inner time step 2," in complaint(
        device, program, feed, y
    )


def test_a_gradient_is_named_after_its_operator_and_the_failed_run_changes_nothing(device):
    with lr.Program() as program:
        x = lr.data("x", lod_level=1) * lr.parameter("w", 2.0)
        y, line = scan(lr.dropout(x, 0.01), lambda x_t: lr.sqrt(x_t)), here()
        update = lr.optim.Adam(0.1).minimize(lr.mean(y))
    executor = lr.Executor(device)
    executor.run(program, {"x": [[1, 2]]}, update)
    before = executor.state_dict()
    with pytest.raises(ValueError, match=r"gradient of sqrt: .* at sequence 1, time step 2") as bad:
        executor.run(program, {"x": [[1], [1, 2, 0, 3]]}, update)
    assert str(bad.value).endswith(line)
    np.testing.assert_equal(executor.state_dict(), before)


def test_an_update_that_would_overflow_is_not_made(device):
    with lr.Program() as program:
        loss = lr.mean(lr.data("x") * lr.parameter("w", 1.0) + lr.parameter("b", 1.0))
        update = lr.optim.SGD(1e30).minimize(loss)
    executor = lr.Executor(device)
    executor.run(program, {"x": [1]}, loss)
    before = executor.state_dict()
    with pytest.raises(ValueError, match='"w" would become -inf'):
        executor.run(program, {"x": [1e30]}, update)
    np.testing.assert_equal(executor.state_dict(), before)


def test_a_table_whose_gradient_overflows_is_named_by_id(device):
    with lr.Program() as program:
        table = lr.parameter("table", np.zeros((9, 2), "float32"))
        rows = lr.embedding(table, lr.data("ids", dtype="int64"))
        update = lr.optim.SGD(1).minimize(lr.sum(rows * 2e38))
    assert "inf in element [0] of id 7" in complaint(device, program, {"ids": [3, 7, 7]}, update)


def test_blocks_give_the_sample_among_all(device):
    with lr.Program() as program:
        x = lr.data("x")
        chosen = lr.cond(x < 5, lambda: lr.log(x), lambda: x)
        _, halved = lr.while_loop(lambda n, _: n > 0, lambda n, y: (n - 1, y / (n - 1.5)), (x, x))
    assert "NaN at sample 2," in complaint(device, program, {"x": [7, 1, -1]}, chosen)
    assert "inf at sample 1 in iteration 2," in complaint(device, program, {"x": [1, 3.5]}, halved)


def test_feeds_and_weights_are_blamed_for_their_own_values(device):
    with lr.Program() as program:
        y = lr.data("x", lod_level=1) * 2
        z = lr.parameter("w", [1, np.inf]) * 2
    assert complaint(device, program, {"x": [[], [1, np.nan]]}, y) == (
        'the feed "x" holds NaN at sequence 1, time step 1'
    )
    assert complaint(device, program, {}, z) == 'the state "w" holds inf in element [1]'


def test_masks_are_not_blamed_and_excuse_only_their_own_rows(device):
    with lr.Program() as program:
        x, mask = lr.data("x", shape=[2]), lr.data("mask", shape=[2])
        logits = lr.where(x > 0, x * lr.parameter("w", 1.0), -np.inf)
        chances = lr.softmax(logits + mask)
        update = lr.optim.SGD(0.1).minimize(lr.sum(chances * x))
        squares = logits * logits
    feed = {"x": [[1, 0], [1, 1]], "mask": [[0, 0], [-np.inf, 0]]}
    assert lr.Executor(device).run(program, feed, [chances, update])[0].tolist() == [[1, 0], [0, 1]]
    assert "inf in element [0] at sample 1" in complaint(
        device, program, {"x": [[1, 0], [1e30, 1]]}, squares
    )
    assert "NaN" in complaint(device, program, feed | {"x": [[0, 0], [1, 1]]}, chances)


def test_a_bad_id_is_reported_as_such(device):
    with lr.Program() as program:
        y = lr.nn.Embedding(4, 2)(lr.data("ids", dtype="int64"))
    with pytest.raises(IndexError, match=r"^embedding"):
        lr.Executor(device).run(program, {"ids": [9]}, y)
