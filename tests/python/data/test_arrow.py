import collections
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lodrt as lr

from_arrow = lr.LoDTensor.from_arrow

LISTS = {
    "list": pa.list_,
    "large_list": pa.large_list,
    "list_view": pa.list_view,
    "large_list_view": pa.large_list_view,
}
DOCUMENTS = [[[1, 2], [3]], [], [[], [4]], [[5, 6, 7]]]


def echo(column, device="cpu", **declaration):
    """What an input of this kind makes of the column."""
    with lr.Program() as program:
        x = lr.data("x", **declaration)
    return lr.Executor(device).run(program, {"x": column}, [x])[0]


def address(array):
    """Of the first element of a NumPy array or of an Arrow array of numbers."""
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    return array.buffers()[1].address + array.offset * array.type.byte_width


# From Arrow.


@settings(deadline=None, derandomize=True, database=None, max_examples=60)
@given(
    st.lists(st.lists(st.lists(st.integers(-9, 9), max_size=3), max_size=3), max_size=6),
    st.sampled_from(sorted(LISTS)),
    st.sampled_from(sorted(LISTS)),
    st.lists(st.integers(0, 6), min_size=2, max_size=5),
)
def test_any_slices_and_chunks_of_any_lists_give_their_samples(nested, outer, inner, cuts):
    array = pa.array(nested, LISTS[outer](LISTS[inner](pa.int64())))
    ranges = [slice(*cuts[i : i + 2]) for i in range(len(cuts) - 1)]
    column = pa.chunked_array([array[part] for part in ranges])
    want = [sample for part in ranges for sample in nested[part]]
    assert from_arrow(column).tolist() == want
    assert from_arrow(column).to_arrow().to_pylist() == want
    assert echo(column, dtype="int64", lod_level=2).tolist() == want
    batches = lr.Batches({"x": column}, size=2, shuffle=False).epoch(0)
    assert [sample for feed in batches for sample in feed["x"]] == want


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("kind", LISTS)
def test_the_values_of_a_slice_are_shared_and_read_only(kind, dtype):
    array = pa.array(DOCUMENTS, LISTS[kind](LISTS[kind](pa.type_for_alias(dtype))))
    for column in (array[2:], pa.chunked_array([array[:0], array[2:], array[1:2]])):
        values = from_arrow(column).values
        assert (values.tolist(), values.dtype) == ([4, 5, 6, 7], dtype)
        assert address(values) == address(array.values.values[3:])
        assert not values.flags.writeable


def test_a_tensor_outlives_the_mapped_file_that_it_reads(tmp_path):
    table = pa.table({"x": pa.array([[1.0, 2.0], [3.0]], pa.list_(pa.float32()))})
    with pa.ipc.new_file(tmp_path / "x.arrow", table.schema) as file:
        file.write(table)
    with pa.memory_map(str(tmp_path / "x.arrow")) as mapped:
        tensor = from_arrow(pa.ipc.open_file(mapped).read_all()["x"])
    assert echo(tensor, lod_level=1).tolist() == [[1, 2], [3]]


def test_list_views_may_overlap_and_come_in_any_order():
    array = pa.ListViewArray.from_arrays([2, 0, 1, 4], [2, 3, 0, 1], pa.array([1, 2, 3, 4, 5]))
    assert from_arrow(array).tolist() == [[3, 4], [1, 2, 3], [], [5]]


def test_values_that_are_not_aligned_can_be_fed():
    memory = pa.py_buffer(b"\0" + np.float32([1, 2, 3]).tobytes())[1:]
    array = pa.ListArray.from_arrays(
        [0, 1, 3], pa.Array.from_buffers(pa.float32(), 3, [None, memory])
    )
    assert echo(array, lod_level=1).tolist() == [[1], [2, 3]]


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        *[(kind, "int64") for kind in ("int8", "int16", "uint8", "uint16", "uint32", "uint64")],
        ("float16", "float32"),
        ("bool", "bool"),
    ],
)
def test_other_numbers_take_one_of_our_dtypes(kind, dtype):
    values = pa.array(np.array([1, 0, 0, 1, 1], kind))
    array = pa.ListArray.from_arrays([0, 2, 2, 5], values)[1:]
    for tensor in (from_arrow(array), echo(array, dtype=dtype, lod_level=1)):
        assert (tensor.tolist(), tensor.values.dtype) == ([[], [0, 1, 1]], dtype)


