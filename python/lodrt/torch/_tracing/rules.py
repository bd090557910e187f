"""The table of rules. A rule is an ATen operator, written with `lodrt._dense`.

It takes the operator's arguments under ATen's names. One rule serves all overloads and the form
that works in place, and its result is cast to the dtype that PyTorch gave.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from lodrt import _dense as dense
from lodrt._errors import InvalidValueError
from lodrt.torch._tracing.recording import READS_A_VALUE

Function = TypeVar("Function", bound=Callable[..., Any])


class RefusalError(InvalidValueError):
    """The message completes "This line ...", and ends with the mend."""


@dataclasses.dataclass(frozen=True)
class Rule:
    """How to apply an operator.

    Attributes:
        promotes: Its tensors are first cast to the dtype of the result.
        takes_sizes: An argument that is no shape may be a multiple of the batch size.
        draws: It is random.
    """

    function: Callable[..., Any]
    promotes: bool = False
    takes_sizes: bool = False
    draws: bool = False


_RULES: dict[str, Rule] = {}


def rule(*names: str, **traits: bool) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        _RULES.update(dict.fromkeys(names, Rule(function, **traits)))
        return function

    return add


def rules(functions: dict[str, Callable[..., Any]], **traits: bool) -> None:
    """Each key has the names of one or more operators."""
    for names, function in functions.items():
        rule(*names.split(), **traits)(function)


def find_rule(operator: Any) -> Rule:
    namespace, _, name = str(operator).partition(".")
    name = name.partition(".")[0]
    name = name if name.endswith("__") else name.removesuffix("_")
    if namespace == "aten" and name in _RULES:
        return _RULES[name]
    tags = getattr(operator, "tags", ())
    if torch.Tag.nondeterministic_seeded in tags:
        raise RefusalError(
            f"draws random numbers with {name}, but a step can draw only masks. Use dropout or "
            "bernoulli_(p), or draw before the call and pass the numbers as a part of the input"
        )
    if torch.Tag.data_dependent_output in tags:
        raise RefusalError(READS_A_VALUE)
    if torch.Tag.dynamic_output_shape in tags:
        raise RefusalError("makes a tensor whose shape depends on values. Mask with torch.where")
    raise RefusalError(
        f"calls {namespace}.{name}, which lodrt lacks. Write it with simpler operators. If it "
        "reads only weights, compute it in a parametrization, which runs in PyTorch"
    )


def axis_size(x: dense.Tensor, dim: int) -> int:
    """The size of an axis that is about to be taken apart."""
    size = x.shape[dim]
    if not isinstance(size, int):
        raise dense.UnsupportedError("works along the batch axis, so that samples would mix")
    return size


def numpy_dtype(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"):
        raise RefusalError(f"computes in {name}, which lodrt lacks. Use float32 or float64")
    return name
