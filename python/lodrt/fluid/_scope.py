"""Where the values of persistable variables live."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from lodrt._arguments import as_instance
from lodrt._data.arrays import Array, as_numbers
from lodrt._errors import UsageError, WrongTypeError
from lodrt._runtime.executor import Executor
from lodrt.fluid._coverage import Partial
from lodrt.fluid._lod_tensor import LoDRankTable, LoDTensor, LoDTensorArray
from lodrt.fluid._places import Place

Kind = TypeVar("Kind")


class Scope(Partial):
    """Holds parameters, optimizer state and other persistable variables by name.

    >>> scope = Scope()
    >>> scope.var("w").get_tensor().set(np.float32([1, 2]), fluid.CPUPlace())
    >>> np.array(scope.find_var("w").get_tensor()), scope.find_var("other")
    (array([1., 2.], dtype=float32), None)
    """

    def __init__(self) -> None:
        # The values are in the arrays, in the executor, or in both. A script may give a name
        # another shape or device at any time, which one executor would refuse.
        self._arrays: dict[str, Array] | None = {}
        self._executor: Executor | None = None
        self._device = ""
        self._seed = 0
        self._types: dict[str, tuple[Any, ...]] = {}  # The dtype and shape of each value.
        # What runs have left here and none has read. It may have a LoD, or be no tensor at all.
        self._results: dict[str, Any] = {}

    def var(self, name: str) -> ScopeVariable:
        """The entry of that name, which need not have a value yet."""
        return ScopeVariable(self, name)

    def find_var(self, name: str) -> ScopeVariable | None:
        """The entry of that name, if it has a value."""
        return self.var(name) if name in self._types or name in self._results else None

    def _require(self, names: set[str]) -> None:
        """Readies those values for a run to read, even if an earlier run left them as results."""
        if self._results:
            results = {name: self._results[name] for name in self._results.keys() & names}
            self._write({k: v._read() for k, v in results.items() if isinstance(v, LoDTensor)})
        if missing := names.difference(self._types):
            raise UsageError(
                f'The scope has no value for "{min(missing)}". Run the startup '
                "program first, or load the parameters, under the same scope_guard."
            )

    def _read(self) -> dict[str, Array]:
        if self._arrays is None:
            assert self._executor is not None
            self._arrays = self._executor.state_dict()
        return self._arrays

    def _write(self, arrays: Mapping[str, Array]) -> None:
        if not arrays:
            return
        types = {name: (array.dtype, array.shape) for name, array in arrays.items()}
        if self._executor is not None and types.items() <= self._types.items():
            self._executor.load_state_dict(arrays, strict=False)
        else:
            self._read()
            self._executor = None
        if self._arrays is not None:
            self._arrays.update(arrays)
        self._types.update(types)
        for name in arrays:
            self._results.pop(name, None)

    def _keep(self, results: Mapping[str, Any]) -> None:
        """Takes copies of what a run has written to persistable variables."""
        copies = copy.deepcopy(dict(results))
        self._results.update(copies)
        self._require(self._types.keys() & copies)

    def _reseed(self, seed: int) -> None:
        """Drops the executor's own state, which is that of its random numbers."""
        self._arrays = {name: self._read()[name] for name in self._types}
        self._executor, self._seed = None, seed

    def _executor_for(self, device: str) -> Executor:
        """The executor that holds the values, and that may be about to change them."""
        if self._executor is None or device != self._device:
            executor = Executor(device, self._seed)
            executor.load_state_dict(self._read(), strict=False)
            self._executor, self._device = executor, device
        self._arrays = None
        return self._executor


class ScopeVariable(LoDTensor):
    """An entry of a scope. It is its own tensor."""

    def __init__(self, scope: Scope, name: str) -> None:
        super().__init__()
        self._scope, self._name = scope, name

    def get_tensor(self) -> ScopeVariable:
        """A tensor that reads the scope's current value, and whose `set` replaces it."""
        return self

    def get_lod_tensor_array(self) -> LoDTensorArray:
        """The entry as an array of tensors. One that has no value becomes an empty array."""
        if self._scope.find_var(self._name) is None:
            self._scope._results[self._name] = LoDTensorArray()
        return self._result(LoDTensorArray)

    def get_lod_rank_table(self) -> LoDRankTable:
        """The rank table that a run has left here."""
        return self._result(LoDRankTable)

    def set(self, array: npt.ArrayLike, place: Place | None = None) -> None:
        """Gives the entry a copy of `array`."""
        self._scope._write({self._name: np.array(as_numbers(array, f'"{self._name}"'))})

    def _result(self, kind: type[Kind]) -> Kind:
        result = self._scope._results.get(self._name)
        if not isinstance(result, kind):
            raise WrongTypeError(f'The scope\'s entry "{self._name}" holds no {kind.__name__}.')
        return result

    def _offsets(self) -> list[list[int]]:
        result = self._scope._results.get(self._name)
        return result._offsets() if isinstance(result, LoDTensor) else super()._offsets()

    def _read(self) -> Array:
        if self._name in self._scope._results:
            return self._result(LoDTensor)._read()
        self._scope._require({self._name})
        return self._scope._read()[self._name]


_scopes = [Scope()]


def global_scope() -> Scope:
    """The scope that executors and `io` use unless they are given another."""
    return _scopes[-1]


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Makes `scope` the global scope within its `with`."""
    _scopes.append(as_instance(scope, Scope, "scope_guard: scope"))
    try:
        yield
    finally:
        _scopes.pop()