def test_encoded_numbers_are_decoded():
    values = pa.array([7, 7, 9])
    for encoded in (values.dictionary_encode(), pc.run_end_encode(values)):
        assert from_arrow(pa.ListArray.from_arrays([0, 1, 3], encoded)[1:]).tolist() == [[7, 9]]


def test_fixed_size_lists_at_the_bottom_are_rows_and_above_a_list_a_level():
    pairs = pa.list_(pa.int64(), 2)
    array = pa.array([[[0, 0]], [], [[1, 2], [3, 4]]], pa.list_(pairs))
    tensor = from_arrow(array[1:])
    assert (tensor.lengths, tensor.values.tolist()) == ([[0, 2]], [[1, 2], [3, 4]])
    assert address(tensor.values) == address(array.values.values[2:])
    assert from_arrow(array, lod_level=2).lengths == [[1, 0, 2], [2, 2, 2]]
    assert from_arrow(array[1:2]).values.shape == (0, 2)
    twos = pa.array([[[1], []], [[2], [3, 4]]], pa.list_(pa.list_(pa.int64()), 2))
    assert from_arrow(twos).lengths == [[2, 2], [1, 0, 1, 2]]


@pytest.mark.parametrize("permutation", [None, [0, 1, 2], [2, 0, 1]])
def test_a_fixed_shape_tensor_is_a_row(permutation):
    stored = np.arange(3 * 24, dtype=np.float32).reshape(3, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=permutation)
    storage = pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    array = pa.ListArray.from_arrays([0, 1, 3], pa.ExtensionArray.from_storage(kind, storage))
    want = [row.transpose(permutation or [0, 1, 2]).tolist() for row in stored[1:]]
    assert from_arrow(array[1:]).tolist() == [want]
    assert echo(array[1:], shape=np.shape(want[0]), lod_level=1).tolist() == [want]
    assert np.shares_memory(from_arrow(array).values, stored) == (permutation != [2, 0, 1])


def test_another_extension_type_is_read_as_its_storage():
    storage = pa.array([[1, 2], [3]])
    array = pa.ExtensionArray.from_storage(pa.opaque(storage.type, "ids", "someone"), storage)
    assert from_arrow(array).tolist() == [[1, 2], [3]]


EMPTY = {
    "no_chunks": (pa.chunked_array([], pa.list_(pa.list_(pa.int32(), 3))), [[]], (0, 3)),
    "no_samples": (pa.array([], pa.list_(pa.list_(pa.float32()))), [[], []], (0,)),
    "untyped_lists": (pa.array([[], []]), [[0, 0]], (0,)),
    "untyped": (pa.array([]), [], (0,)),
    "no_strings": (pa.array([[]], pa.list_(pa.string())), [[0]], (0,)),
    "no_dictionary": (pa.chunked_array([], pa.dictionary(pa.int8(), pa.string())), [], (0,)),
    "rows_of_nothing": (pa.array([[[], []]], pa.list_(pa.list_(pa.int32(), 0))), [[2]], (2, 0)),
}


@pytest.mark.parametrize("case", EMPTY)
def test_a_column_may_be_empty(case):
    column, lengths, shape = EMPTY[case]
    tensor = from_arrow(column)
    assert (tensor.lengths, tensor.values.shape) == (lengths, shape)
    assert tensor.to_arrow().to_pylist() == column.to_pylist()
    fed = echo(column, shape=shape[1:], dtype="int64", lod_level=len(lengths))
    assert fed.tolist() == column.to_pylist()


WORDS = [["a", "cat"], [], ["é", "a"]]
STRINGS = {
    "string": pa.string(),
    "large_string": pa.large_string(),
    "string_view": pa.string_view(),
    "dictionary": pa.dictionary(pa.int8(), pa.string()),
}


@pytest.mark.parametrize("kind", STRINGS)
def test_strings_meet_the_symbols_of_the_input(kind):
    lists = pa.list_(STRINGS[kind])
    column = pa.chunked_array([pa.array(WORDS[:1], lists), pa.array(WORDS, lists)[1:]])
    assert from_arrow(column).tolist() == WORDS
    (batch,) = lr.Batches({"x": column}, size=3, shuffle=False).epoch(0)
    for feed in (column, from_arrow(column), batch["x"]):
        ids = echo(feed, dtype="int64", lod_level=1, symbols=["?", "é", "a"], unknown="?")
        assert ids.values.tolist() == [2, 0, 1, 2]
    with pytest.raises(lr.Error, match=r'x\[0\]\[1\]: "cat" is not one of the 2 symbols'):
        echo(column, dtype="int64", lod_level=1, symbols=["é", "a"])
    with pytest.raises(lr.Error, match=r"x\[0\]\[0\]: expected an integer"):
        echo(column, dtype="int64", lod_level=1)


