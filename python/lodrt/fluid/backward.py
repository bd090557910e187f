"""Gradients that a run can fetch."""

from collections.abc import Collection, Sequence

from lodrt._arguments import as_instance
from lodrt.fluid._coverage import NotCoveredError, not_covered, refuser
from lodrt.fluid._gradients import Backward
from lodrt.fluid._types import VarType, grad_var_name, is_float
from lodrt.fluid._variable import Parameter, Variable

__all__ = ["append_backward"]
__getattr__ = refuser(__name__)


def append_backward(
    loss: Variable,
    parameter_list: Sequence[Variable | str] | None = None,
    no_grad_set: Collection[Variable | str] | None = None,
    callbacks: None = None,
    checkpoints: Sequence[Variable] | None = None,
) -> list[tuple[Parameter, Variable]]:
    """Declares "<name>@GRAD" for what `loss` depends on, and gives each parameter with its own.

    A gradient is computed only in a run that fetches it. An input has one if its `stop_gradient`
    is False. This loss's gradient passes through no variable in `no_grad_set`.

    >>> with fluid.program_guard(fluid.Program()):
    ...     x = fluid.layers.data("x", [2], stop_gradient=False)
    ...     _ = append_backward(fluid.layers.reduce_sum(x * x))
    ...     fluid.Executor().run(feed={"x": [[1.0, 3.0]]}, fetch_list=["x@GRAD"])[0].tolist()
    [[2.0, 6.0]]
    """
    program = as_instance(loss, Variable, "append_backward: loss").block.program
    if callbacks:
        raise NotCoveredError(not_covered("append_backward with callbacks"))
    block = program.global_block()
    chosen = {block.var(_name(item)).name for item in parameter_list or block.all_parameters()}
    backward = program._backward = Backward(loss.name, frozenset(map(_name, no_grad_set or ())))
    program._plans.clear()

    reached = backward.reached(block) - backward.no_grad_set
    pairs = []
    for variable in [each for each in block.vars.values() if each.name in reached]:
        if variable.stop_gradient or variable.type != VarType.LOD_TENSOR:
            continue
        name = grad_var_name(variable.name)
        if is_float(variable.dtype) and not block.has_var(name):
            block.create_var(name, variable.shape, variable.dtype, variable.lod_level)
        if isinstance(variable, Parameter) and variable.trainable and variable.name in chosen:
            pairs.append((variable, block.var(name)))
    return pairs


def _name(item: Variable | str) -> str:
    return item.name if isinstance(item, Variable) else item
