"""The memory that lodrt keeps between runs."""

from lodrt import _core
from lodrt._arguments import as_text


def empty_cache(device: str = "cpu") -> None:
    """Gives back the memory that finished runs have left on `device` for the next.

    Weights and results stay. Call it when another library, such as PyTorch, needs the room. The
    next run is slower, as it allocates again.

    >>> lr.empty_cache("cpu")
    """
    _core.empty_cache(as_text(device, "empty_cache: device"))
