"""Reads an ONNX file, and refuses one that has operators or dtypes that lodrt lacks."""

import collections
import dataclasses
import os
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import external_data_helper

from lodrt._arguments import wrong_type
from lodrt._dense import UnsupportedError, storage_dtype
from lodrt._errors import FileError, InvalidValueError, MissingFileError
from lodrt.onnx._node import OPERATORS, as_dtype, subgraphs
from lodrt.onnx._operators import register_all

Source: TypeAlias = str | bytes | os.PathLike[str]

_FIRST_OPSET = 9
_QUANTIZED = ("Quantiz", "Dequantiz", "QLinear", "Integer", "NBits", "QGemm", "QAttention")


@dataclasses.dataclass(frozen=True)
class Declared:
    """An input or an output. An open size is its name or None, and an unknown shape is None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None


def looks_like(a: Declared, b: Declared) -> bool:
    """Whether their dtypes and shapes agree, as far as those are known."""
    if a.dtype != b.dtype or a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return False
    pairs = zip(a.shape, b.shape, strict=True)
    return all(x == y or not (isinstance(x, int) and isinstance(y, int)) for x, y in pairs)


class OnnxFile:
    """A model that has been checked, with its external data, and its own functions written out."""

    def __init__(self, source: Source) -> None:
        register_all()
        if not isinstance(source, str | bytes | os.PathLike):
            raise wrong_type(source, "The ONNX model", "a file name or the file's bytes")
        path = None if isinstance(source, bytes) else os.fsdecode(source)
        self.name = "model.onnx" if path is None else os.path.basename(path)
        self.title = "The ONNX model" if path is None else f'The ONNX model "{path}"'
        model = self._parse(source if isinstance(source, bytes) else _read(os.fsdecode(source)))
        for tensor in _tensors(model):
            if external_data_helper.uses_external_data(tensor):
                self._load_external(tensor, path)
        ports = [*model.graph.input, *model.graph.output]
        shapes = [_shape(port) for port in ports]
        model = self._checked(model)
        self.graph = model.graph
        versions = [x.version for x in model.opset_import if x.domain in ("", "ai.onnx")]
        self.opset = max(versions, default=0)
        self._refuse_what_is_lacking()

        declared = [
            Declared(port.name, as_dtype(port.type.tensor_type.elem_type), shape)
            for port, shape in zip(ports, shapes, strict=True)
        ]
        weights = {tensor.name for tensor in self.graph.initializer}
        inputs, self.outputs = declared[: len(self.graph.input)], declared[len(self.graph.input) :]
        self.inputs = [port for port in inputs if port.name not in weights]
        # Inputs that the file has a value for, which a caller may replace.
        self.defaults = [port for port in inputs if port.name in weights]

    def _parse(self, data: bytes) -> onnx.ModelProto:
        try:
            model = onnx.load_model_from_string(data)
        except DecodeError:
            model = onnx.ModelProto()
        if not model.HasField("graph"):
            raise InvalidValueError(
                f"{self.title} is not an ONNX file, or it is cut short. Copy or export it again."
            )
        return model

    def _load_external(self, tensor: onnx.TensorProto, path: str | None) -> None:
        location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
        what = f'{self.title} keeps the tensor "{tensor.name}" in the file "{location}"'
        if path is None:
            raise InvalidValueError(f"{what}. Give the model's file name, and not its bytes.")
        folder = os.path.realpath(os.path.dirname(path))
        target = os.path.realpath(os.path.join(folder, location.replace("\0", "")))
        if os.path.commonpath([folder, target]) != folder:
            raise InvalidValueError(
                f"{what}, which lies outside the model's folder. Copy the data beside the model."
            )
        try:
            external_data_helper.load_external_data_for_tensor(tensor, folder)
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise FileError(f"{what}, which cannot be read: {error}") from None
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]

    def _checked(self, model: onnx.ModelProto) -> onnx.ModelProto:
        # The checker demands shapes that ONNX Runtime does without.
        for port in (*model.graph.input, *model.graph.output):
            if port.type.HasField("tensor_type"):
                port.type.tensor_type.shape.SetInParent()
        try:
            onnx.checker.check_model(model)
            return onnx.inliner.inline_local_functions(model) if model.functions else model
        except (onnx.checker.ValidationError, ValueError, RuntimeError) as error:
            reason = " ".join(str(error).split())
            raise InvalidValueError(f"{self.title} is not valid: {reason}") from None

    def _refuse_what_is_lacking(self) -> None:
        operators: collections.Counter[str] = collections.Counter()
        types: dict[str, str] = {}
        for graph in _graphs(self.graph):
            operators.update(name for node in graph.node if (name := self._lacking(node)))
            typed = [(tensor.name, tensor.data_type) for tensor in graph.initializer]
            typed += [
                (node.output[0], x.t.data_type if x.name == "value" else x.i)
                for node in graph.node
                for x in node.attribute
                if (node.op_type, x.name) in (("Cast", "to"), ("Constant", "value"))
            ]
            for name, code in typed:
                types.setdefault(_lacking_dtype(code), name)
        for port in (*self.graph.input, *self.graph.output):
            kind = str(port.type.WhichOneof("value")).removesuffix("_type")
            lacking = _lacking_dtype(port.type.tensor_type.elem_type) if kind == "tensor" else kind
            types.setdefault(lacking, port.name)
        types.pop("", None)

        lines = [
            f"the operator {name}" + (f", in {count} nodes" if count > 1 else "")
            for name, count in sorted(operators.items())
        ]
        lines += [f'the type {kind}, as in "{name}"' for kind, name in sorted(types.items())]
        if self.opset > onnx.defs.onnx_opset_version():
            lines.append(f"opset {self.opset}, which the installed onnx package does not know")
        if not lines:
            return
        advice = "Export it without these, or run it with ONNX Runtime."
        if any(part in name for name in operators for part in _QUANTIZED):
            advice = "This file is quantized. Use the float one that it was made from."
        elif not operators and set(types) <= {"float16", "bfloat16"} and types:
            advice = "Use the float32 file that it was made from."
        listed = "".join(f"\n  - {line}" for line in lines)
        raise UnsupportedError(f"{self.title} needs what lodrt does not have:{listed}\n{advice}")

    def _lacking(self, node: onnx.NodeProto) -> str:
        if node.domain not in ("", "ai.onnx"):
            return f"{node.domain}.{node.op_type}"
        if node.op_type not in OPERATORS:
            return str(node.op_type)
        if self.opset < _FIRST_OPSET:
            later = onnx.defs.get_schema(node.op_type, _FIRST_OPSET).since_version
            if later > self.opset:
                return f"{node.op_type} of opset {self.opset} (export with {_FIRST_OPSET} or later)"
        return ""


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(onnx.checker.MAXIMUM_PROTOBUF if os.path.isfile(path) else 2**28)
    except (OSError, ValueError) as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        reason = getattr(error, "strerror", error)
        raise kind(f'Cannot read the ONNX model "{path}": {reason}.') from None


def _shape(port: onnx.ValueInfoProto) -> tuple[int | str | None, ...] | None:
    if not port.type.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in port.type.tensor_type.shape.dim
    )


def _lacking_dtype(code: int) -> str:
    try:
        storage_dtype(as_dtype(code))
    except UnsupportedError:
        known = code in onnx.TensorProto.DataType.values()
        return str(onnx.TensorProto.DataType.Name(code)).lower() if known else f"number {code}"
    return ""


def _graphs(graph: Any) -> Iterator[Any]:
    """A graph or a function, and the graphs inside it."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from _graphs(inner)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for graph in (inner for outer in (model.graph, *model.functions) for inner in _graphs(outer)):
        yield from getattr(graph, "initializer", ())
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            yield from [attribute.t] * attribute.HasField("t") + list(attribute.tensors)
