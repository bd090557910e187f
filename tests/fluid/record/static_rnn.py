"""StaticRNN, and the time-major tensors around it."""

from case import case
from paddle.fluid import layers


def time_major(x):
    return layers.transpose(x, [1, 0, 2])


def recur(x, first=None, extra=lambda state: state):
    rnn = layers.StaticRNN()
    with rnn.step():
        step = rnn.step_input(x)
        if first is None:
            state = rnn.memory(shape=[-1, 2], batch_ref=step, init_value=0.25)
        else:
            state = rnn.memory(init=first)
        new_state = layers.fc([step, extra(state)], 2, act="tanh")
        rnn.update_memory(state, new_state)
        rnn.output(new_state)
    return rnn()


@case()
def static_rnn(inputs):
    x, h0 = inputs.row("x", [3, 2]), inputs.row("h0", [2])
    context = layers.fc(h0, 2)
    states = recur(recur(time_major(x)), h0, lambda state: state * context)
    return {"states": time_major(states), "last": states[-1], "best": layers.reduce_max(states, 0)}


@case()
def static_rnn_of_two_inputs(inputs):
    x, y = (time_major(inputs.row(name, [3, 2])) for name in "xy")
    rnn = layers.StaticRNN()
    with rnn.step():
        a, b = rnn.step_input(x), rnn.step_input(y)
        older, old = (rnn.memory(shape=[-1, 2], batch_ref=x, init_value=v) for v in (1.0, 2.0))
        rnn.update_memory(older, layers.scale(old, 0.5))
        rnn.update_memory(old, a * b)
        rnn.output(older + a, layers.reduce_sum(old, 1, keep_dim=True))
    return dict(zip(("sums", "totals"), map(time_major, rnn())))


@case()
def static_rnn_that_mixes_samples(inputs):
    x = time_major(inputs.row("x", [3, 2]))
    states = recur(x, extra=lambda state: state - layers.reduce_mean(state))
    return {"states": time_major(states)}


@case()
def time_major_results(inputs):
    states = recur(layers.tanh(time_major(inputs.row("x", [3, 2]))))
    last = layers.slice(states, [0], [2], [3])
    return {
        "states": states,
        "projected": layers.fc(states, 1, num_flatten_dims=2),
        "flat": layers.reshape(states, [-1, 2]),
        "last": layers.squeeze(last, [0]),
        "mean": layers.mean(states),
        "over steps": layers.reduce_mean(states, 0, keep_dim=True),
        "over samples": layers.reduce_sum(states, 1),
    }
