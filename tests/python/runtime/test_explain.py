"""The text of a plan: where the work of a loop goes, and the reasons for each slow path."""

import inspect
import re

import numpy as np
import pytest

import lodrt as lr


def next_line():
    return inspect.currentframe().f_back.f_lineno + 1


def section(text, title):
    """The lines under the first heading that starts with `title`, without their indentation."""
    lines = text.splitlines()
    start = next(i for i, line in enumerate(lines) if line.lstrip().startswith(title))
    indent = " " * (len(lines[start]) - len(lines[start].lstrip()) + 1)
    end = next((i for i in range(start + 1, len(lines)) if not lines[i].startswith(indent)), None)
    return [line.strip() for line in lines[start + 1 : end]]


def reason(text, operator, label):
    """The note that the line of `operator` refers to."""
    number = re.search(rf"\b{operator}\b.*, {label} (\[\d+\])", text)[1]
    return next(line for line in text.splitlines() if line.startswith(number))


def explain_step(step, shape=(4,), dtype="float32", lod_level=1, device="cpu"):
    with lr.Program() as program:
        x = lr.data("x", shape, dtype, lod_level)
        rnn = lr.DynamicRNN()
        with rnn.block():
            rnn.output(step(rnn.step_input(x)))
        y = rnn()
    return lr.Executor(device).explain(program, y)


def test_each_operator_is_shown_in_its_stage_with_its_line():
    with lr.Program() as program:
        x = lr.data("x", [3], lod_level=1)
        w, u = lr.parameter("w", np.ones((3, 5), "f")), lr.parameter("u", np.ones((5, 5), "f"))
        rnn = lr.DynamicRNN()
        with rnn.block():
            h = rnn.memory(shape=5)
            first = next_line()
            total = rnn.step_input(x) @ w + h @ u
            new = lr.tanh(total) * lr.tanh(h)
            new = lr.sigmoid(new)
            rnn.output(lr.exp(new))
            rnn.update_memory(h, new)
        y = rnn()
    text = lr.Executor().explain(program, y)
    assert "The lines are those of test_explain.py." in text
    assert section(text, "Before the steps") == [f"product 3 -> 5 with w (line {first})"]
    assert section(text, "At each step") == [
        f"product 5 -> 5 with u, onto a sum (line {first})",
        f"row program: tanh x2, mul (line {first + 1}); sigmoid (line {first + 2})",
    ]
    assert section(text, "After the steps") == [f"row program: exp (line {first + 3})"]
    assert "[1]" not in text


def test_a_joined_product_names_all_of_its_weights():
    with lr.Program() as program:
        a, b = (lr.parameter(name, np.ones((4, 4), "f")) for name in "ab")

        def cell(x, h):
            h = lr.tanh(h @ a) * lr.sigmoid(h @ b) * x
            return h, h

        y, _ = lr.nn.RNN(cell, state_size=4)(lr.data("x", [4], lod_level=1))
    step = section(lr.Executor().explain(program, y), "At each step")
    assert step[0].startswith("product 4 -> 8 with [a, b]")


@pytest.mark.parametrize(
    ("step", "options", "operator", "words"),
    [
        (lr.tanh, {"dtype": "float64"}, "tanh", "float64. Use float32"),
        (lambda x: lr.nn.Linear(2)(x), {"dtype": "float64"}, "product", "tuned product"),
        (lambda x: x + x, {"dtype": "int64"}, "add", "this is int64"),
        (lambda x: lr.concat([x] * 300), {}, "concat", "operands"),
        (lambda x: lr.cumsum(x, 0), {}, "cumsum", "no vector instructions"),
    ],
)
def test_a_plain_kernel_has_its_reason(step, options, operator, words):
    assert words in reason(explain_step(step, **options), operator, "plain kernel")


def test_work_that_is_shared_by_id_says_so_and_is_no_slow_path():
    with lr.Program() as program:
        y, _ = lr.nn.LSTM(32)(lr.nn.Embedding(10, 32)(lr.data("ids", (), "int64", 1)))
        update = lr.optim.SGD(0.1).minimize(lr.mean(y))
    inference, training = (lr.Executor().explain(program, fetch) for fetch in (y, update))
    assert "w_input, looked up by id" in section(inference, "Before the steps")[0]
    assert "once for each id" in section(training, "Before the steps")[0]
    assert "[1]" not in inference + training


def test_the_most_runs_that_fit_get_no_note():
    assert "row program: reduce_sum" in explain_step(lambda x: lr.sum(x, axis=1), (64, 2))


def test_a_value_with_a_lod_allocates_at_each_step(device):
    text = explain_step(lambda x: lr.sequence_pool(x, "sum"), lod_level=2, device=device)
    assert text.startswith("Plan for the CPU" if device == "cpu" else "Plan for the GPU")
    assert section(text, "At each step")[0].startswith("sequence_pool")
    assert "has a LoD inside the step" in reason(text, "sequence_pool", "allocates")


def test_the_plan_follows_the_flags(flags):
    flags(optimize=False)
    text = explain_step(lr.tanh)
    assert "The flag optimize is off" in text
    assert section(text, "At each step")[0].startswith("tanh")


def test_training_shows_dropout_the_gradient_and_the_updates_and_changes_nothing():
    with lr.Program() as program:
        y, _ = lr.nn.GRU(4, bidirectional=True)(lr.dropout(lr.data("x", [4], lod_level=1), 0.5))
        update = lr.optim.Adam(0.1).minimize(lr.mean(y))
    exe = lr.Executor()
    text = exe.explain(program, [update])
    assert "dropout" in text
    assert "Reverse loop (gradient of line" in text
    assert "adam" in section(text, "Updates")[0]
    assert sum("oop (line" in line for line in section(text, "Side by side")) == 2
    assert "[1]" not in text
    assert "dropout" not in exe.explain(program, y)
    assert "dropout" in exe.explain(program, y, training=True)
    assert exe.state_dict().keys() == lr.Executor().state_dict().keys()


def test_a_while_loop_says_that_it_hoists_nothing():
    with lr.Program() as program:
        (y,) = lr.while_loop(lambda x: x < 10, lambda x: [x * 2], [lr.data("x")])
    text = lr.Executor().explain(program, y)
    assert "mul" in section(text, "While loop")[0]
    assert "DynamicRNN" in reason(text, "While loop", "not hoisted")


def test_a_saved_model_has_the_plan_of_its_program(tmp_path):
    with lr.Program() as program:
        y, _ = lr.nn.LSTM(4)(lr.data("x", [4], lod_level=1))
    exe = lr.Executor()
    lr.save(tmp_path / "model", program, exe, {"y": y})
    assert lr.load(tmp_path / "model").explain() == exe.explain(program, y)


def test_a_wrong_argument_names_explain():
    with pytest.raises(TypeError, match="explain: fetch"):
        lr.Executor().explain(lr.Program(), 3)
