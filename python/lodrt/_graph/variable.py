"""Variables, the operators that Python's syntax gives them, and the one way to emit an operator."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from lodrt._arguments import as_int, wrong_type
from lodrt._data.arrays import Array, as_numbers, convert
from lodrt._errors import InvalidValueError, OutOfRangeError, WrongTypeError
from lodrt._graph.context import entered

if TYPE_CHECKING:
    from lodrt import _core
    from lodrt._graph.program import Program

Attribute: TypeAlias = int | float | str | bytes | Sequence[int]
Index: TypeAlias = int | slice | EllipsisType | None


class Variable:
    """A value in a program. It has no numbers until an executor runs the program.

    Shapes, axes and indices all concern one row. Numbers and arrays in arithmetic become
    constants of the variable's dtype.

    >>> with lr.Program() as program:
    ...     x = lr.data("x", shape=[3], lod_level=1)
    ...     y = (1 - x[1:]) * x[0]
    >>> y.shape, y.lod_level
    ((2,), 1)
    >>> lr.Executor().run(program, {"x": [[], [[2, 3, 4]]]}, [y])[0].tolist()
    [[], [[-4.0, -6.0]]]

    Comparisons give bools, which `&`, `|`, `^` and `~` combine. Ids that have symbols can be tested
    against a symbol. `//` and `%` round down as in NumPy, and an integer over 0 gives 0.

    >>> with lr.Program() as program:
    ...     ids = lr.data("ids", dtype="int64", symbols=["<end>", "a", "b"])
    ...     even_letter = (ids != "<end>") & (ids % 2 == 0)
    >>> lr.Executor().run(program, {"ids": ["a", "b", "<end>"]}, [even_letter])
    [array([False,  True, False])]
    """

    __slots__ = ("_number", "_program", "_type")

    # Makes `array * variable` call our reflected operator, not NumPy's loop over elements.
    __array_ufunc__ = None

    def __init__(self, program: Program, number: int) -> None:
        self._program = program
        self._number = number
        self._type = program._native.type(number)

    @property
    def name(self) -> str:
        """The name under which its program knows it."""
        return self._program._native.name(self._number)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row, or the whole shape of a value with no rows, such as a weight."""
        return self._type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._type.dtype)

    @property
    def lod_level(self) -> int:
        """How many levels of sequences group its rows."""
        return max(self._type.depth, 0)

    @property
    def T(self) -> Variable:  # noqa: N802
        """Each row with its axes in reverse order."""
        return emit("transpose", self, axes=tuple(reversed(range(len(self.shape)))))

    def __repr__(self) -> str:
        return f'<Variable "{self.name}": {self._type}>'

    def __add__(self, other: Operand) -> Variable:
        return binary("add", self, other)

    def __radd__(self, other: Operand) -> Variable:
        return binary("add", other, self)

    def __sub__(self, other: Operand) -> Variable:
        return binary("sub", self, other)

    def __rsub__(self, other: Operand) -> Variable:
        return binary("sub", other, self)

    def __mul__(self, other: Operand) -> Variable:
        return binary("mul", self, other)

    def __rmul__(self, other: Operand) -> Variable:
        return binary("mul", other, self)

    def __truediv__(self, other: Operand) -> Variable:
        return binary("div", self, other)

    def __rtruediv__(self, other: Operand) -> Variable:
        return binary("div", other, self)

    def __pow__(self, other: Operand) -> Variable:
        if isinstance(other, int | float) and other == 2:
            return self * self
        return binary("pow", self, other)

    def __rpow__(self, other: Operand) -> Variable:
        return binary("pow", other, self)

    def __matmul__(self, other: Operand) -> Variable:
        return product(self, other)

    def __rmatmul__(self, other: Operand) -> Variable:
        return product(other, self)

    def __floordiv__(self, other: Operand) -> Variable:
        return binary("floor_divide", self, other)

    def __rfloordiv__(self, other: Operand) -> Variable:
        return binary("floor_divide", other, self)

    def __mod__(self, other: Operand) -> Variable:
        return binary("remainder", self, other)

    def __rmod__(self, other: Operand) -> Variable:
        return binary("remainder", other, self)

    def __and__(self, other: Operand) -> Variable:
        return binary("logical_and", self, other)

    def __rand__(self, other: Operand) -> Variable:
        return binary("logical_and", other, self)

    def __or__(self, other: Operand) -> Variable:
        return binary("logical_or", self, other)

    def __ror__(self, other: Operand) -> Variable:
        return binary("logical_or", other, self)

    def __xor__(self, other: Operand) -> Variable:
        return binary("logical_xor", self, other)

    def __rxor__(self, other: Operand) -> Variable:
        return binary("logical_xor", other, self)

    def __invert__(self) -> Variable:
        return emit("logical_not", self)

    # NumPy's types declare the reflected comparisons, but leave them to us when they run.
    def __lt__(self, other: Operand) -> Variable:  # type: ignore[misc]
        return binary("less", self, other)

    def __le__(self, other: Operand) -> Variable:  # type: ignore[misc]
        return binary("less_equal", self, other)

    def __gt__(self, other: Operand) -> Variable:  # type: ignore[misc]
        return binary("greater", self, other)

    def __ge__(self, other: Operand) -> Variable:  # type: ignore[misc]
        return binary("greater_equal", self, other)

    def __eq__(self, other: object) -> Variable:  # type: ignore[override]
        return _equality("equal", self, other)

    def __ne__(self, other: object) -> Variable:  # type: ignore[override]
        return _equality("not_equal", self, other)

    __hash__ = object.__hash__

    def __neg__(self) -> Variable:
        return emit("neg", self)

    def __abs__(self) -> Variable:
        return emit("abs", self)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Variable:
        return _index(self, key if isinstance(key, tuple) else (key,))

    def __bool__(self) -> NoReturn:
        raise WrongTypeError(
            f'The variable "{self.name}" has no value while the program is being built, so it is '
            "neither true nor false. Choose with lr.where, and combine conditions with & | ~. To "
            "ask whether it is None or another variable, use `is`."
        )

    def __iter__(self) -> NoReturn:
        raise WrongTypeError(
            f'The variable "{self.name}" is one value, and cannot be iterated or unpacked. Use '
            "lr.split for the parts of a row, or lr.DynamicRNN for the steps of a sequence."
        )


