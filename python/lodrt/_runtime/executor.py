"""Runs programs, and holds their weights."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy.typing as npt

from lodrt import _core
from lodrt._arguments import as_bool, as_dict, as_instance, as_int, as_list, as_text
from lodrt._data.arrays import Array, as_dtype, as_numbers, convert
from lodrt._data.tables import AnyTable, as_feed
from lodrt._errors import InvalidValueError
from lodrt._graph.parameters import checksum
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable
from lodrt._runtime.ranks import Ranks


class Executor:
    """Runs programs on one device. It owns their parameters, and initialises them on first use.

    `seed` decides first weights and dropout masks. Threads may share an executor: runs that update
    take turns, and the others run side by side.
    """

    def __init__(self, device: str = "cpu", seed: int = 0) -> None:
        self._ranks = Ranks()
        self._pretrained: dict[str, bytes] = {}  # As in the programs that it has met.
        self._has_loaded = False
        self._native = self._open(
            as_text(device, "Executor: device"), as_int(seed, "Executor: seed")
        )

    def _open(self, device: str, seed: int) -> _core.Executor:
        return _core.Executor(device, seed)

    def _run(
        self, program: _core.Program, feed: object, fetch: list[int], training: bool | None
    ) -> list[Any]:
        if type(feed) is not dict:
            feed = {} if feed is None else as_feed(feed, "run: feed")
        return self._native.run(program, feed, fetch, training)

    def run(
        self,
        program: Program,
        feed: Mapping[str, Any] | AnyTable | None = None,
        fetch: Sequence[Variable | str] | Variable | str = (),
        training: bool | None = None,
    ) -> list[Any]:
        """Computes `fetch`, and needs only the feeds that it depends on. Releases the GIL.

        `feed` is a dict or a table, whose extra columns are ignored. Each value is a LoDTensor, an
        array, an Arrow column or nested lists, and is only borrowed. A result is a LoDTensor where
        there is a LoD, a RankTable, None for an update, and otherwise an array.

        Results show the values from before any update. Dropout is on when a gradient or an update
        is fetched, unless `training` says otherwise.

        >>> with lr.Program() as program:
        ...     x, unneeded = lr.data("x", lod_level=1), lr.data("y")
        ...     fetch = [x * 2, lr.sequence_pool(x, "sum")]
        >>> doubled, totals = lr.Executor().run(program, {"x": [[1, 2], []]}, fetch)
        >>> doubled.tolist(), totals
        ([[2.0, 4.0], []], array([3., 0.], dtype=float32))
        """
        if type(program) is not Program:
            as_instance(program, Program, "run: program")
        if type(fetch) is not list:
            fetch = _as_fetches(fetch, "run")
        if training is not None:
            training = as_bool(training, "run: training")
        numbers = [*map(program._number, fetch)]
        if program._pretrained:
            self._admit(program)
        return self._run(program._native, feed, numbers, training)

    def explain(
        self,
        program: Program,
        fetch: Sequence[Variable | str] | Variable | str,
        training: bool | None = None,
        *,
        form: Literal["words", "program", "dot"] = "words",
    ) -> str:
        """The plan that `run` would follow under the current flags, in words. Nothing runs.

        For each loop it shows what runs before the steps, at each step and after them, with the
        source lines. Whatever is on a slow path has a note with the reason and the mend. The text
        is for people, and its form may change. With `form="program"` it is the program after the
        passes, as `print` would show it, and with `form="dot"` that program as a Graphviz graph.

        >>> with lr.Program() as program:
        ...     y = lr.tanh(lr.data("x", dtype="float64"))
        >>> print(lr.Executor().explain(program, y))  # doctest: +ELLIPSIS
        Plan for the CPU, ...
        At each run:
          tanh (line 2), plain kernel [1]
        [1] A row program holds only float32, and this is float64. Use float32.
        """
        as_instance(program, Program, "explain: program")
        if training is not None:
            training = as_bool(training, "explain: training")
        numbers = [*map(program._number, _as_fetches(fetch, "explain"))]
        return self._native.explain(
            program._native, numbers, training, as_text(form, "explain: form")
        )

    def state_dict(self) -> dict[str, Array]:
        """Copies of the weights, optimizer state and random state, by name.

        It covers the programs that the executor has run or saved, and whatever it has loaded.
        """
        return self._native.read_state()

    def load_state_dict(self, state: Mapping[str, npt.ArrayLike], strict: bool = True) -> None:
        """Takes copies of all of `state` or, if it raises, of none. Dtypes and shapes must match.

        With `strict`, the names must be those of `state_dict()`. An executor that has run nothing
        yet checks instead that its first program finds all of its parameters.

        >>> with lr.Program() as program:
        ...     w = lr.parameter("w", [1, 2])
        >>> exe = lr.Executor()
        >>> exe.load_state_dict({"w": np.float32([3, 4])})
        >>> exe.run(program, fetch=[w])
        [array([3., 4.], dtype=float32)]
        """
        arrays = {}
        for name, value in as_dict(state, "load_state_dict: state").items():
            what = f'The state dict\'s "{as_text(name, "A key of the state dict")}"'
            array = as_numbers(value, what)
            arrays[name] = convert(array, as_dtype(array.dtype, what), what)
        self._native.load_state(arrays, as_bool(strict, "load_state_dict: strict"))
        self._note_load()

    def _admit(self, program: Program) -> None:
        """Refuses a program whose trained weights would give way to others of the same name.

        Weights that were loaded are meant to take their place, as when a job resumes.
        """
        if program._pretrained.items() <= self._pretrained.items():
            return
        held = self._native.read_state()
        for name, start in program._pretrained.items():
            if self._pretrained.get(name) == start or name not in held:
                continue
            is_resumed = self._has_loaded and name not in self._pretrained
            if not is_resumed and checksum(held[name]) != start:
                raise InvalidValueError(
                    f'The executor already holds a "{name}" from another program, and would use '
                    "it in place of the weights that to_lodrt copied. Use a new lr.Executor(), or "
                    "give to_lodrt another name=."
                )
        self._pretrained |= program._pretrained

    def _note_load(self) -> None:
        """Follows each load of state."""
        self._has_loaded = True


def _as_fetches(fetch: object, function: str) -> list[Variable | str]:
    single = isinstance(fetch, Variable | str)
    return as_list([fetch] if single else fetch, f"{function}: fetch", "a list of Variables")
