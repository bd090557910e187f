"""Wrote objects.pickle with lodrt 0.1.0. Every later release must read that file, so keep it.

It holds an object of each kind that can be pickled, and every public class and function.
"""

import inspect
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa

import lodrt as lr
from lodrt import fluid

FEED = {"word": ["abba", "", "b"], "tags": [[0, 1, 1, 0], [], [1]]}
PUBLIC_MODULES = [
    *(lr, lr.distributed, lr.fp8, lr.initializers, lr.nn, lr.optim),
    *(fluid, fluid.core, fluid.initializer, fluid.io, fluid.layers, fluid.nets, fluid.optimizer),
    *(fluid.regularizer, fluid.unique_name),
]


def public_names(modules):
    """Each class and function by its public name. Methods are pickled by name too."""
    found = {}
    for module in modules:
        for name in module.__all__:
            thing = getattr(module, name)
            if inspect.isclass(thing) or inspect.isfunction(thing):
                found[f"{module.__name__}:{name}"] = thing
            for key in vars(thing) if inspect.isclass(thing) else []:
                if not key.startswith("_") and inspect.isfunction(getattr(thing, key)):
                    found[f"{module.__name__}:{name}.{key}"] = getattr(thing, key)
    return {name: thing for name, thing in found.items() if can_be_pickled(thing)}


def can_be_pickled(thing):
    try:
        pickle.dumps(thing)
    except (pickle.PicklingError, AttributeError):
        return False
    return True


def new_layers():
    init, optim = lr.initializers, lr.optim
    sparse = lr.ParamAttr(init.Normal(), regularizer=optim.L1Decay(0.01))
    exempt = lr.ParamAttr(init.Constant(0.5), regularizer=optim.L2Decay(0))
    return [
        lr.nn.Embedding(2, 4, weight_attr=sparse),
        lr.nn.SequenceConv(4, 3, weight_attr=lr.ParamAttr(init.Uniform(-1, 1)), bias_attr=exempt),
        lr.nn.LSTM(3, bidirectional=True),
        lr.nn.GRU(3, 2),
        lr.nn.RNN(lr.nn.LSTMCell(3)),
        lr.nn.RNN(lr.nn.GRUCell(3)),
        lr.nn.LayerNorm(),
        lr.tanh,
        lr.nn.Linear(2, weight_attr=lr.ParamAttr(init.GlorotUniform())),
        lr.nn.CRF(),
    ]


def new_optimizers():
    optim = lr.optim
    return [
        optim.SGD(optim.LinearDecay(0.1, 10), momentum=0.5, clip=optim.ClipByValue(1)),
        optim.Adagrad(clip=optim.ClipByNorm(1)),
        optim.Adam(optim.CosineDecay(0.1, 10), clip=optim.ClipByGlobalNorm(1)),
        optim.AdamW(0.1, accumulate=2),
    ]


def train(layers, optimizers):
    """The program, and its loss before each of two updates by each optimizer."""
    *stack, crf = layers
    with lr.Program() as program:
        x = lr.data("word", (), "int64", 1, symbols="ab")
        for layer in stack:
            x = layer(x)
            x = x[0] if isinstance(x, tuple) else x
        loss = lr.mean(crf.loss(x, lr.data("tags", (), "int64", 1)))
        updates = [optimizer.minimize(loss) for optimizer in optimizers]
    exe = lr.Executor(seed=1)
    return program, loss.name, [float(exe.run(program, FEED, [loss, u])[0]) for u in 2 * updates]


def data_sets():
    table = pa.table(FEED)
    twice = pa.table([[1], [2]], names=["x", "x"])
    tensors = {"word": FEED["word"], "tags": lr.lod_tensor(FEED["tags"], 1, "int64")}
    return {
        "batches": [lr.Batches(data, size=3, shuffle=False) for data in (FEED, tensors, table)],
        "epoch": lr.Batches(table, size=3, shuffle=False).epoch(0),
        "feeds": [
            next(lr.Batches(table, size=3, shuffle=False).epoch(0)),
            lr.distributed.shard(table),
        ],
        "feed with a bad column": next(lr.Batches(twice, size=1).epoch(0)),
    }


def errors(kind=lr.Error):
    return [kind("message"), *(error for sub in kind.__subclasses__() for error in errors(sub))]


def fluid_objects():
    init, optimizer, regularizer = fluid.initializer, fluid.optimizer, fluid.regularizer
    return [
        fluid.ParamAttr(initializer=init.Constant(2), regularizer=regularizer.L2Decay(0.1)),
        *(fluid.CPUPlace(), fluid.CUDAPlace(0), regularizer.L1Decay(1)),
        *(init.Uniform(), init.Normal(), init.Xavier(), init.NumpyArrayInitializer(np.ones(1))),
        *(optimizer.SGD(1), optimizer.Adagrad(1), optimizer.Adam()),
        fluid.create_lod_tensor([[1], [2, 3]], [[1, 2]], fluid.CPUPlace()),
        fluid.core.AnalysisConfig("model"),
        fluid.core.PaddleTensor(np.ones(1, np.float32)),
        fluid.core.VarDesc.VarType.FP32,
        fluid.Scope(),
    ]


def objects():
    layers, optimizers = new_layers(), new_optimizers()
    program, loss, losses = train(layers, optimizers)
    with lr.Program():
        loop = lr.DynamicRNN()
    words = lr.Executor().run(program, FEED, ["word"])[0]
    return {
        "names": public_names(PUBLIC_MODULES),
        "new": (new_layers(), new_optimizers()),
        "used": (layers, optimizers),
        "program": (program, loss),
        "losses": losses,
        "data": data_sets(),
        "errors": errors(),
        "fluid": fluid_objects(),
        "others": [
            *(words, lr.lod_rank_table(words), loop, lr.fp8.DelayedScaling(margin=1)),
            lr.load(Path(__file__).parents[1] / "format_1/model.lodrt").inputs,
        ],
    }


if __name__ == "__main__":
    Path(__file__).with_name("objects.pickle").write_bytes(pickle.dumps(objects(), 4))
