"""Data-parallel training: `mpirun -n 4 python train.py`.

Each rank runs the same script on its shard of every batch. Under plain `python` there is one rank,
and MPI is not needed.
"""

from collections.abc import Mapping, MutableMapping
from typing import Any, overload

import numpy as np
import numpy.typing as npt

from lodrt import _core
from lodrt._data.arrays import Array, as_array, convert
from lodrt._data.tables import AnyTable
from lodrt._errors import WrongTypeError
from lodrt._graph.variable import Variable
from lodrt._operators.sequence.segments import Operator, plain_operator
from lodrt._runtime import executor
from lodrt._runtime.ranks import MpiRanks, launched_ranks
from lodrt._training.shards import shard_feed

__all__ = ["Executor", "all_reduce", "rank", "shard", "size"]


class Executor(executor.Executor):
    """An `lr.Executor` whose feeds are this rank's shard of a batch.

    A run computes what one process would on the joined batch, which is the shards in the ranks'
    order. A result with rows has this rank's rows, and any other is the same on all ranks. All
    ranks must make a run that updates, drops out or reduces over the batch, those with an empty
    shard too. It starts from rank 0's weights, and if it fails on one rank, it fails on all.

    `lr.fit` shards the batches for it. `lr.save_checkpoint` writes on rank 0 alone.

    >>> with lr.Program() as program:
    ...     loss = lr.mean(lr.data("x", lod_level=1) * lr.parameter("w", 1.0))
    ...     update = lr.optim.SGD(0.5).minimize(loss)
    >>> exe = lr.distributed.Executor("cpu", seed=0)
    >>> feed = lr.distributed.shard({"x": [[1, 2, 3], [], [6]]})
    >>> exe.run(program, feed, [loss, update]), exe.state_dict()["w"]  # On any number of ranks.
    ([array(3., dtype=float32), None], array(-0.5, dtype=float32))
    """

    def _open(self, device: str, seed: int) -> _core.Executor:
        self._ranks = launched_ranks()
        is_launched = isinstance(self._ranks, MpiRanks)
        return (_core.RankExecutor if is_launched else _core.Executor)(device, seed)

    def _run(
        self, program: _core.Program, feed: object, fetch: list[int], training: bool | None
    ) -> list[Any]:
        native, ranks = self._native, self._ranks
        if isinstance(native, _core.RankExecutor) and native.is_joint(program, fetch, training):
            with ranks.collective():
                return super()._run(program, feed, fetch, training)
        return super()._run(program, feed, fetch, training)

    def load_state_dict(self, state: Mapping[str, npt.ArrayLike], strict: bool = True) -> None:
        """As `lr.Executor` does it. The next run that the ranks make together takes rank 0's."""
        super().load_state_dict(state, strict)

    def _note_load(self) -> None:
        super()._note_load()
        if isinstance(self._native, _core.RankExecutor):
            self._native.note_own_state()


def rank() -> int:
    """The number of this process, from 0.

    The first call of anything in this module starts MPI, and waits until all ranks have made one.
    """
    return launched_ranks().rank


def size() -> int:
    """The number of ranks."""
    return launched_ranks().size


def shard(feed: Mapping[str, Any] | AnyTable, *, by: str | None = None) -> MutableMapping[str, Any]:
    """This rank's stretch of the samples of `feed`, which must be the same on all ranks.

    The stretches have about equally many tokens, and some may be empty. Tokens are counted as in
    `lr.Batches`, in the column `by`: by default the first whose lengths differ, if any do.

    >>> feed = {"label": [0, 1, 2], "word": ["chased", "a", "cat"]}
    >>> lr.distributed.shard(feed)  # Of two ranks, the first would get just "chased".
    {'label': [0, 1, 2], 'word': ['chased', 'a', 'cat']}
    """
    return shard_feed(feed, by, launched_ranks())


@overload
def all_reduce(x: tuple[npt.ArrayLike, ...], op: Operator = "plus") -> tuple[Any, ...]: ...
@overload
def all_reduce(x: npt.ArrayLike, op: Operator = "plus") -> Any: ...
def all_reduce(x: Any, op: Operator = "plus") -> Any:
    """Folds a number, or each element of an array, over all ranks, which must all call it.

    `op` is "plus", "minimum" or "maximum". A tuple takes "plus", "elementwise_minimum" or
    "elementwise_maximum", and gives a tuple. NaN beats a number, and bools count as int64.

    >>> right, total = lr.distributed.all_reduce((7, 10))  # What this rank has counted.
    >>> float(right / total)
    0.7
    >>> lr.distributed.all_reduce((1, 9), "minimum")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    lodrt._errors.WrongTypeError: ... Use "elementwise_minimum".
    """
    is_tuple = isinstance(x, tuple)
    plain = plain_operator(op, is_tuple, "all_reduce", "array")
    arrays = [_as_numbers(part) for part in (x if is_tuple else [x])]
    results = [array[()] for array in launched_ranks().all_reduce(arrays, plain)]
    return tuple(results) if is_tuple else results[0]


def _as_numbers(x: object) -> Array:
    if isinstance(x, Variable):
        raise WrongTypeError(
            f'all_reduce: "{x.name}" is a Variable. In a program, lr.sum, lr.min and lr.max fold '
            "the rows of all ranks already."
        )
    array = as_array(x, "all_reduce: x", "all_reduce: the dtype of x")
    return convert(array, "int64" if array.dtype == np.bool_ else array.dtype.name, "all_reduce: x")