Operand: TypeAlias = Variable | float | np.number[Any] | Array


def as_variable(value: object, what: str) -> Variable:
    if not isinstance(value, Variable):
        raise wrong_type(value, what, "a Variable, such as lr.data or a layer returns")
    return value


def as_floats(value: object, what: str) -> Variable:
    x = as_variable(value, what)
    if x.dtype.kind != "f":
        raise WrongTypeError(f'{what} ("{x.name}") is {x.dtype}. Use lr.cast to make it a float.')
    return x


def as_ids(value: object, what: str) -> Variable:
    ids = as_variable(value, what)
    if ids.dtype.kind != "i":
        raise WrongTypeError(f'{what} ("{ids.name}") is {ids.dtype}. Use lr.cast to make it int64.')
    return ids


def program_for(variable: Variable) -> Program:
    """The program that work on `variable` goes to: the current one, or else its own."""
    return entered.programs[-1] if entered.programs else variable._program


def emit_all(operator: str, /, *inputs: Variable, **attributes: Attribute) -> list[Variable]:
    for value in inputs:
        as_variable(value, f"{operator}: the input")
    return program_for(inputs[0])._emit(operator, inputs, attributes)


def emit(operator: str, /, *inputs: Variable, **attributes: Attribute) -> Variable:
    return emit_all(operator, *inputs, **attributes)[0]


def constant(program: Program, value: object, dtype: str, what: str) -> Variable:
    array = convert(as_numbers(value, what, "a Variable, a number or an array"), dtype, what)
    attributes: dict[str, Attribute] = {"dtype": dtype, "shape": array.shape}
    return program._emit("constant", (), attributes | {"data": array.tobytes()})[0]


def as_operands(function: str, values: Sequence[object]) -> list[Variable]:
    """`values`, with numbers and arrays turned into constants of the first variable's dtype."""
    like = next((value for value in values if isinstance(value, Variable)), None)
    if like is None:
        raise WrongTypeError(f"{function}: at least one operand must be a Variable.")
    what = f'{function}: the operand beside "{like.name}"'
    return [
        v if isinstance(v, Variable) else constant(program_for(like), v, like._type.dtype, what)
        for v in values
    ]


def binary(operator: str, a: Operand, b: Operand) -> Variable:
    return emit(operator, *as_operands(operator, (a, b)))


