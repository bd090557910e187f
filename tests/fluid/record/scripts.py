"""Programs that are run as they are built, and never saved: training, and metrics."""

import decoders
import images
import loops
import masks
import numpy as np
import paddle.fluid as fluid
import static_rnn
import structured
from case import BATCHES, Batch, Case, build, describe, integers, set_weights, the_lengths
from paddle.fluid import layers, optimizer, regularizer

import cells

SCRIPTS = {}


def script(batches=BATCHES * 3):
    """Registers a function that takes an `Inputs` and returns what to fetch, by label."""

    def register(function):
        SCRIPTS[function.__name__] = Case(function.__name__, function, batches, None)
        return function

    return register


def run(case):
    """What each batch fetches."""
    built = build(case)
    executor = fluid.Executor(fluid.CPUPlace())
    fetches = list(built.results.values())
    with fluid.scope_guard(fluid.Scope()):
        executor.run(built.startup)
        set_weights(built.main)
        runs = [
            executor.run(built.main, built.inputs.feed(batch), fetches, return_numpy=False)
            for batch in case.batches
        ]
    return [
        {label: describe(np.array(value))["values"] for label, value in zip(built.results, values)}
        for values in runs
    ]


def minimize(costs, rule):
    loss = layers.mean(costs)
    rule.minimize(loss)
    return {"loss": loss}


def classify(inputs, model, classes, rule):
    probabilities = model(inputs)["probabilities"]
    label = inputs.row("label", [1], "int64", integers(classes))
    accuracy = layers.accuracy(probabilities, label)
    return {"accuracy": accuracy, **minimize(layers.cross_entropy(probabilities, label), rule)}


@script()
def lstm_with_sgd(inputs):
    return classify(inputs, cells.stacked_lstm, 3, optimizer.SGD(0.002))


@script()
def convolution_with_adagrad(inputs):
    rule = optimizer.Adagrad(0.1, regularization=regularizer.L1Decay(0.05))
    return classify(inputs, cells.text_convolution, 2, rule)


@script()
def crf_with_adam(inputs):
    """Adam goes on moving the rows of the table that a batch does not use."""
    words = inputs.sequence("words", [1], "int64", integers(11))
    tags = inputs.sequence("tags", [1], "int64", integers(3))
    x = layers.fc(layers.embedding(words, [11, 4]), 9)
    emission = layers.fc(layers.dynamic_gru(x, 3, is_reverse=True), 3)
    costs = layers.linear_chain_crf(emission, tags, fluid.ParamAttr("crfw", learning_rate=0.2))
    return minimize(costs, optimizer.Adam(0.05))


@script()
def attention_with_decay(inputs):
    probabilities = decoders.attention_decoder(inputs)["probabilities"]
    label = inputs.other_sequence("label", [1], "int64", integers(decoders.WORDS))
    rate = layers.exponential_decay(0.5, 2, 0.5, staircase=True)
    rule = optimizer.SGD(rate, regularization=regularizer.L2Decay(0.1))
    return {"rate": rate, **minimize(layers.cross_entropy(probabilities, label), rule)}


@script()
def nested_rnn_with_decay(inputs):
    states = loops.dynamic_rnn_over_sentences(inputs)["states"]
    costs = layers.square_error_cost(states, inputs.sequence("target", [3]))
    return minimize(costs, optimizer.SGD(layers.exponential_decay(0.5, 3, 0.5)))


@script(structured.ALIGNABLE * 3)
def ctc_with_sgd(inputs):
    logits = layers.fc(inputs.sequence("x", [2]), 4)
    label = inputs.other_sequence("label", [1], "int32", integers(4, low=1))
    return minimize(layers.warpctc(logits, label), optimizer.SGD(0.1))


