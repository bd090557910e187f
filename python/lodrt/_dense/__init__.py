"""Dense tensors, as other frameworks describe them, on lodrt's rows. Importers build on this.

A `Tensor` has a NumPy-like shape in which two sizes may be open: the batch, and a length of time.
Those become lodrt's samples and sequences, and the other axes become the row. Wrap variables with
`from_rows`, call the functions here as you would NumPy's, and take the result back with `rows`:

>>> from lodrt import _dense as dense
>>> with lr.Program() as program:
...     signal = lr.data("x", [2], lod_level=1)
...     with dense.Scope(samples=signal):
...         batch, time = dense.batch_size(), dense.length_of(signal)
...         x = dense.from_rows(signal, (batch, 2, time))
...         flat = dense.reshape(dense.transpose(x, (0, 2, 1)), (batch * time, 2))
...         y = dense.reshape(flat @ dense.constant([[1], [10]], "float32"), (batch, -1))
...         total = dense.reduce("sum", y, [1]).full_rows()
>>> y.shape
(batch, time)
>>> lr.Executor().run(program, {"x": [[[1, 2], [3, 4]], [[5, 6]]]}, [total])[0].tolist()
[64.0, 65.0]

- In a cell there is no time: use `from_rows(h, (batch, width))`. A parameter has no rows, so its
  shape has no open size: `from_rows(weight, weight.shape)`. Gradients flow as usual.
- Work on constants is done at once, with NumPy. So is arithmetic on shapes: an open size is a
  `Size`, which adds and multiplies like an integer, and `shape_of` puts such sizes in a tensor.
- Moving elements emits nothing. A tensor only notes where each of its elements lies, and they are
  brought together when something computes with them, in the order that suits it.
- Whatever rows cannot express, such as a mean over the batch, raises `UnsupportedError` with the
  reason. The importer adds where that happened. So a translation that ends is right for any batch.
"""

from lodrt._dense.elementwise import apply, cast, power, truncated_divide, where
from lodrt._dense.indexing import scatter, take, take_along_axis
from lodrt._dense.loops import cond, scan, while_loop
from lodrt._dense.moves import (
    arange,
    concat,
    counts_steps,
    expand,
    expand_as,
    flip,
    narrow,
    pad,
    select,
    split,
    stack,
    tile,
    zeros_along,
)
from lodrt._dense.products import einsum, matmul
from lodrt._dense.reductions import argmax, cumsum, normalize, reduce, softmax, top_k
from lodrt._dense.scope import Scope, UnsupportedError, check_size, storage_dtype
from lodrt._dense.shapes import (
    along_time,
    as_axis,
    move_axis,
    reshape,
    squeeze,
    transpose,
    unsqueeze,
)
from lodrt._dense.sizes import Dim, Size, batch_size, length_of, maximum, product
from lodrt._dense.tensor import Tensor, constant, from_rows, shape_of
from lodrt._dense.windows import conv, pool

__all__ = [
    "Dim",
    "Scope",
    "Size",
    "Tensor",
    "UnsupportedError",
    "along_time",
    "apply",
    "arange",
    "argmax",
    "as_axis",
    "batch_size",
    "cast",
    "check_size",
    "concat",
    "cond",
    "constant",
    "conv",
    "counts_steps",
    "cumsum",
    "einsum",
    "expand",
    "expand_as",
    "flip",
    "from_rows",
    "length_of",
    "matmul",
    "maximum",
    "move_axis",
    "narrow",
    "normalize",
    "pad",
    "pool",
    "power",
    "product",
    "reduce",
    "reshape",
    "scan",
    "scatter",
    "select",
    "shape_of",
    "softmax",
    "split",
    "squeeze",
    "stack",
    "storage_dtype",
    "take",
    "take_along_axis",
    "tile",
    "top_k",
    "transpose",
    "truncated_divide",
    "unsqueeze",
    "where",
    "while_loop",
    "zeros_along",
]
