"""What is being built on this thread, and by which line of the user's code."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import TYPE_CHECKING

from lodrt._caller import user_frame
from lodrt._errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from lodrt._graph.program import Program
    from lodrt._graph.variable import Variable


class _Entered(threading.local):
    def __init__(self) -> None:
        self.programs: list[Program] = []
        # Builds products in place of `linear`, from x, the weights and whether they are transposed.
        self.product: Callable[[Variable, Variable, int], Variable] | None = None
        self.location: str | None = None


entered = _Entered()


def current_program(function: str) -> Program:
    if not entered.programs:
        raise UsageError(
            f"{function}: this thread has no current program. Call it inside "
            "`with lr.Program() as program:`."
        )
    return entered.programs[-1]


@contextlib.contextmanager
def located(location: str) -> Iterator[None]:
    """For importers: within it, new operators come from `location`, which is "file:number"."""
    outer, entered.location = entered.location, location.encode(errors="replace").decode()
    try:
        yield
    finally:
        entered.location = outer


def user_location() -> str:
    """The innermost line on the stack that is not lodrt's or PyTorch's, as "file.py:line"."""
    if entered.location is not None:
        return entered.location
    frame = user_frame()
    if not frame:
        return ""
    # Without its folder, so that a saved model tells nothing of the machine that made it.
    name = os.path.basename(frame.f_code.co_filename).encode(errors="replace").decode()
    return f"{name}:{frame.f_lineno}"
