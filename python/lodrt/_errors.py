"""The exceptions. Each is an `Error`, and also the built-in exception that fits it."""


class Error(Exception):
    """The base of every exception that lodrt raises.

    >>> try:
    ...     lr.LoDTensor([1.0, 2.0], lengths=[[3]])
    ... except lr.Error as error:
    ...     isinstance(error, ValueError)
    True
    """


class InvalidValueError(Error, ValueError):
    pass


class WrongTypeError(Error, TypeError):
    pass


class MissingKeyError(Error, KeyError):
    def __str__(self) -> str:
        # KeyError would print the message as a quoted key.
        return Exception.__str__(self)


class OutOfRangeError(Error, IndexError):
    pass


class FileError(Error, OSError):
    pass


class MissingFileError(FileError, FileNotFoundError):
    pass


class MissingPackageError(Error, ModuleNotFoundError):
    pass


class OutOfMemoryError(Error, MemoryError):
    pass


class UsageError(Error, RuntimeError):
    pass
