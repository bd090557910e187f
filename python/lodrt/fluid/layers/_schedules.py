"""Learning rates that change with the step."""

from lodrt._arguments import as_positive
from lodrt.fluid._program import declare_persistable, default_main_program
from lodrt.fluid._types import VarType
from lodrt.fluid._variable import Variable
from lodrt.fluid.initializer import Constant
from lodrt.fluid.layers._activations import floor
from lodrt.fluid.layers._tensors import cast

# Counts the steps that the program's optimizer has taken.
STEP_COUNTER = "@LR_DECAY_COUNTER@"


def exponential_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Variable:
    """`learning_rate * decay_rate ** (step / decay_steps)`; `staircase` rounds the power down."""
    block = default_main_program().global_block()
    counter = Variable(block, STEP_COUNTER, VarType.LOD_TENSOR, VarType.INT64, (1,), 0, True)
    step = cast(declare_persistable(counter, Constant()), "float32")
    power = step / as_positive(decay_steps, "exponential_decay: decay_steps")
    return learning_rate * decay_rate ** (floor(power) if staircase else power)
