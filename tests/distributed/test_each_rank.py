"""What every rank checks, against a plain executor of its own that gets the whole batch.

Under plain pytest there is one rank. test_jobs.py and tests/cuda/test_nccl.py run these on several.
"""

import contextlib
from pathlib import Path

import numpy as np
import pytest

import lodrt as lr
from lodrt.distributed import Executor, all_reduce, shard

RANK, SIZE = lr.distributed.rank(), lr.distributed.size()
LAST = SIZE - 1
WORDS, TAGS = 11, 3

several = pytest.mark.skipif(SIZE == 1, reason="needs several ranks")


@pytest.fixture
def folder(request):
    """One for all ranks, as a job runs in a folder of its own."""
    return request.getfixturevalue("tmp_path") if SIZE == 1 else Path.cwd()


def batch(lengths, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "words": [rng.integers(WORDS, size=n).tolist() for n in lengths],
        "tags": [rng.integers(TAGS, size=n).tolist() for n in lengths],
    }


# With one sample, some shards are empty. Then the samples have no rows, and then there are none.
BATCHES = [
    batch(lengths, seed)
    for seed, lengths in enumerate([[7, 1, 0, 2, 3, 1], [3], [0, 0, 0], [], [1, 1, 2, 9, 4]])
]


def assert_same_on_all_ranks(*arrays):
    least = all_reduce(arrays, "elementwise_minimum")
    for low, high in zip(least, all_reduce(arrays, "elementwise_maximum"), strict=True):
        np.testing.assert_array_equal(low, high)


def assert_close(got, expected, name=""):
    tolerance = 1e-5 if expected.dtype == np.float32 else 1e-11
    np.testing.assert_allclose(got, expected, rtol=10 * tolerance, atol=tolerance, err_msg=name)


def assert_same_state(exe, reference):
    state, expected = exe.state_dict(), reference.state_dict()
    assert state.keys() == expected.keys()
    for name in state:
        assert_close(state[name], expected[name], name)
    assert_same_on_all_ranks(*state.values())


class Tagger:
    def __init__(self, dtype="float64"):
        self.words = lr.data("words", dtype="int64", lod_level=1)
        self.tags = lr.data("tags", dtype="int64", lod_level=1)
        self.table = lr.parameter("table", np.cos(np.arange(WORDS * 4, dtype=dtype)).reshape(-1, 4))
        self.w = lr.parameter("w", np.array([0.5, -1, 2, 0.25], dtype))
        self.x = lr.dropout(lr.embedding(self.table, self.words), 0.25)

    def scores(self, x=None):
        states, _ = lr.nn.LSTM(3, 2, True, dropout=0.25)(self.x if x is None else x)
        return lr.nn.Linear(TAGS)(states)

    def costs(self, x=None):
        return lr.cross_entropy(self.scores(x), self.tags)


def batch_statistics_in_a_step(model):
    centre = lr.mean(model.x)
    rnn = lr.DynamicRNN()
    with rnn.block():
        h = rnn.memory(init=lr.sequence_pool(model.x, "mean"))
        step = lr.dropout(rnn.step_input(model.x) - centre, 0.5)
        rnn.update_memory(h, lr.tanh(h * model.w + step))
    return lr.mean(rnn.final(h) ** 2)


def attention_in_a_step(model):
    keys = lr.tanh(model.x * model.w)
    rnn = lr.DynamicRNN()
    with rnn.block():
        h = rnn.memory(init=lr.sequence_pool(keys, "sum"))
        query = lr.nn.Linear(4)(lr.concat([rnn.step_input(model.x), h]))
        rnn.update_memory(h, lr.attention(query, lr.dropout(rnn.static_input(keys), 0.25))[0])
    return lr.mean(rnn.final(h) ** 2)


def a_branch_for_each_sample(model):
    x = lr.sequence_pool(model.x, "sum")
    branches = (
        lambda: lr.dropout(x * lr.exp(model.w), 0.5),
        lambda: lr.tanh(x @ model.table.T)[:4],
    )
    return lr.mean(lr.cond(x[0] > 0, *branches) ** 2)


