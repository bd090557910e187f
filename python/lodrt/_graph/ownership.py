"""Which layer or optimizer a piece of state belongs to, and what it is called."""

from __future__ import annotations

import collections
import contextlib
import contextvars
from collections.abc import Iterator

from lodrt import _core
from lodrt._arguments import as_name
from lodrt._errors import InvalidValueError
from lodrt._graph.context import user_location
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable

# A kind of layer, and the name that it was given or else the line that made it.
_Site = tuple[str, str]

# While a layer runs the user's cell: that layer, and how many layers each site has made so far.
_cell: contextvars.ContextVar[tuple[Owner, collections.Counter[_Site]] | None] = (
    contextvars.ContextVar("cell", default=None)
)

# Whether a decoding step is being built.
_decoding = contextvars.ContextVar("decoding", default=False)


@contextlib.contextmanager
def refusing_new_layers() -> Iterator[None]:
    token = _decoding.set(True)
    try:
        yield
    finally:
        _decoding.reset(token)


class Owner:
    """The identity behind a layer. One owner has the same state in every program."""

    def __init__(self, kind: str, name: str | None) -> None:
        self._kind = kind.lower()
        self._name = name
        self._types: dict[str, str] = {}
        self._adopted: dict[tuple[_Site, int], Owner] = {}

    @staticmethod
    def create(kind: str, name: str | None) -> Owner:
        """A new owner, or the one that this line made when the running cell last ran."""
        owner = Owner(kind, None if name is None else as_name(name, f"{kind}: name"))
        cell = _cell.get()
        if cell is None:
            return owner
        parent, made = cell
        site = (kind, user_location() if name is None else name)
        made[site] += 1
        return parent._adopted.setdefault((site, made[site]), owner)

    @contextlib.contextmanager
    def adopting(self) -> Iterator[None]:
        """Keeps the layers that a cell makes, so that they have the same weights next time."""
        token = _cell.set((self, collections.Counter()))
        try:
            yield
        finally:
            _cell.reset(token)

    @property
    def name(self) -> str | None:
        """None until it is given one, or first used."""
        return self._name

    def name_in(self, program: Program) -> str:
        """The owner's name. One that has none takes the next free one of `program`."""
        while self._name is None:
            count = program._layer_counts.get(self._kind, 0)
            program._layer_counts[self._kind] = count + 1
            if f"{self._kind}_{count}" not in program._layer_names:
                self._name = f"{self._kind}_{count}"
        program._layer_names.add(self._name)
        return self._name

    def declare(self, program: Program, spec: _core.StateSpec) -> Variable:
        """Adds the state to `program`, or finds it there."""
        if _decoding.get() and spec.name not in self._types:
            raise InvalidValueError(
                f'"{spec.name}" is first built in a decoding step, so it would be untrained. Make '
                "its layer outside the step, and call it for training before you decode. For a "
                "cell that makes its own layers, call the step method of the RNN that trained it."
            )
        wanted = f"{spec.type.dtype} of shape {spec.type.shape}"
        held = self._types.get(spec.name, wanted)
        if held != wanted:
            raise InvalidValueError(
                f'"{spec.name}" is {held}, but this call needs {wanted}. A layer keeps the input '
                "width and dtype of its first call; make another layer for this input."
            )
        if program._owners.get(spec.name, self) is not self:
            raise InvalidValueError(
                f'Two different parameters are named "{spec.name}". To share weights, call one '
                "layer twice; otherwise give one of them another name=."
            )
        variable = Variable(program, program._block().find_or_add_state(spec))
        program._owners[spec.name] = self
        self._types[spec.name] = wanted
        return variable
