"""Convolution along sequences."""

import math
from typing import Literal

from lodrt._arguments import as_bool, as_int, as_text
from lodrt._errors import InvalidValueError
from lodrt._graph.parameters import ParamAttr, as_attr
from lodrt._graph.variable import Variable, with_shape
from lodrt._operators.sequence.padding import sequence_window
from lodrt.initializers import Constant, GlorotUniform
from lodrt.nn._layers import Layer


class SequenceConv(Layer):
    """Maps the window of `kernel_size` rows around each row to a vector of `size` elements.

    Rows outside the sequence count as zeros, so the result has the input's LoD. With the padding
    "same" the window is centred, and an even one takes its extra row from before. With "causal" it
    ends at the row itself. At a coarser `level`, it slides over all rows under each sequence.

    The weight has a row for each element of the window, earliest first, and starts Glorot-uniform.
    The bias starts at 0.

    >>> ones = lr.ParamAttr(initializer=np.ones((2, 1)))
    >>> with lr.Program() as program:
    ...     layer = lr.nn.SequenceConv(1, 2, padding="causal", weight_attr=ones)
    ...     y = layer(lr.data("x", lod_level=1))
    >>> lr.Executor().run(program, {"x": [[1, 2, 3], [], [4]]}, [y])[0].tolist()
    [[[1.0], [3.0], [5.0]], [], [[4.0]]]
    """

    def __init__(
        self,
        size: int,
        kernel_size: int,
        *,
        padding: Literal["same", "causal"] = "same",
        dilation: int = 1,
        bias: bool = True,
        name: str | None = None,
        weight_attr: ParamAttr | None = None,
        bias_attr: ParamAttr | None = None,
    ) -> None:
        super().__init__(name)
        self._size = as_int(size, "SequenceConv: size", 1)
        self._kernel_size = as_int(kernel_size, "SequenceConv: kernel_size", 1)
        self._dilation = as_int(dilation, "SequenceConv: dilation", 1)
        if as_text(padding, "SequenceConv: padding") not in ("same", "causal"):
            raise InvalidValueError(
                f'SequenceConv: there is no padding "{padding}". Use "same" or "causal".'
            )
        self._start = (1 - self._kernel_size) * self._dilation if padding == "causal" else None
        self._has_bias = as_bool(bias, "SequenceConv: bias")
        self._weight_attr = as_attr(weight_attr, "SequenceConv: weight_attr")
        self._bias_attr = as_attr(bias_attr, "SequenceConv: bias_attr")

    def __call__(self, x: Variable, level: int = -1) -> Variable:
        window = sequence_window(
            self._features(x),
            self._kernel_size,
            start=self._start,
            dilation=self._dilation,
            level=level,
        )
        shape = (math.prod(window.shape), self._size)
        weight = self._parameter(x, "weight", shape, self._weight_attr, GlorotUniform())
        y = with_shape(window, shape[:1]) @ weight
        if not self._has_bias:
            return y
        return y + self._parameter(x, "bias", shape[1:], self._bias_attr, Constant(0))

    def _settings(self) -> dict[str, object]:
        return {
            "size": self._size,
            "kernel_size": self._kernel_size,
            "padding": "same" if self._start is None else "causal",
            "dilation": self._dilation,
            "bias": self._has_bias,
        }
