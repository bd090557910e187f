"""Starts mpirun jobs that stay on this machine."""

import os
import shutil
import subprocess
import sys

import pytest
from tests.support.paths import ROOT

# Open MPI's settings: shared memory and loopback alone, any user, and any number of cores.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # A ring, which does not happen to add in the order that cpu_deterministic promises.
    "OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
    "OMPI_MCA_coll_tuned_allreduce_algorithm": "4",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONPATH": str(ROOT),
}

needs_mpi = pytest.mark.skipif(
    not shutil.which("ompi_info"),
    reason="needs Open MPI: apt-get install libopenmpi-dev openmpi-bin",
)


def mpirun(ranks, arguments, folder, seconds=240):
    """Runs Python in `folder`. `ranks` is a number, or a dict of variables for each rank."""
    command = ["mpirun", "--oversubscribe", "--bind-to", "none"]
    for variables in [{}] * ranks if isinstance(ranks, int) else ranks:
        settings = [f"{name}={value}" for name, value in variables.items()]
        command += ["-n", "1", "env", *settings, sys.executable, *map(str, arguments), ":"]
    with subprocess.Popen(
        command[:-1],
        cwd=folder,
        env=os.environ | SETTINGS,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            output = job.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            job.terminate()  # Unlike a kill, this ends the ranks too.
            pytest.fail(f"The job hung:\n{job.communicate()[0]}")
    return job.returncode, output


def pass_on_each_rank(ranks, folder, *options):
    """Runs test_each_rank.py as one job."""
    tests = ROOT / "tests/distributed/test_each_rank.py"
    quietly = ["--quiet", "--exitfirst", "--tb=short", "--color=no", "-p", "no:cacheprovider"]
    status, output = mpirun(ranks, ["-m", "pytest", tests, *quietly, *options], folder)
    assert status == 0, output
    assert output.count(" passed") == (ranks if isinstance(ranks, int) else len(ranks)), output
