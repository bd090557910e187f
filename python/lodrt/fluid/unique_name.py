"""Fluid's automatic names: each key counts from 0, across all programs of the process."""

import collections
import contextlib
from collections.abc import Iterator

from lodrt.fluid._coverage import refuser

__all__ = ["generate", "guard"]
__getattr__ = refuser(__name__)

_generators = [("", collections.Counter[str]())]


def generate(key: str) -> str:
    """The next name of `key`."""
    prefix, counts = _generators[-1]
    counts[key] += 1
    return f"{prefix}{key}_{counts[key] - 1}"


@contextlib.contextmanager
def guard(new_generator: str | None = None) -> Iterator[None]:
    """Counts afresh within its `with`, and puts `new_generator` in front of each name.

    >>> with guard():
    ...     generate("fc"), generate("fc"), generate("gru")
    ('fc_0', 'fc_1', 'gru_0')
    """
    _generators.append((new_generator or "", collections.Counter()))
    try:
        yield
    finally:
        _generators.pop()
