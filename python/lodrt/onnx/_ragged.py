"""A translation that takes ragged samples, or streams of frames."""

from collections.abc import Mapping, Sequence

from lodrt import _dense as dense
from lodrt._data.arrays import Array
from lodrt._dense import Dim, Tensor, UnsupportedError
from lodrt._graph.inputs import data
from lodrt._graph.trees import leaves
from lodrt._graph.variable import Variable
from lodrt._operators.control.dynamic_rnn import DynamicRNN
from lodrt._operators.dense.rows import concat, split
from lodrt.onnx._axes import Reading
from lodrt.onnx._file import OnnxFile
from lodrt.onnx._translation import BATCH, Form, Saved, Translation, has_time, row_of
from lodrt.onnx._walk import RefusalError


def translate(
    file: OnnxFile,
    forms: Reading,
    fixed: Mapping[str, Array],
    states: Mapping[str, str],
    overlap: Mapping[str, int],
    proves_batch: bool,
) -> Saved:
    """With `proves_batch`, it is refused unless the axes marked as the batch really are one."""
    translation = Translation(file, fixed, dense.batch_size() if proves_batch else 1)
    # A file that fixes its batch at 1 does not say where that axis is.
    fixes_batch = not any(BATCH in form for form in forms.values())
    rows = {name: row_of(form) for name, form in forms.items()}
    has_batch = not fixes_batch or any(1 in row for row in rows.values())
    if fixes_batch:
        rows = {name: _without_batch(row) for name, row in rows.items()}
    is_cell = bool(states or overlap) and not any(map(has_time, forms.values()))
    frames = [name for name in forms if is_cell and name not in states and forms[name]]
    for name, count in overlap.items():
        rows[name][-1] -= count
    inputs = {
        name: translation.declare(name, rows[name], name in frames or has_time(form))
        for name, form in forms.items()
    }

    def run(values: Mapping[str, Variable]) -> tuple[dict[str, Variable], dict[str, Variable]]:
        """The outputs, and the next value of each state."""
        tensors = {name: translation.tensor(name, x, forms[name]) for name, x in values.items()}
        outputs = translation.run(tensors)
        following = {}
        for name, output in states.items():
            _require_same_shape(name, tensors[name], output, outputs[output])
            following[name] = outputs[output].full_rows(None, rows[name])
        results = {n: y for n, y in outputs.items() if n not in states.values()}
        return {name: _sample(y, has_batch) for name, y in results.items()}, following

    with translation.building(inputs) as scope:
        if not is_cell:
            fetch, following = run(inputs)
            return Saved(translation.program, fetch, {inputs[n]: x for n, x in following.items()})
        if not frames:
            raise RefusalError(["It has no input besides its states, so there are no frames."])
        state: dict[Variable, Variable] = {}
        whole = {name: inputs[name] for name in frames}
        for name, count in overlap.items():
            before = data(f"{name}.overlap", [*rows[name][:-1], count], inputs[name].dtype)
            whole[name], state[before] = _overlapped(inputs[name], before)
        rnn = DynamicRNN()
        with rnn.block():
            now = {name: rnn.step_input(x) for name, x in whole.items()}
            memories = {name: rnn.memory(init=inputs[name]) for name in states}
            with scope.within(now[frames[0]]):
                fetch, following = run(inputs | now | memories)
            for name, memory in memories.items():
                rnn.update_memory(memory, following[name])
            rnn.output(*fetch.values())
        state = {inputs[name]: rnn.final(memory) for name, memory in memories.items()} | state
        stacked = leaves(rnn()) if fetch else []
        return Saved(translation.program, dict(zip(fetch, stacked, strict=True)), state)


def _overlapped(frames: Variable, before: Variable) -> tuple[Variable, Variable]:
    """Each frame behind the end of the one before it, and the end of the last.

    This is a loop of its own, so that the model's front end need not wait for a memory.
    """
    rnn = DynamicRNN()
    with rnn.block():
        frame, old = rnn.step_input(frames), rnn.memory(init=before)
        whole = concat([old, frame])
        rnn.update_memory(old, split(whole, [frame.shape[-1], old.shape[-1]])[1])
        rnn.output(whole)
    return rnn(), rnn.final(old)


def _without_batch(row: Sequence[int]) -> list[int]:
    sizes = list(row)
    if 1 in sizes:
        sizes.remove(1)
    return sizes


def _sample(y: Tensor, has_batch: bool) -> Variable:
    """One sample of an output: with time first, and with no batch axis."""
    if y.time_axis is not None:
        if y.batch_axis == y.time_axis:
            raise UnsupportedError("joins the batch and time in one axis")
        y = dense.along_time(y, y.time_axis)
    row = [size for a, size in enumerate(y.cells.shape) if size != 1 or not y.is_open(a)]
    return y.full_rows(None, _without_batch(row) if has_batch and y.batch_axis is None else row)


def _require_same_shape(name: str, x: Tensor, output: str, y: Tensor) -> None:
    def form(z: Tensor) -> list[Dim | None]:
        return [None if size is z.time else size for size in z.shape]

    if form(x) != form(y) or x.dtype != y.dtype:
        raise RefusalError([f'The state "{name}" is a {x}, but its next value "{output}" a {y}.'])


def last_row_size(form: Form) -> int:
    row = row_of(form) if BATCH in form else _without_batch(row_of(form))
    return row[-1] if row else 0
