"""ONNX Runtime's calls, on lodrt."""

import dataclasses
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from lodrt._arguments import as_list, wrong_type
from lodrt._caller import warn
from lodrt._data.arrays import Array, as_numbers, convert
from lodrt._dense import UnsupportedError
from lodrt._errors import Error, InvalidValueError, MissingKeyError, WrongTypeError
from lodrt._runtime.executor import Executor
from lodrt._runtime.model import as_weight_names
from lodrt.onnx._axes import Reading, readings_of_arrays
from lodrt.onnx._dense_call import Call, DenseProgram
from lodrt.onnx._file import Declared, OnnxFile, Source, looks_like
from lodrt.onnx._translation import BATCH, Rounding, has_time, refusal_message
from lodrt.onnx._walk import RefusalError

_DEVICES = {"CUDAExecutionProvider": "cuda", "CPUExecutionProvider": "cpu"}

# Each program holds its own copy of the weights.
_MAX_PROGRAMS = 8
_MAX_CALLS = 256


def get_available_providers() -> list[str]:
    """ONNX Runtime's names of the devices that lodrt can use on this machine."""
    return [provider for provider, device in _DEVICES.items() if _works(device)]


def _works(device: str) -> bool:
    try:
        Executor(device)
    except Error:
        return False
    return True


