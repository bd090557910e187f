"""Builds the program for one reading of a model's inputs."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from lodrt import _dense as dense
from lodrt._data.arrays import Array
from lodrt._dense import Dim, Size, Tensor, UnsupportedError
from lodrt._graph.context import located
from lodrt._graph.inputs import data
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable
from lodrt._operators.sequence.levels import lod_reset
from lodrt._runtime.executor import Executor
from lodrt._runtime.model import Model, save
from lodrt.onnx._file import OnnxFile
from lodrt.onnx._node import as_tensor
from lodrt.onnx._walk import Frame, RefusalError, Walk

BATCH = "batch"

# The axes of an input. Each is a size, or BATCH, or the name of a length of time.
Form: TypeAlias = tuple[int | str, ...]

# The one input of a program whose other inputs all have fixed values. It counts the samples.
SAMPLES = "samples"

_MAX_LISTED = 20


@dataclasses.dataclass
class Saved:
    """A finished program, with the arguments of `lr.save`."""

    program: Program
    fetch: dict[str, Variable]
    state: dict[Variable, Variable] = dataclasses.field(default_factory=dict)

    def write(self, path: str, stream: bool = False) -> None:
        save(path, self.program, Executor(), self.fetch, self.state, stream=stream)

    def as_model(self, device: str) -> Model:
        """A model holds each weight once, and has less to do for a run than an executor has."""
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "model.lodrt")
            self.write(path)
            return Model(path, device)


@dataclasses.dataclass
class Translation:
    """A program under construction.

    Attributes:
        batch: The size of the batch axis. With 1, the graph is a function of one sample.
    """

    file: OnnxFile
    fixed: Mapping[str, Array]
    batch: Dim
    program: Program = dataclasses.field(default_factory=Program)
    _lengths: dict[str, Size] = dataclasses.field(default_factory=dict)

    def declare(self, name: str, row: Sequence[int], is_sequence: bool) -> Variable:
        dense.check_size(row)
        dtype = next(port.dtype for port in self.file.inputs if port.name == name)
        with self.program:
            return data(name, row, dense.storage_dtype(dtype), int(is_sequence))

    @contextlib.contextmanager
    def building(self, inputs: Mapping[str, Variable]) -> Iterator[dense.Scope]:
        with self.program:
            samples = next(iter(inputs.values())) if inputs else data(SAMPLES)
            # Where all shapes are fixed, they stay so, as then nothing is lost to time's limits.
            has_sequences = any(x.lod_level for x in inputs.values())
            scope = dense.Scope(samples, "onnx.weight", makes_sequences=has_sequences)
            with scope, located(f"{self.file.name}:ports"):
                try:
                    yield scope
                except RefusalError:
                    raise
                except UnsupportedError as error:
                    raise RefusalError([f"An input or an output {error}."]) from None

    def tensor(self, name: str, rows: Variable, form: Form) -> Tensor:
        """The input `name`, whose elements are in `rows`."""
        shape: list[Dim] = []
        for axis in form:
            if isinstance(axis, int) or axis == BATCH:
                shape.append(axis if isinstance(axis, int) else self.batch)
                continue
            length = self._lengths.setdefault(axis, dense.length_of(rows))
            if length.like is not rows and length.like is not None:
                rows = lod_reset(rows, length.like)  # The run then checks that the lengths agree.
            shape.append(length)
        dtype = next(port.dtype for port in self.file.inputs if port.name == name)
        return dense.from_rows(rows, shape, None, dtype)

    def run(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The graph's outputs."""
        switches = [name for name, x in inputs.items() if _is_switch(x)]
        frame = Frame(Walk(self.file.name, frozenset(switches)), self.file.opset)
        for name, value in self.fixed.items():
            frame.bind(name, dense.constant(value))
        for name, x in inputs.items():
            frame.bind(name, x, [name])
        values = frame.run(self.file.graph)
        return {port.name: as_tensor(x) for port, x in zip(self.file.outputs, values, strict=True)}


def _is_switch(x: Tensor) -> bool:
    return x.dtype.kind != "f" and not x.open_sizes and x.cells.size == 1


def row_of(form: Form) -> list[int]:
    return [axis for axis in form if isinstance(axis, int)]


def has_time(form: Form) -> bool:
    return any(isinstance(axis, str) and axis != BATCH for axis in form)


def refusal_message(file: OnnxFile, refusal: RefusalError, advice: str = "") -> str:
    problems = list(dict.fromkeys(refusal.problems))
    if len(problems) > _MAX_LISTED:
        problems[_MAX_LISTED:] = [f"And {len(problems) - _MAX_LISTED} more."]
    listed = "".join(f"\n  - {problem}" for problem in problems)
    return f"{file.title} cannot be translated:{listed}\n{advice}".rstrip()
