"""Checksums by which `fit` notices that a checkpoint comes from other data or settings."""

from collections.abc import Mapping, Sequence

from lodrt import _core
from lodrt._graph.variable import Variable
from lodrt._training.averages import Average
from lodrt._training.sources import Source


def job_checksums(
    loss: Variable,
    update: Variable,
    training: Source,
    validation: Source | None,
    measures: Mapping[str, Average],
) -> dict[str, str]:
    """Each key completes "differs in its ...". Checkpoints hold them, so they must not change.

    A change in the model shows in the later ones too, so the first that differs is the cause.
    """
    checksums = {
        "model or loss": _of_program([loss]),
        "optimizer's settings": _of_program([loss, update]),
    }
    for name, checksum in training.checksums().items():
        checksums[f'values of "{name}"'] = checksum
    validated = ""
    if validation is not None:
        # With its name, since the history holds each measure's earlier values under that.
        named = [f"{name}={_of_program(measures[name].fetch)}" for name in sorted(measures)]
        validated = " ".join([*named, *validation.checksums().values()])
    return checksums | {"validation data or metrics": validated}


def _of_program(results: Sequence[Variable]) -> str:
    return _core.summarize(results[0]._program._native, [x._number for x in results])[0]
