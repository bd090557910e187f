"""Makes `import paddle.fluid` find this package."""

import importlib.machinery
import importlib.util
import sys
import types

from lodrt._errors import UsageError
from lodrt.fluid._coverage import ModuleNotCoveredError, not_covered, refuser
from lodrt.fluid._readers import batch, shuffle

_PACKAGE = "lodrt.fluid"


class _Refuser:
    """Every public module has been imported already, so a search is for one that is not covered."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith("paddle.") or _is_public(name):
            raise ModuleNotCoveredError(not_covered(name.replace(_PACKAGE, "paddle.fluid")))


def install() -> None:
    """Makes `paddle.fluid` and its submodules names for this package, for the whole process.

    Call it before anything imports `paddle`. It hides a Paddle that is installed, and raises if one
    has been imported already. Calling it again does nothing.
    """
    fluid = sys.modules[_PACKAGE]
    if sys.modules.get("paddle.fluid") is fluid:
        return
    if "paddle" in sys.modules:
        raise UsageError(
            f"install: another Paddle has been imported already: {sys.modules['paddle']!r}. "
            "Call lodrt.fluid.install() before the first `import paddle`."
        )
    reader = _new_module("paddle.reader", shuffle=shuffle)
    _new_module("paddle", __version__="1.8.5", fluid=fluid, batch=batch, reader=reader)
    for name, module in list(sys.modules.items()):
        if _is_public(name):
            sys.modules[name.replace(_PACKAGE, "paddle.fluid")] = module
            # Only for a package does a failed `from module import name` go on to ask the finders.
            vars(module).setdefault("__path__", [])
    sys.meta_path.insert(0, _Refuser)


def _is_public(module: str) -> bool:
    return f"{module}.".startswith(f"{_PACKAGE}.") and "._" not in module


def _new_module(name: str, **members: object) -> types.ModuleType:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(members, __getattr__=refuser(name))
    return module
