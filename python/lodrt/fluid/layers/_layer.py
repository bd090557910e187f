"""What every layer function does: take a name, make parameters, and append operators."""

from collections.abc import Sequence
from typing import Any

from lodrt._arguments import as_ints, wrong_type
from lodrt._errors import InvalidValueError
from lodrt.fluid import unique_name
from lodrt.fluid._errors import WrongKindError
from lodrt.fluid._program import Slots, declare_persistable, default_main_program
from lodrt.fluid._types import DType, VarType, element_type, is_float
from lodrt.fluid._variable import Parameter, Variable
from lodrt.fluid.initializer import Constant, Initializer, Xavier
from lodrt.fluid.param_attr import Attr, as_param_attr


class Layer:
    """One call of a layer function. Loading weights by name depends on the names that it makes."""

    def __init__(self, key: str, name: str | None = None) -> None:
        self.key = key
        self.name = unique_name.generate(key) if name is None else name
        self.program = default_main_program()

    def check(self, x: object) -> Variable:
        """`x`, for a layer that has to look at it before an operator checks it."""
        if not isinstance(x, Variable):
            raise wrong_type(x, f"{self.key}: the input", "a Variable of lodrt.fluid")
        return x

    def check_kind(self, x: Variable, kind: VarType) -> Variable:
        """`x`, which must be an array or a rank table. Anything but a Variable is left to `op`."""
        if isinstance(x, Variable) and x.type != kind:
            raise WrongKindError(
                f"{self.key}: {x!r} is a {x.type.name}, but must be a {kind.name}."
            )
        return x

    def temporary(self, kind: VarType = VarType.LOD_TENSOR, dtype: DType = "float32") -> Variable:
        name = unique_name.generate(f"{self.name}.tmp")
        while self.program._find(name):  # A loaded program's names were counted elsewhere.
            name = unique_name.generate(f"{self.name}.tmp")
        return self.program.current_block().create_var(name, dtype=dtype, type=kind)

    def parameter(
        self,
        attr: Attr,
        shape: Sequence[int],
        dtype: DType,
        is_bias: bool = False,
        default: Initializer | None = None,
    ) -> Variable:
        attr = as_param_attr(attr)
        name = attr.name or unique_name.generate(f"{self.name}.{'b' if is_bias else 'w'}")
        dims = as_ints(shape, f"{self.key}: a parameter's shape")
        if any(size < 1 for size in dims):
            raise InvalidValueError(
                f'{self.key}: the parameter "{name}" would have shape {list(dims)}. Its sizes, and '
                "so the width of the layer's input, must be known and above 0."
            )
        block = self.program.global_block()
        parameter = Parameter(block, name, VarType.LOD_TENSOR, element_type(dtype), dims, 0, True)
        parameter._attr, parameter.trainable = attr, attr.trainable and is_float(dtype)
        usual = Xavier() if is_float(dtype) and not is_bias else Constant()
        return declare_persistable(parameter, attr.initializer or default or usual)

    def ops(self, type: str, inputs: Slots, outputs: Sequence[str], **attrs: Any) -> list[Variable]:
        """Appends an operator with a new variable in each of the slots `outputs`."""
        results = {slot: self.temporary() for slot in outputs}
        self.append(type, inputs, results, **attrs)
        return list(results.values())

    def op(self, type: str, inputs: Slots, out: Variable | None = None, **attrs: Any) -> Variable:
        """Appends an operator whose one output is `out`, or a new variable."""
        out = self.temporary() if out is None else out
        self.append(type, inputs, {"Out": out}, **attrs)
        return out

    def append(self, type: str, inputs: Slots, outputs: Slots, **attrs: Any) -> None:
        self.program.current_block().append_op(type, inputs, outputs, attrs)

    def add_bias(self, x: Variable, attr: Attr, axis: int = 1, end: int | None = None) -> Variable:
        if attr is False:
            return x
        bias = self.parameter(attr, x.shape[axis:end], x.dtype, is_bias=True)
        return self.op("elementwise_add", {"X": x, "Y": bias}, axis=axis)

    def activate(self, x: Variable, act: str | None) -> Variable:
        return x if act is None else self.op(act, {"X": x})


def apply(type: str, x: Variable | Sequence[Variable], name: str | None, **attrs: Any) -> Variable:
    """A layer that is one operator from X to Out."""
    return Layer(type, name).op(type, {"X": x}, **attrs)


def apply_shaping(type: str, x: Variable, name: str | None, **attrs: Any) -> Variable:
    """The same, for the operators that also have the output XShape."""
    return Layer(type, name).ops(type, {"X": x}, ["Out", "XShape"], **attrs)[0]


def ints(values: Any, what: str) -> list[int]:
    return list(as_ints(values, what))
