"""Proposes which open axes of a model's inputs are the batch, and which are time.

Names and positions only suggest a reading. It is the translation that proves one right.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from lodrt.onnx._file import Declared
from lodrt.onnx._translation import BATCH, Form

Reading: TypeAlias = dict[str, Form]

_BATCH_NAME = re.compile(r"batch|^(b|n|bs|bsz)$", re.IGNORECASE)
_TIME_NAME = re.compile(r"time|seq|len|sample|frame|step|token|^[tsl]$", re.IGNORECASE)

# Each further open axis doubles the readings that there are to try.
_MAX_UNNAMED = 6


def axis_key(port: Declared, axis: int) -> str | None:
    """Axes that the file gives one name have one key. An axis of fixed size has none."""
    size = None if port.shape is None else port.shape[axis]
    return None if isinstance(size, int) else f"'{size}'" if size else f"{port.name}[{axis}]"


def _suggests(pattern: re.Pattern[str], key: str) -> bool:
    return key.startswith("'") and pattern.search(key[1:-1]) is not None


def is_named_batch(key: str) -> bool:
    return _suggests(_BATCH_NAME, key)


def is_named_time(key: str) -> bool:
    return _suggests(_TIME_NAME, key) and not is_named_batch(key)


def readings_of_arrays(
    ports: Sequence[Declared], shapes: Mapping[str, tuple[int, ...]]
) -> Iterator[Reading]:
    """Readings that fit arrays of these shapes: the most general first, and at last none open."""
    keys = {
        port.name: {
            axis: key
            for axis, size in enumerate(shapes[port.name])
            if size > 0 and (key := axis_key(port, axis))
        }
        for port in ports
    }
    places = [(name, axis) for name in keys for axis in keys[name]]
    places.sort(key=lambda at: not is_named_batch(keys[at[0]][at[1]]))
    leaders = [at for at in places if not is_named_time(keys[at[0]][at[1]])][:2]

    def batch_like(leader: tuple[str, int]) -> dict[str, int]:
        size, axes = shapes[leader[0]][leader[1]], dict([leader])
        for name, axis in places:
            if shapes[name][axis] == size and not is_named_time(keys[name][axis]):
                axes.setdefault(name, axis)
        return axes

    def reading(batch: dict[str, int], skipped: dict[str, int] | None) -> Reading:
        forms = {}
        for name, open_axes in keys.items():
            form: list[int | str] = list(shapes[name])
            others = [a for a in open_axes if skipped is not None and a != skipped.get(name)]
            if others:
                time = max(others, key=lambda a: (is_named_time(keys[name][a]), shapes[name][a]))
                # A file may give one name to lengths that differ.
                form[time] = f"{open_axes[time]}={form[time]}"
            if name in batch:
                form[batch[name]] = BATCH
            forms[name] = tuple(form)
        return forms

    batches = [*map(batch_like, leaders)] or [{}]
    options = [(batch, batch) for batch in batches] + [({}, batches[0]), ({}, {})]
    seen = []
    for batch, skipped in (*options, (batches[0], None), ({}, None)):
        if (forms := reading(batch, skipped)) not in seen:
            seen.append(forms)
            yield forms


def readings_of_file(forms: Reading, unknown: Sequence[str]) -> list[Reading]:
    """All ways to take each of the keys `unknown` for the batch, or to leave it as time."""
    if len(unknown) > _MAX_UNNAMED:
        return []
    readings = []
    for choice in itertools.product([True, False], repeat=len(unknown)):
        batch = set(itertools.compress(unknown, choice))
        reading = {
            name: tuple(BATCH if axis in batch else axis for axis in form)
            for name, form in forms.items()
        }
        if all(map(is_possible, reading.values())):
            readings.append(reading)
    return readings


def is_possible(form: Form) -> bool:
    names = [axis for axis in form if isinstance(axis, str)]
    return names.count(BATCH) <= 1 and len(names) - names.count(BATCH) <= 1
