"""The timed sides of the second table. Each takes the number of threads last."""

import ctypes
import time
from functools import partial

import numpy as np

import lodrt as lr
from harness import native
from harness.checks import Side, timed
from harness.workload import LEARNING_RATE, Batch, Floats, Ints, sentence_lengths
from layers.layer_rows import LayerRow, Mode

WIDTH = 128
SCAN_STEPS, SCAN_WIDTH = 100_000, 16

State = tuple[lr.Variable, lr.Variable]


def bilstm(mode: Mode, width: int = WIDTH) -> LayerRow:
    return LayerRow(mode, "bilstm", width, 32, batch_count=5, target=0, floor=0)


def shaped_batches(row: LayerRow, shape: str) -> list[Batch]:
    if shape == "sentences":
        return row.batches()
    base = sentence_lengths()[0][:128]
    lengths = {
        "base": [base],
        "longer": [10 * base],
        "more": [np.tile(base, 10)],
        "skewed": [np.array([1000] + [10] * 31)],
        "apart": [np.array([1000]), np.array([10] * 31)],
    }
    return row.fill(lengths[shape])


def layer(mode: Mode, shape: str, threads: int) -> Side:
    row = bilstm(mode)
    batches = shaped_batches(row, shape)
    times = max(1, 5000 // sum(map(row.tokens, batches)))
    return Side(timed([*map(row.lodrt(threads).prepare, batches)], times))


def lstm(mode: Mode, by_gate: bool, threads: int) -> Side:
    """The same LSTM from the same weights, as lr.nn.LSTM or with eight products of its own."""
    lr.set_flags({"num_threads": threads})
    row = bilstm(mode)
    drawn = row.weights()
    weights = {
        "w_input": drawn["weight_ih_l0"].T,
        "w_hidden": drawn["weight_hh_l0"].T,
        "bias": drawn["bias_ih_l0"],
    }
    with lr.Program() as program:
        x = lr.data("x", [WIDTH], lod_level=1)
        if by_gate:
            state = {
                f"{name}.{gate}": part
                for name, weight in weights.items()
                for gate, part in zip("ifgo", np.split(weight, 4, axis=-1), strict=True)
            }
            cell = partial(_gate_by_gate, {name: lr.parameter(name, state[name]) for name in state})
            outputs, _ = lr.nn.RNN(cell, state_size=(WIDTH, WIDTH))(x)
        else:
            state = {f"lstm.0.forward.{name}": weight for name, weight in weights.items()}
            outputs, _ = lr.nn.LSTM(WIDTH, name="lstm")(x)
        fetch = lr.optim.SGD(LEARNING_RATE).minimize(lr.sum(outputs * x)) if row.trains else outputs
    executor = lr.Executor()
    executor.load_state_dict(state)

    def run(batch: Batch, fetch: lr.Variable) -> lr.LoDTensor:
        feed = {"x": lr.LoDTensor(batch.inputs, lengths=[batch.lengths])}
        result: lr.LoDTensor = executor.run(program, feed, [fetch])[0]
        return result

    batches = row.batches()
    read = timed([partial(run, batch, fetch) for batch in batches], 3)
    return Side(read, {"the outputs": run(batches[0], outputs).values})


def _gate_by_gate(
    weights: dict[str, lr.Variable], x: lr.Variable, state: State
) -> tuple[lr.Variable, State]:
    h, c = state
    i, f, g, o = (
        x @ weights[f"w_input.{gate}"] + h @ weights[f"w_hidden.{gate}"] + weights[f"bias.{gate}"]
        for gate in "ifgo"
    )
    c = lr.sigmoid(f) * c + lr.sigmoid(i) * lr.tanh(g)
    h = lr.sigmoid(o) * lr.tanh(c)
    return h, (h, c)


def _scan_inputs() -> tuple[Floats, Floats]:
    rng = np.random.default_rng(4)
    factors = rng.uniform(0.5, 0.99, SCAN_WIDTH).astype(np.float32)
    return factors, rng.standard_normal((SCAN_STEPS, SCAN_WIDTH), np.float32)


def scan(threads: int) -> Side:
    lr.set_flags({"num_threads": threads})
    factors, rows = _scan_inputs()
    with lr.Program() as program:
        a = lr.parameter("a", factors)

        def cell(x: lr.Variable, h: lr.Variable) -> State:
            h = a * h + x
            return h, h

        outputs, _ = lr.nn.RNN(cell, state_size=SCAN_WIDTH)(lr.data("x", [SCAN_WIDTH], lod_level=1))
    feed = {"x": lr.LoDTensor(rows, lengths=[[SCAN_STEPS]])}
    call = partial(lr.Executor().run, program, feed, [outputs])
    return Side(timed([call], 10), {"the outputs": call()[0].values})


def plain_loop(threads: int) -> Side:
    factors, rows = _scan_inputs()
    outputs = np.empty_like(rows)
    loop = native.load("costs/plain_loop.cc").PlainLoop
    floats = np.ctypeslib.ndpointer(np.float32)
    loop.argtypes, loop.restype = [floats, floats, ctypes.c_int64, floats], None
    call = partial(loop, factors, rows, SCAN_STEPS, outputs)
    call()
    return Side(timed([call], 10), {"the outputs": outputs})


ONE_ROW = {"x": np.float32([[-1, 0, 1, 2]])}


def tanh(threads: int) -> Side:
    lr.set_flags({"num_threads": threads})
    with lr.Program() as program:
        y = lr.tanh(lr.data("x", [4]))
    call = partial(lr.Executor().run, program, ONE_ROW, [y])
    return Side(timed([call], 5000), {"y": call()[0]})


def onnx_tanh(threads: int) -> Side:
    import onnx.parser
    import onnxruntime  # type: ignore[import-untyped]

    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        "one (float[N, 4] x) => (float[N, 4] y) { y = Tanh(x) }"
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    call = partial(session.run, ["y"], ONE_ROW)
    return Side(timed([call], 5000), {"y": call()[0]})


def _million_lengths() -> Ints:
    return np.random.default_rng(5).choice(sentence_lengths()[0], 1_000_000)


def rank_table(threads: int) -> Side:
    lr.set_flags({"num_threads": threads})
    lengths = _million_lengths()
    make = partial(lr.LoDTensor, np.zeros(lengths.sum(), bool), lengths=[lengths])

    def read() -> float:
        tensor = make()  # A new one, which cannot have kept its table.
        start = time.perf_counter()
        lr.lod_rank_table(tensor)
        return time.perf_counter() - start

    return Side(read, {"the order": np.array([index for index, _ in lr.lod_rank_table(make())])})


def argsort(threads: int) -> Side:
    call = partial(np.argsort, -_million_lengths(), kind="stable")
    return Side(timed([call]), {"the order": call()})
