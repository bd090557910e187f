"""What `fit` says when it finds a checkpoint. Warnings are errors here, unless one is expected."""

import numpy as np
import pyarrow as pa
import pytest

import lodrt as lr

DATA = {"x": [[1.0, 2.0], [], [3.0]], "word": ["b", "a", "long"], "y": [1.0, 0.0, 2.0]}


def fit(path, data=DATA, rate=0.01, first=0.0, error=lr.square, symbols=None, **options):
    with lr.Program() as program:
        word = lr.data("word", dtype="int64", symbols=symbols or ["a", "b", "long"])
        x = lr.sequence_pool(lr.data("x", lod_level=1), "sum") + lr.cast(word, "float32")
        loss = lr.mean(error(x * lr.parameter("w", first) - lr.data("y")))
        update = lr.optim.SGD(rate).minimize(loss)
    batches = lr.Batches(data, size=2)
    options = {"epochs": 2, "checkpoint": path, "validation": lr.Batches(DATA, size=2)} | options
    return lr.fit(program, lr.Executor(), batches, loss=loss, update=update, **options)


@pytest.fixture
def path(tmp_path):
    fit(tmp_path / "file", progress=False)
    return tmp_path / "file"


CHANGES = {
    "label": ({"data": DATA | {"y": [1.0, 0.0, -2.0]}}, 'values of "y"'),
    "row": ({"data": DATA | {"x": [[1.0, 2.5], [], [3.0]]}}, 'values of "x"'),
    "lengths": ({"data": DATA | {"x": [[1.0], [2.0], [3.0]]}}, 'values of "x"'),
    "symbol": ({"data": DATA | {"word": ["a", "b", "long"]}}, 'values of "word"'),
    "vocabulary": ({"symbols": ["b", "a", "long"]}, "model or loss"),
    "loss": ({"error": abs}, "model or loss"),
    "rate": ({"rate": 0.02}, "optimizer's settings"),
    "validation": ({"validation": lr.Batches(DATA | {"y": [0, 0, 0]}, size=2)}, "validation data"),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_is_named(case, path):
    change, name = CHANGES[case]
    with pytest.warns(UserWarning, match=f"differs in its {name}.* nothing is trained") as caught:
        fit(path, **change)
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match=f"differs in its {name}.* Training goes on"):
        assert len(fit(path, epochs=3, **change)) == 3
    fit(path, epochs=4, **change)  # The file is now of the new job.


@pytest.mark.parametrize("metrics", [{"a": "y", "c": "w"}, {"a": "w", "b": "y"}])
def test_a_metric_under_another_name_is_a_change(metrics, tmp_path):
    fit(tmp_path / "file", metrics={"a": "y", "b": "w"})
    fit(tmp_path / "file", metrics={"b": "w", "a": "y"})
    with pytest.warns(UserWarning, match="differs in its validation data or metrics"):
        fit(tmp_path / "file", metrics=metrics)


@pytest.mark.parametrize(
    "errors",
    [
        [lambda e: (e * 2) - (e * 3), lambda e: (a := e * 2, e * 3 - a)[1]],
        [lambda e, i=i: lr.split(lr.stack([e, -e]), 2)[i] for i in (0, 1)],
    ],
)
def test_the_same_operators_wired_otherwise_are_a_change(errors, tmp_path):
    fit(tmp_path / "file", error=errors[0])
    with pytest.warns(UserWarning, match="differs in its model or loss"):
        fit(tmp_path / "file", error=errors[1])


SAME = {
    "first_weights": {"first": 5.0},
    "array": {"data": DATA | {"y": np.float64(DATA["y"])}},
    "tensor": {"data": DATA | {"x": lr.lod_tensor(DATA["x"])}},
    "table_with_more_columns": {"data": pa.table(DATA | {"notes": [None, "?", None]})},
    "validation_cut_otherwise": {"validation": lr.Batches(DATA, size=1, seed=4)},
    "after_epoch": {"after_epoch": lambda record: None},
}


@pytest.mark.parametrize("case", SAME)
def test_the_same_job_in_another_form_resumes_with_no_warning(case, path):
    history = fit(path, epochs=3, **SAME[case])
    assert history == [pytest.approx(record) for record in fit(None, epochs=3)]


def test_it_always_says_what_it_does_with_the_file(path, capsys):
    def said(**options):
        fit(path, progress=False, **options)
        return capsys.readouterr().err

    assert "finished after epoch 2, so nothing is left to train" in said()
    assert f'resuming from the checkpoint "{path}" in epoch 3 of 4' in said(
        epochs=4, after_epoch=lambda _: True
    )
    assert "finished early, as after_epoch asked" in said(epochs=4)
    path.unlink()
    assert said() == ""
