"""A translation that takes and gives dense arrays, as ONNX Runtime does."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from lodrt import _dense as dense
from lodrt._data.arrays import Array
from lodrt._data.tensor import LoDTensor
from lodrt._dense import Size, Tensor
from lodrt.onnx._axes import Reading
from lodrt.onnx._file import OnnxFile
from lodrt.onnx._translation import (
    BATCH,
    SAMPLES,
    Form,
    Rounding,
    Saved,
    Translation,
    has_time,
    row_of,
)

Call: TypeAlias = Callable[[Mapping[str, Array]], list[Array]]


class DenseProgram:
    """The program for one reading of the inputs, and for the values of those that are `fixed`."""

    def __init__(
        self,
        file: OnnxFile,
        forms: Reading,
        fixed: Mapping[str, Array],
        device: str,
        rounding: Rounding,
    ) -> None:
        self.forms, self.fixed = forms, fixed
        translation = Translation(file, fixed, dense.batch_size())
        inputs = {
            name: translation.declare(name, row_of(form), has_time(form))
            for name, form in forms.items()
        }
        with translation.building(inputs):
            tensors = {name: translation.tensor(name, x, forms[name]) for name, x in inputs.items()}
            outputs = translation.run(tensors)
            fetch = [y.full_rows(None, [y.cells.size]) for y in outputs.values()]
        self.gives_time = any(y.time is not None for y in outputs.values())
        self._layouts = {name: _Layout(y) for name, y in outputs.items()}
        named = {f"output {i}": rows for i, rows in enumerate(fetch)}
        self._model = Saved(translation.program, named).as_model(device, rounding)

    def sizes_in(self, arrays: Mapping[str, Array]) -> dict[str, int] | None:
        """The sizes of its open axes, or None if it was not made for such arrays."""
        if arrays.keys() != self.forms.keys() | self.fixed.keys():
            return None
        for name, value in self.fixed.items():
            if arrays[name].shape != value.shape or arrays[name].tobytes() != value.tobytes():
                return None
        sizes: dict[str, int] = {}
        for name, form in self.forms.items():
            if len(form) != arrays[name].ndim:
                return None
            for axis, size in zip(form, arrays[name].shape, strict=True):
                if size != (axis if isinstance(axis, int) else sizes.setdefault(axis, size or 1)):
                    return None
        return sizes

    def bind(self, sizes: Mapping[str, int], outputs: Sequence[str]) -> Call:
        """Works out all that the sizes decide, so that a call costs little beside its run."""
        batch = sizes.get(BATCH, 1)
        feeders = [
            (port.name, _feeder(self.forms[port.name], sizes, batch, port.dtype))
            for port in self._model.inputs
            if port.name in self.forms
        ]
        places = list(self._layouts)
        readers = [(places.index(name), self._layouts[name].reader(batch)) for name in outputs]
        run = self._model._native.run

        def call(arrays: Mapping[str, Array]) -> list[Array]:
            feed = {name: feeder(arrays[name]) for name, feeder in feeders}
            results = run(feed or {SAMPLES: [0]})
            return [read(results[place]) for place, read in readers]

        return call


def _feeder(
    form: Form, sizes: Mapping[str, int], batch: int, dtype: np.dtype[Any]
) -> Callable[[Array], Any]:
    order = sorted(range(len(form)), key=lambda a: (form[a] != BATCH, isinstance(form[a], int)))
    steps = math.prod(sizes[axis] for axis in form if isinstance(axis, str) and axis != BATCH)
    shape = (batch * steps, *row_of(form))
    is_shared, is_sequence = BATCH not in form and batch > 1, has_time(form)
    lengths = [np.full(batch, steps)]

    def feed(array: Array) -> Any:
        array = array.transpose(order)
        if is_shared:
            array = np.broadcast_to(array, (batch, *array.shape))
        rows = np.ascontiguousarray(array, dtype).reshape(shape)
        return LoDTensor(rows, lengths=lengths) if is_sequence else rows

    return feed


class _Layout:
    """How the rows of a result become the array that the graph gives."""

    def __init__(self, y: Tensor) -> None:
        self._dtype = y.dtype
        self._axes = [
            [(BATCH if f.is_batch else "time") if isinstance(f, Size) else f for f in axis]
            for axis in y.axes
        ]

    def reader(self, batch: int) -> Callable[[Any], Array]:
        factors = [factor for axis in self._axes for factor in axis]
        fixed = [factor for factor in factors if isinstance(factor, int)]
        counter = iter(range(2, 2 + len(fixed)))
        order = [next(counter) if isinstance(f, int) else int(f != BATCH) for f in factors]
        order = [axis for axis in (0, 1) if axis not in order] + order
        samples, dtype = batch if BATCH in factors else 1, self._dtype

        def shape_for(steps: int) -> list[int]:
            sizes = {BATCH: batch, "time": steps}
            return [math.prod(f if isinstance(f, int) else sizes[f] for f in a) for a in self._axes]

        timeless = shape_for(1)

        def read(result: Any) -> Array:
            rows, steps, shape = result, 1, timeless
            if type(result) is LoDTensor:
                rows = result.values
                steps = len(rows) // batch
                shape = shape_for(steps)
            # What has no batch axis is the same for all samples.
            array = rows.reshape(batch, steps, *fixed)[:samples].transpose(order)
            return np.ascontiguousarray(array, dtype).reshape(shape)

        return read
