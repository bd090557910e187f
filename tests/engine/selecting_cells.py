"""Plans the cell that its argument names, with its gradient. GLOG_v=1 prints the plan."""

import sys

import numpy as np

import lodrt as lr

ACTIVATIONS = "leaky_relu elu gelu silu softplus log_sigmoid softsign relu6 hard_sigmoid hard_swish"


def select(a, h, ids):
    mask = (a > h) & ~(h == 0) | ((a <= -1) ^ (h >= 1))
    y = lr.where(mask, lr.clip(a, -1, 1), h * lr.cast(a != h, "float32"))
    y = lr.where(mask[:1], y, lr.full_like(h, 2)) + lr.stop_gradient(lr.floor(a))
    return lr.where(ids == 0, lr.zeros_like(h), y)


def activate(a, h, ids):
    return sum(getattr(lr, name)(a) for name in ACTIVATIONS.split())


def reduce(a, h, ids):
    y = a - lr.logsumexp(a, axis=-1) + lr.min(a, axis=-1) * lr.max(h, axis=-1)
    return lr.where(lr.any(a > 0, axis=-1) & lr.all(h < 9, axis=-1), y, h)


if __name__ == "__main__":
    with lr.Program() as program:
        x, ids = lr.data("x", [8], lod_level=1), lr.data("ids", dtype="int64", lod_level=1)
        rnn = lr.DynamicRNN()
        with rnn.block():
            x_t, h = rnn.step_input(x), rnn.memory(shape=[8])
            a = lr.nn.Linear(8)(lr.concat([x_t, h]))
            h_next = globals()[sys.argv[1]](a, h, rnn.step_input(ids))
            rnn.update_memory(h, h_next)
            rnn.output(h_next)
        gradients = lr.gradients(rnn(), [x])
    lr.Executor().run(program, {"x": [np.ones((2, 8))], "ids": [[0, 1]]}, gradients)
