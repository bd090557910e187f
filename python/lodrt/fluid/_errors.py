"""Errors that are of the type that Paddle raises, as well as of lodrt's usual one."""

from lodrt._errors import InvalidValueError, UsageError


class WrongKindError(InvalidValueError, TypeError):
    """A variable is not the condition, the array or the rank table that a layer needs."""


class MismatchError(InvalidValueError, AssertionError):
    """Data does not fit its lengths, or a sample its inputs."""


class OutOfOrderError(UsageError, ValueError):
    """A method of a loop or a branch is called at the wrong moment."""
