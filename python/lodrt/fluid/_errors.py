"""Errors that are of the type that Paddle raises, as well as of lodrt's usual one."""

import contextlib
from collections.abc import Iterator

from lodrt._errors import Error, FileError, InvalidValueError, UsageError, WrongTypeError


class WrongKindError(InvalidValueError, WrongTypeError):
    """A dtype, or a kind of variable, is wrong. Paddle is not consistent about these."""


class MismatchError(InvalidValueError, AssertionError):
    """Sizes do not fit each other."""


class OutOfOrderError(UsageError, ValueError):
    """A method of a loop or a branch is called at the wrong moment."""


class UnreadableModelError(FileError, ValueError):
    pass


@contextlib.contextmanager
def widening(usual: type[Error], wider: type[Error]) -> Iterator[None]:
    """Within its `with`, an error of just the type `usual` becomes one of its subtype `wider`."""
    try:
        yield
    except usual as error:
        if type(error) is not usual:
            raise
        raise wider(str(error)).with_traceback(error.__traceback__) from None