def a_branch_for_the_batch(model):
    branches = (lambda: lr.mean(model.x * model.w) ** 2, lambda: lr.sum(model.x**2))
    return lr.cond(lr.sum(model.tags) > 5, *branches)


def a_row_of_the_table_for_all(model):
    start = lr.embedding(
        model.table, lr.parameter("id", np.int64(2), lr.ParamAttr(trainable=False))
    )
    return lr.mean(model.costs(model.x + start)) + lr.sum(start**2)


def words_as_samples(model):
    flat = lr.dropout(lr.lod_drop_level(model.x, level=0) * model.w, 0.5)
    back = lr.lod_reset(flat, model.x, across_samples=True)
    return lr.mean(lr.sequence_pool(back, "max"))


def convolutions(model):
    y = lr.sequence_norm(lr.nn.SequenceConv(3, 3, stride=2)(model.x))
    return lr.mean(
        lr.sin(lr.nn.Conv(2, 2)(lr.sequence_window_pool(y, "max", 2, padding=1)[:, None]))
    )


LOSSES = {
    "mean": lambda model: lr.mean(model.costs()),
    "sum": lambda model: lr.sum(model.costs()),
    "rows": lambda model: model.costs(),
    "penalty": lambda model: lr.mean(model.x * model.w) + lr.sum(model.w**2),
    "weights_alone": lambda model: lr.sum(model.w**2),
    "quotient": lambda model: lr.sum(model.x * model.w) / (1 + lr.sum(model.x**2)),
    "function_of_a_mean": lambda model: lr.sqrt(1 + lr.mean(model.x * model.w) ** 2),
    "extremes": lambda model: lr.max(model.x - 9) * lr.min(model.x * model.w + 9),
    "tied_table": lambda model: lr.mean(lr.cross_entropy(model.x @ model.table.T, model.words)),
    "crf": lambda model: lr.mean(
        lr.crf_loss(model.x[:TAGS], model.tags, lr.parameter("moves", np.eye(TAGS + 2, TAGS)))
    ),
    "batch_statistics_in_a_step": batch_statistics_in_a_step,
    "attention_in_a_step": attention_in_a_step,
    "a_branch_for_each_sample": a_branch_for_each_sample,
    "a_branch_for_the_batch": a_branch_for_the_batch,
    "a_row_of_the_table_for_all": a_row_of_the_table_for_all,
    "words_as_samples": words_as_samples,
    "convolutions": convolutions,
}


def train_both_ways(program, loss, update, device):
    # Rank 0's seed has to win.
    exe, reference = Executor(device, seed=RANK), lr.Executor(device, seed=0)
    fetch = [lr.sum(loss), update]
    for feed in BATCHES:
        assert_close(
            exe.run(program, shard(feed), fetch)[0], reference.run(program, feed, fetch)[0]
        )
    assert_same_state(exe, reference)
    return exe


@pytest.mark.parametrize("case", LOSSES)
def test_any_loss_gives_the_update_of_the_joined_batch(case, device):
    with lr.Program() as program:
        loss = LOSSES[case](Tagger())
        train_both_ways(program, loss, lr.optim.SGD(0.05, momentum=0.5).minimize(loss), device)


OPTIMIZERS = {
    "global_norm": lambda: lr.optim.SGD(1, clip=lr.optim.ClipByGlobalNorm(0.01)),
    "own_norms": lambda: lr.optim.SGD(1, clip=lr.optim.ClipByNorm(0.01), weight_decay=0.1),
    "values": lambda: lr.optim.SGD(1, clip=lr.optim.ClipByValue(0.003)),
    "accumulation": lambda: lr.optim.AdamW(lr.optim.LinearDecay(0.1, 4), accumulate=2),
}


