import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import lodrt as lr

LENGTHS = [1, 9, 0, 0, 2, 14, 3, 1, 5, 7, 0, 4]


class Job:
    """A small tagger with all that a resumed run has to restore."""

    def __init__(self, exe=None, table_rows=10):
        rng = np.random.default_rng(0)
        words = [rng.integers(10, size=length) for length in LENGTHS]
        self.data = {"words": words, "tags": [ids % 3 for ids in words]}
        self.batches = lr.Batches(self.data, max_tokens=12)
        with lr.Program() as self.program:
            x = lr.nn.Embedding(table_rows, 8)(lr.data("words", dtype="int64", lod_level=1))
            self.scores = lr.nn.Linear(3)(lr.nn.GRU(4)(lr.dropout(x, 0.3))[0])
            self.costs = lr.cross_entropy(self.scores, lr.data("tags", dtype="int64", lod_level=1))
            self.loss = lr.mean(self.costs)
            rate, clip = lr.optim.CosineDecay(0.1, 40), lr.optim.ClipByGlobalNorm(0.5)
            self.update = lr.optim.AdamW(rate, clip=clip, accumulate=3).minimize(self.loss)
        self.exe = exe or lr.Executor(seed=3)

    def fit(self, batches=None, **options):
        usual = {"loss": self.loss, "update": self.update, "validation": self.batches}
        usual |= {"epochs": 3, "progress": False}
        return lr.fit(self.program, self.exe, batches or self.batches, **usual | options)


class Recorder(lr.Executor):
    def run(self, program, feed, *arguments, **options):
        self.last_feed = feed
        return super().run(program, feed, *arguments, **options)


class Slow(lr.Executor):
    """An epoch lasts long enough for a bar on a terminal to be redrawn."""

    def run(self, *arguments, **options):
        time.sleep(0.03)
        return super().run(*arguments, **options)


def fit_on_words(words, spelt=False, **options):
    """The loss of each epoch, which adds up the ids, and what the last run was fed."""
    with lr.Program() as program:
        ids = [lr.data("words", (), "int64", 1, ["<unk>", "a", "ab"], "<unk>")]
        if spelt:
            ids.append(lr.data("letters", (), "int64", 2, "abc", source="words"))
        loss = sum(lr.sum(lr.cast(x, "float32")) for x in ids) * lr.parameter("w", 1.0)
        update = lr.optim.SGD(0).minimize(loss)
    exe, batches = Recorder(), lr.Batches({"words": words}, size=1)
    options |= {"loss": loss, "update": update, "epochs": 2, "progress": False}
    history = lr.fit(program, exe, batches, **options)
    return [record["loss"] * len(words) for record in history], exe.last_feed["words"]


def test_strings_are_looked_up_once_for_all_epochs():
    totals, fed = fit_on_words([["ab", "cc"], [], ["a"]])
    assert totals == pytest.approx([3, 3])
    assert isinstance(fed, lr.LoDTensor)


def test_a_second_input_still_gets_the_letters_of_an_unknown_word():
    assert fit_on_words([["ab", "cc"], [], ["a"]], spelt=True)[0] == pytest.approx([8, 8])


def test_after_epoch_may_change_a_sample():
    words = [["a"]]
    assert fit_on_words(words, after_epoch=lambda _: words[0].append("ab"))[0] == [1, 3]


def test_a_bad_sample_is_named_by_its_place_in_its_batch():
    with pytest.raises(lr.Error, match=r"words\[0\]\[1\]"):
        fit_on_words([["a"], ["a", None]])


def test_fit_is_the_plain_loop():
    job, plain = Job(), Job()
    history = job.fit(validation=None)
    for epoch, record in enumerate(history):
        costs = [
            plain.exe.run(plain.program, feed, [plain.costs, plain.update])[0].values
            for feed in plain.batches.epoch(epoch)
        ]
        assert record == {"epoch": epoch + 1, "loss": pytest.approx(np.concatenate(costs).mean())}
    assert len(history) == 3
    for name, value in plain.exe.state_dict().items():
        np.testing.assert_allclose(job.exe.state_dict()[name], value, atol=1e-6)


