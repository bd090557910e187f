"""Variables, and the operators that Python's syntax gives them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from lodrt._errors import WrongTypeError
from lodrt.fluid._coverage import Partial
from lodrt.fluid._types import DType, VarType
from lodrt.fluid.param_attr import ParamAttr

if TYPE_CHECKING:
    from lodrt import _core
    from lodrt.fluid._program import Block


class Variable(Partial):
    """A named value in a program. Unlike lodrt's own, it may be written more than once.

    Attributes:
        shape: The whole shape, with -1 where only a run can tell.
        persistable: Set it to have each run leave the variable's value in the scope.
        stop_gradient: Set it to keep gradients from passing through the variable.
    """

    # Makes `number * variable` call our reflected operator, even for a NumPy number.
    __array_ufunc__ = None

    def __init__(
        self,
        block: Block,
        name: str,
        type: VarType,
        dtype: VarType,
        shape: tuple[int, ...],
        lod_level: int,
        persistable: bool,
    ) -> None:
        self.block = block
        self.name = name
        self.type = type
        self.dtype = dtype
        self.shape = shape
        self.lod_level = lod_level
        self._persistable = persistable
        self.stop_gradient = False
        self._is_input = False
        self._checks_feed = False  # Whether a feed must have the declared shape.
        self._is_computed = False  # Whether its first value comes from an operator.

    @property
    def persistable(self) -> bool:
        return self._persistable

    @persistable.setter
    def persistable(self, value: bool) -> None:
        self._persistable = bool(value)
        self.block.program._plans.clear()

    @property
    def _is_stored(self) -> bool:
        """Whether a run takes its first value from the scope, as it does a parameter's."""
        has_shape = self.type != VarType.LOD_TENSOR or -1 not in self.shape
        return self.persistable and has_shape and not self._is_input and not self._is_computed

    def _describe(self) -> _core.FluidVar:
        kind, dtype = int(self.type), int(self.dtype)
        return self.name, kind, dtype, list(self.shape), self.lod_level, self._is_stored

    def __repr__(self) -> str:
        return (
            f'<{type(self).__name__} "{self.name}": {self.dtype.name} {list(self.shape)}, '
            f"lod_level {self.lod_level}>"
        )

    def astype(self, dtype: DType) -> Variable:
        """The same as `layers.cast`."""
        from lodrt.fluid.layers import cast

        return cast(self, dtype)

    def __getitem__(self, index: Any) -> Variable:
        from lodrt.fluid.layers._syntax import subscript

        return subscript(self, index)

    def __iter__(self) -> NoReturn:
        raise WrongTypeError(f"{self!r} has no values to iterate over until a program runs.")

    def __neg__(self) -> Variable:
        return self * -1

    def __add__(self, other: Variable | float) -> Variable:
        return _binary("elementwise_add", self, other)

    def __radd__(self, other: float) -> Variable:
        return _binary("elementwise_add", self, other)

    def __sub__(self, other: Variable | float) -> Variable:
        return _binary("elementwise_sub", self, other)

    def __rsub__(self, other: float) -> Variable:
        return -self + other

    def __mul__(self, other: Variable | float) -> Variable:
        return _binary("elementwise_mul", self, other)

    def __rmul__(self, other: float) -> Variable:
        return _binary("elementwise_mul", self, other)

    def __truediv__(self, other: Variable | float) -> Variable:
        return _binary("elementwise_div", self, other)

    def __rtruediv__(self, other: float) -> Variable:
        return _binary("elementwise_div", other, self)

    def __pow__(self, other: Variable | float) -> Variable:
        return _binary("elementwise_pow", self, other)

    def __rpow__(self, other: float) -> Variable:
        return _binary("elementwise_pow", other, self)

    def __lt__(self, other: Variable | float) -> Variable:
        return _binary("less_than", self, other)

    def __le__(self, other: Variable | float) -> Variable:
        return _binary("less_equal", self, other)

    def __gt__(self, other: Variable | float) -> Variable:
        return _binary("greater_than", self, other)

    def __ge__(self, other: Variable | float) -> Variable:
        return _binary("greater_equal", self, other)


class Parameter(Variable):
    """A persistable variable that optimizers change, as long as it is `trainable`."""

    trainable = True
    _attr = ParamAttr()


def _binary(operator: str, x: Variable | float, y: Variable | float) -> Variable:
    from lodrt.fluid.layers._syntax import binary

    return binary(operator, x, y)