def _equality(operator: str, x: Variable, other: object) -> Variable:
    if isinstance(other, str) and x.dtype.kind == "i":
        other = symbol_id(other, vocabulary_of(x), f'What "{x.name}" is compared with')
    if isinstance(other, Variable | int | float | list | tuple | np.number | np.bool_ | np.ndarray):
        return emit(operator, *as_operands(operator, (x, other)))
    return NotImplemented  # type: ignore[no-any-return]


def symbol_id(symbol: str, vocabulary: _core.Vocabulary | None, what: str) -> int:
    if vocabulary is None:
        raise WrongTypeError(
            f'{what} is the string "{symbol}", but the ids have no symbols. Give a number, or '
            "declare them with symbols=."
        )
    found = vocabulary.find(symbol.encode(errors="surrogatepass"))
    if found is None:
        raise InvalidValueError(
            f'{what} is "{symbol}", which is not one of the symbols. Add it to them.'
        )
    return found


def vocabulary_of(x: Variable) -> _core.Vocabulary | None:
    return x._program._native.symbols(x._number)


def with_shape(x: Variable, shape: Sequence[int]) -> Variable:
    return x if x.shape == tuple(shape) else emit("reshape", x, shape=shape)


def broadcast_to(x: Variable, shape: Sequence[int]) -> Variable:
    return x if x.shape == tuple(shape) else emit("broadcast_to", x, shape=shape)


def linear(x: Variable, weights: Variable, transpose: int) -> Variable:
    return emit("linear", x, weights, transpose=transpose)


def product(left: Operand, right: Operand) -> Variable:
    a, b = as_operands("matmul", (left, right))
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
        raise InvalidValueError(
            f'matmul: "{a.name}" of shape {a.shape} cannot be multiplied by "{b.name}" of shape '
            f"{b.shape}. The shapes must be (..., K) and either (K,) or (..., K, N)."
        )
    if a.dtype.kind == "f":
        if not b._type.has_rows and len(b.shape) == 2:
            return (entered.product or linear)(a, b, 0)
        if not a._type.has_rows and len(a.shape) == 2 and len(b.shape) == 1:
            return (entered.product or linear)(b, a, 1)
    if len(a.shape) > 1 and len(b.shape) > 1:
        return _matrix_product(a, b)
    terms, axis = (a * b, -1) if len(b.shape) == 1 else (a[..., None] * b, -2)
    shape = list(terms.shape)
    del shape[axis]
    return with_shape(emit("reduce_sum", terms, axis=axis), shape)


def _matrix_product(a: Variable, b: Variable) -> Variable:
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise InvalidValueError(
            f'matmul: the axes before the matrices of "{a.name}", {a.shape[:-2]}, and of '
            f'"{b.name}", {b.shape[:-2]}, do not broadcast.'
        ) from None
    a, b = (broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    return emit("matmul", a, b, transpose_a=0, transpose_b=0)


def _index(x: Variable, key: tuple[Index, ...]) -> Variable:
    what = f'The index into "{x.name}"'
    spare = len(x.shape) - sum(item is not None and item is not ... for item in key)
    ellipses = [i for i, item in enumerate(key) if item is ...]
    if spare < 0 or len(ellipses) > 1:
        raise OutOfRangeError(
            f"{what} has more parts than its row shape {x.shape} has axes. An index picks within "
            "a row; to pick a row of each sequence, use lr.sequence_pool."
        )
    gap = ellipses[0] if ellipses else len(key)
    shape, axis = [], 0
    for item in (*key[:gap], *[slice(None)] * spare, *key[gap + 1 :]):
        if item is None:
            shape.append(1)
            continue
        size = x.shape[axis]
        if isinstance(item, slice):
            if item.step is not None and as_int(item.step, f"{what}: the step") != 1:
                raise InvalidValueError(f"{what} has the step {item.step}. Only 1 is supported.")
            ends = (None if end is None else as_int(end, what) for end in (item.start, item.stop))
            start, stop, _ = slice(*ends).indices(size)
            length = max(stop - start, 0)
            shape.append(length)
        else:
            position = as_int(item, what)
            if not -size <= position < size:
                raise OutOfRangeError(f"{what} is {position}, but axis {axis} has size {size}.")
            start, length = position % size, 1
        if length < size:
            rest = size - start - length
            sizes = [start] * (start > 0) + [length] + [rest] * (rest > 0)
            x = emit_all("split", x, axis=axis, sizes=sizes)[start > 0]
        axis += 1
    return with_shape(x, shape)