def test_metrics_over_unequal_batches_are_those_of_one_batch_without_dropout():
    job = Job()
    with job.program:
        mask = lr.relu(lr.sign(job.scores[0] - job.scores[1]))
        metrics = {
            "rows": job.scores,
            "mean": lr.mean(job.scores),
            "by_sample": lr.mean(lr.sequence_pool(job.costs, "sum")),
            "masked": lr.sum(job.costs * mask) / lr.sum(mask),
            "penalized": 2 * job.loss + lr.mean(job.program.var("linear_0.weight") ** 2),
            "weights": lr.sum(job.program.var("linear_0.weight")),
            "sum": lr.sum(job.costs),
        }
    validation = lr.Batches(job.data, size=2, shuffle=False)  # One batch has no tokens at all.
    (record,) = job.fit(epochs=1, validation=validation, metrics=metrics)

    metrics["validation_loss"] = job.loss
    want = dict(zip(metrics, job.exe.run(job.program, job.data, [*metrics.values()]), strict=True))
    want["rows"] = want["rows"].values.mean()
    want["sum"] /= len(LENGTHS)
    for name, value in want.items():
        assert record[name] == pytest.approx(value, abs=1e-5), name


def test_after_epoch_adds_to_the_record_and_stops_for_good(tmp_path):
    def after_epoch(record):
        record["double"] = np.float32(2 * record["epoch"])
        return record["double"] > 3

    for _ in range(2):
        history = Job().fit(after_epoch=after_epoch, checkpoint=tmp_path / "file")
        assert [record["double"] for record in history] == [2, 4]