@pytest.mark.parametrize(
    ("case", "dtype", "settings"),
    [
        ("global_norm", "float32", {}),
        ("global_norm", "float32", {"optimize": False}),
        ("own_norms", "float32", {"cpu_deterministic": True}),
        ("values", "float32", {"check_nan_inf": True}),
        ("accumulation", "float64", {"sync_nccl_allreduce": False}),
    ],
)
def test_optimizers_take_the_joined_gradient(case, dtype, settings, device, flags):
    flags(**settings)
    with lr.Program() as program:
        model = Tagger(dtype)
        loss = lr.mean(model.costs()) + lr.max(model.x)
        train_both_ways(program, loss, OPTIMIZERS[case]().minimize(loss), device)


def test_fp8_scales_follow_the_amax_of_all_ranks(device):
    with lr.Program() as program:
        with lr.fp8.autocast(lr.fp8.DelayedScaling(amax_history_len=3)):
            loss = lr.mean(Tagger("float32").costs())
        # Weights that differed in their last bits could round to other FP8 values.
        exe = train_both_ways(program, loss, lr.optim.SGD(0).minimize(loss), device)
    scales = [value for name, value in exe.state_dict().items() if name.endswith(".scale")]
    assert scales
    assert 1 not in scales


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_extremes_leave_out_empty_shards_and_keep_nan(dtype, device):
    with lr.Program() as program:
        x = lr.data("x", dtype=dtype)
        fetch = [lr.min(x), lr.max(x), lr.sum(x)]
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    feeds = [[], [5], [-5], [3, -2, 7, 1], [limits.max], [limits.min]]
    if "float" in dtype:
        feeds += [[np.nan, 1, 2], [1, 2, np.nan], [-np.inf], [np.inf]]
    exe = Executor(device)
    for values in feeds:
        x = np.array(values, dtype)
        expected = [x.min(), x.max(), x.sum()] if values else [0, 0, 0]
        np.testing.assert_array_equal(exe.run(program, shard({"x": x}), fetch), expected)


def test_loops_of_the_whole_batch_keep_in_step(device):
    with lr.Program() as program:
        words = lr.data("words", dtype="int64", lod_level=1)
        table = lr.parameter(
            "table", np.sin(np.arange(WORDS**2, dtype="float32")).reshape(WORDS, -1)
        )
        first = lr.sequence_pool(words, "first")
        found, _ = lr.greedy_search(
            lambda ids, state: (lr.embedding(table, ids), state),
            first, start=first, end=0, max_length=first,
        )  # fmt: skip
        halved = lr.while_loop(
            lambda x: lr.sum(x) > 1, lambda x: [x / 2], [lr.cast(first, "float64")]
        )
        longest = lr.max_sequence_len(lr.lod_rank_table(words))
        fetch = [lr.sum(found), lr.sum(halved[0]), longest]
    exe, reference = Executor(device), lr.Executor(device)
    for feed in BATCHES:
        feed = {"words": feed["words"]}
        assert exe.run(program, shard(feed), fetch) == reference.run(program, feed, fetch)
    if RANK == LAST:  # A search alone needs no other rank.
        got, expected = (each.run(program, feed, [found])[0].tolist() for each in (exe, reference))
        assert got == expected


def test_rows_are_those_of_the_shard(device):
    with lr.Program() as program:
        x = lr.data("x", lod_level=1)
        centred = x - lr.mean(x)
    data = {"x": [[1, 2, 3], [], [6], [4, 8]], "centred": [[-3, -2, -1], [], [2], [0, 4]]}
    mine = shard(data)
    assert Executor(device).run(program, {"x": mine["x"]}, [centred])[0].tolist() == mine["centred"]


