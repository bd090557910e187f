"""Convolutions along sequences and within rows."""

import dataclasses
import math
from typing import Any

from lodrt._arguments import as_bool, as_int
from lodrt._errors import InvalidValueError
from lodrt._graph.context import entered
from lodrt._graph.parameters import ParamAttr, as_attr
from lodrt._graph.variable import Variable, with_shape
from lodrt._operators.convolution.convolutions import convolve
from lodrt._operators.convolution.sliding import (
    Padding,
    PaddingMode,
    PerAxis,
    Window,
    as_padding_mode,
    as_sizes,
    as_window,
)
from lodrt._operators.sequence.padding import sequence_window
from lodrt.initializers import Constant, GlorotUniform
from lodrt.nn._layers import Layer


class _Convolution(Layer):
    def __init__(
        self,
        size: int,
        kernel_size: PerAxis,
        *,
        stride: PerAxis = 1,
        padding: Padding = "same",
        padding_mode: PaddingMode = "zeros",
        dilation: PerAxis = 1,
        groups: int = 1,
        transposed: bool = False,
        output_padding: PerAxis = 0,
        bias: bool = True,
        name: str | None = None,
        weight_attr: ParamAttr | None = None,
        bias_attr: ParamAttr | None = None,
    ) -> None:
        super().__init__(name)
        kind = self._kind
        self._size = as_int(size, f"{kind}: size", 1)
        self._transposed = as_bool(transposed, f"{kind}: transposed")
        sizes = as_sizes(kernel_size, f"{kind}: kernel_size")
        self._window = as_window(kind, sizes, stride, dilation, padding, transposed, output_padding)
        self._padding_mode = as_padding_mode(kind, padding_mode, transposed)
        self._groups = as_int(groups, f"{kind}: groups", 1)
        self._has_bias = as_bool(bias, f"{kind}: bias")
        self._weight_attr = as_attr(weight_attr, f"{kind}: weight_attr")
        self._bias_attr = as_attr(bias_attr, f"{kind}: bias_attr")
        self._given: dict[str, object] = {"kernel_size": kernel_size, "stride": stride}
        self._given |= {"padding": padding, "dilation": dilation, "output_padding": output_padding}

    def _settings(self) -> dict[str, object]:
        kinds = {"padding_mode": self._padding_mode, "transposed": self._transposed}
        return {"size": self._size, **self._given, "groups": self._groups, **kinds, "bias": self._has_bias}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle names no private class."""
        return vars(self) | {"_window": dataclasses.astuple(self._window)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_window" in state:
            vars(self).update(state, _window=Window(*state["_window"]))
            return
        # The first release had fewer options, and pickled these three instead.
        padding = "same" if state.pop("_start") is None else "causal"
        size, dilation = state.pop("_kernel_size"), state.pop("_dilation")
        self._given = {"kernel_size": size, "padding": padding, "dilation": dilation}
        self._window = as_window("SequenceConv", (size,), 1, dilation, padding)
        vars(self).update(state, _padding_mode="zeros", _groups=1, _transposed=False)

    def _weights(self, x: Variable) -> tuple[Variable, Variable | None]:
        if x.shape[-1] % self._groups or self._size % self._groups:
            raise InvalidValueError(
                f"{self._kind}: the input has {x.shape[-1]} channels and the result {self._size}, "
                f"but both must make {self._groups} equal groups."
            )
        shape = (math.prod(self._window.sizes) * x.shape[-1] // self._groups, self._size)
        weight = self._parameter(x, "weight", shape, self._weight_attr, GlorotUniform())
        if not self._has_bias:
            return weight, None
        return weight, self._parameter(x, "bias", shape[1:], self._bias_attr, Constant(0))

    def _convolve(self, x: Variable, level: int | None) -> Variable:
        weight, bias = self._weights(x)
        return convolve(
            self._kind,
            x,
            with_shape(weight, (*self._window.sizes, x.shape[-1] // self._groups, self._size)),
            bias,
            self._window,
            self._padding_mode,
            self._groups,
            self._transposed,
            level,
        )


class Conv(_Convolution):
    """`lr.conv` with weights of its own: a convolution within each row, to `size` channels.

    `kernel_size` is one number or two, for the axes just before the channels. The weight is a
    matrix with a row for each element that an output reads, and starts Glorot-uniform. The bias
    starts at 0.

    >>> with lr.Program() as program:
    ...     y = lr.nn.Conv(8, (3, 3), stride=2, name="c")(lr.data("image", [28, 28, 3]))
    >>> y.shape, program.var("c.weight").shape
    ((14, 14, 8), (27, 8))
    """

    def __call__(self, x: Variable) -> Variable:
        return self._convolve(self._features(x), None)


class SequenceConv(_Convolution):
    """Maps the window of `kernel_size` rows around each row to a vector of `size` elements.

    By default, rows outside the sequence count as zeros, so the result has the input's LoD. With
    the padding "same" the window is centred, and an even one takes its extra row from before. With
    "causal" it ends at the row itself. At a coarser `level`, it slides over all rows under each
    sequence. The other options are those of `lr.sequence_conv`.

    With one `kernel_size`, all elements of a row are its channels. With two or three, the window
    also slides along the axes of the row before its last, as over a spectrogram.

    The weight has a row for each element of the window, earliest first, and starts Glorot-uniform.
    The bias starts at 0.

    >>> ones = lr.ParamAttr(initializer=np.ones((2, 1)))
    >>> with lr.Program() as program:
    ...     layer = lr.nn.SequenceConv(1, 2, padding="causal", weight_attr=ones)
    ...     y = layer(lr.data("x", lod_level=1))
    >>> lr.Executor().run(program, {"x": [[1, 2, 3], [], [4]]}, [y])[0].tolist()
    [[[1.0], [3.0], [5.0]], [], [[4.0]]]
    """

    def __call__(self, x: Variable, level: int = -1) -> Variable:
        x = self._features(x)
        level = as_int(level, f"{self._kind}: level")
        if len(self._window.sizes) > 1:
            return self._convolve(x, level)
        x = with_shape(x, [math.prod(x.shape)])
        plain = (self._groups, self._transposed, self._padding_mode) == (1, False, "zeros")
        if entered.product and plain and self._window.keeps_lengths():
            return self._as_product(x, level)
        return self._convolve(x, level)

    def _as_product(self, x: Variable, level: int) -> Variable:
        """The same as a product of each window, which `fp8.autocast` can take over."""
        (size,), (dilation,) = self._window.sizes, self._window.dilations
        windows = sequence_window(x, size, -self._window.padding[0][0], dilation, level=level)
        weight, bias = self._weights(x)
        y = with_shape(windows, weight.shape[:1]) @ weight
        return y if bias is None else y + bias
