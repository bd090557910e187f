"""Files from which training goes on."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from lodrt import _core
from lodrt._arguments import as_bool, as_dict, as_instance, as_text
from lodrt._data.arrays import Array
from lodrt._errors import FileError, InvalidValueError, WrongTypeError
from lodrt._runtime.executor import Executor
from lodrt._runtime.model import Path, _as_path, _refine


def save_checkpoint(
    path: Path, exe: Executor, *, metadata: Mapping[str, Any] | None = None
) -> None:
    """Writes `exe.state_dict()` to one file, with `metadata`, which JSON must be able to hold.

    It makes no copy of the state, so updates in other threads wait for it. A file that was at
    `path` stays whole if saving fails, or if the process is killed.

    >>> with lr.Program() as program:
    ...     w = lr.parameter("w", 0.0)
    ...     update = lr.optim.SGD(1, momentum=0.5).minimize(-w)
    >>> exe, resumed = lr.Executor(), lr.Executor()
    >>> _ = exe.run(program, fetch=[update])
    >>> lr.save_checkpoint("w.checkpoint", exe, metadata={"steps": 1})
    >>> lr.load_checkpoint("w.checkpoint", resumed)
    {'steps': 1}
    >>> [float(resumed.run(program, fetch=[w, update])[0]) for _ in range(2)]
    [1.0, 2.5]
    """
    file = _as_path(path, "save_checkpoint")
    as_instance(exe, Executor, "save_checkpoint: exe")
    notes = {} if metadata is None else as_dict(metadata, "save_checkpoint: metadata")
    for key in notes:
        as_text(key, "save_checkpoint: a key of metadata")
    try:
        text = json.dumps(notes, default=_plain_number)
    except (TypeError, ValueError, RecursionError) as error:
        raise WrongTypeError(
            f"save_checkpoint: metadata may hold numbers, strings, lists and dicts: {error}."
        ) from None
    try:
        if exe._ranks.rank == 0:
            _core.save_checkpoint(file, exe._native, text)
    except FileError as error:
        raise _refine(error, os.path.dirname(file) or b".") from None


def load_checkpoint(path: Path, exe: Executor, strict: bool = True) -> dict[str, Any]:
    """Checks a checkpoint, loads it as `exe.load_state_dict` would, and returns its metadata.

    It reads into the memory that `exe` has, so it needs no room for a copy. If it refuses the file,
    `exe` is as it was.
    """
    as_instance(exe, Executor, "load_checkpoint: exe")
    checkpoint, metadata = open_checkpoint(_as_path(path, "load_checkpoint"))
    load_state(checkpoint, exe, as_bool(strict, "load_checkpoint: strict"))
    return metadata


def read_weights(path: Path) -> dict[str, Array]:
    """The weights of a model that `lr.save` wrote, by name, to fine-tune from.

    >>> with lr.Program() as program:
    ...     y = lr.data("x") * lr.parameter("w", 3.0)
    >>> lr.save("triple.lodrt", program, lr.Executor(), fetch={"y": y})
    >>> weights = lr.read_weights("triple.lodrt")
    >>> weights
    {'w': array(3., dtype=float32)}
    >>> lr.Executor().load_state_dict(weights, strict=False)
    """
    file = _as_path(path, "read_weights")
    try:
        return _core.read_weights(file)
    except FileError as error:
        raise _refine(error, file) from None


def open_checkpoint(file: bytes) -> tuple[_core.Checkpoint, dict[str, Any]]:
    """The open file, whose tensors have not been read yet, and its metadata."""
    try:
        checkpoint = _core.Checkpoint(file)
    except FileError as error:
        raise _refine(error, file) from None
    try:
        metadata = json.loads(checkpoint.metadata())
    except (ValueError, RecursionError):
        metadata = None
    if not isinstance(metadata, dict):
        raise InvalidValueError(
            f'Cannot load the checkpoint "{os.fsdecode(file)}": its metadata is not a JSON object.'
        )
    return checkpoint, metadata


def load_state(checkpoint: _core.Checkpoint, exe: Executor, strict: bool) -> None:
    checkpoint.load(exe._native, strict)
    exe._note_load()


def _plain_number(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray) and not value.ndim and value.dtype.kind in "biuf":
        return value.item()
    raise TypeError(f"it has a value of type {type(value).__name__}")
