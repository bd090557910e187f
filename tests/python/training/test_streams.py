"""`fit` on feeds that it reads one at a time."""

import weakref

import numpy as np
import pyarrow as pa
import pytest
from tests.python.training.test_fit import Interrupted, Job

import lodrt as lr

BATCHES = Job().batches


class Reader:
    """It has no length, and each iteration gives the next epoch."""

    epochs = 0

    def __iter__(self):
        self.epochs += 1
        return BATCHES.epoch(self.epochs - 1)


def tables(epoch):
    for feed in BATCHES.epoch(epoch):
        columns = {key: pa.array(map(list, feed[key]), pa.list_(pa.int64())) for key in feed}
        yield pa.record_batch(columns)


def table_reader(epoch):
    return pa.RecordBatchReader.from_batches(next(tables(0)).schema, tables(epoch))


@pytest.mark.parametrize("kind", ["function", "iterable", "tables", "table_reader"])
def test_a_stream_trains_as_its_batches_do(kind, tmp_path):
    stream = {"function": BATCHES.epoch, "iterable": Reader()}.get(kind) or globals()[kind]
    job, plain = Job(), Job()
    for each in (job, plain):
        with each.program:
            each.metrics = {"by_sample": lr.sum(each.costs)}
    validation = list(BATCHES.epoch(0))
    history = job.fit(stream, validation=validation, metrics=job.metrics, checkpoint=tmp_path / "f")
    assert history == plain.fit(metrics=plain.metrics)
    np.testing.assert_equal(job.exe.state_dict(), plain.exe.state_dict())


def test_feeds_that_are_done_are_let_go(tmp_path):
    alive, most = weakref.WeakValueDictionary(), []

    def read(_):
        for i in range(10):
            alive[i] = ids = np.zeros((2, 3), "int64")
            most.append(len(alive))
            yield {"words": ids, "tags": ids}

    Job().fit(read, epochs=1, validation=read, checkpoint=tmp_path / "file")
    assert len(most) == 20
    assert max(most) <= 3


@pytest.mark.parametrize("seconds", [0, 1e9])
def test_a_stream_that_stops_at_any_run_resumes_exactly(seconds, tmp_path):
    whole = Job()
    history = whole.fit(epochs=2, validation=None)
    for runs in range(BATCHES.count(2)):
        options = {"epochs": 2, "checkpoint": tmp_path / str(runs), "checkpoint_seconds": seconds}
        with pytest.raises(KeyboardInterrupt):
            Job(Interrupted(runs)).fit(BATCHES.epoch, validation=None, **options)
        resumed = Job()
        assert resumed.fit(BATCHES.epoch, validation=None, **options) == history
        np.testing.assert_equal(resumed.exe.state_dict(), whole.exe.state_dict())


@pytest.mark.parametrize("change", ["order", "value", "fewer"])
@pytest.mark.parametrize("finished", [False, True])
def test_other_feeds_get_a_warning(change, finished, tmp_path):
    feeds = [{"words": [[i, 1]], "tags": [[0, 1]]} for i in range(4)]
    options = {"epochs": 1, "checkpoint": tmp_path / "file", "checkpoint_seconds": 0}
    if finished:
        Job().fit(feeds, **options)
    else:
        with pytest.raises(KeyboardInterrupt):
            Job(Interrupted(3)).fit(feeds, **options)
    changed = {
        "order": feeds[::-1],
        "value": [feeds[0], feeds[1] | {"tags": [[0, 2]]}, *feeds[2:]],
        "fewer": feeds[:2],
    }
    with pytest.warns(UserWarning, match="differs in its feeds, or their order"):
        Job().fit(changed[change], **options)


def test_a_stream_refuses_the_checkpoint_of_batches(tmp_path):
    Job().fit(checkpoint=tmp_path / "file")
    with pytest.raises(lr.Error, match="differs in its source of batches"):
        Job().fit(BATCHES.epoch, checkpoint=tmp_path / "file")


def test_a_source_that_does_not_start_again_is_noticed():
    feeds = BATCHES.epoch(0)
    with pytest.raises(lr.Error, match="gave no samples. It must start again"):
        Job().fit(lambda _: feeds)


MISTAKES = {
    "generator": (BATCHES.epoch(0), "can be read only once. Give a function"),
    "table": (next(tables(0)), "must be an lr.Batches"),
    "number": (3, "must be an lr.Batches"),
    "function_of_one_feed": (lambda _: {"words": []}, r"batches\(0\) must be an iterable of feeds"),
    "tuples": ([([1], [2])], "feed 0 must be a dict"),
    "missing_key": ([{"words": [[1]]}], 'feed 0 has no "tags"'),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named_before_any_training(case):
    stream, message = MISTAKES[case]
    with pytest.raises(lr.Error, match=message):
        Job(Interrupted(0)).fit(stream)
