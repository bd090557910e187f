"""What `fit` shows of its work, on standard error."""

import sys
from typing import Any, TextIO

_LOG_SECONDS = 60


def progress_bar(title: str, total: int | None, done: int, hidden: bool) -> Any:
    """A tqdm bar. A log cannot redraw it, so that gets a line a minute, and one at each refresh."""
    from tqdm import tqdm  # type: ignore[import-untyped]

    options: dict[str, Any] = {"initial": done, "unit": "batch"}
    if hidden or sys.stderr is None:
        options["disable"] = True
    elif not _redraws(sys.stderr):
        options |= {"file": _Lines(sys.stderr), "leave": False, "position": 0, "miniters": 1}
        options |= {"delay": _LOG_SECONDS, "mininterval": _LOG_SECONDS}
    return tqdm(None, title, total, **options)


def _redraws(stream: TextIO) -> bool:
    # A notebook is no terminal, but it obeys a carriage return.
    is_notebook = type(stream).__module__.startswith("ipykernel.")
    return is_notebook or (hasattr(stream, "isatty") and stream.isatty())


class _Lines:
    """A file for tqdm that turns each drawing of a bar into a line."""

    def __init__(self, log: TextIO) -> None:
        self._log = log

    def write(self, drawing: str) -> None:
        if line := drawing.strip():
            self._log.write(line + "\n")
            self._log.flush()
