"""The cut of a batch, for more ranks than a test can start."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import lodrt as lr
from lodrt._runtime.ranks import Ranks
from lodrt._training.shards import shard_feed, shard_feeds, shard_slice


@pytest.mark.parametrize("size", [2, 7, 64])
@pytest.mark.parametrize("samples", [0, 1, 5, 500])
def test_stretches_cover_the_batch_and_miss_an_equal_share_by_at_most_a_sample(samples, size, rng):
    tokens = rng.integers(1, 40, samples)
    shards = [np.arange(samples)[shard_slice(tokens, rank, size)] for rank in range(size)]
    assert np.concatenate(shards).tolist() == [*range(samples)]
    for shard in shards:
        assert abs(tokens[shard].sum() - tokens.sum() / size) <= tokens.max(initial=0)


def test_fit_balances_by_the_programs_sequences_when_only_a_size_cuts_the_batches():
    data = {"title": ["a", "b", "c", "a long one"], "x": [[1] * 6, [2], [3] * 3, [4] * 2]}
    with lr.Program() as program:
        lr.data("x", lod_level=1)
    first_of_two = Ranks()
    first_of_two.size = 2
    feed = shard_feeds(lr.Batches(data, size=4), program, first_of_two)
    assert feed(np.arange(4))["x"] == [[1] * 6]


def test_the_shard_of_a_table_is_a_table_whose_extra_columns_are_ignored():
    table = pa.table({"x": [[1.0] * 4, [2.0], [3.0] * 3], "note": [None, {"a": 1}, None]})
    with lr.Program() as program:
        total = lr.sequence_pool(lr.data("x", lod_level=1), "sum")
    for feed in (table, next(lr.Batches(table, size=3, shuffle=False).epoch(0))):
        shard = shard_feed(feed, None, SimpleNamespace(rank=1, size=2))
        assert lr.Executor().run(program, shard, [total])[0].tolist() == [2, 9]
