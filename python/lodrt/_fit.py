"""The usual training loop."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lodrt._arguments import as_bool, as_dict, as_instance, as_int
from lodrt._batches import Batches
from lodrt._executor import Executor
from lodrt._program import Program
from lodrt._tensor import LoDTensor
from lodrt._variable import Variable


def fit(
    program: Program,
    exe: Executor,
    batches: Batches,
    *,
    loss: Variable,
    update: Variable,
    epochs: int = 1,
    validation: Batches | None = None,
    metrics: Mapping[str, Variable] | None = None,
    after_epoch: Callable[[dict[str, float]], object] | None = None,
    progress: bool = True,
) -> list[dict[str, float]]:
    """Fetches `update` on every batch of `epochs` epochs, and returns a record of each epoch.

    A record has "epoch", from 1, and the mean "loss". With `validation` it also has
    "validation_loss" and each of `metrics`, which are measured on that data with dropout off. A
    metric has rows, such as whether each token is right, and its mean over all of them is reported.

    `after_epoch(record)` may add numbers to the record, or save the model. If it returns True,
    training stops.
    """
    from tqdm import tqdm  # type: ignore[import-untyped]

    as_instance(batches, Batches, "fit: batches")
    measured = {"validation_loss": loss, **as_dict(metrics or {}, "fit: metrics")}
    history = []
    for epoch in range(as_int(epochs, "fit: epochs", 0)):
        total = np.zeros(2)
        hidden = not as_bool(progress, "fit: progress")
        title = f"Epoch {epoch + 1}/{epochs}"
        with tqdm(batches._cut(epoch), title, unit="batch", disable=hidden) as bar:
            for samples in bar.iterable:
                value, _ = exe.run(program, batches._feed(samples), [loss, update])
                total += _weigh(value, len(samples))
                bar.set_postfix_str(f"loss {total[0] / max(total[1], 1):.4g}", refresh=False)
                bar.update()
            record = {"epoch": epoch + 1, "loss": float(total[0] / max(total[1], 1))}
            if validation is not None:
                totals = np.zeros((len(measured), 2))
                for samples in validation._cut(0):
                    fetch = list(measured.values())
                    values = exe.run(program, validation._feed(samples), fetch, training=False)
                    totals += [_weigh(value, len(samples)) for value in values]
                means = totals[:, 0] / np.maximum(totals[:, 1], 1)
                record.update(zip(measured, means.tolist(), strict=True))
            bar.set_postfix_str(", ".join(f"{k} {v:.4g}" for k, v in [*record.items()][1:]))
        history.append(record)
        if after_epoch is not None and after_epoch(record) is True:
            break
    return history


def _weigh(value: Any, samples: int) -> tuple[float, int]:
    array = value.values if isinstance(value, LoDTensor) else value
    if array.ndim == 0:
        return float(array) * samples, samples
    return float(array.sum(dtype=np.float64)), array.size
