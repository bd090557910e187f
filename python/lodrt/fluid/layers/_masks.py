"""Sends each row or sequence of a batch one of two ways, by a mask."""

import contextlib
from collections.abc import Iterator

from lodrt._arguments import as_int
from lodrt.fluid._coverage import Partial
from lodrt.fluid._errors import OutOfOrderError
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._blocks import ConditionalBlock
from lodrt.fluid.layers._layer import Layer
from lodrt.fluid.layers._tensors import assign


def split_lod_tensor(input: Variable, mask: Variable, level: int = 0) -> tuple[Variable, Variable]:
    """The rows of `input`, or its sequences of `level`, where `mask` holds, and then the others."""
    type, level = "split_lod_tensor", as_int(level, "split_lod_tensor: level")
    inputs = {"X": input, "Mask": mask}
    chosen, others = Layer(type).ops(type, inputs, ["OutTrue", "OutFalse"], level=level)
    return chosen, others


def merge_lod_tensor(
    in_true: Variable, in_false: Variable, x: Variable, mask: Variable, level: int = 0
) -> Variable:
    """The inverse of `split_lod_tensor`. The levels above `level` come from `x`."""
    type, level = "merge_lod_tensor", as_int(level, "merge_lod_tensor: level")
    inputs = {"X": x, "Mask": mask, "InTrue": in_true, "InFalse": in_false}
    return Layer(type).op(type, inputs, level=level)


class IfElse(Partial):
    """Runs one block on the samples for which `cond` holds, and another block on the rest.

    >>> with fluid.program_guard(fluid.Program()):
    ...     x = fluid.data("x", [-1, 1])
    ...     branches = IfElse(x > 0)
    ...     with branches.true_block():
    ...         branches.output(branches.input(x) * 10)
    ...     with branches.false_block():
    ...         branches.output(-branches.input(x))
    ...     feed = {"x": np.float32([[1], [-2], [3]])}
    ...     fluid.Executor().run(feed=feed, fetch_list=branches())[0].tolist()
    [[10.0], [2.0], [30.0]]
    """

    def __init__(self, cond: Variable, name: str | None = None) -> None:
        self._layer = Layer("ifelse", name)
        self._cond = self._layer.check(cond)
        self._parent = self._layer.program.current_block()
        self._side: bool | None = None  # That of the open block.
        self._parts: dict[str, tuple[Variable, Variable]] = {}
        self._outputs: dict[bool, list[Variable]] = {True: [], False: []}

    def true_block(self) -> contextlib.AbstractContextManager[None]:
        """Layers that are called within its `with` run on the samples for which `cond` holds."""
        return self._block(True)

    def false_block(self) -> contextlib.AbstractContextManager[None]:
        """Layers that are called within its `with` run on the other samples."""
        return self._block(False)

    def input(self, x: Variable) -> Variable:
        """The open block's samples of `x`."""
        side = self._require_open("input")
        if self._layer.check(x).name not in self._parts:
            with self._layer.program._adding_to(self._parent):
                self._parts[x.name] = split_lod_tensor(x, self._cond)
        return self._parts[x.name][0 if side else 1]

    def output(self, *outs: Variable) -> None:
        """Makes these the open block's results."""
        outputs = self._outputs[self._require_open("output")]
        for out in outs:
            with self._layer.program._adding_to(self._parent):
                outside = self._layer.temporary()
            outputs.append(assign(out, outside))

    def __call__(self) -> list[Variable]:
        """The results of both blocks in the batch's order or, if only one has any, just those."""
        chosen, others = self._outputs[True], self._outputs[False]
        if self._side is not None or not (chosen or others):
            raise OutOfOrderError("Call an IfElse after its blocks, which must give an output.")
        if not chosen or not others:
            return chosen or others
        if len(chosen) != len(others):
            raise OutOfOrderError(
                f"IfElse: the true block has {len(chosen)} outputs and the false one "
                f"{len(others)}. Give both equally many."
            )
        pairs = zip(chosen, others, strict=True)
        return [merge_lod_tensor(*pair, self._cond, self._cond) for pair in pairs]

    @contextlib.contextmanager
    def _block(self, side: bool) -> Iterator[None]:
        if self._side is not None:
            raise OutOfOrderError("IfElse: one of its blocks cannot lie inside the other.")
        self._parent, self._side = self._layer.program.current_block(), side
        with ConditionalBlock([self._cond]).block():
            yield
        self._side = None

    def _require_open(self, method: str) -> bool:
        if self._side is None:
            raise OutOfOrderError(f"IfElse.{method}: call it inside true_block or false_block.")
        return self._side
