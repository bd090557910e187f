"""How a layer's parameter is named, started and trained."""

from __future__ import annotations

import dataclasses
from typing import TypeAlias

from lodrt._arguments import as_float, as_name, wrong_type
from lodrt.fluid._coverage import refuser
from lodrt.fluid.initializer import Initializer
from lodrt.fluid.regularizer import Regularizer

__all__ = ["ParamAttr"]
__getattr__ = refuser(__name__)


@dataclasses.dataclass
class ParamAttr:
    """Layers that are given one `name` share the parameter.

    `learning_rate` is a factor on the optimizer's, and `regularizer` replaces the optimizer's. In
    place of a ParamAttr a layer also takes just a name, an initializer or a regularizer.
    """

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: Regularizer | None = None
    trainable: bool = True
    do_model_average: bool = True

    def __post_init__(self) -> None:
        if self.name is not None:
            as_name(self.name, "ParamAttr: name")
        if not isinstance(self.initializer, Initializer | None):
            raise wrong_type(self.initializer, "ParamAttr: initializer", "one of fluid.initializer")
        as_float(self.learning_rate, "ParamAttr: learning_rate", 0)
        if not isinstance(self.regularizer, Regularizer | None):
            raise wrong_type(self.regularizer, "ParamAttr: regularizer", "one of fluid.regularizer")


Attr: TypeAlias = ParamAttr | str | Initializer | Regularizer | bool | None


def as_param_attr(attr: Attr) -> ParamAttr:
    if attr is None or attr is True:
        return ParamAttr()
    if isinstance(attr, str):
        return ParamAttr(name=attr)
    if isinstance(attr, Initializer):
        return ParamAttr(initializer=attr)
    if isinstance(attr, Regularizer):
        return ParamAttr(regularizer=attr)
    if not isinstance(attr, ParamAttr):
        raise wrong_type(attr, "A param_attr or bias_attr", "a ParamAttr or a name")
    return attr