def test_one_column_feeds_inputs_of_different_layouts():
    with lr.Program() as program:
        words = lr.data("words", (), "int64", 1, symbols=["ab", "b"])
        letters = lr.data("letters", (), "int64", 2, symbols="ab", source="words")
        steps, row = lr.data("steps", lod_level=1), lr.data("row", 2, source="steps")
    feed = pa.table({"words": [["ab", "b"]], "steps": [[1.0, 2.0]]})
    results = lr.Executor().run(program, feed, [words, letters, steps, row])
    assert [r.tolist() for r in results] == [
        [["ab", "b"]],
        [[["a", "b"], ["b"]]],
        [[1, 2]],
        [[1, 2]],
    ]


def test_a_dictionary_may_repeat_a_string_and_have_a_null_that_is_not_used():
    for dictionary in (["a", "b", "a"], ["a", "b", "a", None]):
        array = pa.DictionaryArray.from_arrays([2, 1, 0], dictionary)
        assert from_arrow(array).tolist() == ["a", "b", "a"]


def test_dictionaries_may_together_have_more_strings_than_their_indices_count():
    words = [str(i) for i in range(200)]
    kind = pa.dictionary(pa.int8(), pa.string())
    column = pa.chunked_array([pa.array(words[:100], kind), pa.array(words[100:], kind)])
    assert from_arrow(column).tolist() == words
    (feed,) = lr.Batches({"x": column}, size=200, shuffle=False).epoch(0)
    assert feed["x"] == words


NULLS = {
    "sample": (pa.array([[[1]], [], None]), "[2]"),
    "sequence": (pa.array([[[1]], [], [[2], None]]), "[2][1]"),
    "number": (pa.array([[[1.0]], [], [[], [2.0, None]]]), "[2][1][1]"),
    "string": (pa.array([[["a"]], [], [[None]]]), "[2][0][0]"),
    "untyped": (pa.array([[[]], [], [[None]]]), "[2][0][0]"),
    "row": (pa.array([[[1]], [], [None]], pa.list_(pa.list_(pa.int64(), 1))), "[2][0]"),
    "in_a_row": (pa.array([[], [], [[1, None]]], pa.list_(pa.list_(pa.int64(), 2))), "[2][0][1]"),
    "in_a_view": (pa.array([[[1]], [], [None]], pa.list_view(pa.list_view(pa.int64()))), "[2][0]"),
    "in_a_dictionary": (pa.DictionaryArray.from_arrays([0, 0, 1], ["a", None]), "[2]"),
}


@pytest.mark.parametrize("case", NULLS)
def test_a_null_is_an_error_that_names_its_row_unless_it_is_sliced_away(case):
    array, path = NULLS[case]
    column = pa.chunked_array([array[:1], array[1:]])
    readers = {
        "from_arrow: column": from_arrow,
        "x": lambda column: echo(column, lod_level=2),
        'Batches: data["x"]': lambda column: lr.Batches({"x": column}, size=1),
    }
    for name, read in readers.items():
        with pytest.raises(ValueError, match="leave out row 2") as caught:
            read(column)
        assert str(caught.value).startswith(f"{name}{path} is null")
    assert from_arrow(array[:2]).tolist() == array[:2].to_pylist()


def test_a_null_in_an_array_within_a_list_is_no_nan():
    with pytest.raises(lr.Error, match=r"x\[1\]\[0\].*None"):
        echo([pa.array([1.0]), pa.array([None, 2.0])], lod_level=1)


