import tracemalloc
import types

import numpy as np
import pytest

import lodrt as lr


def echo(value, **declaration):
    with lr.Program() as program:
        x = lr.data("x", **declaration)
    return lr.Executor().run(program, {"x": value}, [x])[0]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "same": lambda a: a,
    "float64": lambda a: a.astype(np.float64),
    "float16": lambda a: a.astype(np.float16),
    "int32": lambda a: a.astype(np.int32),
    "uint8": lambda a: a.astype(np.uint8),
    "uint64": lambda a: a.astype(np.uint64),
    "big_endian": lambda a: a.astype(">f4"),
    "little_endian": lambda a: a.view(a.dtype.newbyteorder("<")),
    "column_major": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "read_only": read_only,
    "unaligned": unaligned,
    "objects": lambda a: a.astype(object),
    "lists": np.ndarray.tolist,
    "tuples_of_numpy_scalars": lambda a: tuple(tuple(row) for row in a),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_array_feeds_the_same_numbers(form):
    array = np.arange(6, dtype=np.float32).reshape(3, 2)
    whole = echo(FORMS[form](array), shape=[2])
    assert whole.dtype == np.float32
    np.testing.assert_array_equal(whole, array)
    parts = [FORMS[form](part) for part in (array[:2], array[:0], array[2:])]
    assert echo(parts, shape=[2], lod_level=1).tolist() == [[[0, 1], [2, 3]], [], [[4, 5]]]


@pytest.mark.parametrize("form", ["same", "float64", "big_endian", "strided", "unaligned"])
def test_a_lod_tensor_is_converted_like_an_array(form):
    values = FORMS[form](np.arange(6, dtype=np.float32).reshape(3, 2))
    result = echo(lr.LoDTensor(values, [[1, 0, 2]]), shape=[2], lod_level=1)
    assert result.tolist() == [[[0, 1]], [], [[2, 3], [4, 5]]]


def test_a_tensor_of_no_rows_fits_any_row_shape():
    result = echo(lr.lod_tensor([[], []]), shape=[3], lod_level=1)
    assert (result.values.shape, result.lengths) == ((0, 3), [[0, 0]])


def test_an_array_with_the_axes_of_the_levels_is_sequences_of_one_length():
    assert echo(np.ones((2, 3)), lod_level=1).lengths == [[3, 3]]


def test_bools_and_numpy_strings_feed():
    assert echo([True, np.False_], dtype="bool").tolist() == [True, False]
    words = echo(np.array(["no", "yes"]), dtype="int64", symbols=["yes", "no"])
    assert (words.dtype.kind, words.tolist()) == ("U", ["no", "yes"])


@pytest.mark.parametrize(
    ("value", "declaration", "kind", "message"),
    [
        ([[1], [2, 1.5]], {"dtype": "int64", "lod_level": 1}, TypeError, r"x\[1\]\[1\].*1\.5"),
        (np.ones(2), {"dtype": "int64"}, TypeError, "expected an integer"),
        (np.array([0, 2**31]), {"dtype": "int32"}, ValueError, r"x\[1\].*range for int32"),
        (np.array([2**63], np.uint64), {"dtype": "int64"}, ValueError, "range for int64"),
        ([10**400], {"dtype": "float64"}, TypeError, "too large"),
        (np.array([1e300]), {}, ValueError, "range for float32"),
        (np.ones((2, 3)), {"shape": [4]}, ValueError, r"shape \(2, 3\)"),
        (np.ones((2, 4)), {"shape": [4], "lod_level": 1}, ValueError, "lod_level 1"),
        (lr.lod_tensor([[1]]), {}, ValueError, "LoDTensor has"),
        ([lr.lod_tensor([[1]])], {"lod_level": 2}, TypeError, "inside a list"),
        ([None], {}, TypeError, r"x\[0\].*None"),
        ([{"a": 1}], {}, TypeError, "dict"),
        (b"ab", {"dtype": "int64"}, TypeError, "bytes"),
        (np.array([1j]), {}, TypeError, "ndarray"),
        (3.0, {}, ValueError, "expected a list"),
        (["\ud800"], {"dtype": "int64", "symbols": ["a"]}, TypeError, "not valid Unicode"),
        (["b"], {"dtype": "int64", "symbols": ["a"]}, ValueError, '"b" is not one of'),
        ([1], {"dtype": "int64", "symbols": ["a"]}, IndexError, "id 1 is out of range"),
    ],
)
def test_a_bad_feed_is_named(value, declaration, kind, message):
    with pytest.raises(kind, match=message) as caught:
        echo(value, **declaration)
    assert isinstance(caught.value, lr.Error)


