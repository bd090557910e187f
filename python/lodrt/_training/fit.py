"""The usual training loop."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lodrt import _core
from lodrt._arguments import as_bool, as_dict, as_float, as_instance, as_int, as_name, wrong_type
from lodrt._data.batches import Batches
from lodrt._errors import InvalidValueError
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable
from lodrt._runtime.executor import Executor
from lodrt._runtime.model import Path, _as_path
from lodrt._runtime.ranks import Ranks
from lodrt._training.averages import Average, ratio
from lodrt._training.checkpoints import save_checkpoint
from lodrt._training.encoding import encoded
from lodrt._training.position import Position, Record, describe_setup, require_same_setup, resume
from lodrt._training.shards import shard_feeds


def fit(
    program: Program,
    exe: Executor,
    batches: Batches,
    *,
    loss: Variable | str,
    update: Variable | str,
    epochs: int = 1,
    validation: Batches | None = None,
    metrics: Mapping[str, Variable | str] | None = None,
    after_epoch: Callable[[Record], object] | None = None,
    checkpoint: Path | None = None,
    checkpoint_seconds: float = 60.0,
    progress: bool = True,
) -> list[Record]:
    """Fetches `update` on every batch of `epochs` epochs, and returns a record of each epoch.

    A record has "epoch", from 1, and the mean "loss". With `validation` it also has
    "validation_loss" and each of `metrics`, which are measured on that data with dropout off. A
    variable with rows is averaged over all of its elements. One that `lr.mean` made, or a quotient
    of two `lr.sum`s, comes out as on one batch of all the data. A sum is given per sample.

    `after_epoch(record)` may add numbers to the record, or save the model. If it returns True,
    training stops. `progress` shows a bar on standard error.

    `checkpoint` is a file that is saved after each epoch and every `checkpoint_seconds`. If it
    exists, training goes on from there, and ends as if it had never stopped.

    With an `lr.distributed.Executor`, each rank takes its shard of every batch. All ranks call
    `after_epoch`, any of them may stop the training, and all return rank 0's records.

    >>> with lr.Program() as program:
    ...     x, y = lr.data("x", lod_level=1), lr.data("y", lod_level=1)
    ...     error = x * lr.parameter("w", 0.0) - y
    ...     loss = lr.mean(error**2)
    ...     update = lr.optim.SGD(0.25).minimize(loss)
    >>> data = lr.Batches({"x": [[1, -1], [], [1]], "y": [[2, -2], [], [2]]}, size=3)
    >>> history = lr.fit(
    ...     program, lr.Executor(), data, loss=loss, update=update, epochs=2,
    ...     validation=data, metrics={"distance": abs(error)}, progress=False,
    ... )
    >>> history[-1]
    {'epoch': 2, 'loss': 1.0, 'validation_loss': 0.25, 'distance': 0.5}
    """
    from tqdm import tqdm  # type: ignore[import-untyped]

    as_instance(program, Program, "fit: program")
    as_instance(exe, Executor, "fit: exe")
    _require_samples(batches, "fit: batches")
    training_loss = Average(program, loss, "fit: loss")
    update = _as_update(program, update)
    fetch = [*training_loss.fetch, update]
    epochs = as_int(epochs, "fit: epochs", 0)
    measures = _measures(program, training_loss, validation, metrics)
    if after_epoch is not None and not callable(after_epoch):
        raise wrong_type(after_epoch, "fit: after_epoch", "a function of the epoch's record")
    interval = as_float(checkpoint_seconds, "fit: checkpoint_seconds", 0)
    ranks = exe._ranks
    hidden = not as_bool(progress, "fit: progress") or ranks.rank != 0
    file = None if checkpoint is None else _as_path(checkpoint, "fit")

    at = Position(describe_setup(program, batches))
    require_same_setup(at.setup, ranks)
    if file is not None:
        at = resume(file, exe, at, update, batches, epochs)
    # One epoch would not repay it, and `after_epoch` may change the samples in place.
    if epochs - len(at.history) > 1 and after_epoch is None:
        batches = encoded(batches, program)
        validation = validation and encoded(validation, program)
    feed = shard_feeds(batches, program, ranks)
    validate = _validator(program, exe, validation, measures)
    saved = time.monotonic()

    def save() -> None:
        nonlocal saved
        if file is not None:
            save_checkpoint(file, exe, metadata=vars(at))
        saved = time.monotonic()

    while not at.is_finished(epochs):
        record: Record = {"epoch": len(at.history) + 1}
        cuts = batches._cut(len(at.history))
        title = f"Epoch {record['epoch']}/{epochs}"
        with tqdm(
            None, title, len(cuts), initial=at.batches_done, unit="batch", disable=hidden
        ) as bar:
            for samples in cuts[at.batches_done :]:
                results = exe.run(program, feed(samples), fetch)
                total, weight = training_loss.weigh(results[:-1], len(samples), ranks)
                at.loss_total += total
                at.loss_weight += weight
                at.batches_done += 1
                bar.set_postfix_str(f"loss {at.loss:.4g}", refresh=False)
                bar.update()
                if time.monotonic() - saved >= interval:
                    save()
            means = {"loss": at.loss, **validate()}
            bar.set_postfix_str(", ".join(f"{name} {mean:.4g}" for name, mean in means.items()))
        record |= means
        stopped = after_epoch is not None and _is_true(after_epoch(record))
        at = _end_epoch(at, record, stopped, ranks)
        ranks.broadcast("save a checkpoint", save)
    return at.history


def _end_epoch(at: Position, record: Record, stopped: bool, ranks: Ranks) -> Position:
    """The same on all ranks, whatever `after_epoch` did on each."""
    any_stopped = bool(ranks.all_reduce([np.array(int(stopped))], "maximum")[0])
    first = ranks.broadcast("end an epoch", lambda: record)
    return Position(at.setup, [*at.history, first], any_stopped)


def _is_true(answer: object) -> bool:
    """A comparison of NumPy numbers gives NumPy's own True. Other results are no request."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def _require_samples(batches: object, what: str) -> None:
    if not isinstance(batches, Batches):
        raise wrong_type(batches, what, "an lr.Batches, such as lr.Batches(data, size=32)")
    if not batches._samples:
        raise InvalidValueError(f"{what} has no samples.")