MISTAKES = {
    "list": ([[1]], {}, TypeError, "must be an Arrow array"),
    "table": (pa.table({"x": [1]}), {}, TypeError, "Give one column"),
    "struct": (pa.array([[{"a": 1}]]), {}, TypeError, "struct<a: int64>.*one of its fields"),
    "binary": (pa.array([b"a"]), {}, TypeError, "holds binary.*Cast it"),
    "time": (pa.array([1], pa.timestamp("s")), {}, TypeError, "holds timestamp"),
    "map": (pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())), {}, TypeError, "holds map"),
    "huge": (pa.array([[], [2**63]], pa.list_(pa.uint64())), {}, ValueError, r"\[1\]\[0\].*int64"),
    "too_deep": (pa.array([[1]]), {"lod_level": 2}, ValueError, "only 1 deep"),
    "negative": (pa.array([[1]]), {"lod_level": -1}, ValueError, "at least 0"),
    "ragged_rows": (pa.array(DOCUMENTS), {"lod_level": 1}, ValueError, r"\[0\]\[1\] has length 1"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_column_that_is_no_tensor_is_refused(case):
    column, options, kind, message = MISTAKES[case]
    with pytest.raises(kind, match=message) as caught:
        from_arrow(column, **options)
    assert isinstance(caught.value, lr.Error)


# To Arrow.


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "bool"])
@pytest.mark.parametrize(("large", "lists"), [(True, pa.large_list), (False, pa.list_)])
def test_to_arrow_has_a_list_for_each_level_and_shares_the_values(large, lists, dtype):
    values = (np.arange(18).reshape(3, 2, 3) % 2).astype(dtype)
    tensor = lr.LoDTensor(values, [[2, 0], [0, 3]])
    array = tensor.to_arrow(large=large)
    array.validate(full=True)
    assert array.type == lists(lists(pa.list_(pa.list_(pa.type_for_alias(dtype), 3), 2)))
    assert array.to_pylist() == tensor.tolist()
    back = from_arrow(array)
    assert (back.lengths, back.values.tolist()) == (tensor.lengths, values.tolist())
    assert (address(back.values) == address(values)) == (dtype != "bool")


def test_to_arrow_takes_values_in_any_layout():
    values = np.arange(6.0).reshape(2, 3)
    for odd in (values.T, values[:, ::-2], values.astype(">f8")):
        assert lr.LoDTensor(odd, [len(odd)]).to_arrow().to_pylist() == [odd.tolist()]


def test_plain_lists_refuse_more_entries_than_their_offsets_count():
    tensor = lr.LoDTensor(np.zeros((2**31, 0)), [2**31])
    with pytest.raises(lr.Error, match="large=True"):
        tensor.to_arrow(large=False)


def test_symbols_and_ids_come_back_from_a_dictionary():
    result = echo([["c", "a"], []], dtype="int64", lod_level=1, symbols=["a", "b", "c"])
    array = result.to_arrow()
    assert array.values.dictionary.to_pylist() == ["a", "b", "c"]
    assert from_arrow(array).tolist() == array.to_pylist() == [["c", "a"], []]
    assert address(from_arrow(array).values) == address(result.values)
    result.values[0] = 3
    with pytest.raises(lr.Error, match="id 3"):
        result.to_arrow()


def test_a_tensor_is_a_column_for_pyarrow(tmp_path):
    tensor = lr.lod_tensor(DOCUMENTS, 2, "int32")
    pq.write_table(pa.table({"x": tensor}), tmp_path / "x.parquet")
    assert pq.read_table(tmp_path / "x.parquet")["x"].to_pylist() == DOCUMENTS
    kind = pa.list_(pa.list_(pa.float32()))
    assert pa.array(tensor, kind).equals(pa.array(DOCUMENTS, kind))


# As feeds.


def test_plain_lists_of_one_length_feed_a_row_shape(device):
    points = [[[1.0, 2.0], [3.0, 4.0]], [], [[5.0, 6.0]]]
    assert echo(pa.array(points), device, shape=2, lod_level=1).tolist() == points
    assert echo(pa.array(points)[1:2], device, shape=2, lod_level=1).values.shape == (0, 2)
    assert echo(pa.array(points)[:1], device, shape=(2, 2)).tolist() == points[:1]


def test_a_feed_borrows_the_memory_of_its_column():
    values = np.zeros((2**18, 4), np.float32)
    rows = pa.ListArray.from_arrays(np.arange(0, values.size + 1, 4), values.ravel())
    column = pa.ListArray.from_arrays([0, len(rows)], rows)
    tensor = lr._data.columns.simplify_column(column, "x", [(1, [4])])
    assert (address(tensor.values), tensor.values.shape) == (address(values), values.shape)