@several
def test_a_training_step_has_one_bucket_for_the_loss_and_one_for_the_gradients():
    with lr.Program() as program:
        loss = lr.mean(Tagger("float32").costs())
        update = lr.optim.Adam(clip=lr.optim.ClipByGlobalNorm(1)).minimize(loss)
        x = lr.data("x", [1500])
        for _ in range(2):  # Each weight is over half of a bucket.
            x = lr.nn.Linear(1500)(x)
        large_update = lr.optim.SGD(1).minimize(x)
    plan = Executor().explain(program, [loss, update], form="program")
    assert [plan.count(f"= {name}(") for name in ("all_reduce", "all_gather")] == [2, 1]
    assert "sparse_to_dense" not in plan
    assert Executor().explain(program, large_update, form="program").count("= all_reduce(") == 2


@several
def test_what_regroups_the_batch_is_refused():
    with lr.Program() as program:
        x, target = lr.data("x", lod_level=1), lr.data("target", dtype="int64", lod_level=1)
        incoming = lr.segment_reduce(x, "plus", 0, index=target)
        ordered = lr.reorder_by_rank(x, lr.lod_rank_table(x))
        restored = lr.restore_order(x, lr.lod_rank_table(x))
    cases = {"regroup_rows": incoming, "reorder_by_rank": ordered, "restore_order": restored}
    for name, variable in cases.items():
        with pytest.raises(ValueError, match=f"{name}: .*whole batch.*test_each_rank.py:"):
            Executor().run(program, {"x": [[1]], "target": [[0]]}, [variable])


def test_weights_come_from_rank_0_at_the_start_and_after_a_load(device):
    with lr.Program() as program:
        w = lr.parameter("w", 1.0 + RANK)
        update = lr.optim.SGD(1).minimize(w)
    exe = Executor(device)
    assert [exe.run(program, fetch=[w, update])[0] for _ in range(2)] == [1, 0]
    if RANK == 0:
        exe.load_state_dict({"w": np.float32(7)}, strict=False)
    assert [exe.run(program, fetch=[w, update])[0] for _ in range(2)] == [7, 6]


@pytest.mark.parametrize(
    ("words", "message"), [([[WORDS]], "embedding: .*11"), ([["a"]], "words"), (None, "the norm")]
)
def test_a_run_that_fails_on_one_rank_fails_on_all_and_changes_nothing(words, message, device):
    with lr.Program() as program:
        model, weight = Tagger(), lr.data("weight", dtype="float64")
        loss = lr.sum(lr.sequence_pool(model.x, "sum") * weight)
        update = lr.optim.SGD(1, clip=lr.optim.ClipByGlobalNorm(1)).minimize(loss)
    exe, reference = Executor(device), lr.Executor(device)
    good = {"words": [[1, 2]] * SIZE, "weight": [1] * SIZE}
    bad = {"words": words, "weight": [1]} if words else {"words": [[1]], "weight": [np.inf]}
    exe.run(program, shard(good), [update])
    with pytest.raises(lr.Error, match=message) as caught:
        exe.run(program, bad if RANK == LAST else shard(good), [update])
    assert (f"Rank {LAST} failed" in str(caught.value)) == bool(RANK != LAST and words)
    exe.run(program, shard(good), [update])
    for _ in range(2):
        reference.run(program, good, [update])
    assert_same_state(exe, reference)


@several
def test_ranks_that_take_different_steps_all_raise(device):
    def total(symbols):
        with lr.Program() as program:
            fetch = [lr.sum(lr.data("x", dtype="int64", symbols=symbols))]
        return Executor(device).run(program, {"x": ["b"]}, fetch)

    with pytest.raises(RuntimeError, match=f"Rank 0 is about to run the plan .*rank {LAST} to run"):
        total("ba" if RANK == LAST else "ab")
    with pytest.raises(
        RuntimeError, match=r"int64 numbers by plus, in the shapes \(\), but rank 1 to run"
    ):
        all_reduce(1) if RANK == 0 else total("ab")
    with pytest.raises(RuntimeError, match=f"Rank 0 is about to reduce .*rank {LAST} to reduce"):
        all_reduce(np.ones((3, 2) if RANK == LAST else (2, 3)))
    assert total("ab") == [SIZE]


