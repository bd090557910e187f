import inspect
import pickle
import threading

import pytest

import lodrt as lr


def test_programs_nest_and_can_be_entered_again():
    with lr.Program() as outer:
        x = lr.data("x")
        with lr.Program() as inner:
            lr.data("only_inner")
        y = x + 1
    with outer:
        z = y * lr.data("factor")
    assert lr.Executor().run(outer, {"x": [1], "factor": [3]}, [z, -z]) == [6, -6]
    assert inner.var("only_inner").name == "only_inner"
    with pytest.raises(KeyError, match='no variable "only_inner"'):
        outer.var("only_inner")


def test_a_program_is_current_for_its_own_thread_only():
    errors = []

    def declare():
        try:
            lr.data("x")
        except lr.Error as error:
            errors.append(str(error))

    with lr.Program():
        thread = threading.Thread(target=declare)
        thread.start()
        thread.join()
    declare()
    assert len(errors) == 2
    assert all("no current program" in error for error in errors)


def test_a_variable_of_another_program_is_refused():
    with lr.Program() as first:
        x = lr.data("x")
    with lr.Program() as second:
        twin = lr.data("x")
        with pytest.raises(ValueError, match='"x" belongs to another program'):
            twin + x
    for program in (second, lr.Program.parse(second.serialize())):
        with pytest.raises(ValueError, match="another program"):
            lr.Executor().run(program, {"x": [1]}, [x])
    copy = lr.Program.parse(first.serialize())
    with pytest.raises(ValueError, match="another program"):
        lr.Executor().run(copy, {"x": [1]}, [x + 1])


def test_a_parsed_program_trains_as_its_original_does():
    with lr.Program() as program:
        outputs, _ = lr.nn.GRU(3)(lr.data("x", [2], lod_level=1))
        loss = lr.mean(lr.dropout(outputs, 0.5) ** 2)
        update = lr.optim.Adam(0.1).minimize(loss)
    data = program.serialize()
    assert lr.Program.parse(bytearray(data)).serialize() == data
    feed = {"x": [[[1, 2], [3, 4]], [], [[5, 6]]]}

    def losses(program):
        exe = lr.Executor()
        return [float(exe.run(program, feed, [loss, update.name])[0]) for _ in range(3)]

    expected = losses(program)
    assert len(set(expected)) == 3
    assert losses(lr.Program.parse(data)) == expected
    assert losses(pickle.loads(pickle.dumps(program))) == expected


def test_a_parsed_program_shares_old_layers_and_names_new_ones_apart():
    layer = lr.nn.Linear(2)
    with lr.Program() as program:
        x = lr.data("x", [2])
        y = layer(x)
    with lr.Program.parse(program.serialize()) as copy:
        new, again = lr.nn.Linear(2)(x), layer(x)
    old, again, new = lr.Executor().run(copy, {"x": [[1, 2]]}, [y, again, new])
    assert old.tolist() == again.tolist() != new.tolist()


@pytest.mark.parametrize("data", [b"", b"\xff" * 9, "text"])
def test_parse_refuses_what_is_no_program(data):
    with pytest.raises(lr.Error, match="(?i)program"):
        lr.Program.parse(data)


def test_an_error_at_run_time_names_the_line_that_built_the_operator():
    with lr.Program() as program:
        ids = lr.data("ids", dtype="int64")
        y, line = lr.nn.Embedding(3, 2)(ids), inspect.currentframe().f_lineno
    assert "embedding" in str(program)
    with pytest.raises(lr.Error, match=f"test_programs.py:{line}"):
        lr.Executor().run(program, {"ids": [3]}, [y])


MISTAKES = {
    "row_shapes": (lambda x: x + lr.data("y", [3]), ValueError, r"add.*\(4,\) and \(3,\)"),
    "dtypes": (lambda x: x * lr.cast(x, "float64"), TypeError, "mul.*float64"),
    "float_beside_ints": (lambda x: lr.cast(x, int) * 0.5, TypeError, "int64 is needed"),
    "overflow": (lambda x: lr.cast(x, "int32") + 2**40, ValueError, "does not fit int32"),
    "huge_float": (lambda x: x + 1e300, ValueError, "does not fit float32"),
    "string_operand": (lambda x: x + "1", TypeError, "a Variable, a number or an array"),
    "no_variable": (lambda x: lr.maximum(1, 2), TypeError, "must be a Variable"),
    "tuple_input": (lambda x: lr.tanh((x, x)), TypeError, "tanh: the input must be a Variable"),
    "truth": (bool, TypeError, "neither true nor false"),
    "iteration": (list, TypeError, "cannot be iterated"),
    "concat_of_one_variable": (lr.concat, TypeError, "cannot be iterated"),
    "index": (lambda x: x[4], IndexError, "axis 0 has size 4"),
    "row_index": (lambda x: x[:, 0], IndexError, "picks within a row"),
    "stride": (lambda x: x[::2], ValueError, "step 2"),
    "fancy_index": (lambda x: x[[0, 1]], TypeError, "must be an integer"),
    "axis": (lambda x: lr.sum(x, axis=1), ValueError, "no axis 1"),
    "axis_twice": (lambda x: lr.sum(x, axis=(0, -1)), ValueError, "twice"),
    "huge_axis": (lambda x: lr.softmax(x, 2**70), ValueError, "64 bits"),
    "uneven_split": (lambda x: lr.split(x, 3), ValueError, "3 equal parts"),
    "product": (lambda x: x @ [[1.0]], ValueError, r"matmul.*\(4,\).*\(1, 1\)"),
    "mean_of_ints": (lambda x: lr.mean(lr.argmax(x)), TypeError, "lr.cast"),
    "no_sequences": (lambda x: lr.sequence_pool(x, "sum"), ValueError, 'sequence_pool.*"x"'),
    "dropout_of_all": (lambda x: lr.dropout(x, 1), ValueError, "below 1"),
    "too_few_symbols": (lambda x: lr.argmax(x, symbols=["a"]), ValueError, "1 symbols for 4"),
    "unordered_symbols": (lambda x: lr.data("y", (), int, symbols={"a"}), TypeError, "a list"),
    "name_taken": (lambda x: lr.data("x"), ValueError, 'named "x"'),
    "name_of_bytes": (lambda x: lr.data(b"y"), TypeError, "name must be a string"),
    "broken_name": (lambda x: lr.data("\udc80"), ValueError, "not valid Unicode"),
    "batch_axis": (lambda x: lr.data("y", [-1, 4]), ValueError, "shape of one row"),
    "none_axis": (lambda x: lr.data("y", [None, 4]), TypeError, r"shape\[0\]"),
    "dtype": (lambda x: lr.data("y", dtype="float16"), TypeError, "float16. Use float32"),
    "depth": (lambda x: lr.data("y", lod_level=33), ValueError, "0 to 32"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_raised_at_once_and_leaves_the_program_usable(case):
    mistake, kind, message = MISTAKES[case]
    with lr.Program() as program:
        x = lr.data("x", [4])
        with pytest.raises(kind, match=message) as caught:
            mistake(x)
        total = lr.sum(x)
    assert isinstance(caught.value, lr.Error)
    copy = lr.Program.parse(program.serialize())
    assert lr.Executor().run(copy, {"x": [[1, 2, 3, 4]]}, [total]) == [10]