@pytest.mark.parametrize(
    ("column", "declaration", "message"),
    [
        (
            [[[1, 2]], [[3]]],
            {"shape": 2, "lod_level": 1},
            r"x\[1\]\[0\]: expected a list of length 2",
        ),
        ([[], [1]], {"lod_level": 2}, r"x\[1\]\[0\]: expected a list"),
        ([[], [0.5]], {"dtype": "int64", "lod_level": 1}, r"x\[1\]\[0\]: expected an integer"),
        ([[0], [2]], {"dtype": "int32", "lod_level": 1, "symbols": "ab"}, r"x\[1\]\[0\]: the id 2"),
    ],
)
def test_a_column_that_does_not_fit_its_input_gives_the_path(column, declaration, message):
    with pytest.raises(lr.Error, match=message):
        echo(pa.array(column), **declaration)


class Foreign:
    """Speaks Arrow's C stream interface and nothing else, as another library's data may."""

    def __init__(self, data):
        self.__arrow_c_stream__ = data.__arrow_c_stream__


TABLE = pa.table(
    {
        "note": [None, {"by": b"me"}, None],
        "x": [[1.0, 2.0], [], [4.0]],
        "y": [1, 2, 3],
    }
)
TABLES = {
    "table": lambda: TABLE,
    "record_batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(1),
    "foreign": lambda: Foreign(TABLE),
}


@pytest.fixture
def total():
    with lr.Program() as program:
        lr.data("note")
        return program, lr.sequence_pool(lr.data("x", lod_level=1), "sum") + lr.data("y")


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_a_feed_and_only_the_columns_that_are_needed_count(kind, total, tmp_path):
    program, y = total
    exe = lr.Executor()
    lr.save(tmp_path / "m.lodrt", program, exe, {"y": y})
    model = lr.load(tmp_path / "m.lodrt")
    assert exe.run(program, TABLES[kind](), [y])[0].tolist() == [4, 2, 7]
    assert model.run(TABLES[kind]())["y"].tolist() == [4, 2, 7]
    feeds = lr.Batches(TABLES[kind](), size=2, shuffle=False).epoch(0)
    assert [model.run(feed)["y"].tolist() for feed in feeds] == [[4, 2], [7]]


def test_a_column_of_another_library_is_a_feed():
    assert echo(Foreign(TABLE["x"]), lod_level=1).tolist() == TABLE["x"].to_pylist()


def test_under_one_key_a_table_is_a_matrix():
    assert echo(pa.table({"a": [1.0], "b": [2.0]}), shape=2).tolist() == [[1, 2]]


def test_any_python_sequence_is_a_feed_as_the_columns_of_some_libraries_are():
    assert echo(collections.UserList([[1.0], []]), lod_level=1).tolist() == [[1], []]


def test_a_table_that_is_no_feed_is_refused(total):
    program, y = total
    for feed, message in [
        (TABLE.drop_columns("y"), '"y" is missing'),
        (TABLE.append_column("y", TABLE["y"]), '2 columns named "y"'),
        (TABLE["x"], "not a table"),
        ({"x": TABLE["x"], "y": TABLE["y"], "z": TABLE["y"]}, "'z', which no input reads"),
    ]:
        with pytest.raises(lr.Error, match=message):
            lr.Executor().run(program, feed, [y])


def test_a_batch_of_a_table_can_be_changed_like_a_dict(total):
    program, y = total
    feed = next(lr.Batches(TABLE, size=2, shuffle=False).epoch(0))
    assert (list(feed), feed["y"].to_pylist()) == (["note", "x", "y"], [1, 2])
    feed["y"] = [10, 20]
    assert lr.Executor().run(program, feed | {"x": [[1], []]}, [y])[0].tolist() == [11, 20]
    with pytest.raises(lr.Error, match="'z', which no input reads"):
        lr.Executor().run(program, feed | {"z": [1, 2]}, [y])


# As data sets.


@pytest.mark.parametrize("by", ["words", "text", "category", "pair"])
def test_a_table_is_cut_like_its_lists(by):
    columns = {
        "words": [["a"] * n for n in (3, 0, 1, 5, 2, 2)],
        "text": ["ééé", "", "é", "abcde", "ab", "é!"],
        "category": ["éé", "abc", "éé", "", "abc", "abc"],
        "pair": [[i, i] for i in range(6)],
    }
    types = {"category": STRINGS["dictionary"], "pair": pa.list_(pa.int8(), 2)}
    table = pa.table({key: pa.array(rows, types.get(key)) for key, rows in columns.items()})
    table = pa.concat_tables([table[:2], table[2:]])
    got = lr.Batches(table, max_tokens=4, by=by, seed=3).epoch(1)
    want = lr.Batches(columns, max_tokens=4, by=by, seed=3).epoch(1)
    assert [{key: feed[key].to_pylist() for key in feed} for feed in got] == list(want)


