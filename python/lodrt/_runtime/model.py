"""Saved models."""

import dataclasses
import errno
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from lodrt import _core
from lodrt._arguments import as_bool, as_dict, as_instance, as_name, as_text, wrong_type
from lodrt._data.tables import AnyTable, as_feed
from lodrt._errors import FileError, InvalidValueError, MissingFileError
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable
from lodrt._runtime.executor import Executor

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


@dataclasses.dataclass(frozen=True)
class Port:
    """One of a model's inputs or outputs.

    Attributes:
        shape: The shape of one row. A rank table's rows are its int64 pairs.
        depth: The number of LoD levels.
        symbols: The strings that its ids stand for, if any.
        unknown: For an input, the symbol that stands in for other strings, if any.
        source: For an input, the feed key that it reads.
        is_state: Whether it is a state, whose feed may be left out, or the next value of one. That
            output is named after the state's feed key.
        delay: For an output of a stream, how many rows of the inputs it may be behind.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    depth: int
    symbols: list[str] | None = dataclasses.field(repr=False)
    unknown: str | None = None
    source: str | None = None
    is_state: bool = False
    delay: int | None = None


class Model:
    """A saved model, as `lr.load` returns it. Any number of threads may run it at once."""

    def __init__(
        self,
        path: Path,
        device: str = "cpu",
        *,
        parameters: Path | None = None,
        precision: str | None = None,
        keep_float32: Iterable[str] = (),
    ) -> None:
        file = _as_path(path, "load")
        combined = b"" if parameters is None else _as_path(parameters, "load")
        request = _as_precision(precision, "load"), as_weight_names(keep_float32, "load")
        try:
            self._native = _core.Model(file, as_text(device, "load: device"), combined, *request)
        except FileError as error:
            # A Fluid model has many files, so only the message knows of the one that failed.
            missing = os.strerror(errno.ENOENT) in str(error)
            raise MissingFileError(*error.args) if missing else _refine(error, file) from None
        self._names = [output[0] for output in self._native.outputs()]
        self._state_keys = frozenset(self._native.state_keys())
        self._origin = f"{os.fsdecode(file)!r} on {device}"
        if self._native.precision() != "float32":
            self._origin += f", in {self._native.precision()}"

    def __repr__(self) -> str:
        lines = [f"<Model {self._origin}"]
        lines += [f"  input {_summary(port)}" for port in self.inputs]
        lines += [f"  output {_summary(port)}" for port in self.outputs]
        return "\n".join(lines) + ">"

    @property
    def inputs(self) -> list[Port]:
        """The inputs that the outputs need."""
        return [self._mark(_describe(*port)) for port in self._native.inputs()]

    @property
    def outputs(self) -> list[Port]:
        """The outputs, in the order in which they were saved, and then the states."""
        return [
            dataclasses.replace(self._mark(_describe(name, type_, symbols)), delay=delay)
            for name, type_, symbols, delay in self._native.outputs()
        ]

    def run(self, feed: Mapping[str, Any] | AnyTable) -> dict[str, Any]:
        """All outputs by name. Feeds and results are those of `Executor.run`.

        A state starts at zero if its key is left out or None. In a list of states, None does the
        same for one sample. The next state comes back under the same key.
        """
        results = self._native.run(as_feed(feed, "run: feed"))
        return dict(zip(self._names, results, strict=True))

    def save(self, path: Path, *, stream: bool = False) -> None:
        """Writes the model to another file, in its precision. `stream` is as for `lr.save`."""
        file = _as_path(path, "save")
        try:
            self._native.save(file, as_bool(stream, "save: stream"))
        except FileError as error:
            raise _refine(error, os.path.dirname(file) or b".") from None

    def explain(self) -> str:
        """The plan of a run, as `Executor.explain` gives it."""
        return self._native.explain()

    def _require_exact_file(self, function: str) -> None:
        if (stored := self._native.stored_precision()) != "float32":
            raise InvalidValueError(
                f"{function}: the file's weights are rounded to {stored} already. Give a file "
                "that was saved with no precision."
            )

    def _mark(self, port: Port) -> Port:
        key = port.name if port.source is None else port.source
        return dataclasses.replace(port, is_state=key in self._state_keys)


def save(
    path: Path,
    program: Program,
    exe: Executor,
    fetch: Mapping[str, Variable | str],
    state: Mapping[Variable, Variable] | Mapping[str, Variable | str] | None = None,
    *,
    stream: bool = False,
    fp8: bool = False,
    precision: str | None = None,
    keep_float32: Iterable[str] = (),
) -> None:
    """Writes one file with what `fetch` needs at inference, and the weights that `exe` holds.

    `fetch` maps output names to variables. An output that mixes samples, such as a mean loss, is
    refused. If saving fails, a file that was at `path` stays as it was.

    >>> with lr.Program() as program:
    ...     total = lr.sequence_pool(lr.data("x", lod_level=1), "sum")
    >>> lr.save("sum.lodrt", program, lr.Executor(), fetch={"total": total})
    >>> lr.load("sum.lodrt").run({"x": [[1, 2], []]})
    {'total': array([3., 0.], dtype=float32)}

    With `stream`, the file takes its sequences in chunks of any lengths, and gives each row as soon
    as its inputs have come. Its states are outputs, for the caller to feed with the next chunk
    under the same keys. The optional bool input `stream_end` marks a sample's last chunk. An
    operator that needs a whole sequence is refused.

    >>> with program:
    ...     ahead = lr.sequence_shift(program.var("x"), -1)
    >>> lr.save("ahead.lodrt", program, lr.Executor(), {"y": ahead}, stream=True)
    >>> model = lr.load("ahead.lodrt")
    >>> states = model.run({"x": [[1, 2, 3]]})
    >>> states.pop("y").tolist()
    [[2.0, 3.0]]
    >>> model.run({"x": [[4]], "stream_end": [True], **states})["y"].tolist()
    [[4.0, 0.0]]

    To manage states yourself instead, `state` pairs inputs with their next values. Each next value
    is one more output, named after its input's feed key. A state that is not fed starts at zero or,
    if it has a LoD, as an empty sequence. The model keeps none itself. It warns if an operator,
    such as a window or a reverse loop, reads across the edge of a chunk and no state covers that.

    >>> with program:
    ...     before = lr.data("sum")
    ...     after = before + total
    >>> lr.save("sum.lodrt", program, lr.Executor(), {"part": total}, state={before: after})
    >>> model = lr.load("sum.lodrt")
    >>> first = model.run({"x": [[1, 2], []]})
    >>> model.run({"x": [[4], [5]], "sum": first["sum"]})
    {'part': array([4., 5.], dtype=float32), 'sum': array([7., 5.], dtype=float32)}

    With a `precision` of "int8" or "bf16", the file holds its matrices in that form, and a load
    multiplies in it. `keep_float32` is as for `lr.load`.

    With `fp8` instead, the float32 matrices of products and lookups are rounded to E4M3, and take a
    quarter of the room. Other weights, such as biases, stay exact. Loading makes them float32
    again.

    >>> with lr.Program() as program:
    ...     y = lr.data("x", [2]) @ lr.parameter("w", [[7, 1], [0.3, 0]])
    >>> lr.save("small.lodrt", program, lr.Executor(), {"y": y}, fp8=True)
    >>> lr.read_weights("small.lodrt")["w"].tolist()
    [[7.0, 1.0], [0.3125, 0.0]]
    """
    file = _as_path(path, "save")
    as_instance(program, Program, "save: program")
    as_instance(exe, Executor, "save: exe")
    outputs = [
        (as_name(name, "save: a key of fetch"), program._number(variable))
        for name, variable in as_dict(fetch, "save: fetch").items()
    ]
    states = [] if state is None else _as_pairs(program, state)
    in_fp8, in_chunks = as_bool(fp8, "save: fp8"), as_bool(stream, "save: stream")
    exe._admit(program)
    request = _as_precision(precision, "save"), as_weight_names(keep_float32, "save")
    try:
        doubt = exe._native.save(
            file, program._native, outputs, states, in_fp8, in_chunks, *request
        )
    except FileError as error:
        raise _refine(error, os.path.dirname(file) or b".") from None
    if doubt is not None:
        warnings.warn(f"save: {doubt}", stacklevel=2)


def load(
    path: Path,
    device: str = "cpu",
    precision: str | None = None,
    *,
    parameters: Path | None = None,
    keep_float32: Iterable[str] = (),
) -> Model:
    """Reads and checks a file that `save` wrote, or a PaddlePaddle Fluid inference model.

    For a Fluid model, `path` is its folder, its program file, or what comes before `.pdmodel`.
    `parameters` names a combined parameter file, unless that is `__params__`, `params` or the
    `.pdiparams` file. A name without a folder is looked for beside the program.

    `precision` is "float32", "bf16" or "int8", for the products with weights and for embedding
    tables, on the CPU. It defaults to the file's own. Small products stay in float32, and so do the
    weights and layers that `keep_float32` names. `lr.compare_precision` shows what it costs.
    """
    return Model(
        path, device, parameters=parameters, precision=precision, keep_float32=keep_float32
    )


def as_weight_names(names: Iterable[str], function: str) -> list[str]:
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        raise wrong_type(names, f"{function}: keep_float32", "a list of weights' or layers' names")
    return [as_text(name, f"{function}: a name in keep_float32") for name in names]


def _as_precision(precision: str | None, function: str) -> str | None:
    return None if precision is None else as_text(precision, f"{function}: precision")


def _as_pairs(program: Program, state: object) -> list[tuple[int, int]]:
    expected = "a dict from each input to its next value, as in {h0: h, c0: c}"
    if not isinstance(state, Mapping) or not all(
        isinstance(part, Variable | str) for pair in state.items() for part in pair
    ):
        raise wrong_type(state, "save: state", expected)
    return [(program._number(now), program._number(then)) for now, then in state.items()]


def _as_path(path: Path, function: str) -> bytes:
    try:
        file = os.fsencode(path)
    except (TypeError, UnicodeEncodeError):
        raise wrong_type(path, f"{function}: path", "a file name") from None
    if b"\0" in file:
        raise InvalidValueError(f"{function}: the path {path!r} holds a null character.")
    return file


def _refine(error: FileError, needed: bytes) -> FileError:
    return error if os.path.exists(needed) else MissingFileError(*error.args)


def _describe(
    name: str,
    type_: _core.Type,
    vocabulary: _core.Vocabulary | None,
    unknown: str | None = None,
    source: str | None = None,
) -> Port:
    if type_.kind is _core.Kind.RANK_TABLE:
        return Port(name, np.dtype("int64"), (2,), 0, None)
    symbols = None if vocabulary is None else vocabulary.symbols()
    depth = max(type_.depth, 0)
    return Port(name, np.dtype(type_.dtype), type_.shape, depth, symbols, unknown, source)


def _summary(port: Port) -> str:
    parts = [f"{port.name}: {port.dtype}", f"shape {port.shape}", f"depth {port.depth}"]
    if port.symbols is not None:
        parts.append(f"{len(port.symbols):,} symbols")
    if port.source not in (None, port.name):
        parts.append(f"fed as {port.source!r}")
    return ", ".join(parts + ["a state"] * port.is_state)
