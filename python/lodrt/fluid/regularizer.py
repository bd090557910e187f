"""Terms that an optimizer adds to a parameter's gradient."""

from typing import TypeAlias

from lodrt import optim
from lodrt.fluid._coverage import refuser

__all__ = ["L1Decay", "L1DecayRegularizer", "L2Decay", "L2DecayRegularizer"]
__getattr__ = refuser(__name__)


class L1DecayRegularizer(optim.L1Decay):
    """Adds `regularization_coeff * sign(parameter)`."""

    def __init__(self, regularization_coeff: float = 0.0) -> None:
        super().__init__(regularization_coeff)


class L2DecayRegularizer(optim.L2Decay):
    """Adds `regularization_coeff * parameter`."""

    def __init__(self, regularization_coeff: float = 0.0) -> None:
        super().__init__(regularization_coeff)


L1Decay = L1DecayRegularizer
L2Decay = L2DecayRegularizer
Regularizer: TypeAlias = L1DecayRegularizer | L2DecayRegularizer
