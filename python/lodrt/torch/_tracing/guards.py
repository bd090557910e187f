"""Everything that a module's `forward` can read, so that no trace outlives what it was made from.

The search starts at the module. It follows submodules, containers, methods, closures and globals.
Of any other object it follows only the attributes that the code it has met names, so a cell that
holds a reference to its trainer does not depend on all of that.
"""

import contextlib
import dataclasses
import functools
import operator
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lodrt.torch._hooks import BACKWARD, FORWARD, global_hooks

_LIBRARIES = sys.stdlib_module_names | {"lodrt", "numpy", "torch"}
_PLAIN = (bool, int, float, str, bytes, type(None), np.generic, torch.dtype, torch.device)
_MISSING = object()

# Code that uses one of these may read an attribute that it does not name.
_INDIRECT = {"getattr", "vars", "__dict__"}
_MODULE_INTERNALS = vars(torch.nn.Module()).keys() - {"training"}

# Where callables keep what they call.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


@dataclasses.dataclass(frozen=True)
class _Guard:
    name: str
    read: Callable[[], Any]
    expected: Any


class Guards:
    """What `module` depends on now. Use it within `parametrize.cached()`.

    Attributes:
        modules: Each module that it may call, by name.
        tensor_names: A name for each of `tensors()`. A parameter has that of the state dict.
    """

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self._names = {"forward", "__call__", "__getattr__", "__getitem__"}
        # Code that is met late may name attributes of an object that was met early.
        count = 0
        while count < len(self._names):
            count = len(self._names)
            self._search()
        self._reads = [guard.read for guard in self._values]
        self._expected = [guard.expected for guard in self._values]
        self.tensor_names = [guard.name for guard in self._tensors]
        self._ties = _ties(self.tensors())

    def tensors(self) -> list[Tensor]:
        """The tensors that are now where the search found some."""
        return [guard.read() for guard in self._tensors]

    def change(self) -> str | None:
        """The name of something that has changed. A tensor may change all but its type."""
        if not all(map(operator.is_, [read() for read in self._reads], self._expected)):
            for guard in self._values:
                if not _is_same(guard.read(), guard.expected):
                    return guard.name
        tensors = self.tensors()
        for guard, tensor in zip(self._tensors, tensors, strict=True):
            if not isinstance(tensor, Tensor) or (tensor.shape, tensor.dtype) != guard.expected:
                return guard.name
        untied = (self.tensor_names[i] for i, j in self._ties if tensors[i] is not tensors[j])
        return next(untied, None)

    @contextlib.contextmanager
    def undoing_changes(self) -> Iterator[list[str]]:
        """Puts attributes and items back at its end, and lists the names of those that changed."""
        copies = [(name, held, held.copy()) for name, held in self._containers]
        changed: list[str] = []
        try:
            yield changed
        finally:
            other = self.change()
            for name, held, copy in copies:
                now, before = (dict(_items(items)) for items in (held, copy))
                for key in now | before:
                    if not _is_same(now.get(key, _MISSING), before.get(key, _MISSING)):
                        changed.append(_join(name, key) if isinstance(key, str) else name)
                if changed:
                    held.clear()
                    (held.update if isinstance(held, dict) else held.extend)(copy)
            changed += [other] if other else []

    def _search(self) -> None:
        self.modules: dict[str, torch.nn.Module] = {}
        self._values: list[_Guard] = []
        self._tensors: list[_Guard] = []
        self._containers: list[tuple[str, Any]] = []
        for hooks in global_hooks(FORWARD + BACKWARD):
            self._watch("a global hook", hooks.__len__)
        # Breadth first, so that each thing gets its shortest name.
        self._waiting: deque[tuple[str, Any]] = deque([("", self.module)])
        seen = {}
        while self._waiting:
            name, value = self._waiting.popleft()
            if id(value) not in seen:
                seen[id(value)] = value
                self._enter(name, value)

    def _watch(self, name: str, read: Callable[..., Any], *arguments: Any) -> None:
        read = functools.partial(read, *arguments)
        value = read()
        if isinstance(value, Tensor) and not torch.nn.parameter.is_lazy(value):
            self._tensors.append(_Guard(name, read, (value.shape, value.dtype)))
            return
        self._values.append(_Guard(name or "the module", read, value))
        if not isinstance(value, _PLAIN):
            self._waiting.append((name, value))

    def _enter(self, name: str, value: Any) -> None:
        if isinstance(value, types.FunctionType):
            self._enter_function(value)
        elif type(value) in _WRAPPERS:
            self._waiting += [(name, getattr(value, part)) for part in _WRAPPERS[type(value)]]
        elif isinstance(value, np.ndarray):
            self._watch(name, value.tobytes)
        elif isinstance(value, set):
            self._watch(name, value.__eq__, value.copy())
        elif isinstance(value, type):
            self._enter_class(name, value)
        elif not isinstance(value, types.ModuleType) or not _is_library(value.__name__):
            if isinstance(value, dict | list | tuple | deque):
                self._enter_items(name, value)
            if isinstance(value, torch.nn.Module):
                self._enter_module(name, value)
            self._enter_attributes(name, value)

    def _enter_items(self, name: str, items: Any) -> None:
        self._watch(name, items.__len__)
        for key, _ in _items(items):
            self._watch(_join(name, key), _item, items, key)
        if not isinstance(items, tuple):
            self._containers.append((name, items))

    def _enter_module(self, name: str, module: torch.nn.Module) -> None:
        self.modules[name] = module
        for kind in FORWARD + BACKWARD:
            self._watch(_join(name, "hooks"), getattr(module, kind).__len__)
        computed = getattr(module, "parametrizations", {})
        for key in computed:
            self._watch(_join(name, key), getattr, module, key, _MISSING)
        for members in (module._parameters, module._buffers, module._modules):
            self._containers.append((name, members))
            self._watch(name, members.__len__)
            for key in members:
                if members[key] is not computed:
                    self._watch(_join(name, key), members.get, key, _MISSING)
        # A Sequential that gets other layers puts them in another dict.
        self._values.append(_Guard(name or "layers", lambda: module._modules, module._modules))

    def _enter_attributes(self, name: str, value: Any) -> None:
        is_module = isinstance(value, torch.nn.Module)
        attributes = getattr(value, "__dict__", {})
        takes_all = self._names & _INDIRECT or (is_module and _has_library_forward(value))
        for key, held in attributes.items():
            if is_module and key in _MODULE_INTERNALS:
                continue
            is_setting = not key.startswith("__") and isinstance(held, (*_PLAIN, Tensor))
            if key in self._names or (takes_all and (is_module or is_setting)):
                self._watch(_join(name, key), attributes.get, key, _MISSING)
        if not isinstance(value, types.ModuleType):
            # A new attribute could hide one of the class.
            self._watch(name, attributes.__len__)
            self._containers.append((name, attributes))
            self._waiting.append((name, type(value)))
        for key in self._names:
            if isinstance(getattr(type(value), key, None), types.MemberDescriptorType):
                self._watch(_join(name, key), getattr, value, key, _MISSING)

    def _enter_class(self, name: str, kind: type) -> None:
        for base in kind.__mro__:
            if not _is_library(base.__module__):
                for key in sorted(vars(base).keys() & self._names - {"__dict__", "__init__"}):
                    self._watch(_join(name, key), vars(base).get, key, _MISSING)

    def _enter_function(self, function: types.FunctionType) -> None:
        if hasattr(function, "__wrapped__"):
            self._waiting.append((function.__name__, function.__wrapped__))
        code, known = function.__code__, function.__globals__
        if _is_library(known.get("__name__", "")):
            return
        names = set(_names_in(code))
        self._names |= names
        # An installed package's global containers are its caches, which a trace may fill.
        is_installed = "-packages" in code.co_filename
        for key in sorted(names & known.keys()):
            if not (is_installed and isinstance(known[key], dict | list | set)):
                self._watch(key, known.get, key, _MISSING)
        for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._watch(key, _contents, cell)
        defaults = (function.__defaults__, function.__kwdefaults__)
        self._waiting += [(function.__name__, values) for values in defaults if values]


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str):
            yield constant


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARIES


def _has_library_forward(module: torch.nn.Module) -> bool:
    """We do not search PyTorch's code, so its layers count as reading all their attributes."""
    bases = (base for base in type(module).__mro__ if base is not torch.nn.Module)
    return any(_is_library(base.__module__) and "forward" in vars(base) for base in bases)


def _join(name: str, key: object) -> str:
    return f"{name}.{key}" if name else str(key)


def _items(items: Any) -> list[tuple[Any, Any]]:
    return list(items.items() if isinstance(items, Mapping) else enumerate(items))


def _item(items: Any, key: Any) -> Any:
    if isinstance(items, dict):
        return dict.get(items, key, _MISSING)
    return items[key] if key < len(items) else _MISSING


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return _MISSING


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, _PLAIN) and bool(a == b))


def _ties(tensors: list[Tensor]) -> list[tuple[int, int]]:
    """Each place whose tensor is also in an earlier one, with that place."""
    first: dict[int, int] = {}
    places = [first.setdefault(id(tensor), i) for i, tensor in enumerate(tensors)]
    return [(i, j) for i, j in enumerate(places) if i != j]
