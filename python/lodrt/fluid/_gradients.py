"""Where the gradients of a run stop, given the `no_grad_set` of each of its losses."""

from collections.abc import Sequence
from typing import NamedTuple

from lodrt.fluid._coverage import NotCoveredError, not_covered
from lodrt.fluid._data_flow import needed
from lodrt.fluid._program import Block


class Backward(NamedTuple):
    """A backward pass from `loss` to `targets`, which passes through none of `no_grad_set`."""

    loss: str
    no_grad_set: frozenset[str]
    targets: frozenset[str] = frozenset()

    def reached(self, block: Block) -> set[str]:
        return needed(block, [self.loss], self.no_grad_set)[1]


def stopped_names(block: Block, passes: Sequence[Backward]) -> set[str]:
    """The variables at which all of `passes` are to stop.

    They share one forward pass, so a stop holds for all of them. Mostly none is needed. When a GAN
    stops its critic's loss at the generator's output, the generator's weights are simply not among
    the targets of that loss, and the other loss can still reach them.
    """
    stopped = set()
    for name in sorted({name for each in passes for name in each.no_grad_set}):
        sources = needed(block, [name])[1] - {name}
        affected = [
            each
            for each in passes
            if sources.intersection(each.targets) and name in each.reached(block)
        ]
        stopping = [each for each in affected if name in each.no_grad_set]
        if stopping and len(stopping) < len(affected):
            raise NotCoveredError(
                not_covered(f'A run that stops one gradient at "{name}" and lets another pass')
                + " Give each loss its own copy of that variable, made with layers.assign."
            )
        if stopping:
            stopped.add(name)
    return stopped