def test_all_reduce():
    ranks = np.arange(SIZE)
    assert all_reduce(RANK + 1) == (ranks + 1).sum()
    assert all_reduce(RANK == LAST, "maximum") == 1
    assert all_reduce(2**62 + RANK, "minimum") == 2**62
    mine = np.float32(
        [[RANK, -RANK], [np.nan if RANK == LAST else 0, np.nan if RANK == 0 else 0]]
    ).T
    for op, first_row in [("minimum", [0, -LAST]), ("maximum", [LAST, 0])]:
        expected = np.float32([first_row, [np.nan, np.nan]]).T
        np.testing.assert_array_equal(all_reduce(mine, op), expected, strict=True)
    assert mine[0, 0] == RANK

    parts = (np.int32(1 + RANK), 9.0 - RANK, np.int32([RANK, 5]), np.zeros((0, 2)))
    low = all_reduce(parts, "elementwise_minimum")
    assert [part.tolist() for part in low] == [1, 9 - LAST, [0, 5], []]
    assert [part.dtype for part in low] == [np.int32, np.float64, np.int32, np.float64]
    assert all_reduce(parts[:2], "elementwise_maximum") == (SIZE, 9)
    assert all_reduce((1, 0.5)) == (SIZE, SIZE / 2)
    assert all_reduce(()) == ()


def test_all_reduce_refuses_what_it_cannot_fold():
    with pytest.raises(TypeError, match='Use "elementwise_maximum"'):
        all_reduce((1, 2), "maximum")
    with pytest.raises(ValueError, match="there is no op 'mean'. Use plus, minimum"):
        all_reduce(1, "mean")
    with pytest.raises(TypeError, match="all_reduce: x"):
        all_reduce("seven")
    with lr.Program(), pytest.raises(TypeError, match="lr.sum, lr.min and lr.max"):
        all_reduce(lr.data("x"))


@pytest.mark.parametrize("count", [1, 100_003])
def test_cpu_deterministic_adds_the_ranks_in_their_order(count, flags, rng):
    flags(cpu_deterministic=True)
    terms = rng.standard_normal((SIZE, count), np.float32)
    terms[:, 0] = [1e8, -1e8, 1][:SIZE]  # Any other order of three loses the 1.
    np.testing.assert_array_equal(all_reduce(terms[RANK]), sum(terms))


