"""DynamicRNN, the operators behind it, bare loops and branches."""

from case import BATCHES, WITH_EMPTY, Batch, case, integers
from paddle.fluid import layers
from paddle.fluid.layers import control_flow
from raw import operator


def recur(x, size, **memory):
    rnn = layers.DynamicRNN()
    with rnn.block():
        step = rnn.step_input(x)
        state = rnn.memory(**memory)
        new_state = layers.fc([step, state], size, act="tanh")
        rnn.update_memory(state, new_state)
        rnn.output(new_state)
    return rnn()


@case(layout="separate")
def dynamic_rnn(inputs):
    states = recur(inputs.sequence("x", [2]), 3, shape=[3], value=0.25)
    return {"states": states, "last": layers.sequence_last_step(states)}


@case()
def dynamic_rnn_with_reorder(inputs):
    x, h0 = inputs.sequence("x", [2]), inputs.row("h0", [3])
    return {"states": recur(x, 3, init=h0, need_reorder=True)}


@case(WITH_EMPTY)
def dynamic_rnn_without_reorder(inputs):
    """Row r of h0 goes to the sequence of rank r."""
    x, h0 = inputs.sequence("x", [2]), inputs.row("h0", [3])
    return {"states": recur(x, 3, init=h0)}


@case()
def dynamic_rnn_lstm(inputs):
    """Two step inputs, two memories and two outputs."""
    words = inputs.sequence("words", [1], "int64", integers(7))
    extra = inputs.sequence("extra", [2])
    rnn = layers.DynamicRNN()
    with rnn.block():
        x = layers.embedding(rnn.step_input(words), [7, 2]) * rnn.step_input(extra)
        hidden, cell = rnn.memory(shape=[3]), rnn.memory(shape=[3], value=1.0)
        new_hidden, new_cell = layers.lstm_unit(x, hidden, cell)
        rnn.update_memory(hidden, new_hidden)
        rnn.update_memory(cell, new_cell)
        rnn.output(new_hidden, layers.fc(cell, 2, act="softmax"))
    hidden, from_old_cell = rnn()
    return {"hidden": hidden, "from_old_cell": from_old_cell}


@case()
def dynamic_rnn_static_inputs(inputs):
    x, row, other = (
        inputs.sequence("x", [2]),
        inputs.row("row", [2]),
        inputs.other_sequence("other", [2]),
    )
    rnn = layers.DynamicRNN()
    with rnn.block():
        step = rnn.step_input(x)
        pooled = layers.sequence_pool(rnn.static_input(other), "sum")
        state = rnn.memory(shape=[2])
        new_state = layers.tanh(step * rnn.static_input(row) + pooled - state)
        rnn.update_memory(state, new_state)
        rnn.output(new_state)
    return {"states": rnn()}


@case()
def dynamic_rnn_over_sentences(inputs):
    """Each step takes a whole inner sequence."""
    x = inputs.nested("x", [2])
    rnn = layers.DynamicRNN()
    with rnn.block():
        sentence = rnn.step_input(x)
        state = rnn.memory(shape=[3])
        new_state = layers.fc([layers.sequence_pool(sentence, "max"), state], 3, act="tanh")
        rnn.update_memory(state, new_state)
        rnn.output(new_state)
    return {"states": rnn()}


@case()
def dynamic_rnn_inner_level(inputs):
    x = inputs.nested("x", [2])
    rnn = layers.DynamicRNN()
    with rnn.block():
        step = rnn.step_input(x, level=1)
        state = rnn.memory(shape=[2])
        new_state = layers.tanh(step + state)
        rnn.update_memory(state, new_state)
        rnn.output(new_state)
    return {"states": rnn()}


@case()
def dynamic_rnn_nested(inputs):
    x = inputs.nested("x", [2])
    outer = layers.DynamicRNN()
    with outer.block():
        sentence = outer.step_input(x)
        context = outer.memory(shape=[3])
        words = recur(sentence, 3, init=context, need_reorder=True)
        new_context = layers.fc(layers.sequence_last_step(words), 3, act="tanh")
        outer.update_memory(context, new_context)
        outer.output(new_context, words)
    contexts, words = outer()
    return {"contexts": contexts, "words": words}


@case()
def rank_table_operators(inputs):
    x, row = inputs.sequence("x", [2]), inputs.row("row", [2])
    table = control_flow.lod_rank_table(x)
    steps = control_flow.lod_tensor_to_array(x, table)
    one = layers.fill_constant([1], "int64", 1)
    reordered = layers.reorder_lod_tensor_by_rank(row, table)
    return {
        "longest": control_flow.max_sequence_len(table),
        "steps": layers.array_length(steps),
        "second_step": layers.array_read(steps, one),
        "there_and_back": control_flow.array_to_lod_tensor(steps, table),
        "rows": reordered,
        "sequences": layers.reorder_lod_tensor_by_rank(inputs.other_sequence("other", [2]), table),
        "shrunk": control_flow.shrink_memory(reordered, one, table),
    }


def counter(value):
    return layers.fill_constant([1], "int64", value)


@case()
def while_with_arrays(inputs):
    x = inputs.row("x", [3])
    i, limit = counter(0), counter(3)
    history = layers.array_write(x, i)
    total = layers.scale(x, 0.0)
    running = layers.less_than(i, limit)
    loop = layers.While(running)
    with loop.block():
        state = layers.fc(layers.array_read(history, i), 3, act="tanh")
        layers.assign(total + state, total)
        layers.increment(i)
        layers.array_write(state, i, history)
        layers.less_than(i, limit, cond=running)
    return {
        "last": layers.array_read(history, i),
        "second": layers.array_read(history, counter(1)),
        "total": total,
    }


@case()
def while_until_small(inputs):
    """The data decide how often it runs."""
    x = layers.abs(inputs.sequence("x", [2]))
    limit, passes = layers.fill_constant([1], "float32", 0.5), counter(0)
    running = layers.less_than(limit, layers.reduce_sum(x))
    loop = layers.While(running)
    with loop.block():
        layers.assign(layers.scale(x, 0.5), x)
        layers.increment(passes)
        layers.less_than(limit, layers.reduce_sum(x), cond=running)
    return {"x": x, "passes": passes}


def batch_size(x):
    return layers.reduce_sum(layers.fill_constant_batch_size_like(x, [-1, 1], "float32", 1))


def number(value):
    return layers.fill_constant([1], "float32", value)


@case((*BATCHES, Batch([1], None, None)))
def switch(inputs):
    x = inputs.row("x", [2])
    size, result = batch_size(x), layers.scale(x, 1.0)
    with layers.Switch() as choice:
        with choice.case(layers.less_than(size, number(2))):
            layers.assign(layers.tanh(x), result)
        with choice.case(layers.less_than(size, number(3))):
            layers.assign(layers.fc(x, 2), result)
        with choice.default():
            layers.assign(layers.square(x), result)
    return {"result": result}


@case()
def conditional_block(inputs):
    x = inputs.sequence("x", [2])
    result = layers.tanh(x)
    is_small = layers.less_than(batch_size(x), number(3))
    with control_flow.ConditionalBlock([is_small], is_scalar_condition=True).block():
        layers.assign(layers.scale(result, -2.0), result)
    return {"result": result}


@case()
def cond(inputs):
    x = inputs.row("x", [2])
    is_small = layers.less_than(batch_size(x), number(3))
    return {"result": layers.cond(is_small, lambda: layers.tanh(x), lambda: layers.fc(x, 2))}


@case()
def rnn_memory_helper(inputs):
    return {"copy": operator("rnn_memory_helper", {"X": inputs.sequence("x", [2])})}
