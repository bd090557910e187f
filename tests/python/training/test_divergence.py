"""`fit` stops once its weights are not finite, and never saves them."""

import numpy as np
import pytest

import lodrt as lr


def fit(x, optimizer, exe=None, first=1.0, **options):
    """Trains on the loss x * w ** 2, one sample at a time."""
    with lr.Program() as program:
        loss = lr.mean(lr.data("x") * lr.square(lr.parameter("w", first)))
        update = optimizer.minimize(loss)
    batches = lr.Batches({"x": x}, size=1, shuffle=False)
    exe = exe or lr.Executor()
    return lr.fit(program, exe, batches, loss=loss, update=update, progress=False, **options)


def saved(path):
    exe = lr.Executor()
    return lr.load_checkpoint(path, exe), exe.state_dict()


def test_nan_in_the_data_is_traced_to_its_batch(tmp_path):
    path = tmp_path / "file"
    message = r'"w" has come to hold NaN by batch 3 of epoch 1, whose samples \[2\].*last finite'
    with pytest.raises(lr.Error, match=message):
        fit([1, 1, np.nan, 1], lr.optim.SGD(0.25), checkpoint=path, checkpoint_seconds=0)
    position, state = saved(path)
    assert (position["batches_done"], state["w"]) == (2, 0.25)


@pytest.mark.parametrize("seconds", [0, 1e9])
def test_an_overflow_behind_a_finite_loss_is_not_saved(seconds, tmp_path):
    path = tmp_path / "file"
    optimizer = lr.optim.SGD(lambda step: 0.25 + lr.cast(step >= 2, "float64") * 1e30)
    with pytest.raises(lr.Error, match="hold an infinity by batch 1 of epoch 3. Try a lower"):
        fit([1e4], optimizer, epochs=9, checkpoint=path, checkpoint_seconds=seconds)
    position, state = saved(path)
    assert len(position["history"]) == 2
    assert state["w"] == pytest.approx(4999**2)


def test_it_stops_without_a_checkpoint_too():
    with pytest.raises(lr.Error, match="has diverged") as caught:
        fit([np.nan], lr.optim.SGD(1))
    assert "checkpoint" not in str(caught.value)


def test_nan_that_waits_in_an_accumulator_is_not_saved(tmp_path):
    with pytest.raises(lr.Error, match=r'"w\..*" has come to hold NaN by batch 1'):
        fit([np.nan], lr.optim.SGD(1, accumulate=2), checkpoint=tmp_path / "file")
    assert not (tmp_path / "file").exists()


def test_training_does_not_start_from_nan(tmp_path):
    with pytest.raises(lr.Error, match='"w" holds NaN before training. Load finite'):
        fit([1], lr.optim.SGD(1), first=np.nan)

    path, exe = tmp_path / "file", lr.Executor()
    fit([1], lr.optim.SGD(1), exe, checkpoint=path)
    exe.load_state_dict({"w": np.float32("nan")}, strict=False)
    lr.save_checkpoint(path, exe, metadata=saved(path)[0])
    with pytest.raises(lr.Error, match="before training. Delete the checkpoint"):
        fit([1], lr.optim.SGD(1), checkpoint=path, epochs=2)


def test_nan_from_after_epoch_is_not_saved(tmp_path):
    exe = lr.Executor()

    def spoil(_):
        exe.load_state_dict({"w": np.float32("nan")}, strict=False)

    with pytest.raises(lr.Error, match="after the call of after_epoch"):
        fit([1], lr.optim.SGD(1), exe, after_epoch=spoil, checkpoint=tmp_path / "file")
    assert not (tmp_path / "file").exists()


def test_an_infinite_loss_or_a_first_weight_is_no_reason_to_stop():
    with lr.Program() as program:
        logits = lr.data("x", [3], lod_level=1) + lr.parameter("w", np.float32([0, 0, -np.inf]))
        loss = lr.mean(lr.ctc_loss(logits, lr.data("labels", (), "int64", 1)))
        update = lr.optim.SGD(0.1).minimize(loss)
    # One frame is too few for two labels.
    batches = lr.Batches({"x": np.zeros((2, 1, 3)), "labels": [[1, 1], [1]]}, size=1)
    exe = lr.Executor()
    history = lr.fit(program, exe, batches, loss=loss, update=update, epochs=2, progress=False)
    assert [record["loss"] for record in history] == [np.inf, np.inf]
    assert exe.state_dict()["w"][1] > 0
