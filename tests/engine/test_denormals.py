import numpy as np
import pytest
from tests.support.harness import Model, Weight

import lodrt as lr


def decay(x, w):
    return lr.nn.RNN(lambda x_t, h: (h @ w + x_t,) * 2, state_size=w.shape[0])(x)[0]


@pytest.mark.parametrize("lengths", [[140], [140] * 8], ids=["by_columns", "by_sequences"])
def test_a_loop_flushes_denormals_on_every_thread_and_nowhere_else(flags, lengths):
    x = np.zeros((len(lengths), 140, 512), "float32")
    x[:, 0] = 1
    operands = (
        lr.LoDTensor(x.reshape(-1, 512), lengths=[lengths]),
        Weight(np.eye(512, dtype="f") / 2),
    )
    model = Model("cpu", decay, *operands)
    halves = np.tile(np.float32(0.5 ** np.arange(140)), len(lengths))[:, None].repeat(512, 1)
    for threads in (1, 3):
        flags(num_threads=threads)
        want = np.where(halves < np.finfo("float32").tiny, 0, halves)
        np.testing.assert_array_equal(model.run()[0].values, want)

    tiny = np.full((4096, 512), 1e-38, "float32")
    assert (tiny / 4 > 0).all()
    assert (Model("cpu", lambda x: x / 4, tiny).run()[0] > 0).all()


def test_a_loop_that_fails_restores_the_mode():
    def look_up(ids, table):
        return lr.nn.RNN(lambda i, h: (h, h + lr.embedding(table, i)))(ids, np.zeros(1))[0]

    model = Model("cpu", look_up, lr.lod_tensor([[5]], 1, "int64"), Weight(np.ones((1, 1), "f")))
    with pytest.raises(IndexError):
        model.run()
    assert np.float32(1e-38) / np.float32(4) > 0
