"""LoDTensors by index, as dense arrays and as padded ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lodrt as lr

from_padded = lr.LoDTensor.from_padded

DOCUMENTS = st.lists(st.lists(st.lists(st.integers(0, 9), max_size=3), max_size=3), max_size=5)
examples = settings(deadline=None, derandomize=True, database=None, max_examples=60)


@pytest.fixture
def words():
    with lr.Program() as program:
        x = lr.data("x", (), "int64", 1, symbols=["a", "b", "<pad>"])
    return lr.Executor().run(program, {"x": ["ba", "", "b"]}, [x])[0]


@examples
@given(DOCUMENTS, st.slices(6), st.data())
def test_an_index_picks_what_it_picks_of_a_list(nested, part, data):
    tensor, count = lr.lod_tensor(nested, 2, "int64"), len(nested)
    assert tensor[part].tolist() == nested[part]
    samples = [*tensor, *(tensor[i] for i in range(-count, count))]
    assert [[sentence.tolist() for sentence in sample] for sample in samples] == nested * 3
    assert lr.lod_tensor(list(tensor), 2, "int64").tolist() == nested
    picks = data.draw(st.lists(st.integers(-count, count - 1), max_size=6)) if nested else []
    assert tensor[picks].tolist() == [nested[i] for i in picks]
    mask = np.array([len(sample) > 1 for sample in nested], bool)
    assert tensor[mask].tolist() == [sample for sample in nested if len(sample) > 1]


def test_a_sample_and_a_slice_are_views():
    values = np.arange(8.0).reshape(4, 2)
    tensor = lr.LoDTensor(values, [1, 0, 3])
    for view in (tensor[2], tensor[1:].values, list(tensor)[2]):
        assert (view.ctypes.data, view.shape) == (values[1:].ctypes.data, (3, 2))
    assert lr.LoDTensor(values)[-1].tolist() == [6, 7]
    assert lr.LoDTensor(values)[[3, 0]].tolist() == [[6, 7], [0, 1]]


def test_samples_keep_their_symbols(words):
    assert words[[2, 0]].tolist() == [["b"], ["b", "a"]]
    assert words[0].tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("index", "kind", "message"),
    [
        (3, IndexError, "no sample 3 in a LoDTensor of 3"),
        ([0, -4], IndexError, "no sample -4"),
        (np.uint64([2**64 - 1]), IndexError, "no sample"),
        ([True], IndexError, "1 entries, for 3 samples"),
        ((0, 1), TypeError, r"t\[i\]\[j\]"),
        (slice(0, 1, 0), TypeError, "step other than 0"),
        *[(odd, TypeError, "must be an integer") for odd in (1.0, True, "a", None, [[0]])],
    ],
)
def test_a_bad_index_is_refused(index, kind, message, words):
    with pytest.raises(kind, match=message) as caught:
        words[index]
    assert isinstance(caught.value, lr.Error)


def test_sequences_of_one_length_are_an_array_without_a_copy():
    values = np.arange(12.0).reshape(6, 2)
    tensor = lr.LoDTensor(values, [[1, 1], [3, 3]])
    array = tensor.to_padded()
    assert (array.shape, array.ctypes.data) == ((2, 1, 3, 2), values.ctypes.data)
    assert from_padded(array, tensor.lengths).values.ctypes.data == values.ctypes.data
    with pytest.raises(TypeError, match="to_padded"):
        np.asarray(tensor, np.float32)


@examples
@given(DOCUMENTS, st.none() | st.just([3, 4]))
def test_padding_puts_each_row_at_its_indices_and_can_be_undone(nested, length):
    flat = lr.lod_tensor(nested, 2, "int64")
    tensor = lr.LoDTensor(np.stack([flat.values, -flat.values], 1), flat.lengths)
    sizes = length or [max(level, default=0) for level in tensor.lengths]
    want = np.full((len(nested), *sizes, 2), 77)
    for i, sample in enumerate(tensor.tolist()):
        for j, sentence in enumerate(sample):
            for k, row in enumerate(sentence):
                want[i, j, k] = row
    np.testing.assert_array_equal(tensor.to_padded(length=length, fill=77), want, strict=True)
    assert from_padded(want, tensor.lengths).tolist() == tensor.tolist()


def test_from_padded_takes_time_major_data_once_it_is_transposed_and_no_samples():
    time_major = np.float32([[1, 3], [2, 0]])
    assert from_padded(time_major.T, np.int32([2, 1])).tolist() == [[1, 2], [3]]
    assert from_padded(np.zeros((0, 4, 2)), []).values.shape == (0, 2)


def test_fill_may_be_a_symbol_or_not_finite(words):
    assert words.to_padded(fill="<pad>").tolist() == [[1, 0], [2, 2], [1, 2]]
    assert lr.lod_tensor([[1], []]).to_padded(fill=-np.inf).tolist() == [[1], [-np.inf]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length": 1}, r"sequence \[0\] has length 2, but there is room for 1"),
        ({"length": [2, 2]}, "one length for each level"),
        ({"length": -1}, "negative"),
        ({"length": 2**62}, "no memory"),
        ({"fill": 0.5}, "floats are never rounded"),
        ({"fill": "c"}, "not a symbol"),
        ({"fill": [0, 1]}, "must be a number"),
    ],
)
def test_a_mistake_in_padding_is_named(options, message, words):
    with pytest.raises(lr.Error, match=message):
        words.to_padded(**options)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([1, 4], r"sequence \[1\] has length 4, but there is room for 3"),
        ([[1, 1], [1, 3]], r"sequence \[1\]\[0\] has length 3"),
        ([1], "1 samples"),
        ([1, -2], "negative"),
        ([1.0, 2.0], "floats"),
        ([[1, 1], [1]], "level 0"),
        ([[1, 1]] * 3, "lod_level of 3"),
        (None, "must be a list"),
    ],
)
def test_lengths_that_do_not_fit_the_padded_array_are_refused(lengths, message):
    with pytest.raises(lr.Error, match=message):
        from_padded(np.zeros((2, 3, 2)), lengths)
