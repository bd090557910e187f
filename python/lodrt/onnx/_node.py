"""A node as the code of its operator sees it, and the table of operators."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import onnx
from onnx import numpy_helper

from lodrt import _dense as dense
from lodrt._data.arrays import Array
from lodrt._dense import Dim, Tensor, UnsupportedError

if TYPE_CHECKING:
    from lodrt.onnx._walk import Frame


@dataclasses.dataclass(frozen=True)
class Stacked:
    """A list that a loop has made, with one entry for each step along the first axis."""

    entries: Tensor


Value: TypeAlias = Tensor | list[Tensor] | Stacked

# It returns the node's one output, or a tuple of them.
Translator: TypeAlias = Callable[["Node"], Value | tuple[Value, ...]]
_T = TypeVar("_T", bound=Translator)

OPERATORS: dict[str, Translator] = {}


def operator(*names: str) -> Callable[[_T], _T]:
    def register(translate: _T) -> _T:
        OPERATORS.update(dict.fromkeys(names, translate))
        return translate

    return register


class Node:
    """Arguments go by their names in the ONNX specification.

    Later opsets have turned many attributes into inputs of the same name, so the functions that
    read a value look in both places. Defaults come from the operator's schema.

    Attributes:
        unread: Attributes that the operator's code has not looked at. They get the node refused.
        needs: The model's inputs whose values would have helped to translate it.
    """

    def __init__(self, proto: onnx.NodeProto, frame: Frame) -> None:
        self.proto, self.frame = proto, frame
        self.type: str = proto.op_type
        self.schema = onnx.defs.get_schema(proto.op_type, frame.opset)
        self.version: int = self.schema.since_version
        self.inputs = [frame.values[name] if name else None for name in proto.input]
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._positions = {formal.name: i for i, formal in enumerate(self.schema.inputs)}
        self.unread = set(self._attributes)
        self.needs: set[str] = set()

    def __getitem__(self, key: int | str) -> Tensor:
        """An input that must be there."""
        value = self.optional(key)
        if value is None:
            raise UnsupportedError(f"lacks its input {key}")
        return value

    def optional(self, key: int | str) -> Tensor | None:
        position = self._position(key)
        value = None if position is None else self.inputs[position]
        return None if value is None else as_tensor(value)

    def tensors(self) -> list[Tensor]:
        return [as_tensor(value) for value in self.inputs]

    def attribute(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        attribute = self._attributes.get(name)
        if attribute is None and name in self.schema.attributes:
            attribute = self.schema.attributes[name].default_value
        if attribute is None or attribute.type == onnx.AttributeProto.UNDEFINED:
            return default
        return _plain(onnx.helper.get_attribute_value(attribute))

    def ignore(self, *names: str) -> None:
        """For attributes that do not change a result at inference."""
        self.unread.difference_update(names)

    def operand(self, name: str, dtype: np.dtype[Any] | None = None) -> Tensor | None:
        """The input or the attribute of that name."""
        value = self.attribute(name)
        return self.optional(name) if value is None else dense.constant(value, dtype)

    def array(self, key: int | str) -> Array | None:
        """An argument whose value must be known now."""
        value = self.operand(key) if isinstance(key, str) else self.optional(key)
        if value is None:
            return None
        if (array := value.numpy()) is None:
            self.note_need(key)
            name = key if isinstance(key, str) else self.schema.inputs[key].name
            raise UnsupportedError(f"needs its input {name} before the run")
        return array

    def ints(self, name: str) -> list[int] | None:
        array = self.array(name)
        return None if array is None else [int(value) for value in array.flat]

    def integer(self, name: str, default: int | None = None) -> int:
        values = self.ints(name) or ([] if default is None else [default])
        if len(values) != 1:
            raise UnsupportedError(f"needs one integer as {name}")
        return values[0]

    def sizes(self, key: int | str) -> list[Dim] | None:
        """Integers that may also be sizes of the run."""
        value = self.operand(key, np.dtype("int64")) if isinstance(key, str) else self.optional(key)
        if value is not None and value.sources:
            self.note_need(key)
        return None if value is None else value.sizes()

    def note_need(self, key: int | str) -> None:
        position = self._position(key)
        if position is not None and self.inputs[position] is not None:
            self.needs |= self.frame.reads[self.proto.input[position]]

    def _position(self, key: int | str) -> int | None:
        position = key if isinstance(key, int) else self._positions.get(key)
        return position if position is not None and position < len(self.inputs) else None


def as_tensor(value: Value | None) -> Tensor:
    if not isinstance(value, Tensor):
        raise UnsupportedError("has a list, or nothing, where a tensor is needed")
    return value


def as_dtype(code: int) -> np.dtype[Any]:
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise UnsupportedError(f"has the unknown type {code}") from None


def subgraphs(node: onnx.NodeProto) -> Sequence[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_plain, value)]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
