"""The error for a name of Paddle's that this package does not have."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from lodrt._errors import Error


class NotCoveredError(Error, AttributeError):
    pass


class ModuleNotCoveredError(Error, ModuleNotFoundError):
    """Nothing raises it, but pickles of the first release may name it."""


def not_covered(what: str) -> str:
    return f"{what} is not covered by lodrt.fluid. docs/fluid-python.md lists what is."


def refuser(owner: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of a module."""

    def refuse(name: str) -> NoReturn:
        raise NotCoveredError(not_covered(f"{owner.removeprefix('lodrt.')}.{name}"))

    return refuse


class Partial:
    """The base of a class that has only some of the members that Paddle gives it."""

    if not TYPE_CHECKING:  # Or a type checker would accept any member.

        def __getattr__(self, name):
            raise NotCoveredError(not_covered(f"{type(self).__name__}.{name}"))