def test_shards_are_stretches_of_equally_many_tokens():
    lengths = [6, 1, 1, 1, 1, 1, 1, 3, 3]
    words = [[7] * n for n in lengths]
    feed = {
        "number": np.arange(9),
        "matrix": np.zeros((9, 4)),
        "words": words,
        "packed": lr.lod_tensor(words, 1, "int64"),
        "other": ["ab"] * 9,
    }
    edges = {1: [0, 9], 2: [0, 4, 9], 3: [0, 1, 7, 9]}[SIZE]
    mine = shard(feed)
    assert mine["number"].tolist() == [*range(edges[RANK], edges[RANK + 1])]
    assert mine["words"] == mine["packed"].tolist() == words[edges[RANK] : edges[RANK + 1]]
    assert len(shard(feed, by="other")["words"]) in (9 // SIZE, -(-9 // SIZE))
    assert len(shard({"number": range(6)})["number"]) == 6 // SIZE
    assert shard({}) == {}
    with pytest.raises(KeyError, match='by is "word"'):
        shard(feed, by="word")
    with pytest.raises(ValueError, match='"short" has 1 samples and another has 9'):
        shard(feed | {"short": [1]})


@pytest.mark.parametrize("rule", [{"max_tokens": 9}, {"size": 4}])
def test_fit_gives_the_history_and_the_weights_of_one_process(rule, capsys):
    batches = lr.Batches(batch([3, 0, 8, 1, 1, 2, 12, 1, 4]), **rule)
    with lr.Program() as program:
        costs = Tagger().costs()
        loss = lr.mean(costs)
        update = lr.optim.SGD(0.5).minimize(loss)
        metrics = {"rows": costs, "sum": lr.sum(costs), "worst": lr.max(costs)}

    def fit(exe, rank, last, progress):
        def after_epoch(record):
            record["rank"] = rank
            return rank == last and record["epoch"] == 2

        return lr.fit(
            program, exe, batches, loss=costs, update=update, epochs=3, validation=batches,
            metrics=metrics | {"mean": loss}, after_epoch=after_epoch, progress=progress,
        )  # fmt: skip

    exe, reference = Executor(), lr.Executor()
    history, expected = fit(exe, RANK, LAST, True), fit(reference, 0, 0, False)
    assert len(history) == 2
    assert history == [pytest.approx(record) for record in expected]
    assert_same_on_all_ranks([[*record.values()] for record in history])
    assert_same_state(exe, reference)
    assert ("Epoch 1/3" in capsys.readouterr().err) == (RANK == 0)


@pytest.mark.parametrize("epochs", [1, 2], ids=["finished", "unfinished"])
def test_a_resumed_fit_gives_all_ranks_all_the_state_and_sends_it_once(epochs, folder, monkeypatch):
    with lr.Program() as program:
        loss = lr.mean((lr.data("x") * lr.parameter("w", 1.0) - 3) ** 2)
        update = lr.optim.SGD(0.1, momentum=0.5).minimize(loss)
        frozen = lr.parameter("frozen", 0.0)
    batches, path = lr.Batches({"x": [1, 2, 0, 1]}, size=2), folder / f"resumed{epochs}"

    def fit(exe, epochs, checkpoint):
        options = {"epochs": epochs, "checkpoint": checkpoint, "progress": False}
        lr.fit(program, exe, batches, loss=loss, update=update, **options)

    first, reference, exe = Executor(), lr.Executor(), Executor()
    for each in (first, reference):
        each.load_state_dict({"frozen": np.float32(7)}, strict=False)
    fit(first, 1, path)
    fit(reference, epochs, None)

    sent, broadcast = set(), exe._ranks.broadcast

    def recording_broadcast(purpose, make):
        value = broadcast(purpose, make)
        sent.update(value or ())
        return value

    monkeypatch.setattr(exe._ranks, "broadcast", recording_broadcast)
    fit(exe, epochs, path)
    assert_same_state(exe, reference)
    assert exe.run(program, fetch=[frozen]) == [7]
    # An update shares its own weights.
    assert ("w" in sent) == (epochs == 1)


@several
def test_fit_fails_on_all_ranks_if_rank_0_cannot_read_the_checkpoint(folder):
    with lr.Program() as program:
        loss = lr.mean(lr.data("x") * lr.parameter("w", 1.0))
        update = lr.optim.SGD(1).minimize(loss)
    batches, path = lr.Batches({"x": [1]}, size=1), folder / "absent" / "state"
    with pytest.raises(lr.Error, match="folder of the checkpoint"):
        lr.fit(program, Executor(), batches, loss=loss, update=update, checkpoint=path)
    assert all_reduce(1) == SIZE


def test_fit_shards_a_stream_and_resumes_it(folder):
    with lr.Program() as program:
        loss = lr.sum(Tagger().costs())
        update = lr.optim.SGD(0.1, momentum=0.5).minimize(loss)

    def fit(exe, epochs, checkpoint=None):
        options = {"epochs": epochs, "checkpoint": checkpoint, "validation": BATCHES}
        return lr.fit(program, exe, BATCHES, loss=loss, update=update, progress=False, **options)

    exe, reference = Executor(), lr.Executor()
    fit(Executor(), 1, folder / "stream")
    history = fit(exe, 2, folder / "stream")
    assert history == [pytest.approx(record, rel=1e-5) for record in fit(reference, 2)]
    assert_same_state(exe, reference)


@several
def test_fit_refuses_ranks_with_different_feeds():
    with lr.Program() as program:
        loss = lr.mean(lr.data("x") * lr.parameter("w", 1.0))
        update = lr.optim.SGD(1).minimize(loss)
    feeds = [{"x": [1, 2]}, {"x": [3, int(RANK == LAST)]}]
    with pytest.raises(lr.Error, match="feed 1 differs between the ranks"):
        lr.fit(program, Executor(), feeds, loss=loss, update=update, progress=False)


@pytest.mark.parametrize("seconds", [0, 1e9])
def test_all_ranks_stop_when_training_diverges(seconds, folder):
    with lr.Program() as program:
        loss = lr.mean(lr.data("x") * lr.parameter("w", 1.0))
        update = lr.optim.SGD(1e30).minimize(loss)
    batches = lr.Batches({"x": [1, 1e30, 1]}, size=1, shuffle=False)
    options = {"checkpoint": folder / f"diverged{seconds}", "checkpoint_seconds": seconds}
    with pytest.raises(lr.Error, match="has diverged"):
        lr.fit(program, Executor(), batches, loss=loss, update=update, progress=False, **options)
    assert all_reduce(1) == SIZE


@several
def test_fit_refuses_ranks_with_different_data():
    with lr.Program() as program:
        loss = lr.mean(lr.data("x") * lr.parameter("w", 1.0))
        update = lr.optim.SGD(1).minimize(loss)
    batches = lr.Batches({"x": [1] * (2 + (RANK == LAST))}, size=2)
    with pytest.raises(lr.Error, match=f"rank {LAST} differs from rank 0 in its number of samples"):
        lr.fit(program, Executor(), batches, loss=loss, update=update, progress=False)


@several
def test_fit_refuses_ranks_with_their_samples_in_another_order():
    with lr.Program() as program:
        loss = lr.mean(lr.data("x", lod_level=1) * lr.parameter("w", 1.0))
        update = lr.optim.SGD(1).minimize(loss)
    batches = lr.Batches({"x": [[1], [2, 3]][:: -1 if RANK == LAST else 1]}, size=2)
    with pytest.raises(lr.Error, match="samples differ in their lengths"):
        lr.fit(program, Executor(), batches, loss=loss, update=update, progress=False)


def test_rank_0_writes_checkpoints_and_no_save_waits_for_another_rank(folder):
    with lr.Program() as program:
        y = lr.data("x") * lr.parameter("w", 3.0)
    exe = Executor()
    if RANK == LAST:
        lr.save(folder / "model", program, exe, fetch={"y": y})
        assert lr.load(folder / "model").run({"x": [1]})["y"] == 3
    if RANK == 0:
        with pytest.raises(lr.Error, match="absent"):
            lr.save_checkpoint(folder / "absent" / "state", exe)
    lr.save_checkpoint(folder / f"state{RANK}", exe, metadata={"rank": RANK})
    assert all_reduce(1) == SIZE
    assert [path.name for path in folder.glob("state*")] == ["state0"]
    assert lr.load_checkpoint(folder / "state0", Executor()) == {"rank": 0}


def test_ranks_stay_in_step_after_a_feed_of_the_wrong_kind():
    with lr.Program() as program:
        total = lr.sum(lr.data("x"))
    exe = Executor()
    with pytest.raises(lr.Error, match="run: feed must be a dict"):
        exe.run(program, [1] if RANK == LAST else {"x": [1]}, [total])
    assert exe.run(program, {"x": [10]}, [total]) == [10 * SIZE]


def test_an_error_after_the_run_has_finished_leaves_the_others_alone():
    with lr.Program() as program:
        total = lr.sum(lr.data("x"))
    exe = Executor()
    with contextlib.suppress(TimeoutError), exe._ranks.collective():
        exe.run(program, {"x": [1]}, [total])
        if RANK == LAST:  # As a signal handler would raise it, while the call returns.
            raise TimeoutError
    assert exe.run(program, {"x": [10]}, [total]) == [10 * SIZE]
