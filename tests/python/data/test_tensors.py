import pickle

import numpy as np
import pytest

import lodrt as lr

NESTED = {
    "ragged": ([[1, 2], [3]], [[2, 1]]),
    "empty_first_middle_last": ([[], [1], [], [2, 3], []], [[0, 1, 0, 2, 0]]),
    "all_empty": ([[], []], [[0, 0]]),
    "no_samples": ([], [[]]),
    "two_levels": ([[[1, 2], [3]], [], [[], [4]]], [[2, 0, 2], [2, 1, 0, 1]]),
    "matrix_rows": ([[], [[[1, 2], [3, 4]]]], [[0, 1]]),
    "no_levels": ([[1, 2], [3, 4]], []),
}


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("case", NESTED)
def test_nested_lists_lengths_and_offsets_agree(case, dtype):
    nested, lengths = NESTED[case]
    tensor = lr.lod_tensor(nested, len(lengths), dtype)
    assert tensor.lengths == lengths
    assert tensor.offsets == [[0, *np.cumsum(level, dtype=int)] for level in lengths]
    assert (len(tensor), tensor.lod_level, tensor.values.dtype) == (
        len(nested),
        len(lengths),
        dtype,
    )
    assert tensor.tolist() == nested
    assert lr.LoDTensor(tensor.values, lengths=lengths).tolist() == nested
    assert lr.LoDTensor(tensor.values, offsets=tensor.offsets).tolist() == nested
    assert pickle.loads(pickle.dumps(tensor)).tolist() == nested


def test_lod_tensor_learns_the_row_shape_from_empty_arrays():
    assert lr.lod_tensor([np.zeros((0, 3))]).values.shape == (0, 3)
    assert lr.lod_tensor([np.array([]), np.ones((2, 3))]).values.shape == (2, 3)


def test_the_constructor_shares_memory_and_lod_tensor_copies():
    array = np.zeros((2, 3), np.float32)
    assert np.shares_memory(lr.LoDTensor(array, lengths=[[2]]).values, array)
    assert not np.shares_memory(lr.lod_tensor(array).values, array)


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")  # From NumPy 2.5.
def test_the_lod_cannot_be_changed():
    tensor = lr.LoDTensor([1, 2, 3], lengths=[2, 1])
    tensor.offsets[0][1] = 9
    tensor.values.shape = (1, 3)
    with pytest.raises(AttributeError):
        tensor.lengths = [[3]]
    assert tensor.tolist() == [[1, 2], [3]]


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"offsets": [[0, 3, 2, 4]]}, ValueError, "level 0, position 2"),
        ({"offsets": [[0, 2, 9]]}, ValueError, "end at 9, but there are 4 rows"),
        ({"offsets": [[1, 4]]}, ValueError, "start at 0"),
        ({"lengths": [[1], [5, -1]]}, ValueError, "level 1, position 1.*negative"),
        ({"lengths": [[2.0, 2.0]]}, TypeError, r"lengths\[0\] is float64"),
        ({"lengths": [[2**63, 1]]}, (TypeError, ValueError), r"lengths\[0\]"),
        ({"lengths": [[[4]]]}, ValueError, "one list of integers for each level"),
        ({"lengths": 4}, TypeError, "one list of integers for each level"),
        ({"lengths": [[4]], "offsets": [[0, 4]]}, ValueError, "not both"),
        ({"lengths": [[1]] * 32 + [[4]]}, ValueError, "limit is 32"),
        ({"values": np.zeros(4, np.float16)}, TypeError, "float16"),
        ({"values": ["a"]}, TypeError, "array of numbers"),
        ({"values": [[1], [2, 3]]}, TypeError, "rows of one shape"),
        ({"values": 3}, ValueError, "one number"),
    ],
)
def test_a_bad_tensor_is_refused(arguments, kind, message):
    with pytest.raises(kind, match=message) as caught:
        lr.LoDTensor(**({"values": np.zeros(4)} | arguments))
    assert isinstance(caught.value, lr.Error)


def test_lod_tensor_refuses_what_is_nested_wrongly():
    with pytest.raises(lr.Error, match=r"nested\[1\]\[0\].*length 2"):
        lr.lod_tensor([[[1, 2]], [[3]]])
    with pytest.raises(lr.Error, match=r"nested\[0\].*expected a list"):
        lr.lod_tensor([1, 2])
    with pytest.raises(lr.Error, match="limit is 32"):
        lr.lod_tensor([], 2**40)
    endless = []
    endless.append(endless)
    with pytest.raises(lr.Error, match="limit is 8"):
        lr.lod_tensor(endless)


@pytest.mark.parametrize(
    ("lengths", "level", "pairs"),
    [
        ([[2, 3, 0, 3]], 0, [(1, 3), (3, 3), (0, 2), (2, 0)]),
        ([[1, 2], [1, 5, 1]], 0, [(1, 2), (0, 1)]),
        ([[1, 2], [1, 5, 1]], -1, [(1, 5), (0, 1), (2, 1)]),
        ([[]], 0, []),
    ],
)
def test_a_rank_table_is_the_same_fetched_or_direct(lengths, level, pairs, device):
    tensor = lr.LoDTensor(np.zeros(sum(lengths[-1])), lengths)
    with lr.Program() as program:
        table = lr.lod_rank_table(lr.data("x", lod_level=len(lengths)), level)
    (fetched,) = lr.Executor(device).run(program, {"x": tensor}, [table])
    for result in (fetched, lr.lod_rank_table(tensor, level)):
        assert list(result) == pairs
        assert [result[i] for i in range(len(result))] == pairs
        assert all(type(number) is int for pair in result for number in pair)
        assert repr(result) == f"RankTable({pairs})"
        with pytest.raises(IndexError, match="no entry"):
            result[len(pairs)]


def test_a_result_with_symbols_keeps_them_through_pickle_and_checks_changed_ids():
    with lr.Program() as program:
        lr.data("x", (), "int64", 1, symbols=["a", "é"])
    (result,) = lr.Executor().run(program, {"x": ["éa", ""]}, ["x"])
    assert result.values.tolist() == [1, 0]
    assert pickle.loads(pickle.dumps(result)).tolist() == [["é", "a"], []]
    result.values[0] = 2
    with pytest.raises(lr.Error, match="id 2"):
        result.tolist()


@pytest.mark.parametrize("dtype", [None, object])
def test_an_array_of_tensors_holds_the_tensors_themselves(dtype):
    tensors = [lr.lod_tensor([[1, 2], []], 1), lr.lod_tensor([[1], [2]], 1)]
    held = np.array(tensors, dtype)
    assert held.shape == (2,)
    assert all(a is b for a, b in zip(held, tensors, strict=True))