def test_the_bar_goes_to_standard_error_unless_it_is_off(capsys):
    Job().fit()
    assert capsys.readouterr() == ("", "")
    Job().fit(progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "Epoch 3/3: 100%" in err
    assert "validation_loss" in err


def test_a_log_gets_one_line_for_each_epoch(capsys):
    Job(Slow()).fit(epochs=2, progress=True, validation=None)
    log = capsys.readouterr().err
    assert "\r" not in log
    assert [line[:15] for line in log.splitlines()] == ["Epoch 1/2: 100%", "Epoch 2/2: 100%"]


def test_a_log_gets_lines_within_a_long_epoch(capsys, monkeypatch):
    monkeypatch.setattr("lodrt._training.progress._LOG_SECONDS", 0.01)
    Job(Slow()).fit(epochs=1, progress=True, validation=None)
    assert len(capsys.readouterr().err.splitlines()) > 2


def test_a_terminal_gets_a_bar_that_is_redrawn(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    Job().fit(epochs=1, progress=True)
    assert "\rEpoch 1/1:   0%" in capsys.readouterr().err


def test_importing_lodrt_leaves_tqdm_alone():
    code = "import lodrt, sys; assert 'tqdm' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


class Interrupted(lr.Executor):
    def __init__(self, runs):
        super().__init__(seed=3)
        self.runs = runs

    def run(self, *arguments, **options):
        self.runs -= 1
        if self.runs < 0:
            raise KeyboardInterrupt
        return super().run(*arguments, **options)


@pytest.mark.parametrize("seconds", [0, 1e9])
def test_training_that_stops_at_any_run_resumes_exactly(seconds, tmp_path):
    whole = Job()
    history = whole.fit(epochs=2)
    for runs in range(whole.batches.count(2) + 2 * whole.batches.count(1)):
        options = {"epochs": 2, "checkpoint": tmp_path / str(runs), "checkpoint_seconds": seconds}
        with pytest.raises(KeyboardInterrupt):
            Job(Interrupted(runs)).fit(**options)
        resumed = Job()
        assert resumed.fit(**options) == history
        np.testing.assert_equal(resumed.exe.state_dict(), whole.exe.state_dict())


def test_a_finished_run_trains_only_for_further_epochs(tmp_path):
    history = Job().fit(epochs=2, checkpoint=tmp_path / "file")
    assert Job(Interrupted(0)).fit(epochs=2, checkpoint=tmp_path / "file") == history
    assert Job(lr.Executor(seed=9)).fit(checkpoint=tmp_path / "file") == Job().fit()


def train_slowly(path, epochs):
    """The table is large, so that much of the time goes on saving."""
    Job(table_rows=5_000).fit(epochs=epochs, checkpoint=path, checkpoint_seconds=0)


def kill_when(ready, path):
    """Lets a child train in short slices, and kills it when it has paused where `ready` holds."""
    with subprocess.Popen([sys.executable, __file__, path]) as child:
        try:
            while child.poll() is None:
                child.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                if ready():
                    break
                child.send_signal(signal.SIGCONT)
                time.sleep(0.003)
        finally:
            child.kill()
    assert child.returncode == -signal.SIGKILL


def test_a_killed_run_ends_bit_identical(tmp_path):
    path, whole = tmp_path / "killed", tmp_path / "whole"

    def position():
        at = lr.load_checkpoint(path, lr.Executor()) if path.exists() else {}
        return len(at.get("history", ())), at.get("batches_done", 0)

    def unfinished():
        return set(tmp_path.glob(".lodrt-*.tmp"))

    for while_saving in (True, False, True):
        start, left = position(), unfinished()

        def ready(start=start, left=left, while_saving=while_saving):
            return position() > start and bool(unfinished() - left) == while_saving

        kill_when(ready, path)
    assert len(unfinished()) == 1  # The first has gone with a later save.

    epochs = position()[0] + 2
    train_slowly(path, epochs)
    train_slowly(whole, epochs)
    assert path.read_bytes() == whole.read_bytes()
    assert not unfinished()


def test_the_checkpoint_of_another_run_is_refused(tmp_path):
    path = tmp_path / "file"
    job = Job()
    job.fit(epochs=1, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(lr.Error, match="differs in its seed"):
        job.fit(lr.Batches(job.data, max_tokens=12, seed=1), checkpoint=path)
    with pytest.raises(lr.Error, match="differs in its lengths"):
        job.fit(
            lr.Batches({k: v[::-1] for k, v in job.data.items()}, max_tokens=12), checkpoint=path
        )
    with pytest.raises(lr.Error, match="differs in its model"):
        Job(table_rows=11).fit(checkpoint=path)
    assert path.read_bytes() == before
    lr.save_checkpoint(path, job.exe)
    with pytest.raises(lr.Error, match="not saved by fit"):
        job.fit(checkpoint=path)


MISTAKES = {
    "plain_data": (lambda job: {"batches": job.data}, "must be an lr.Batches"),
    "no_samples": (lambda job: {"validation": lr.Batches([], size=1)}, "has no samples"),
    "loss_as_update": (lambda job: {"update": job.loss}, "what an optimizer's minimize returns"),
    "update_as_loss": (lambda job: {"loss": job.update}, "must hold numbers"),
    "taken_name": (lambda job: {"metrics": {"loss": job.loss}}, "Rename the metric"),
    "nothing_to_measure": (
        lambda job: {"metrics": {"m": job.loss}, "validation": None},
        "give val",
    ),
    "no_folder": (lambda job: {"checkpoint": "absent/file"}, "folder .* does not exist"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_with_fit_is_named_before_any_training(case):
    options, message = MISTAKES[case]
    job = Job(Interrupted(0))
    with pytest.raises(lr.Error, match=message):
        job.fit(**options(job))


def test_symbols_are_no_metric():
    job = Job()
    with pytest.raises(lr.Error, match="holds symbols"):
        job.fit(metrics={"tags": lr.argmax(job.scores, symbols="abc")})


if __name__ == "__main__":
    train_slowly(sys.argv[1], epochs=1000)
