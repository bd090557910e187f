"""The flags of the process. The runner's options and the FLAGS_* variables set the same ones."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from lodrt import _core
from lodrt._arguments import as_dict, as_list, as_text, wrong_type


def set_flags(flags: Mapping[str, bool | int | float | str | os.PathLike[str]]) -> None:
    """Sets all of `flags`, or none if one is refused. Names work with or without "FLAGS_".

    >>> before = lr.get_flags()
    >>> lr.set_flags({"FLAGS_num_threads": 1, "optimize": False})
    >>> lr.get_flags(["num_threads", "FLAGS_optimize"])
    {'num_threads': 1, 'FLAGS_optimize': False}
    >>> lr.set_flags(before)
    """
    texts = {}
    for name, value in as_dict(flags, "set_flags: flags").items():
        what = f"The value of the flag {as_text(name, 'The name of a flag')}"
        if isinstance(value, os.PathLike):
            value = os.fsdecode(value)
        if not isinstance(value, int | float | str | np.bool_ | np.integer | np.floating):
            raise wrong_type(value, what, "a bool, a number or a string")
        texts[name] = as_text(str(value), what)
    _core.set_flags(texts)


def get_flags(names: str | Sequence[str] | None = None) -> dict[str, bool | int | float | str]:
    """The values of one flag, of several or of all, under the names that were asked for."""
    if names is None:
        names = _core.flag_names()
    items = [names] if isinstance(names, str) else as_list(names, "get_flags: names", "a list")
    return {as_text(name, "The name of a flag"): _core.get_flag(name) for name in items}
