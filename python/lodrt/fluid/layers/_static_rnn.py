"""Fluid's StaticRNN. It emits Paddle's operator `recurrent`, which runs as one cell."""

import contextlib
from collections.abc import Iterator, Sequence

from lodrt._errors import InvalidValueError
from lodrt.fluid._coverage import NotCoveredError, Partial, not_covered
from lodrt.fluid._errors import OutOfOrderError
from lodrt.fluid._program import Block
from lodrt.fluid._types import VarType
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._blocks import new_block, outer_variables
from lodrt.fluid.layers._layer import Layer
from lodrt.fluid.layers._tensors import assign, fill_constant_batch_size_like


class StaticRNN(Partial):
    """Runs `with rnn.step():` along dim 0 of inputs of the dims [steps, batch, ...].

    >>> with fluid.program_guard(fluid.Program()):
    ...     x = fluid.data("x", [3, -1, 1])
    ...     rnn = StaticRNN()
    ...     with rnn.step():
    ...         step = rnn.step_input(x)
    ...         total = rnn.memory(shape=[-1, 1], batch_ref=step)
    ...         rnn.update_memory(total, total + step)
    ...         rnn.output(total + step)
    ...     feed = {"x": np.float32([[[1], [10]], [[2], [20]], [[3], [30]]])}
    ...     fluid.Executor().run(feed=feed, fetch_list=[rnn()])[0][..., 0].tolist()
    [[1.0, 10.0], [3.0, 30.0], [6.0, 60.0]]
    """

    def __init__(self, name: str | None = None) -> None:
        self._layer = Layer("static_rnn", name)
        self._parent = self._layer.program.current_block()
        self._is_open = False
        self._steps = -1
        # By the name that the step reads.
        self._inputs: dict[str, Variable] = {}
        self._firsts: dict[str, Variable] = {}
        self._updates: dict[str, Variable] = {}
        self._step_outputs: list[Variable] = []
        self._outputs: list[Variable] | None = None

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Layers that are called within its `with` make up the step."""
        if self._is_open or self._outputs is not None:
            raise OutOfOrderError("StaticRNN.step: an RNN has one step. Make another StaticRNN.")
        self._parent = self._layer.program.current_block()
        with new_block(self._layer) as body:
            self._is_open = True
            yield
            self._is_open = False
            if not self._inputs:
                raise OutOfOrderError("StaticRNN.step: call step_input in the step.")
            if self._updates.keys() != self._firsts.keys():
                raise OutOfOrderError("StaticRNN.step: call update_memory for each memory.")
            states = [self._copy(self._updates[name]).name for name in self._firsts]
        self._finish(body, states)

    def step_input(self, x: Variable) -> Variable:
        """This step's entry of dim 0 of `x`."""
        with self._outside("step_input"):
            steps = self._layer.check(x).shape[0]
            if -1 not in (steps, self._steps) and steps != self._steps:
                raise InvalidValueError(
                    f"StaticRNN.step_input: {x!r} has {steps} steps, but an earlier input has "
                    f"{self._steps}."
                )
            self._steps = max(steps, self._steps)
            # The step takes over the name of its input, so it gets a copy and `x` stays whole.
            name = assign(x).name
        self._inputs[name] = x
        self._layer.program._type_inference().enter_step(name)
        return self._with_type(self._layer.program.current_block().create_var(name))

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        batch_ref: Variable | None = None,
        init_value: float = 0.0,
        init_batch_dim_idx: int = 0,
        ref_batch_dim_idx: int = 1,
    ) -> Variable:
        """A state that starts at `init`, or else at `init_value` in `shape`.

        In that case its batch is as large as dim `ref_batch_dim_idx` of `batch_ref`. A step input
        there stands for all of its steps.
        """
        with self._outside("memory"):
            if init is None:
                if shape is None or batch_ref is None:
                    raise InvalidValueError("StaticRNN.memory: give init, or shape and batch_ref.")
                like = self._inputs.get(self._layer.check(batch_ref).name, batch_ref)
                dims = (ref_batch_dim_idx, init_batch_dim_idx)
                init = fill_constant_batch_size_like(like, shape, like.dtype, init_value, *dims)
        state = self._layer.temporary()
        self._layer.program._type_inference().copy(self._layer.check(init).name, state.name)
        self._firsts[state.name] = init
        return self._with_type(state)

    def update_memory(self, mem: Variable, var: Variable) -> None:
        """Makes `var` the value of the memory `mem` in the next step."""
        self._require_open("update_memory")
        if self._layer.check(mem).name not in self._firsts:
            raise InvalidValueError(
                f"StaticRNN.update_memory: {mem!r} is not what this RNN's memory() returned."
            )
        self._updates[mem.name] = self._layer.check(var)

    def step_output(self, o: Variable) -> None:
        """Collects `o` over the steps."""
        self._require_open("step_output")
        self._step_outputs.append(self._copy(o))

    def output(self, *outputs: Variable) -> None:
        """Collects each of these over the steps."""
        for output in outputs:
            self.step_output(output)

    def __call__(self) -> Variable | list[Variable]:
        """The output, with its steps along dim 0, or a list if there are several."""
        if not self._outputs:
            raise OutOfOrderError("Call a StaticRNN after a `with rnn.step():` that has an output.")
        return self._outputs[0] if len(self._outputs) == 1 else self._outputs

    def _finish(self, body: Block, states: list[str]) -> None:
        read, written = outer_variables(body)
        if written:
            what = f'Writing to the outer variable "{written[0].name}" in a StaticRNN'
            raise NotCoveredError(not_covered(what))
        outputs = [self._parent.create_var(each.name) for each in self._step_outputs]
        op = self._parent.append_op(
            "recurrent",
            {
                "inputs": [self._parent.var(name) for name in self._inputs],
                "initial_states": list(self._firsts.values()),
                "parameters": [each for each in read if each.name not in self._inputs],
            },
            {"outputs": outputs, "step_scopes": self._layer.temporary(VarType.STEP_SCOPES)},
            {
                "has_states": bool(states),
                "ex_states": list(self._firsts),
                "states": states,
                "sub_block": body.idx,
            },
        )
        self._layer.program._type_inference().leave_steps(op)
        self._outputs = [self._with_type(output) for output in outputs]

    def _copy(self, x: Variable) -> Variable:
        return self._layer.op("rnn_memory_helper", {"X": x}, dtype=int(self._layer.check(x).dtype))

    def _with_type(self, variable: Variable) -> Variable:
        self._layer.program._type_inference().infer(variable)
        return variable

    def _outside(self, method: str) -> contextlib.AbstractContextManager[object]:
        self._require_open(method)
        return self._layer.program._adding_to(self._parent)

    def _require_open(self, method: str) -> None:
        if not self._is_open:
            raise OutOfOrderError(f"StaticRNN.{method}: call it inside `with rnn.step():`.")
