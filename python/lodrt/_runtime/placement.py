"""Shares the cores and the GPUs of a machine among the ranks on it."""

import dataclasses
import os
import warnings

from lodrt import _core


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a rank runs, and what it may use there."""

    machine: str
    cores: frozenset[int]
    quota: int  # In cores, for all ranks of the machine.
    visible_gpus: str | None
    selected_gpus: str

    @classmethod
    def here(cls) -> "Place":
        return cls(
            os.uname().nodename,
            frozenset(os.sched_getaffinity(0)),
            _core.quota_cores(),
            os.environ.get("CUDA_VISIBLE_DEVICES"),
            str(_core.get_flag("selected_gpus")),
        )


def share_machine(places: list[Place], rank: int) -> None:
    """Sets the flags that choose this rank's threads and GPU, where the user has not."""
    _core.set_flags({"selected_gpus": choose_gpu(places, rank)})
    if _core.get_flag("num_threads") == 0:
        _core.set_flags({"num_threads": str(count_threads(places))})
        if rank == 0:
            _warn_of_binding(_on_same_machine(places, places[0]))


def count_threads(places: list[Place]) -> int:
    """One number for all ranks. Each step waits for the slowest, and they then round alike."""
    shares = []
    for place in set(places):
        neighbours = _on_same_machine(places, place)
        rivals = sum(not place.cores.isdisjoint(other.cores) for other in neighbours)
        shares += [len(place.cores) // rivals, place.quota // len(neighbours)]
    return max(min(shares), 1)


def choose_gpu(places: list[Place], rank: int) -> str:
    """Ranks of one machine that have the same GPUs to choose from take them in turn."""
    mine = places[rank]
    turn = sum(
        (other.visible_gpus, other.selected_gpus) == (mine.visible_gpus, mine.selected_gpus)
        for other in _on_same_machine(places[:rank], mine)
    )
    if mine.visible_gpus and not mine.selected_gpus:
        # A scheduler may show each rank a GPU of its own as number 0.
        return str(turn % len(mine.visible_gpus.split(",")))
    selected = mine.selected_gpus.split(",")
    return selected[turn % len(selected)] or str(turn)


def _on_same_machine(places: list[Place], place: Place) -> list[Place]:
    return [other for other in places if other.machine == place.machine]


def _warn_of_binding(neighbours: list[Place]) -> None:
    """Unless told otherwise, Open MPI binds each of two ranks to one core."""
    bound = len(frozenset[int]().union(*(place.cores for place in neighbours)))
    offered = min(len(os.sched_getaffinity(os.getppid())), neighbours[0].quota)
    if 2 * bound <= offered:
        warnings.warn(
            f"The launcher has bound this machine's ranks to {bound} of its {offered} cores. To "
            "use them all, run mpirun with --bind-to none. Or set the flag num_threads.",
            stacklevel=1,
        )
