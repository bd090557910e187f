"""lodrt's side, written with its public API alone."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import lodrt as lr
from harness.rows import Arrays
from harness.workload import LEARNING_RATE, NORM_EPSILON, Batch
from layers.layer_spec import HEADS, LayerSpec

State = tuple[lr.Variable, lr.Variable]

# The prefix of each direction's parameters, and their suffix in PyTorch.
DIRECTIONS = {"rnn.0.forward": "l0", "rnn.0.backward": "l0_reverse"}


def norm_lstm_cell(width: int) -> Callable[[lr.Variable, State], tuple[lr.Variable, State]]:
    from_input = lr.nn.Linear(4 * width, bias=False, name="input")
    from_hidden = lr.nn.Linear(4 * width, bias=False, name="hidden")
    gate_norm = lr.nn.LayerNorm(epsilon=NORM_EPSILON, name="gate_norm")
    cell_norm = lr.nn.LayerNorm(epsilon=NORM_EPSILON, name="cell_norm")

    def cell(x: lr.Variable, state: State) -> tuple[lr.Variable, State]:
        h, c = state
        i, f, g, o = lr.split(gate_norm(from_input(x) + from_hidden(h)), 4)
        c = lr.sigmoid(f) * c + lr.sigmoid(i) * lr.tanh(g)
        h = lr.sigmoid(o) * lr.tanh(cell_norm(c))
        return h, (h, c)

    return cell


def grud_cell(row: lr.Variable, state: State) -> tuple[lr.Variable, State]:
    (x, age), (h, last), (width,) = lr.split(row, 2), state, row.shape
    is_new, age = age <= 0, lr.relu(age)
    last = lr.where(is_new, x, last)
    x = last * lr.exp(-lr.relu(age * lr.parameter("fading", np.zeros(x.shape, np.float32))))
    h = h * lr.exp(-lr.relu(lr.nn.Linear(width, bias=False, name="decay")(age)))
    from_x = lr.nn.Linear(3 * width, name="input")(lr.concat([x, lr.cast(is_new, "float32")]))
    reset_x, keep_x, new_x = lr.split(from_x, 3)
    reset_h, keep_h, new_h = lr.split(lr.nn.Linear(3 * width, bias=False, name="hidden")(h), 3)
    new = lr.tanh(new_x + lr.sigmoid(reset_x + reset_h) * new_h)
    h = new + lr.sigmoid(keep_x + keep_h) * (h - new)
    return h, (h, last)


def delta_cell(x: lr.Variable, s: lr.Variable) -> State:
    vectors = lr.nn.Linear(3 * x.shape[0], bias=False, name="input")(x)
    q, k, v = (lr.reshape(part, [HEADS, -1]) for part in lr.split(vectors, 3))
    keep, write = lr.split(lr.sigmoid(lr.nn.Linear(2 * HEADS, bias=False, name="gates")(x)), 2)
    k = lr.rms_norm(k, epsilon=NORM_EPSILON) * k.shape[-1] ** -0.5
    s = keep[:, None, None] * s
    change = write[:, None] * (v - (s @ k[..., None])[..., 0])
    s = s + change[:, :, None] * k[:, None, :]
    return lr.reshape(s @ q[..., None], -1), s


def _outputs(row: LayerSpec, x: lr.Variable) -> lr.Variable:
    if row.model == "bilstm":
        return lr.nn.LSTM(row.width, bidirectional=True, name="rnn")(x)[0]
    if row.model == "bigru":
        return lr.nn.GRU(row.width, bidirectional=True, name="rnn")(x)[0]
    outputs: lr.Variable
    if row.model == "delta":
        size = row.width // HEADS
        outputs, _ = lr.nn.RNN(delta_cell)(x, np.zeros((HEADS, size, size)))
    elif row.model == "grud":
        outputs, _ = lr.nn.RNN(grud_cell, state_size=(row.width, row.width // 2))(x)
    else:
        outputs, _ = lr.nn.RNN(norm_lstm_cell(row.width), state_size=(row.width, row.width))(x)
    return outputs


def _weights_from_torch(row: LayerSpec, weights: Arrays) -> Arrays:
    """PyTorch transposes its matrices, and keeps two biases even where only their sum counts."""
    if row.model not in ("bilstm", "bigru"):
        return {name: weight.T for name, weight in weights.items()}
    state = {}
    for ours, theirs in DIRECTIONS.items():
        state[f"{ours}.w_input"] = weights[f"weight_ih_{theirs}"].T
        state[f"{ours}.w_hidden"] = weights[f"weight_hh_{theirs}"].T
        hidden_bias = weights[f"bias_hh_{theirs}"].copy()
        if row.model == "bigru":
            state[f"{ours}.bias_hidden"] = hidden_bias[-row.width :].copy()
            hidden_bias[-row.width :] = 0
        state[f"{ours}.bias"] = weights[f"bias_ih_{theirs}"] + hidden_bias
    return state


def _gradients_for_torch(row: LayerSpec, gradients: Arrays) -> Arrays:
    if row.model not in ("bilstm", "bigru"):
        return {name: gradient.T for name, gradient in gradients.items()}
    renamed = {}
    for ours, theirs in DIRECTIONS.items():
        renamed[f"weight_ih_{theirs}"] = gradients[f"{ours}.w_input"].T
        renamed[f"weight_hh_{theirs}"] = gradients[f"{ours}.w_hidden"].T
        bias = renamed[f"bias_ih_{theirs}"] = gradients[f"{ours}.bias"]
        if row.model == "bigru":
            bias = np.concatenate([bias[: -row.width], gradients[f"{ours}.bias_hidden"]])
        renamed[f"bias_hh_{theirs}"] = bias
    return renamed


class LodrtContender:
    name = "lodrt"

    def __init__(self, row: LayerSpec, weights: Arrays, threads: int) -> None:
        lr.set_flags({"num_threads": threads, "allow_tf32": False})
        self._row = row
        state = _weights_from_torch(row, weights)
        self._gradients: dict[str, lr.Variable] = {}
        with lr.Program() as self._program:
            self._output = _outputs(row, lr.data("x", [row.width], lod_level=1))
            self._timed = self._output
            if row.trains:
                factors = lr.data("factors", self._output.shape, lod_level=1)
                loss = lr.sum(self._output * factors)
                gradients = lr.gradients(loss, [self._program.var(name) for name in state])
                self._gradients = dict(zip(state, gradients, strict=True))
                self._timed = lr.optim.SGD(LEARNING_RATE).minimize(loss)
        self._executor = lr.Executor(row.device)
        self._executor.load_state_dict(state)

    def results(self, batch: Batch) -> Arrays:
        fetch = [self._output, *self._gradients.values()]
        output, *gradients = self._executor.run(self._program, self._feed(batch), fetch)
        results = {"output": output.values}
        if self._row.trains:
            named = dict(zip(self._gradients, gradients, strict=True))
            results |= _gradients_for_torch(self._row, named)
        return results

    def prepare(self, batch: Batch) -> Callable[[], object]:
        return lambda: self._executor.run(self._program, self._feed(batch), [self._timed])

    def _feed(self, batch: Batch) -> dict[str, lr.LoDTensor]:
        feed = {"x": lr.LoDTensor(batch.inputs, lengths=[batch.lengths])}
        if self._row.trains:
            feed["factors"] = lr.LoDTensor(batch.output_gradient, lengths=[batch.lengths])
        return feed


class LoadedContender(LodrtContender):
    """The same layer from a file, as only a loaded model has a precision."""

    def __init__(self, row: LayerSpec, weights: Arrays, threads: int, precision: str) -> None:
        super().__init__(row, weights, threads)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "layer.lodrt")
            lr.save(path, self._program, self._executor, {"y": self._output}, precision=precision)
            self._model = lr.load(path)

    def results(self, batch: Batch) -> Arrays:
        return {"output": self._model.run(self._feed(batch))["y"].values}

    def prepare(self, batch: Batch) -> Callable[[], object]:
        return lambda: self._model.run(self._feed(batch))