def test_tokens_are_counted_in_a_column_of_sequences():
    with pytest.raises(lr.Error, match=r'data\["y"\]\[0\] must be a sequence'):
        lr.Batches(TABLE, max_tokens=4, by="y")
    assert lr.Batches(TABLE[:0], max_tokens=4, by="y").count() == 0


def test_the_first_batch_finds_a_null_in_any_row_of_the_table(total):
    program, y = total
    table = pa.table({"x": [[1.0], [], [2.0, None]], "y": [1, 2, 3]})
    feed = next(lr.Batches(table, size=1, shuffle=False).epoch(0))
    with pytest.raises(lr.Error, match=r'data\["x"\]\[2\]\[1\] is null'):
        lr.Executor().run(program, feed, [y])


def test_a_batch_takes_memory_for_itself_alone():
    chunk = pa.ListArray.from_arrays(np.arange(0, 10_001, 10), np.arange(10_000))
    feeds = lr.Batches(pa.table({"x": pa.chunked_array([chunk] * 20)}), size=4).epoch(0)
    next(feeds)["x"]
    usual = pa.default_memory_pool()
    watched = pa.proxy_memory_pool(usual)
    pa.set_memory_pool(watched)
    try:
        assert echo(next(feeds)["x"], dtype="int64", lod_level=1).lengths == [[10] * 4]
    finally:
        pa.set_memory_pool(usual)
    assert 0 < watched.max_memory() < chunk.nbytes / 10


def test_a_parquet_file_trains_as_its_lists_do(tmp_path, rng, device):
    words = [rng.choice(["a", "cat", "sat"], n).tolist() for n in rng.integers(0, 5, 12)]
    columns = {
        "words": words,
        "sounds": [rng.normal(size=(len(sentence), 2)).tolist() for sentence in words],
        "label": [len(sentence) % 2 for sentence in words],
    }
    table = pa.table(columns | {"comment": [None] * 12})
    pq.write_table(table, tmp_path / "data.parquet", row_group_size=5)

    def train(data):
        with lr.Program() as program:
            ids = lr.data("words", (), "int64", 1, symbols=["sat", "cat", "a"])
            x = lr.concat([lr.nn.Embedding(3, 4)(ids), lr.data("sounds", 2, lod_level=1)])
            scores = lr.nn.Linear(2)(lr.sequence_pool(x, "sum"))
            loss = lr.mean(lr.cross_entropy(scores, lr.data("label", (), "int64")))
            update = lr.optim.SGD(0.1).minimize(loss)
        batches = lr.Batches(data, max_tokens=10)
        options = {"epochs": 2, "validation": batches, "progress": False}
        return lr.fit(program, lr.Executor(device), batches, loss=loss, update=update, **options)

    history = train(pq.read_table(tmp_path / "data.parquet"))
    assert history == [pytest.approx(record) for record in train(columns)]


def test_pyarrow_is_imported_only_for_arrow_data_and_its_absence_is_explained():
    script = """
import sys
import lodrt as lr
with lr.Program() as program:
    x = lr.data("x")
for feed in lr.Batches({"x": range(2)}, size=1).epoch(0):
    lr.Executor().run(program, {"x": range(2)}, [x])
assert "pyarrow" not in sys.modules
sys.modules["pyarrow"] = None
try:
    lr.lod_tensor([[1]]).to_arrow()
except lr.Error as error:
    print(isinstance(error, ImportError), error)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.startswith("True "), result.stderr
    assert "pip install pyarrow" in result.stdout


def test_a_batch_is_copied_and_pickled_without_minding_a_column_of_nulls():
    table = pa.table({"x": [[1.0], []], "note": [None, "?"]})
    (feed,) = lr.Batches(table, size=2, shuffle=False).epoch(0)
    for other in (feed.copy(), pickle.loads(pickle.dumps(feed))):
        assert other["x"].to_pylist() == [[1], []]
        with pytest.raises(lr.Error, match="is null"):
            other["note"]