@script()
def frozen_parts(inputs):
    x = inputs.row("x", [2])
    frozen = layers.fc(x, 2, param_attr=fluid.ParamAttr(trainable=False))
    stopped = layers.fc(frozen, 2)
    stopped.stop_gradient = True
    own = fluid.ParamAttr("shared", regularizer=regularizer.L2Decay(0.5))
    y = layers.fc(layers.fc(frozen + stopped, 2, param_attr=own), 2, param_attr=own)
    rule = optimizer.SGD(0.1, regularization=regularizer.L2Decay(0.01))
    return {**minimize(layers.square(y), rule), "gradient": frozen.name + "@GRAD"}


@script()
def static_rnn_with_sgd(inputs):
    return minimize(layers.square(static_rnn.static_rnn(inputs)["last"]), optimizer.SGD(0.5))


@script()
def unrolled_static_rnn_with_sgd(inputs):
    states = static_rnn.static_rnn_that_mixes_samples(inputs)["states"]
    return minimize(layers.square(states), optimizer.SGD(0.5))


@script()
def time_major_loss_with_sgd(inputs):
    projected = static_rnn.time_major_results(inputs)["projected"]
    return minimize(layers.square(projected), optimizer.SGD(0.2))


@script()
def language_model_with_flat_labels(inputs):
    """The labels have a row for each step of each sample, and no LoD."""
    words = inputs.row("words", [3], "int64", integers(5))
    states = static_rnn.recur(static_rnn.time_major(fluid.embedding(words, [5, 2])))
    logits = layers.fc(layers.reshape(static_rnn.time_major(states), [-1, 2]), 5)
    labels = inputs.flat("labels", 3, [1], "int64", integers(5))
    return minimize(layers.softmax_with_cross_entropy(logits, labels), optimizer.SGD(0.5))


@script()
def if_else_with_sgd(inputs):
    mask = inputs.row("mask", [1], "bool", masks.all_but_the_second)
    y = masks.branch(layers.fc(inputs.row("x", [3]), 3), mask)
    return minimize(layers.square(y), optimizer.SGD(0.2))


@script()
def ocr_with_sgd(inputs):
    """The batch norm trains on each batch's statistics, and moves its own after them."""
    losses = minimize(layers.square(images.ocr(inputs)["logits"]), optimizer.SGD(0.1))
    return {**losses, "mean": "batch_norm_0.w_1", "variance": "variance"}


@script()
def gradients_of_inputs(inputs):
    x, h0 = inputs.sequence("x", [2]), inputs.row("h0", [3])
    x.stop_gradient = h0.stop_gradient = False
    left_out = layers.fc(x, 2)
    states = loops.recur(x + left_out, 3, init=h0, need_reorder=True)
    pairs = fluid.backward.append_backward(layers.mean(states), no_grad_set={left_out.name})
    return {"x": "x@GRAD", "h0": "h0@GRAD", "weight": {p.name: g for p, g in pairs}["fc_1.w_1"]}


@script()
def persistable_counters(inputs):
    x = inputs.row("x", [2])
    runs = layers.increment(layers.create_global_var([1], 0, "float32", persistable=True))
    total = layers.create_global_var([1], 10, "float32", persistable=True)
    with layers.Switch() as switch, switch.case(runs > 2):
        layers.assign(total + layers.reduce_sum(x), total)
    return {"runs": runs, "total": total}


@script([Batch([30, 1, 25, 40], None, None), Batch([2, 33], None, None)])
def chunk_eval(inputs):
    length = inputs.row("length", [], "int64", the_lengths)
    results = {}
    for scheme, positions in (("IOB", 2), ("IOE", 2), ("IOBES", 4), ("plain", 1)):
        tags = integers(2 * positions + 1)
        pair = [inputs.sequence(scheme + side, [1], "int64", tags) for side in "ab"]
        padded = [inputs.row(scheme + side, [40], "int64", tags) for side in "cd"]
        counts = {
            "": layers.chunk_eval(*pair, scheme, 2),
            " excluded": layers.chunk_eval(*pair, scheme, 2, excluded_chunk_types=[1])[3:],
            " padded": layers.chunk_eval(*padded, scheme, 2, seq_length=length)[3:],
        }
        for kind, values in counts.items():
            results.update({f"{scheme}{kind} {i}": value for i, value in enumerate(values)})
    return results
