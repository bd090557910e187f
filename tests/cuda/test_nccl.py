"""Ranks on GPUs. Each rank needs its own, so a machine's real GPU is checked as one rank."""

import ctypes
from pathlib import Path

import pytest
from tests.support.mpi_jobs import mpirun, needs_mpi, pass_on_each_rank

import lodrt as lr

pytestmark = needs_mpi

# Only one of the emulation's two GPUs works, so these fail unless rank 1 takes GPU 1.
TWO_GPUS = [{}, {"LODRT_EMULATE_GPU_1": 1}]
ONE_VISIBLE_TO_EACH = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in range(3)]

SUM = """
import lodrt as lr
with lr.Program() as program:
    total = lr.sum(lr.data("x"))
exe = lr.distributed.Executor("cuda")
def run():
    assert exe.run(program, {"x": [1]}, [total]) == [lr.distributed.size()]
"""


@pytest.fixture
def cuda_library():
    lr.Executor("cuda")
    loaded = Path("/proc/self/maps").read_text().split()
    library = Path(next(path for path in loaded if path.endswith("liblodrt_cuda.so")))
    if not library.with_name("liblodrt_nccl.so").exists():
        pytest.skip("lodrt was built without NCCL")
    return library


@pytest.fixture
def emulation(cuda_library):
    if not hasattr(ctypes.CDLL(cuda_library), "lodrt_emulation_counters"):
        pytest.skip("needs the emulated GPUs")
    return cuda_library


@pytest.mark.usefixtures("cuda_library")
def test_one_rank(tmp_path):
    pass_on_each_rank(1, tmp_path, "--device=cuda", "-k", "extremes or tied_table or penalty")


@pytest.mark.usefixtures("emulation")
@pytest.mark.parametrize(
    ("ranks", "tests"),
    [
        (TWO_GPUS, "global_norm or accumulation or fails_on_all or weights_come or loops"),
        (ONE_VISIBLE_TO_EACH, "extremes or a_row_of_the_table or different_steps"),
    ],
)
def test_several_ranks(ranks, tests, tmp_path):
    pass_on_each_rank(ranks, tmp_path, "--device=cuda", "-k", tests)


def test_the_flag_waits_once_for_each_all_reduce_and_then_notices_a_fault(emulation, tmp_path):
    script = f"""{SUM}
import ctypes, os, time
counters = (ctypes.c_int64 * 3).in_dll(ctypes.CDLL("{emulation}"), "lodrt_emulation_counters")
def waits(sync):
    lr.set_flags({{"FLAGS_sync_nccl_allreduce": sync}})
    before = counters[2]
    run()
    return counters[2] - before
run()
assert waits(False) + 1 == waits(True)
if lr.distributed.rank() == 1:
    os.environ["LODRT_EMULATE_NETWORK_FAULT"] = "1"
run()
"""
    status, output = mpirun(TWO_GPUS, ["-c", script], tmp_path)
    assert status != 0
    assert "NCCL failed on rank 1 while waiting: remote process exited" in output
