"""The usual training loop."""

import os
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
from lodrt._training.divergence import DivergenceGuard, describe_batch, is_alarming
from lodrt._training.encoding import encoded
from lodrt._training.job_checksums import job_checksums
from lodrt._training.position import Position, Record, describe_setup, require_same_setup, resume
from lodrt._training.progress import progress_bar
from lodrt._training.sources import Feeds, Source, open_source, require_data


def fit(
    program: Program,
    exe: Executor,
    batches: Batches | Feeds,
    *,
    loss: Variable | str,
    update: Variable | str,
    epochs: int = 1,
    validation: Batches | Feeds | None = None,
    metrics: Mapping[str, Variable | str] | None = None,
    after_epoch: Callable[[Record], object] | None = None,
    checkpoint: Path | None = None,
    checkpoint_seconds: float = 60.0,
    progress: bool = True,
) -> list[Record]:
    """Fetches `update` on every batch of `epochs` epochs, and returns a record of each epoch.

    For data that does not fit in memory, `batches` and `validation` may be anything that gives
    feeds each time that it is iterated, or a function from the epoch's number, from 0, to its
    feeds. To resume, it reads the feeds of one epoch again, so they must come in the same order.

    A record has "epoch", from 1, and the mean "loss". With `validation` it also has
    "validation_loss" and each of `metrics`, which are measured on that data with dropout off. A
    variable with rows is averaged over all of its elements. One that `lr.mean` made, or a quotient
    of two `lr.sum`s, comes out as on one batch of all the data. A sum is given per sample.

    `after_epoch(record)` may add numbers to the record, or save the model. If it returns True,
    training stops. `progress` shows a bar on standard error or, in a log, a line for each epoch and
    one a minute. Once the weights are no longer finite, it raises, and does not save them.

    `checkpoint` is a file that is saved after each epoch and every `checkpoint_seconds`. If it
    exists, training goes on from there, and ends as if it had never stopped. It says so on standard
    error, and warns if the file comes from other data or settings.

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
    as_instance(program, Program, "fit: program")
    as_instance(exe, Executor, "fit: exe")
    require_data(batches, "fit: batches")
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
    # One epoch would not repay it, and `after_epoch` may change the samples in place.
    if epochs > 1 and after_epoch is None:
        batches = encoded(batches, program) if isinstance(batches, Batches) else batches
        validation = encoded(validation, program) if isinstance(validation, Batches) else validation
    source = open_source(batches, "fit: batches", fetch, ranks, is_resumable=file is not None)
    held_out = None
    if validation is not None:
        measured = [variable for measure in measures.values() for variable in measure.fetch]
        held_out = open_source(validation, "fit: validation", measured, ranks, is_resumable=False)

    remaining, mend = source.epoch(0), "Load finite weights first."
    if file is not None:
        at.checksums = ranks.broadcast(
            "read the data", lambda: job_checksums(fetch[0], update, source, held_out, measures)
        )
        if resumed := resume(file, exe, at, update, source, epochs):
            at, remaining = resumed
            mend = f'Delete the checkpoint "{os.fsdecode(file)}", whose run has diverged.'
    guard = DivergenceGuard(exe, update, file)
    guard.accept("before training", mend)
    saved = time.monotonic()

    def save() -> None:
        nonlocal saved
        if file is not None:
            save_checkpoint(file, exe, metadata=vars(at))
        saved = time.monotonic()

    while not at.is_finished(epochs):
        record: Record = {"epoch": len(at.history) + 1}
        title, count = f"Epoch {record['epoch']}/{epochs}", source.count(len(at.history))
        with progress_bar(title, count, at.batches_done, hidden) as bar:
            for batch in remaining:
                results = exe.run(program, batch.feed(), fetch)
                total, weight = training_loss.weigh(results[:-1], batch.size, ranks)
                alarming = is_alarming(total, at.loss_total)
                at.advance(total, weight, batch.checksum)
                if alarming:
                    guard.check(at, describe_batch(total, batch.samples))
                bar.set_postfix_str(f"loss {at.loss:.4g}", refresh=False)
                bar.update()
                if file is not None and ranks.rank == 0 and time.monotonic() - saved >= interval:
                    with ranks.collective():
                        guard.check_alone(at)
                        save()
            guard.check(at)
            means = {"loss": at.loss}
            if held_out is not None:
                means |= _validate(program, exe, held_out, measures)
            bar.set_postfix_str(", ".join(f"{name} {mean:.4g}" for name, mean in means.items()))
        record |= means
        stopped = False
        if after_epoch is not None:
            stopped = _is_true(after_epoch(record))
            guard.accept("after the call of after_epoch", "That must leave finite weights.")
        at = _end_epoch(at, record, stopped, ranks)
        ranks.broadcast("save a checkpoint", save)
        remaining = source.epoch(len(at.history))
    return at.history


def _end_epoch(at: Position, record: Record, stopped: bool, ranks: Ranks) -> Position:
    """The same on all ranks, whatever `after_epoch` did on each."""
    any_stopped = bool(ranks.all_reduce([np.array(int(stopped))], "maximum")[0])
    first = ranks.broadcast("end an epoch", lambda: record)
    return at.after_epoch(first, any_stopped)


def _is_true(answer: object) -> bool:
    """A comparison of NumPy numbers gives NumPy's own True. Other results are no request."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def _as_update(program: Program, update: Variable | str) -> Variable:
    variable = Variable(program, program._number(update))
    if variable._type.kind is not _core.Kind.UPDATE:
        raise wrong_type(update, "fit: update", "what an optimizer's minimize returns")
    return variable


def _measures(
    program: Program, loss: Average, validation: object, metrics: Mapping[str, Any] | None
) -> dict[str, Average]:
    measures = {"validation_loss": loss}
    for name, variable in ({} if metrics is None else as_dict(metrics, "fit: metrics")).items():
        if as_name(name, "fit: a key of metrics") in ("epoch", "loss", "validation_loss"):
            raise InvalidValueError(f'fit: each record has "{name}" already. Rename the metric.')
        measures[name] = Average(program, variable, f'fit: the metric "{name}"')
    if validation is not None:
        require_data(validation, "fit: validation")
    elif metrics:
        raise InvalidValueError(
            "fit: metrics are measured on validation data, so give validation=."
        )
    return measures


def _validate(
    program: Program, exe: Executor, data: Source, measures: dict[str, Average]
) -> Record:
    fetch = [variable for measure in measures.values() for variable in measure.fetch]
    sums = np.zeros((len(measures), 2))
    for batch in data.epoch(0):
        results = iter(exe.run(program, batch.feed(), fetch, training=False))
        sums += [
            measure.weigh([next(results) for _ in measure.fetch], batch.size, exe._ranks)
            for measure in measures.values()
        ]
    return {name: ratio(*pair) for name, pair in zip(measures, sums.tolist(), strict=True)}
