"""The line of the user's code that has called into the package."""

import inspect
import os
import warnings
from types import FrameType

_PACKAGE = os.path.dirname(__file__) + os.sep


def user_frame() -> FrameType | None:
    """The innermost frame on the stack that is not lodrt's or PyTorch's."""
    frame = inspect.currentframe()
    while frame and (
        frame.f_code.co_filename.startswith(_PACKAGE)
        or frame.f_globals.get("__package__") == "torch.nn.modules"
        or frame.f_globals.get("__name__") == "contextlib"  # Between a `with` and its end.
    ):
        frame = frame.f_back
    return frame


def warn(message: str) -> None:
    """Warns at the user's line. By default Python shows one message once for each line."""
    user, frame, level = user_frame(), inspect.currentframe(), 1
    while frame and frame is not user:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
