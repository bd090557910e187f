"""What a narrow precision does to a model's results."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from lodrt._data.tables import AnyTable
from lodrt._data.tensor import LoDTensor
from lodrt._runtime.model import Model, Path, as_weight_names


@dataclasses.dataclass(frozen=True, repr=False)
class PrecisionReport:
    """How far a model's outputs move from those in float32, as `lr.compare_precision` finds it.

    For floats, a change is the root mean square of the differences over that of the float32 values.
    For ids and bools, it is the share of the elements that differ. If the lengths of a result
    change, as a decoder's may, it is the share of the samples that differ.

    Attributes:
        outputs: The change of each output.
        weights: For each weight that is rounded, the changes when it alone is. The weight that
            moves an output most comes first.
    """

    outputs: dict[str, float]
    weights: dict[str, dict[str, float]]

    def __repr__(self) -> str:
        lines = [["rounded", *self.outputs]]
        for name, changes in [("all", self.outputs), *self.weights.items()]:
            lines.append([name, *(f"{change:.2%}" for change in changes.values())])
        first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in lines
        )


def compare_precision(
    path: Path,
    feed: Mapping[str, Any] | AnyTable,
    precision: str = "int8",
    *,
    keep_float32: Iterable[str] = (),
    parameters: Path | None = None,
) -> PrecisionReport:
    """Runs the float32 model at `path` on `feed`, and reports what `precision` would change.

    The other arguments are those of `lr.load`. It loads and runs the model once more for each
    weight that is rounded, so give it a few hundred typical samples, and not a whole corpus.

    >>> with lr.Program() as program:
    ...     y = lr.nn.Linear(64, name="dense")(lr.data("x", [64]))
    >>> lr.save("dense.lodrt", program, lr.Executor(seed=0), {"y": y})
    >>> report = lr.compare_precision("dense.lodrt", {"x": np.eye(64)})
    >>> list(report.weights), 0.001 < report.outputs["y"] < 0.01
    (['dense.weight'], True)
    """
    kept = as_weight_names(keep_float32, "compare_precision")
    exact_model = Model(path, parameters=parameters, precision="float32")
    exact_model._require_exact_file("compare_precision")
    exact = exact_model.run(feed)

    def load(also_kept: Iterable[str]) -> Model:
        names = [*kept, *also_kept]
        return Model(path, parameters=parameters, precision=precision, keep_float32=names)

    def changes(model: Model) -> dict[str, float]:
        return {name: _change(exact[name], value) for name, value in model.run(feed).items()}

    model = load([])
    rounded = model._native.narrow_weights()
    alone = {name: changes(load(set(rounded) - {name})) for name in rounded}
    order = sorted(alone, key=lambda name: max(alone[name].values()), reverse=True)
    return PrecisionReport(changes(model), {name: alone[name] for name in order})


def _change(exact: Any, rounded: Any) -> float:
    if isinstance(exact, LoDTensor) and all(map(np.array_equal, exact.offsets, rounded.offsets)):
        exact, rounded = exact.values, rounded.values
    if not isinstance(exact, np.ndarray) or exact.shape != rounded.shape:
        pairs = zip(_as_lists(exact), _as_lists(rounded), strict=False)
        return sum(a != b for a, b in pairs) / max(len(_as_lists(exact)), 1)
    if exact.dtype.kind != "f":
        return float(np.count_nonzero(exact != rounded) / max(exact.size, 1))

    finite = np.isfinite(exact)
    if not np.array_equal(exact[~finite], rounded[~finite], equal_nan=True):
        return np.inf
    values = exact[finite].astype(np.float64)
    distance, size = np.linalg.norm(rounded[finite] - values), np.linalg.norm(values)
    if distance == 0:
        return 0.0
    return float(distance / size) if size > 0 and np.isfinite(distance) else np.inf


def _as_lists(value: Any) -> list[Any]:
    """Its samples or, for a tensor array, its elements."""
    lists: list[Any] = value.tolist() if hasattr(value, "tolist") else [*map(_as_lists, value)]
    return lists
