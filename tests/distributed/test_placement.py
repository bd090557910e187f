"""How ranks share machines that a test cannot have."""

import os

import pytest

from lodrt._runtime import placement


def place(machine="a", cores=range(8), quota=99, visible=None, selected=""):
    return placement.Place(machine, frozenset(cores), quota, visible, selected)


THREADS = {
    "unbound": ([place()] * 3, 2),
    "one_on_each_machine": ([place("a"), place("b")], 8),
    "bound_apart": ([place(cores=range(4)), place(cores=range(4, 8))], 4),
    "two_on_each_socket": ([place(cores=range(4)), place(cores=range(4, 8))] * 2, 2),
    "quota": ([place(quota=6)] * 2, 3),
    "the_least_share": ([place("a"), place("b"), place("b")], 4),
    "oversubscribed": ([place()] * 9, 1),
}


@pytest.mark.parametrize("case", THREADS)
def test_threads(case):
    places, threads = THREADS[case]
    assert placement.count_threads(places) == threads


GPUS = {
    "by_local_rank": ([place("a"), place("b"), place("a"), place("b")], "0011"),
    "from_the_selected": ([place(selected="5,3")] * 2, "53"),
    "selected_for_each": ([place(selected="1"), place(selected="0")], "10"),
    "one_visible_to_each": ([place(visible="0"), place(visible="1")], "00"),
    "each_sees_its_own_as_0": ([place(visible="0")] * 2, "00"),
    "two_visible_to_both": ([place(visible="4,5")] * 2, "01"),
}


@pytest.mark.parametrize("case", GPUS)
def test_gpus(case):
    places, gpus = GPUS[case]
    assert [placement.choose_gpu(places, rank) for rank in range(len(places))] == list(gpus)


def test_a_binding_that_idles_half_the_cores_is_warned_of_unless_threads_are_set(
    flags, monkeypatch
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)))
    places = [place(cores=[0]), place(cores=[1])]
    flags(num_threads=0)
    with pytest.warns(UserWarning, match="to 2 of its 8 cores.*--bind-to none"):
        placement.share_machine(places, 0)
    placement.share_machine(places, 0)  # Any warning is an error here.
