"""A function's program for one kind of arguments, with its plans."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from lodrt import _core
from lodrt._arguments import wrong_type
from lodrt._errors import InvalidValueError, UsageError, WrongTypeError
from lodrt._graph.inputs import data
from lodrt._graph.program import Program
from lodrt._graph.trees import leaves, with_leaves
from lodrt._graph.variable import Variable
from lodrt.torch._autograd import Call, Node
from lodrt.torch._layouts import Argument

Forward = TypeVar("Forward", bound=Callable[..., Any])

_DTYPES = {
    torch.float32: "float32",
    torch.float64: "float64",
    torch.int32: "int32",
    torch.int64: "int64",
    torch.bool: "bool",
}
_RANDOM_STATE = "lodrt.random"


class Traces(dict[Hashable, Any]):
    """A module's cache, which a copy or a pickle of the module leaves behind."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Traces, ()


class Trace:
    def __init__(
        self,
        build: Callable[[list[Variable]], Any],
        arguments: Sequence[Argument],
        names: Sequence[str],
        owner: str,
    ) -> None:
        """Calls `build` with a variable like each argument. `owner` begins each error."""
        self._owner = owner
        with Program() as self.program:
            inputs = list(map(self._declare, arguments, names))
            self._results = build(inputs)
        self._outputs = list(map(self._output_number, leaves(self._results)))
        if not self._outputs:
            raise InvalidValueError(f"{owner}: the function returns no variable.")

        states = self.program._native.states()
        random = [spec for spec in states if spec.name == _RANDOM_STATE]
        self.weights = [spec for spec in states if spec.is_parameter]
        if others := [s.name for s in states if not s.is_parameter and s not in random]:
            raise InvalidValueError(
                f'{owner}: "{others[0]}" is state that only a lodrt optimizer updates. Leave '
                "optimizers and FP8 recipes out of a function that PyTorch trains."
            )
        self.weight_names = [spec.name for spec in self.weights]
        self._numbers = [x._number for x in inputs] + [s.number for s in self.weights + random]
        self._names = [*names, *self.weight_names]
        self.draws = bool(random)
        self._seeded = tuple(i for i, y in enumerate(leaves(self._results)) if y.dtype.kind == "f")
        self._functions: dict[Hashable, _core.Function] = {}

    def __call__(
        self,
        arguments: Sequence[Argument],
        weights: Sequence[Tensor],
        training: bool,
        fills_gradients: bool = False,
    ) -> Any:
        tensors = [*(argument.rows for argument in arguments), *weights]
        device = self._common_device(tensors)
        self._require_equal_batches(arguments)
        wanted = _wanted(tensors)
        plan = functools.partial(self._plan, wanted, training, device.type)
        function = plan()
        if self.draws:
            tensors.append(_seed(function.reads(len(tensors))).to(device))

        layouts = [argument.layout for argument in arguments]
        call = Call(function, plan, fills_gradients, device, layouts)
        outputs = Node.apply(call, *tensors) if wanted else call.forward(function, tensors)[0]
        pairs = zip(outputs, call.forms, strict=True)
        return with_leaves(self._results, [_result(y, form, arguments) for y, form in pairs])

    def explain(self, tensors: Sequence[Tensor], training: bool) -> str:
        return self._plan(_wanted(tensors), training, self._common_device(tensors).type).explain()

    def _plan(
        self,
        wanted: tuple[int, ...],
        training: bool,
        device: str,
        seeded: tuple[int, ...] | None = None,
    ) -> _core.Function:
        """Only a backward call learns which outputs have gradients, so others expect the last.

        Zeros on the rest would turn an infinity behind them into NaN.
        """
        self._seeded = seeded = self._seeded if seeded is None else seeded
        key = (wanted, seeded if wanted else (), training, device)
        function = self._functions.get(key)
        if function is None or not function.is_current():
            xs = [self._numbers[i] for i in wanted]
            function = self._functions[key] = _core.Function(
                self.program._native, self._numbers, self._outputs, xs, key[1], training, device
            )
        return function

    def _declare(self, argument: Argument, name: str) -> Variable:
        dtype = dtype_name(argument.rows, f"{self._owner}: {name}")
        return data(name, argument.rows.shape[1:], dtype, 0 if argument.layout is None else 1)

    def _output_number(self, output: object) -> int:
        if not isinstance(output, Variable):
            raise wrong_type(output, f"{self._owner}: each result", "a Variable")
        if output._type.kind is not _core.Kind.TENSOR or output._type.depth > 1:
            raise InvalidValueError(
                f"{self._owner}: the function returns {output!r}, but PyTorch holds only tensors "
                "with at most one level of sequences. Pool or flatten the others."
            )
        return self.program._number(output)

    def _common_device(self, tensors: Sequence[Tensor]) -> torch.device:
        device = tensors[0].device
        for name, tensor in zip(self._names, tensors, strict=True):
            if tensor.dtype not in _DTYPES:
                dtype_name(tensor, f"{self._owner}: {name}")
            if tensor.device != device:
                raise InvalidValueError(
                    f"{self._owner}: {self._names[0]} is on {device}, and {name} on "
                    f"{tensor.device}. Move the module and its inputs to one device."
                )
        if device.type not in ("cpu", "cuda"):
            raise InvalidValueError(f'{self._owner}: device={device} is not "cpu" or "cuda".')
        return device

    def _require_equal_batches(self, arguments: Sequence[Argument]) -> None:
        for name, argument in zip(self._names[1:], arguments[1:], strict=False):
            if argument.samples != arguments[0].samples:
                raise InvalidValueError(
                    f"{self._owner}: {self._names[0]} has {arguments[0].samples} samples and "
                    f"{name} has {argument.samples}. All arguments need equally many, and a plain "
                    "tensor has them along its first axis."
                )


def _wanted(tensors: Sequence[Tensor]) -> tuple[int, ...]:
    """The places of those that need gradients."""
    if not torch.is_grad_enabled():
        return ()
    return tuple(i for i, tensor in enumerate(tensors) if tensor.requires_grad)


def _result(rows: Tensor, form: int | _core.LoD, arguments: Sequence[Argument]) -> Any:
    if isinstance(form, int):
        return arguments[form].wrap(rows)
    if not form.depth:
        return rows
    model = next((argument for argument in arguments if argument.layout), arguments[0])
    return model.arrange(rows, form.lengths(0))


def dtype_name(tensor: Tensor, what: str) -> str:
    if tensor.dtype not in _DTYPES:
        raise WrongTypeError(
            f"{what} has dtype={tensor.dtype}, which lodrt lacks. Convert it to one of "
            f"{', '.join(_DTYPES.values())}."
        )
    return _DTYPES[tensor.dtype]


def untraced(forward: Forward) -> Forward:
    """Has torch.compile call it as it is. The plain decorator would import the compiler at once."""

    @functools.wraps(forward)
    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.jit.is_tracing():
            raise UsageError("torch.jit.trace cannot record a lodrt module. Use to_lodrt instead.")
        chosen = torch.compiler.disable(forward) if torch.compiler.is_compiling() else forward
        return chosen(*args, **kwargs)

    return cast(Forward, call)


def _seed(is_read: bool) -> Tensor:
    """Dropout's key, from PyTorch's generator, so that torch.manual_seed decides the masks."""
    seed = torch.empty(2, dtype=torch.int64, device="cpu")
    return seed.random_() if is_read else seed
