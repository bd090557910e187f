"""Real jobs of several ranks."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tests.distributed import train
from tests.support.mpi_jobs import mpirun, needs_mpi, pass_on_each_rank

import lodrt as lr


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_each_rank(ranks, tmp_path):
    pass_on_each_rank(ranks, tmp_path)


@needs_mpi
def test_a_killed_job_leaves_a_checkpoint_from_which_more_ranks_resume(tmp_path):
    status, output = mpirun(2, [train.__file__, "checkpoint", 6], tmp_path)
    assert status != 0
    assert "signal 9" in output
    position = lr.load_checkpoint(tmp_path / "checkpoint", lr.Executor())
    # Rank 0 may have been ended before it had saved the sixth step.
    assert (len(position["history"]), position["batches_done"]) in [(1, 1), (1, 2)]

    status, output = mpirun(3, [train.__file__, "checkpoint"], tmp_path)
    assert status == 0, output
    unbroken, resumed = lr.Executor(), lr.Executor()
    expected = train.train(unbroken, None)
    history = lr.load_checkpoint(tmp_path / "checkpoint", resumed)["history"]
    assert history == [pytest.approx(record) for record in expected]
    assert output.count(repr(history[-1]["loss"])) == 3
    for name, value in unbroken.state_dict().items():
        np.testing.assert_allclose(resumed.state_dict()[name], value, atol=1e-9, err_msg=name)


# What rank 1 does, what rank 0 does meanwhile, and the job's status and message.
ENDINGS = {
    "exception": ("raise KeyError('no such word')", "time.sleep(999)", 1, "no such word"),
    "exit_status": ("sys.exit(3)", "all_reduce(1)", 3, "Rank 1 is exiting with status 3"),
    "early_end": ("pass", "all_reduce(1)", 1, "Rank 1 has ended, but rank 0 is about to reduce"),
}


@needs_mpi
@pytest.mark.parametrize("case", ENDINGS)
def test_the_end_of_one_rank_ends_the_job_with_an_error(case, tmp_path):
    ending, waiting, expected_status, message = ENDINGS[case]
    script = "import sys, time\nfrom lodrt.distributed import all_reduce, rank\n"
    script += f"if rank() == 1: {ending}\nelse: {waiting}"
    status, output = mpirun(2, ["-c", script], tmp_path)
    assert status == expected_status
    assert message in output


@needs_mpi
def test_the_launcher_of_another_mpi_is_noticed(tmp_path):
    script = "import os, lodrt\nos.environ['OMPI_COMM_WORLD_SIZE'] = '4'\nlodrt.distributed.rank()"
    status, output = mpirun(1, ["-c", script], tmp_path)
    assert status != 0
    assert "has started 4 ranks, but MPI has found 1" in output


@needs_mpi
@pytest.mark.parametrize(("level", "warns"), [(None, False), (0, True), (1, True), (2, False)])
def test_an_mpi_that_was_started_without_threads_is_warned_of(level, warns, tmp_path):
    """The levels are Open MPI's numbers for SINGLE, FUNNELED and SERIALIZED."""
    script = "import lodrt\nprint('sum', lodrt.distributed.all_reduce(3))\n"
    if level is not None:
        script = (
            "import ctypes as c\nmpi = c.CDLL('libmpi.so', c.RTLD_GLOBAL)\n"
            f"mpi.MPI_Init_thread(None, None, {level}, c.byref(c.c_int()))\n"
            f"{script}mpi.MPI_Finalize()"
        )
    status, output = mpirun(1, ["-c", script], tmp_path)
    assert (status, "sum 3" in output) == (0, True), output
    assert ("less than MPI_THREAD_SERIALIZED" in output) == warns


def python(script, **variables):
    command = [sys.executable, "-c", f"import lodrt as lr\n{script}"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_one_process_never_loads_mpi():
    script = "lr.distributed.Executor(), lr.distributed.all_reduce(1)\n"
    maps = python(script + "print(open('/proc/self/maps').read())").stdout
    assert "liblodrt.so" in maps
    assert "mpi.so" not in maps


def test_a_rank_that_cannot_load_mpi_says_how_to_install_it(tmp_path):
    Path(tmp_path, "liblodrt_mpi.so").touch()
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    result = python("lr.distributed.rank()", OMPI_COMM_WORLD_SIZE="2", LD_LIBRARY_PATH=path)
    assert "UsageError: The MPI back end cannot be loaded" in result.stderr
    assert "apt-get install libopenmpi-dev openmpi-bin" in result.stderr