class SessionOptions:
    """Takes ONNX Runtime's options, so that code which sets them runs. None has an effect.

    lodrt's threads belong to the process. Set them with `lr.set_flags({"num_threads": 1})`.
    """

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Accepts an entry, and drops it."""


@dataclasses.dataclass(frozen=True)
class NodeArg:
    """An input or an output as the file declares it, in ONNX Runtime's words."""

    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`, with the same arrays in and out.

    `path_or_bytes` is an ONNX file. Of the `providers`, the first that works here is used, and by
    default the CPU. A file with operators that lodrt lacks is refused at once. The first `run`
    translates it, for any batch size and length if it can, and otherwise for the shapes at hand.
    Any number of threads may run a session at once. `precision` and `keep_float32` are as for
    `load`.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        precision: str | None = None,
        keep_float32: Iterable[str] = (),
    ) -> None:
        self._rounding = Rounding(precision, as_weight_names(keep_float32, "InferenceSession"))
        self._provider, self._device = _choose_device(providers, provider_options)
        self._file = OnnxFile(path_or_bytes)
        self._ports = {port.name: port for port in (*self._file.inputs, *self._file.defaults)}
        self._lock = threading.Lock()
        self._programs: list[DenseProgram] = []
        self._translations = 0
        # The inputs whose values some program depends on.
        self._fixed: frozenset[str] = frozenset(port.name for port in self._file.defaults)
        self._calls: dict[object, tuple[Call, DenseProgram]] = {}

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run needs, each with its `name`, `type` and `shape`."""
        return [*map(_node_arg, self._file.inputs)]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, likewise."""
        return [*map(_node_arg, self._file.outputs)]

    def get_providers(self) -> list[str]:
        """The provider that it runs on."""
        return [self._provider]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Array]:
        """The outputs of those names, or all of them for None."""
        try:
            call, program = self._calls[self._key(output_names, input_feed)]
            arrays = input_feed
        except (KeyError, AttributeError, TypeError):
            arrays = self._arrays(input_feed)
            call, program = self._prepare(output_names, arrays)
        try:
            return call(arrays)
        except InvalidValueError:
            if not any(map(has_time, program.forms.values())):
                raise
        # Two lengths differ that the program took for equal. One of them may be 1, and broadcast.
        return self._prepare(output_names, arrays, general=False)[0](arrays)

    def _key(self, output_names: Sequence[str] | None, arrays: Mapping[str, Array]) -> object:
        fixed = self._fixed
        return (
            output_names and tuple(output_names),
            *[
                (name, x.shape, x.dtype, type(x), name in fixed and x.tobytes())
                for name, x in arrays.items()
            ],
        )

    def _arrays(self, feed: object) -> dict[str, Array]:
        if not isinstance(feed, Mapping):
            raise wrong_type(feed, "run: input_feed", "a dict from the names of inputs to arrays")
        needed = [port.name for port in self._file.inputs]
        for name in (*feed, *needed):
            if name not in self._ports or name not in feed:
                problem = "lacks the input" if name in needed else "has the unknown input"
                raise MissingKeyError(f'run: the feed {problem} "{name}". The inputs are {needed}.')
        return {name: _as_input(value, self._ports[name]) for name, value in feed.items()}

    def _prepare(
        self, output_names: Sequence[str] | None, arrays: Mapping[str, Array], general: bool = True
    ) -> tuple[Call, DenseProgram]:
        known = [port.name for port in self._file.outputs]
        outputs = as_list(output_names, "run: output_names", "a list") if output_names else known
        for name in outputs:
            if name not in known:
                raise MissingKeyError(f'run: there is no output "{name}". The outputs are {known}.')
        with self._lock:
            fitting = (p for p in self._programs if general and p.sizes_in(arrays) is not None)
            program = next(fitting, None) or self._translate(arrays, general)
            entry = program.bind(program.sizes_in(arrays) or {}, outputs), program
            if len(self._calls) >= _MAX_CALLS:
                self._calls.clear()
            self._calls[self._key(output_names, arrays)] = entry
        return entry

    def _translate(self, arrays: Mapping[str, Array], general: bool) -> DenseProgram:
        shapes = {port.name: arrays[port.name].shape for port in self._file.inputs}
        readings = list(readings_of_arrays(self._file.inputs, shapes))
        for forms in readings[:-1] if general else []:
            try:
                program = self._program_for(forms, arrays, is_last=False)
            except RefusalError:
                continue
            self._keep(program)
            return self._for_one_frame(program, arrays) or program
        try:
            return self._keep(self._program_for(readings[-1], arrays, is_last=True))
        except RefusalError as refusal:
            raise UnsupportedError(refusal_message(self._file, refusal)) from None

    def _for_one_frame(
        self, program: DenseProgram, arrays: Mapping[str, Array]
    ) -> DenseProgram | None:
        """A graph that hands back a state, and no sequence, takes frames that seldom change size.

        It gets a second program for the size at hand, as work within a row is the faster.
        """
        timeless = [p for p in self._file.inputs if not has_time(program.forms.get(p.name, ()))]
        has_state = any(
            p.shape and any(looks_like(p, q) for q in self._file.outputs) for p in timeless
        )
        if program.gives_time or not has_state or len(timeless) == len(self._file.inputs):
            return None
        forms = {
            name: tuple(
                BATCH if a == BATCH else n for a, n in zip(form, arrays[name].shape, strict=True)
            )
            for name, form in program.forms.items()
        }
        try:
            return self._keep(
                DenseProgram(self._file, forms, program.fixed, self._device, self._rounding)
            )
        except RefusalError:
            return None

    def _program_for(
        self, forms: Reading, arrays: Mapping[str, Array], is_last: bool
    ) -> DenseProgram:
        """Where a node needs the value of an input, the program is made for the value at hand."""
        fixed = arrays.keys() - forms.keys()
        while True:
            values = {name: arrays[name].copy() for name in fixed}
            rest = {name: form for name, form in forms.items() if name not in fixed}
            try:
                return DenseProgram(self._file, rest, values, self._device, self._rounding)
            except RefusalError as refusal:
                is_open = any(isinstance(a, str) for name in refusal.needs for a in forms[name])
                if not refusal.needs or (is_open and not is_last):
                    raise
                fixed |= refusal.needs

    def _keep(self, program: DenseProgram) -> DenseProgram:
        self._fixed |= program.fixed.keys()
        self._programs = [program, *self._programs[: _MAX_PROGRAMS - 1]]
        self._calls.clear()
        self._translations += 1
        if self._translations == 2 * _MAX_PROGRAMS:
            values = f" and values of {sorted(program.fixed)}" if program.fixed else ""
            warn(
                f"{self._file.title} is translated again for new shapes{values}, which is slow. "
                "lodrt.onnx.load shows which nodes stand in the way of one translation for all."
            )
        return program


def _as_input(value: object, port: Declared) -> Array:
    what = f'run: the input "{port.name}"'
    array = as_numbers(value, what)
    if not isinstance(value, np.ndarray | np.generic):
        array = convert(array, port.dtype.name, what)
    if array.dtype != port.dtype:
        raise WrongTypeError(f"{what} is {array.dtype}, but must be {port.dtype}. Use astype.")
    if port.shape is not None and not looks_like(port, Declared("", array.dtype, array.shape)):
        raise InvalidValueError(f"{what} has the shape {array.shape}, but must have {port.shape}.")
    return array


def _node_arg(port: Declared) -> NodeArg:
    name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(port.dtype))
    return NodeArg(port.name, f"tensor({name.lower()})", list(port.shape or ()))


def _choose_device(providers: object, options: object) -> tuple[str, str]:
    listed = as_list(providers or [], "InferenceSession: providers", "a list of names")
    settings = as_list(options or [], "InferenceSession: provider_options", "a list of dicts")
    for i, entry in enumerate(listed):
        name, own = entry if isinstance(entry, tuple) else (entry, (settings[i:] or [{}])[0])
        device = _DEVICES.get(name)
        if device == "cuda" and "device_id" in own:
            device = f"cuda:{own['device_id']}"
        if device is not None and _works(device):
            return name, device
        warn(f'InferenceSession: the provider "{name}" is not available, and is passed over.')
    return "CPUExecutionProvider", "cpu"