def _as_update(program: Program, update: Variable | str) -> Variable:
    variable = Variable(program, program._number(update))
    if variable._type.kind is not _core.Kind.UPDATE:
        raise wrong_type(update, "fit: update", "what an optimizer's minimize returns")
    return variable


def _measures(
    program: Program, loss: Average, validation: Batches | None, metrics: Mapping[str, Any] | None
) -> dict[str, Average]:
    measures = {"validation_loss": loss}
    for name, variable in ({} if metrics is None else as_dict(metrics, "fit: metrics")).items():
        if as_name(name, "fit: a key of metrics") in ("epoch", "loss", "validation_loss"):
            raise InvalidValueError(f'fit: each record has "{name}" already. Rename the metric.')
        measures[name] = Average(program, variable, f'fit: the metric "{name}"')
    if validation is not None:
        _require_samples(validation, "fit: validation")
    elif metrics:
        raise InvalidValueError(
            "fit: metrics are measured on validation data, so give validation=."
        )
    return measures


def _validator(
    program: Program, exe: Executor, data: Batches | None, measures: dict[str, Average]
) -> Callable[[], Record]:
    if data is None:
        return dict
    fetch = [variable for measure in measures.values() for variable in measure.fetch]
    feed = shard_feeds(data, program, exe._ranks)

    def validate() -> Record:
        sums = np.zeros((len(measures), 2))
        for samples in data._cut(0):
            results = iter(exe.run(program, feed(samples), fetch, training=False))
            sums += [
                measure.weigh([next(results) for _ in measure.fetch], len(samples), exe._ranks)
                for measure in measures.values()
            ]
        return {name: ratio(*pair) for name, pair in zip(measures, sums.tolist(), strict=True)}

    return validate
