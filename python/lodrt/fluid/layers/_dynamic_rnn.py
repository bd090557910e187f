"""Fluid's DynamicRNN. It emits Paddle's pattern of a loop and arrays, which runs as one cell."""

import contextlib
from collections.abc import Iterator, Sequence

from lodrt._errors import InvalidValueError
from lodrt.fluid._coverage import Partial
from lodrt.fluid._errors import OutOfOrderError, WrongKindError
from lodrt.fluid._types import DType
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers import _arrays
from lodrt.fluid.layers._blocks import While
from lodrt.fluid.layers._layer import Layer
from lodrt.fluid.layers._math import less_than
from lodrt.fluid.layers._tensors import fill_constant_batch_size_like, zeros


class DynamicRNN(Partial):
    """Runs `with rnn.block():` for each step of each sequence.

    >>> L = fluid.layers
    >>> with fluid.program_guard(fluid.Program()):
    ...     x = fluid.data("x", [-1, 1], lod_level=1)
    ...     rnn = DynamicRNN()
    ...     with rnn.block():
    ...         step = rnn.step_input(x)
    ...         total = rnn.memory(shape=[1])
    ...         rnn.update_memory(total, total + step)
    ...         rnn.output(total + step)
    ...     feed = fluid.DataFeeder([x]).feed([([5],), ([],), ([1, 2, 3],)])
    ...     fluid.Executor().run(feed=feed, fetch_list=[rnn()])[0].ravel().tolist()
    [5.0, 1.0, 3.0, 6.0]
    """

    def __init__(self, name: str | None = None) -> None:
        self._layer = Layer("dynamic_rnn", name)
        self._parent = self._layer.program.current_block()
        self._is_open = False
        self._table: Variable | None = None
        self._memories: dict[str, Variable] = {}  # The array behind each.
        self._updates: dict[str, Variable] = {}
        self._output_arrays: list[Variable] = []
        self._outputs: list[Variable] | None = None

    @property
    def step_idx(self) -> Variable | None:
        """The number of the step, inside the block. A loop that reads it has no gradient."""
        return self._step if self._is_open or self._outputs is not None else None

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """Layers that are called within its `with` make up the step."""
        if self._is_open or self._outputs is not None:
            raise OutOfOrderError(
                "DynamicRNN.block: an RNN has one block. Make another DynamicRNN."
            )
        self._parent = self._layer.program.current_block()
        self._step = zeros([1], "int64")
        self._running = self._layer.temporary(dtype="bool")
        with While(self._running).block():
            self._is_open = True
            yield
            table = self._require_table("block")
            self._is_open = False
            _arrays.increment(self._step)
            for name, value in self._updates.items():
                _arrays.array_write(value, self._step, self._memories[name])
            less_than(self._step, self._length, cond=self._running)
        self._outputs = [_arrays.array_to_lod_tensor(each, table) for each in self._output_arrays]

    def step_input(self, x: Variable, level: int = 0) -> Variable:
        """This step's entry of each sequence of `x`. The first call's `level` holds for all."""
        with self._outside("step_input"):
            is_first = self._table is None
            self._table = self._table or _arrays.lod_rank_table(x, level)
            steps = _arrays.lod_tensor_to_array(x, self._table)
            if is_first:
                self._first_input, self._length = steps, _arrays.max_sequence_len(self._table)
                less_than(self._step, self._length, cond=self._running)
        return _arrays.array_read(steps, self._step)

    def static_input(self, x: Variable) -> Variable:
        """Each running sequence's own row or sequence of `x`, whole."""
        table = self._require_table("static_input")
        with self._outside("static_input"):
            ranked = _arrays.reorder_lod_tensor_by_rank(x, table)
        return _arrays.shrink_memory(ranked, self._step, table)

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        value: float = 0.0,
        need_reorder: bool = False,
        dtype: DType = "float32",
    ) -> Variable:
        """A state that starts at `init`, or else at `value` in rows of `shape`.

        Without `need_reorder`, row r of `init` goes to the r-th longest sequence, as in Paddle.
        That is seldom what a script wants.
        """
        table = self._require_table("memory")
        with self._outside("memory"):
            zero = zeros([1], "int64")
            if init is None:
                if shape is None:
                    raise WrongKindError("DynamicRNN.memory: give init or shape.")
                first = _arrays.array_read(self._first_input, zero)
                init = fill_constant_batch_size_like(first, [-1, *shape], dtype, value)
            elif need_reorder:
                init = _arrays.reorder_lod_tensor_by_rank(init, table)
            states = _arrays.array_write(init, zero)
        state = _arrays.shrink_memory(_arrays.array_read(states, self._step), self._step, table)
        self._memories[state.name] = states
        return state

    def update_memory(self, ex_mem: Variable, new_mem: Variable) -> None:
        """Makes `new_mem` the value of the memory `ex_mem` in the next step."""
        self._require_table("update_memory")
        if self._layer.check(ex_mem).name not in self._memories:
            raise InvalidValueError(
                f"DynamicRNN.update_memory: {ex_mem!r} is not what this RNN's memory() returned."
            )
        self._updates[ex_mem.name] = self._layer.check(new_mem)

    def output(self, *outputs: Variable) -> None:
        """Collects each of these over the steps."""
        for output in outputs:
            with self._outside("output"):
                array = _arrays.create_array(self._layer.check(output).dtype)
            self._output_arrays.append(_arrays.array_write(output, self._step, array))

    def __call__(self) -> Variable | list[Variable]:
        """The output as sequences, or a list if there are several."""
        if self._outputs is None:
            raise OutOfOrderError("Call a DynamicRNN after its `with rnn.block():`.")
        return self._outputs[0] if len(self._outputs) == 1 else self._outputs

    def _outside(self, method: str) -> contextlib.AbstractContextManager[object]:
        self._require_open(method)
        return self._layer.program._adding_to(self._parent)

    def _require_open(self, method: str) -> None:
        if not self._is_open:
            raise OutOfOrderError(f"DynamicRNN.{method}: call it inside `with rnn.block():`.")

    def _require_table(self, method: str) -> Variable:
        self._require_open(method)
        if self._table is None:
            raise OutOfOrderError(f"DynamicRNN.{method}: call step_input first in the block.")
        return self._table
