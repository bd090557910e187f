"""FP8 scales on several ranks. As a script, this is the job."""

import numpy as np
from tests.support.mpi_jobs import mpirun, needs_mpi

import lodrt as lr

# The largest value lies in the last shard, then in the first, and then one shard is empty.
BATCHES = [[[1, -2], [0.5, 3], [-5, 1]], [[7, 1, 1], [2], [3, 1]], [[-4, 2]], [[], []]]


def train(executor, shard):
    with lr.Program() as program, lr.fp8.autocast(lr.fp8.DelayedScaling(amax_history_len=4)):
        x = lr.data("x", lod_level=1)
        _, h = lr.nn.GRU(3, name="gru")(x)
        h = lr.cond(lr.sequence_pool(x, "first") < 0, lambda: lr.nn.Linear(3)(h), lambda: h)
        y = lr.cond(lr.sum(x) > 0, lambda: lr.nn.Linear(1)(h), lambda: lr.nn.Linear(1)(2 * h))
        update = lr.optim.SGD(0.1).minimize(lr.mean(y * y))
    for batch in BATCHES:
        executor.run(program, shard({"x": batch}), [update])
    return executor.state_dict()


@needs_mpi
def test_ranks_hold_the_scales_of_the_joined_batch(tmp_path):
    status, output = mpirun(2, [__file__], tmp_path)
    assert status == 0, output
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in range(2))
    assert first["gru.0.forward.w_input.fp8.input.history"].tolist() == [0, 5, 7, 4]
    for name, want in train(lr.Executor(), dict).items():
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)
        np.testing.assert_allclose(first[name], want, 1e-4, 1e-7, err_msg=name)


if __name__ == "__main__":
    state = train(lr.distributed.Executor(), lr.distributed.shard)
    np.savez(str(lr.distributed.rank()), **state)
