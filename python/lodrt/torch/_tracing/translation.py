"""Emits lodrt's operators for a recorded graph."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

from lodrt import _dense as dense
from lodrt._data.arrays import Array
from lodrt._dense.scope import spread
from lodrt._dense.tensor import known, rearranged
from lodrt._errors import Error, InvalidValueError
from lodrt._graph.context import located
from lodrt._graph.trees import map_leaves, with_leaves
from lodrt._graph.variable import Variable
from lodrt.torch._tracing import arithmetic, layers, moves  # noqa: F401  They add their rules.
from lodrt.torch._tracing.recording import BATCH_SIZES, ON_BATCH_SIZE, Line, Recording
from lodrt.torch._tracing.rules import RefusalError, find_rule, numpy_dtype

# Where a tensor lies does not matter to its value, and the graph has each result's dtype.
_IGNORED = {"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"}


@dataclasses.dataclass(eq=False)
class _Storage:
    """What a tensor and all its views share. An operator that works in place replaces `value`."""

    value: dense.Tensor
    has_gradient: bool = True
    is_weight: bool = False


@dataclasses.dataclass(frozen=True)
class _Alias:
    """A tensor, as the views that lead to it from its storage. So it sees later writes there."""

    storage: _Storage
    views: tuple[Callable[[dense.Tensor], dense.Tensor], ...] = ()
    is_detached: bool = False

    def read(self) -> dense.Tensor:
        value = self._view_of(self.storage.value)
        return dense.apply("stop_gradient", value) if self._stops(value) else value

    def write(self, new: dense.Tensor) -> None:
        old = self.storage.value
        # The same views of the elements' numbers tell which elements are written.
        numbers = np.arange(old.cells.size).reshape(old.cells.shape)
        targets = self._view_of(known(old.axes, numbers, "int64"))
        new = dense.expand_as(new, targets)

        def overwrite(cells: Array, written: Array) -> Array:
            result = cells.copy()
            result.flat[targets.cells] = written
            return result

        self.storage.value = rearranged(overwrite, [old, new], old.axes) if self.views else new

    def _view_of(self, x: dense.Tensor) -> dense.Tensor:
        return functools.reduce(lambda value, view: view(value), self.views, x)

    def _stops(self, value: dense.Tensor) -> bool:
        return (self.is_detached or not self.storage.has_gradient) and value.dtype.kind == "f"


def translate(
    recording: Recording,
    inputs: Sequence[Variable],
    weight: Callable[[Tensor], Variable],
    owner: str,
    may_draw: bool = True,
) -> Any:
    """The module's results for `inputs`. `weight` gives a variable for each tensor that it holds.

    Each row of the inputs stands for one sample of the module's batch.
    """
    rows = max(inputs, key=lambda x: (x._type.has_rows, x.lod_level))
    with dense.Scope(rows):
        walk = _Walk(recording, inputs, weight, owner, may_draw)
        results = [spread(y.rows(None, y.cells.shape[1:]), rows) for y in walk.results()]
    return with_leaves(recording.results, results)


class _Walk:
    def __init__(
        self,
        recording: Recording,
        inputs: Sequence[Variable],
        weight: Callable[[Tensor], Variable],
        owner: str,
        may_draw: bool,
    ) -> None:
        self._recording, self._inputs, self._weight = recording, iter(inputs), weight
        self._owner, self._may_draw = owner, may_draw
        self._batch = dense.batch_size()
        self._values: dict[fx.Node, Any] = {}
        self._weight_writes: list[Line] = []

    def results(self) -> list[dense.Tensor]:
        graphs = (self._recording.small.graph, self._recording.large.graph)
        *pairs, (output, _) = zip(*(graph.nodes for graph in graphs), strict=True)
        for node, twin in pairs:
            line = node.meta["line"]
            try:
                with located(line.location):
                    self._values[node] = self._run(node, twin)
            except RefusalError as error:
                line.refuse(self._owner, str(error))
            except dense.UnsupportedError as error:
                line.refuse(
                    self._owner,
                    f"{error}. Work on each sample by itself, along the axes after the first, or "
                    "move this out of the module",
                )
            except (Error, TypeError) as error:
                line.refuse(self._owner, f"calls {node.target} in a way that lodrt lacks: {error}")
        # Last, as a batch norm in training counts its batches, but has a better reason to give.
        for line in self._weight_writes:
            line.refuse(
                self._owner,
                "changes a parameter or a buffer in place. Do that before the call, or carry the "
                "value in the state",
            )
        results: list[dense.Tensor] = [self._values[node].read() for node in output.args[0]]
        for result in results:
            if result.axes[:1] != ((self._batch,),):
                raise InvalidValueError(
                    f"{self._owner}: forward returns a tensor of the shape {result.shape}. Give "
                    "each result the batch as its first axis."
                )
        return results

    def _run(self, node: fx.Node, twin: fx.Node) -> Any:
        if node.op == "placeholder":
            x = next(self._inputs)
            return _Alias(_Storage(dense.from_rows(x, (self._batch, *x.shape))))
        if node.op == "get_attr":
            return self._held(node, twin)
        args = self._merged(node.args, twin.args)
        if node.target is operator.getitem:
            return args[0][args[1]]
        options = {
            key: self._merged(value, twin.kwargs[key])
            for key, value in node.kwargs.items()
            if key not in _IGNORED
        }
        return self._call(node, args, options)

    def _held(self, node: fx.Node, twin: fx.Node) -> _Alias:
        tensor = operator.attrgetter(node.target)(self._recording.small)
        other = operator.attrgetter(twin.target)(self._recording.large)
        if not isinstance(tensor, Tensor):
            raise RefusalError(
                "uses a quantized layer. Use the float one, and lr.save's precision="
            )
        numpy_dtype(tensor.dtype)
        # This is how the graph marks a literal, as in torch.tensor([1, 2]).
        if any(user.target is torch.ops.aten.lift_fresh_copy.default for user in node.users):
            values = tensor.numpy(force=True).copy()
            if not np.array_equal(values, other.numpy(force=True), equal_nan=True):
                raise RefusalError(ON_BATCH_SIZE)
            return _Alias(_Storage(dense.constant(values)))
        if tensor is not other or tensor.layout is not torch.strided:
            raise RefusalError(
                "uses a sparse tensor, or one that was made outside PyTorch. Keep a dense one in "
                "a buffer"
            )
        value = dense.from_rows(self._weight(tensor), tuple(tensor.shape))
        return _Alias(_Storage(value, is_weight=True))

    def _merged(self, small: Any, large: Any) -> Any:
        """One argument from its two recordings."""
        if isinstance(small, fx.Node):
            return self._values[small]
        if isinstance(small, tuple | list) and len(small) == len(large):
            return list(map(self._merged, small, large))
        if repr(small) == repr(large):  # NaN would not equal itself.
            return small
        if isinstance(small, int) and small * BATCH_SIZES[1] == large * BATCH_SIZES[0]:
            return self._batch * (small // BATCH_SIZES[0])
        raise RefusalError(ON_BATCH_SIZE)

    def _call(self, node: fx.Node, args: list[Any], options: dict[str, Any]) -> Any:
        aten, has_gradient = node.target, node.meta["has_gradient"]
        rule = find_rule(aten)
        if rule.draws and not self._may_draw:
            raise RefusalError(
                "draws random numbers even in eval(), which a saved model does not. Make that "
                "depend on self.training"
            )
        if not rule.takes_sizes and any(
            isinstance(value, dense.Size) for value in (*args, *options.values())
        ):
            raise RefusalError(ON_BATCH_SIZE)
        if aten.is_view or torch.Tag.inplace_view in aten.tags:
            detaches = not has_gradient or aten is torch.ops.aten.detach.default
            return _views(args[0], lambda x: rule.function(x, *args[1:], **options), detaches)

        target, out = args[0] if args else None, options.pop("out", None)
        example = node.meta["val"]
        dtype = numpy_dtype((example if isinstance(example, Tensor) else example[0]).dtype)

        def read(value: Any) -> Any:
            if not isinstance(value, _Alias):
                return value
            if not rule.promotes:
                return value.read()
            # PyTorch adds and multiplies bools, which lodrt does only with numbers.
            return dense.cast(
                dense.cast(value.read(), dtype), "int32" if dtype == "bool" else dtype
            )

        options = {key: map_leaves(read, value) for key, value in options.items()}
        result = rule.function(*map_leaves(read, args), **options)
        if not isinstance(result, dense.Tensor):
            return map_leaves(lambda y: _Alias(_Storage(y, has_gradient)), result)
        result = dense.cast(result, dtype)
        if aten._schema.is_mutable:
            return self._write(out or target, result, node)
        return _Alias(_Storage(result, has_gradient))

    def _write(self, target: Any, value: dense.Tensor, node: fx.Node) -> Any:
        storage = target.storage
        keeps_gradient = node.meta["has_gradient"] and not target.is_detached
        if storage.is_weight:
            self._weight_writes.append(node.meta["line"])
        elif storage.has_gradient and not keeps_gradient:
            raise RefusalError(
                "changes a tensor in place where autograd does not see it. Use the form of this "
                "operator that returns a new tensor"
            )
        elif keeps_gradient and not storage.has_gradient:
            storage.value, storage.has_gradient = _Alias(storage).read(), True
        target.write(value)
        return target


def _views(x: _Alias, view: Callable[[dense.Tensor], Any], detaches: bool) -> Any:
    def alias(step: Callable[[dense.Tensor], dense.Tensor]) -> _Alias:
        return _Alias(x.storage, (*x.views, step), x.is_detached or detaches)

    # Tensors never change, so each view is worked out once for each value of its storage.
    view = functools.cache(view)
    parts = view(x._view_of(x.storage.value))
    if isinstance(parts, dense.Tensor):
        return alias(view)
    return [alias(lambda y, i=i: view(y)[i]) for i in range(len(parts))]  # type: ignore[misc]
