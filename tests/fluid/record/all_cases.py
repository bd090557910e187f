"""Importing a module of cases registers them."""

import decoders  # noqa: F401
import dense  # noqa: F401
import images  # noqa: F401
import loops  # noqa: F401
import masks  # noqa: F401
import sequences  # noqa: F401
import static_rnn  # noqa: F401
import structured  # noqa: F401
from case import CASES

import cells  # noqa: F401

__all__ = ["CASES"]
