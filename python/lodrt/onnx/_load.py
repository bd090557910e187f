"""An ONNX file as a lodrt model: checks the arguments, and asks for those that are missing."""

import dataclasses
import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy.typing as npt

from lodrt._arguments import as_dict, as_int, as_list, as_text
from lodrt._data.arrays import Array
from lodrt._data.arrays import convert as as_array_of
from lodrt._dense import UnsupportedError
from lodrt._errors import InvalidValueError
from lodrt._runtime.model import Model, as_weight_names
from lodrt.onnx import _axes
from lodrt.onnx._axes import Reading
from lodrt.onnx._file import Declared, OnnxFile, Source, looks_like
from lodrt.onnx._ragged import last_row_size, translate
from lodrt.onnx._translation import BATCH, Rounding, Saved, has_time, refusal_message
from lodrt.onnx._walk import RefusalError


def load(
    path: Source,
    device: str = "cpu",
    precision: str | None = None,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    fixed: Mapping[str, npt.ArrayLike] | None = None,
    states: Mapping[str, str] | None = None,
    overlap: Mapping[str, int] | None = None,
    keep_float32: Iterable[str] = (),
) -> Model:
    """The graph of an ONNX file, or of its bytes, as an `lr.Model` over samples of unequal length.

    A sample is one of the graph's arrays with no batch axis, and with time first. Where the file
    fixes its batch at 1, that axis is the first of size 1. Start with no other argument: if the
    file leaves something open, the error shows what to pass.

    Args:
        precision: As for `lr.load`.
        shapes: The axes of inputs, each as "batch", "time" or a size.
        fixed: Inputs that always have one value, such as a sample rate.
        states: Pairs each input that is a state with the output that is its next value. A graph of
            one frame then takes a sequence of frames for each stream. `{}` says there are none.
        overlap: How many elements at the start of an input's frame, along its last axis, repeat the
            end of the frame before. The model keeps those as a state, and takes only the new ones.
        keep_float32: The nodes that stay in float32. A node with no name goes by its first output.
    """
    options = Options(
        shapes=as_dict({} if shapes is None else shapes, "load: shapes"),
        fixed=as_dict({} if fixed is None else fixed, "load: fixed"),
        states=None if states is None else as_dict(states, "load: states"),
        overlap=as_dict({} if overlap is None else overlap, "load: overlap"),
    )
    rounding = Rounding(precision, as_weight_names(keep_float32, "load"))
    return convert(OnnxFile(path), options).as_model(device, rounding)


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `load`. With `as_flags`, messages show them as the command takes them."""

    shapes: Mapping[str, Any]
    fixed: Mapping[str, Any]
    states: Mapping[str, Any] | None
    overlap: Mapping[str, Any]
    as_flags: bool = False

    def name(self, argument: str) -> str:
        return f"--{argument.removesuffix('s')}" if self.as_flags else f"{argument}="

    def show(self, argument: str, values: Mapping[str, Any]) -> str:
        if not self.as_flags:
            text = json.dumps(values, ensure_ascii=False)
            return f"{argument}={text}".replace('"SIZE"', "SIZE").replace('"VALUE"', "VALUE")
        texts = {k: ",".join(map(str, v)) if isinstance(v, list) else v for k, v in values.items()}
        flags = [f"{self.name(argument)} {shlex.quote(f'{k}={v}')}" for k, v in texts.items()]
        return " ".join(flags) or "--no-state"


def convert(file: OnnxFile, options: Options) -> Saved:
    return _Conversion(file, options).choose()


class _Conversion:
    def __init__(self, file: OnnxFile, options: Options) -> None:
        self._file, self._options = file, options
        known = {port.name: port for port in (*file.inputs, *file.defaults)}
        self._require_names("fixed", options.fixed, "input", list(known))
        self._fixed = {name: self._value(known[name], x) for name, x in options.fixed.items()}
        self._ports = [port for port in file.inputs if port.name not in self._fixed]
        names = [port.name for port in self._ports]
        if not names:
            raise InvalidValueError(f"{file.title} has no input that is not fixed.")
        self._states = dict(options.states or {})
        self._require_names("shapes", options.shapes, "input", names)
        self._require_names("states", self._states, "input", names)
        self._require_names(
            "states", self._states.values(), "output", [p.name for p in file.outputs]
        )
        self._require_names(
            "overlap", options.overlap, "input", [n for n in names if n not in self._states]
        )

    def choose(self) -> Saved:
        forms, unknown = self._forms()
        if self._options.states is None:
            self._ask_for_states(forms)
        readings = _axes.readings_of_file(forms, unknown)
        found: list[tuple[Reading, Saved]] = []
        refusals = []
        for reading in readings:
            if self._options.overlap and any(map(has_time, reading.values())):
                continue
            guessed = any(BATCH in reading[n] and BATCH not in form for n, form in forms.items())
            try:
                model = translate(
                    self._file, reading, self._fixed, self._states, self._overlap(reading), guessed
                )
            except RefusalError as refusal:
                refusals.append(refusal)
                continue
            # If time goes in and none comes out, it may be a frame's size, which is not guessed.
            is_chunked = any(y.lod_level for y in model.fetch.values())
            if is_chunked or not self._states or not any(map(has_time, reading.values())):
                found.append((reading, model))
        # The first reading has the most batch axes. If it leaves no time, the rows are independent.
        if len(found) == 1 or (found and not any(map(has_time, found[0][0].values()))):
            return found[0][1]
        raise self._error(forms, unknown, [reading for reading, _ in found], refusals)

    def _forms(self) -> tuple[Reading, list[str]]:
        """The axes as far as they are given or named, and the keys of those that are not."""
        roles: dict[str, int | str] = {}
        ranks = {}
        for port in self._ports:
            given = self._options.shapes.get(port.name)
            if given is None and port.shape is None:
                example = self._options.show("shapes", {port.name: [BATCH, "time", "SIZE"]})
                raise InvalidValueError(
                    f'{self._file.title} has no shape for "{port.name}". Pass, say, {example}.'
                )
            axes = [] if given is None else self._axes(port, given)
            ranks[port.name] = len(axes) if port.shape is None else len(port.shape)
            for a, axis in enumerate(axes):
                if (key := _axes.axis_key(port, a)) is not None:
                    roles[key] = key if axis == "time" else axis
        forms, unknown = {}, []
        for port in self._ports:
            form: list[int | str] = []
            given = self._options.shapes.get(port.name)
            for a in range(ranks[port.name]):
                key = _axes.axis_key(port, a)
                if given is not None:
                    form.append(key or f"{port.name}[{a}]" if given[a] == "time" else given[a])
                elif key is None:
                    form.append(port.shape[a])  # type: ignore[index, arg-type]
                else:
                    form.append(roles.get(key, BATCH if _axes.is_named_batch(key) else key))
                    if key not in roles and form[-1] == key and not _axes.is_named_time(key):
                        unknown.append(key)
            forms[port.name] = tuple(form)
        return forms, list(dict.fromkeys(unknown))

    def _axes(self, port: Declared, given: object) -> list[int | str]:
        what = f'{self._options.name("shapes")} for "{port.name}"'
        axes: list[int | str] = [
            axis
            if axis in (BATCH, "time")
            else as_int(axis, f'{what}: an axis other than "batch" and "time"', 0)
            for axis in as_list(given, what, 'a list such as ["batch", "time", 80]')
        ]
        own = Declared("", port.dtype, tuple(1 if axis == BATCH else axis for axis in axes))
        if not _axes.is_possible(tuple(axes)):
            raise InvalidValueError(f'{what} is {axes}, but may have one "batch" and one "time".')
        if port.shape is not None and not looks_like(port, own):
            raise InvalidValueError(f"{what} is {axes}, but the file declares {list(port.shape)}.")
        return axes

    def _value(self, port: Declared, given: object) -> Array:
        what = f'{self._options.name("fixed")} for "{port.name}"'
        value = as_array_of(given, port.dtype.name, what)
        if value.ndim == 0 and port.shape and set(port.shape) == {1}:
            value = value.reshape([1] * len(port.shape))
        if port.shape is not None and not looks_like(port, Declared("", port.dtype, value.shape)):
            raise InvalidValueError(f"{what} has the shape {value.shape}, but needs {port.shape}.")
        return value

    def _overlap(self, reading: Reading) -> dict[str, int]:
        counts = {}
        for name, given in self._options.overlap.items():
            what = f'{self._options.name("overlap")} for "{name}"'
            count, size = as_int(given, what, 0), last_row_size(reading[name])
            if count >= size:
                raise InvalidValueError(
                    f"{what} is {count}, but a whole frame has {size} elements."
                )
            if count:
                counts[name] = count
        return counts

    def _require_names(self, argument: str, names: Any, kind: str, known: Sequence[str]) -> None:
        for name in names:
            if as_text(name, f"{self._options.name(argument)}: a name") not in known:
                raise InvalidValueError(
                    f'{self._options.name(argument)} names the {kind} "{name}", but it can name '
                    f"only {list(known)}."
                )

    def _ask_for_states(self, forms: Reading) -> None:
        """A graph of one frame would run, but on one frame alone, which is seldom what is meant."""
        pairs: dict[str, str] = {}
        outputs = self._file.outputs
        for port in self._ports[1:]:
            free = [
                y.name for y in outputs[1:] if looks_like(port, y) and y.name not in pairs.values()
            ]
            named_time = any(
                isinstance(a, str) and _axes.is_named_time(a) for a in forms[port.name]
            )
            if free and port.shape and not named_time:
                pairs[port.name] = free[0]
        first = outputs[0].shape or ()
        if pairs and not any(isinstance(a, str) and _axes.is_named_time(f"'{a}'") for a in first):
            show = self._options.show
            raise InvalidValueError(
                f"{self._file.title} has inputs that look like states. If each goes with this "
                f"output, pass {show('states', pairs)}. If they are ordinary inputs, pass "
                f"{show('states', {})}."
            )

    def _error(
        self,
        forms: Reading,
        unknown: Sequence[str],
        found: Sequence[Reading],
        refusals: Sequence[RefusalError],
    ) -> InvalidValueError:
        show, title = self._options.show, self._file.title
        needy = next((refusal for refusal in refusals if refusal.needs), None)
        if found:
            choices = " or ".join(show("shapes", _as_arguments(reading)) for reading in found[:4])
            return InvalidValueError(f"{title} does not say which axis is time. Pass {choices}.")
        if needy is not None:
            example = show("fixed", dict.fromkeys(sorted(needy.needs), "VALUE"))
            advice = f"It needs the values of some inputs beforehand. Pass {example}."
            return UnsupportedError(refusal_message(self._file, needy, advice))
        is_framed = bool(self._states or self._options.overlap)
        sizes = _as_arguments(forms, unknown, "SIZE" if is_framed else "time")
        advice = ""
        if any("SIZE" in axes for axes in sizes.values()):
            declared = {
                port.name: list(port.shape or ()) for port in self._ports if port.name in sizes
            }
            advice = (
                f"The file declares {declared}, and no size is guessed. Say what each axis is, "
                f'with "batch", "time" or a number for each SIZE: {show("shapes", sizes)}.'
            )
            if is_framed:
                frame = show("overlap", {next(iter(sizes)): "SIZE"})
                advice += f" If a frame starts with the end of the one before, add {frame}."
        elif any(map(has_time, forms.values())):
            example = show("shapes", _as_arguments(forms, unknown, "SIZE"))
            advice = f"For one length only, pass {example}. InferenceSession does that by itself."
        if refusals:
            return UnsupportedError(refusal_message(self._file, refusals[0], advice))
        return InvalidValueError(f"{title} leaves sizes open. {advice}")


def _as_arguments(
    forms: Reading, unknown: Sequence[str] = (), time: str = "time"
) -> dict[str, list[int | str]]:
    """`forms` as `shapes` would state them, for the inputs that have open axes."""

    def word(form: Sequence[int | str], a: int) -> int | str:
        if form[a] in unknown:
            return BATCH if a == 0 and BATCH not in form else "SIZE"
        return form[a] if isinstance(form[a], int) or form[a] == BATCH else time

    return {
        name: [word(form, a) for a in range(len(form))]
        for name, form in forms.items()
        if has_time(form)
    }
