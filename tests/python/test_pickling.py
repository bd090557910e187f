import concurrent.futures
import copy
import multiprocessing
import operator
import pickle

import numpy as np
import pyarrow as pa
import pytest
from tests.support.paths import FORMATS

import lodrt as lr

WORDS = [[["é", "a"], []], []]
COPIES = {
    **{
        f"protocol_{n}": lambda value, n=n: pickle.loads(pickle.dumps(value, n))
        for n in range(pickle.HIGHEST_PROTOCOL + 1)
    },
    "deepcopy": copy.deepcopy,
}


@pytest.fixture
def results():
    with lr.Program() as program:
        x = lr.data("x", (), "int64", 2, symbols=["a", "é"])
        table = lr.lod_rank_table(x)
    return lr.Executor().run(program, {"x": WORDS}, [x, table])


def check(words, table):
    assert (words.tolist(), words.values.tolist()) == (WORDS, [1, 0])
    assert list(table) == [(0, 2), (1, 0)]


@pytest.mark.parametrize("way", COPIES)
def test_a_copy_of_results_has_their_levels_and_symbols_and_its_own_memory(way, results):
    copies = COPIES[way](results)
    check(*copies)
    assert not np.shares_memory(copies[0].values, results[0].values)


def test_a_pickle_of_the_first_release_loads():
    check(*pickle.loads((FORMATS / "pickle_format_1/results.pickle").read_bytes()))


def test_protocol_5_hands_over_the_values_and_offsets_without_a_copy():
    tensor = lr.LoDTensor(np.arange(3000.0), [3] * 1000)
    buffers = []
    stream = pickle.dumps(tensor, 5, buffer_callback=buffers.append)
    loaded = pickle.loads(stream, buffers=buffers)
    assert len(stream) < 500
    assert (loaded.values.ctypes.data, loaded.lengths) == (tensor.values.ctypes.data, [[3] * 1000])


def test_a_pickle_of_a_few_samples_holds_no_others():
    tensor = lr.LoDTensor(np.zeros(100_000), [10] * 10_000)
    table = pa.table({"x": tensor})
    feed = next(lr.Batches(table, size=2).epoch(0))
    for part in (tensor[5:7], lr.LoDTensor.from_arrow(table["x"][5:7]), feed):
        assert len(pickle.dumps(part)) < 2000


def test_a_batch_of_a_table_and_its_data_set_can_be_pickled():
    with lr.Program() as program:
        x = lr.data("x", lod_level=1)
    batches = lr.Batches(pa.table({"x": [[1.0], [], [2.0]], "spare": [1, 2, 3]}), size=2, seed=1)
    want = next(batches.epoch(0))["x"].to_pylist()
    feed = next(pickle.loads(pickle.dumps(batches)).epoch(0))
    assert lr.Executor().run(program, pickle.loads(pickle.dumps(feed)), [x])[0].tolist() == want


def test_a_worker_process_takes_and_returns_tensors_and_errors(results):
    words, _ = results
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        check(
            pool.submit(operator.getitem, words, [0, 1]).result(),
            pool.submit(lr.lod_rank_table, words).result(),
        )
        with pytest.raises(lr.Error, match="no sample 2"):
            pool.submit(operator.getitem, words, 2).result()
