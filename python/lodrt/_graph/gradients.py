"""Reverse-mode gradients."""

from collections.abc import Sequence

from lodrt._arguments import as_list
from lodrt._graph.variable import Variable, as_variable, program_for


def gradients(y: Variable, xs: Variable | Sequence[Variable]) -> list[Variable]:
    """The gradient of the sum of `y` on each of `xs`, which may be inputs or parameters alike.

    A variable that `y` does not depend on gets zeros.

    >>> with lr.Program() as program:
    ...     x, unused = lr.data("x", lod_level=1), lr.parameter("w", [1, 1])
    ...     grads = lr.gradients(x * x, [x, unused])
    >>> [g.tolist() for g in lr.Executor().run(program, {"x": [[1, 3], []]}, grads)]
    [[[2.0, 6.0], []], [0.0, 0.0]]
    """
    program = program_for(as_variable(y, "gradients: y"))
    program._require_no_step("gradients")
    items = [xs] if isinstance(xs, Variable) else as_list(xs, "gradients: xs", "a list")
    numbers = [program._number(as_variable(x, f"gradients: xs[{i}]")) for i, x in enumerate(items)]
    found = program._block().gradients(program._number(y), numbers, for_optimizer=False)
    return [Variable(program, number) for number in found]