def test_a_list_that_holds_itself_is_an_error():
    endless = []
    endless.append(endless)
    with pytest.raises(lr.Error, match=r"x\[0\]\[0\]"):
        echo(endless, lod_level=1)


def test_only_the_needed_feeds_are_read_and_an_unknown_key_is_refused():
    with lr.Program() as program:
        a, b = lr.data("a"), lr.data("b")
        doubled, total = a * 2, a + b
    exe = lr.Executor()
    assert exe.run(program, {"a": [1]}, [doubled])[0] == 2
    assert exe.run(program, types.MappingProxyType({"a": [1], "b": None}), doubled)[0] == 2
    with pytest.raises(KeyError, match=r'^The feed "b" is missing'):
        exe.run(program, {"a": [1]}, [total])
    with pytest.raises(KeyError, match='\'c\', which no input reads.*"a", "b"'):
        exe.run(program, {"a": [1], "c": [1]}, [doubled])
    with pytest.raises(TypeError, match="these strings"):
        exe.run(program, {a: [1]}, [doubled])
    with pytest.raises(ValueError, match="1 and 2 samples"):
        exe.run(program, {"a": [1], "b": [1, 2]}, [total])


def test_inputs_with_one_source_read_one_feed():
    with lr.Program() as program:
        words = lr.data("words", (), "int64", 1, ["<unk>", "ab"], "<unk>", source="text")
        letters = lr.data("letters", (), "int64", 2, "ab", source="text")
    results = lr.Executor().run(program, {"text": [["ab", "b"], []]}, [words, letters])
    assert [r.values.tolist() for r in results] == [[1, 0], [0, 1, 1]]


def test_a_result_with_symbols_feeds_by_its_strings():
    result = echo(["ab"], dtype="int64", lod_level=1, symbols=["a", "b"])
    assert echo(result, dtype="int64", lod_level=1, symbols=["b", "a"]).values.tolist() == [1, 0]
    assert echo(result, dtype="int64", lod_level=1).tolist() == [[0, 1]]


def test_results_belong_to_the_caller():
    with lr.Program() as program:
        x, w = lr.data("x"), lr.parameter("w", [1, 2])
        y = x + 1
    exe, fed = lr.Executor(), np.float32([5, 6])
    fetch = [x, w, y, y]
    for result in exe.run(program, {"x": fed}, fetch):
        assert result.all()
        result[:] = 0
    assert [r.tolist() for r in exe.run(program, {"x": fed}, fetch)[:3]] == [[5, 6], [1, 2], [6, 7]]


@pytest.mark.parametrize("form", ["same", "read_only"])
def test_a_feed_that_fits_is_not_copied(form, flags):
    with lr.Program() as program:
        total = lr.sequence_pool(lr.data("x", lod_level=1), "max")
    feed = {"x": lr.LoDTensor(FORMS[form](np.ones(2**26, np.float32)), [[2**26]])}
    flags(cpu_memory_limit_mb=128)  # Half of the feed. NumPy's copies show in tracemalloc instead.
    tracemalloc.start()
    try:
        assert lr.Executor().run(program, feed, [total])[0] == 1
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
    with pytest.raises(MemoryError, match="cpu_memory_limit_mb") as caught:
        lr.Executor().run(program, feed, ["x"])
    assert isinstance(caught.value, lr.Error)
