"""Makes `import paddle.fluid` find this package."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Sequence
from typing import Any, NoReturn

from lodrt._errors import UsageError
from lodrt.fluid._coverage import NotCoveredError, not_covered, refuser
from lodrt.fluid._readers import batch, shuffle

_PACKAGE = "lodrt.fluid"

# Paddle spreads its layers over these modules, and scripts name them too.
_PARTS_OF_LAYERS = (
    *("io", "learning_rate_scheduler", "loss", "metric_op"),
    *("nn", "ops", "sequence_lod", "tensor"),
)


class _Missing(types.ModuleType):
    """What an import gives for a module, class or function that is not covered. Any use raises."""

    def __getattr__(self, name: str) -> NoReturn:
        self._refuse()

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._refuse()

    def __mro_entries__(self, bases: object) -> NoReturn:
        self._refuse()

    def __instancecheck__(self, instance: object) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise NotCoveredError(not_covered(self.__name__.replace(_PACKAGE, "paddle.fluid")))


class _MissingFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Every public module has been imported already, so a search is for one that is not covered."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.startswith(f"{_PACKAGE}."):
            is_missing = importlib.machinery.PathFinder.find_spec(name, path) is None
        else:
            is_missing = name.startswith("paddle.")
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_missing else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _Missing(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


def install() -> None:
    """Makes `paddle.fluid` and its submodules names for this package, for the whole process.

    Call it before anything imports `paddle`. It hides a Paddle that is installed, and raises if one
    has been imported already. Calling it again does nothing. After it, a name of Paddle's that is
    not covered can be imported, and raises when it is used.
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
    for part in _PARTS_OF_LAYERS:
        sys.modules[f"paddle.fluid.layers.{part}"] = vars(fluid.layers)[part] = fluid.layers
    sys.meta_path.insert(0, _MissingFinder())


def _is_public(module: str) -> bool:
    return f"{module}.".startswith(f"{_PACKAGE}.") and "._" not in module


def _new_module(name: str, **members: object) -> types.ModuleType:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(members, __getattr__=refuser(name))
    return module
