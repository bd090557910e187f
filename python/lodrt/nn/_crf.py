"""The layer that holds a CRF's transition scores."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from lodrt._data.arrays import as_numbers
from lodrt._errors import InvalidValueError, WrongTypeError
from lodrt._graph.parameters import ParamAttr, as_attr
from lodrt._graph.variable import Variable
from lodrt._operators.structured.crf import crf_decode, crf_loss
from lodrt.initializers import Constant
from lodrt.nn._layers import Layer


class CRF(Layer):
    """A linear-chain CRF over rows of K tag scores: `loss` trains it, and `decode` predicts.

    Its parameter `transition` has the layout that `lr.crf_loss` describes, and starts at 0.
    `allowed` is a bool array in the same (K + 2, K) layout. Where it is False, that start, end or
    move is forbidden, whatever is learnt.

    >>> allowed = np.ones((4, 2), bool)
    >>> allowed[0, 1] = False  # No sequence starts inside a name.
    >>> crf = lr.nn.CRF(allowed=allowed)
    >>> with lr.Program() as program:
    ...     scores, labels = lr.data("scores", [2], lod_level=1), lr.data("labels", (), "int64", 1)
    ...     update = lr.optim.Adam(0.01).minimize(lr.mean(crf.loss(scores, labels)))
    ...     best = crf.decode(scores, symbols=["B", "I"])
    >>> lr.Executor().run(program, {"scores": [[[0, 9], [0, 9]], []]}, [best])[0].tolist()
    [['B', 'I'], []]
    """

    def __init__(
        self,
        *,
        allowed: npt.ArrayLike | None = None,
        name: str | None = None,
        weight_attr: ParamAttr | None = None,
    ) -> None:
        super().__init__(name)
        self._weight_attr = as_attr(weight_attr, "CRF: weight_attr")
        self._penalty = None
        if allowed is not None:
            mask = as_numbers(allowed, "CRF: allowed", "an array of bools")
            if mask.dtype != bool:
                raise WrongTypeError(f"CRF: allowed must hold bools, but it holds {mask.dtype}.")
            # Outside the parameter, since weight decay would turn -inf into NaN.
            self._penalty = np.where(mask, 0, -np.inf)

    def loss(self, emissions: Variable, labels: Variable) -> Variable:
        """`lr.crf_loss`: one loss for each innermost sequence."""
        return crf_loss(emissions, labels, self._transition(emissions))

    def decode(self, emissions: Variable, symbols: Sequence[str] | None = None) -> Variable:
        """`lr.crf_decode`: the best tags of each innermost sequence."""
        return crf_decode(emissions, self._transition(emissions), symbols=symbols)

    def _transition(self, emissions: Variable) -> Variable:
        tags = self._features(emissions).shape[-1]
        shape = (tags + 2, tags)
        if self._penalty is not None and self._penalty.shape != shape:
            raise InvalidValueError(
                f"CRF: allowed has the shape {self._penalty.shape}, but {tags} tags need {shape}: "
                "a row for starting, a row for ending, and a row for the moves from each tag."
            )
        learnt = self._parameter(emissions, "transition", shape, self._weight_attr, Constant(0))
        return learnt if self._penalty is None else learnt + self._penalty
