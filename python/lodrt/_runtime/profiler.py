"""Where the time of runs goes."""

from __future__ import annotations

from typing import Any

from lodrt import _core
from lodrt._data.display import html_table


class Profiler:
    """Times every operator of the runs inside its `with`, on any thread and in any executor.

    Printing it gives a table, slowest first. It may be entered again, and then adds to its times.

    >>> with lr.Program() as program:
    ...     y = lr.sequence_pool(lr.data("x", lod_level=1), "sum")
    >>> with lr.Profiler() as profiler:
    ...     for _ in range(3):
    ...         _ = lr.Executor().run(program, {"x": [[1, 2], []]}, y)
    >>> [(row["operator"], row["calls"]) for row in profiler.rows()]
    [('sequence_pool', 3)]
    """

    def __init__(self) -> None:
        self._native = _core.Profile()

    def __enter__(self) -> Profiler:
        self._native.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._native.stop()

    def rows(self) -> list[dict[str, Any]]:
        """The table, as dicts of "operator", "place", "source", "calls" and "seconds".

        "place" says where in a loop the operator runs, and "source" which lines built it. The
        seconds are summed over threads, and a loop's leave out those of the operators inside it.
        """
        keys = ("operator", "place", "source", "calls", "seconds")
        return [dict(zip(keys, row, strict=True)) for row in self._native.rows()]

    def __repr__(self) -> str:
        return self._native.table()

    def _repr_html_(self) -> str:
        rows = [(f"{seconds * 1e3:.3f}", *rest) for *rest, seconds in self._native.rows()]
        return html_table("Profile", ("ms", "operator", "place", "source", "calls"), rows)
