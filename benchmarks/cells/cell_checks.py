"""The rows of the second table that run a cell of another shape, and their limits."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import lodrt as lr
from cells import cell_data, lodrt_cells
from cells.cell_data import CellData
from harness import memory, native
from harness.checks import Check, Side, timed

C_FLAGS = ("-O3", "-march=native", "-ffast-math")


@dataclass(frozen=True)
class Cell:
    data: Callable[..., CellData]  # Takes other lengths, if given.
    outputs: Callable[..., lr.Variable]
    c_function: str


MATRIX_CELLS = {
    "mamba": Cell(cell_data.mamba, lodrt_cells.mamba, "Mamba"),
    "delta": Cell(cell_data.gated_delta, lodrt_cells.gated_delta, "GatedDelta"),
    "delta-by-keys": Cell(cell_data.gated_delta, lodrt_cells.gated_delta_by_keys, "GatedDelta"),
    "mlstm": Cell(cell_data.mlstm, lodrt_cells.mlstm, "Mlstm"),
    "rwkv7": Cell(cell_data.rwkv7, lodrt_cells.rwkv7, "Rwkv7"),
}
NARROW_CELLS = {
    f"lstm-{width}": Cell(partial(cell_data.lstm, width), lodrt_cells.lstm, f"Lstm{width}")
    for width in (8, 32)
}
CELLS = MATRIX_CELLS | NARROW_CELLS


class CellRun:
    """A cell's program on its data. Training also gives the gradients of inputs and weights."""

    def __init__(self, cell: Cell, data: CellData, trains: bool) -> None:
        self._data = data
        with lr.Program() as self.program:
            inputs = {
                name: lr.data(name, rows.shape[1:], lod_level=1)
                for name, rows in data.inputs.items()
            }
            y = cell.outputs(data.weights, **inputs)
            self.fetch = [y]
            if trains:
                sources = [*inputs.values(), *map(self.program.var, data.weights)]
                self.fetch += lr.gradients(lr.sum(y * y), sources)
        self.executor = lr.Executor()
        self.executor.load_state_dict(data.weights)

    def __call__(self) -> list[lr.LoDTensor]:
        lengths = [self._data.lengths]
        feed = {name: lr.LoDTensor(x, lengths=lengths) for name, x in self._data.inputs.items()}
        return self.executor.run(self.program, feed, self.fetch)


def engine(cell: Cell, trains: bool, threads: int) -> Side:
    lr.set_flags({"num_threads": threads})
    run = CellRun(cell, cell.data(), trains)
    return Side(timed([run], 1 if trains else 3), {"the outputs": run()[0].values})


def plain_loop(cell: Cell, threads: int) -> Side:
    data = cell.data()
    outputs = np.empty((sum(data.lengths), *data.output_shape), np.float32)
    by_step, weights = [outputs, *data.inputs.values()], [*data.weights.values()]
    loop = getattr(native.load("cells/plain_cells.cc", C_FLAGS), cell.c_function)
    floats = np.ctypeslib.ndpointer(np.float32, flags="C")
    loop.argtypes, loop.restype = [ctypes.c_int64, *[floats] * len(by_step + weights)], None
    calls = [
        partial(loop, length, *(rows[end - length : end] for rows in by_step), *weights)
        for length, end in zip(data.lengths, np.cumsum(data.lengths), strict=True)
    ]
    for call in calls:
        call()
    return Side(timed(calls, 5), {"the outputs": outputs})


def training_calls(name: str, threads: int) -> list[Callable[[], object]]:
    lr.set_flags({"num_threads": threads})
    cell = CELLS[name]
    # Two steps first read in the libraries' code, which is no memory of the job's.
    CellRun(cell, cell.data([2]), trains=True)()
    lr.empty_cache()
    return [CellRun(cell, cell.data(), trains=True)]


def input_size(cell: Cell, threads: int) -> Side:
    return Side(lambda: sum(rows.nbytes for rows in cell.data().inputs.values()))


def _timing(name: str, mode: str, limit: float) -> Check:
    sides = partial(engine, CELLS[name], mode == "train"), partial(plain_loop, CELLS[name])
    return Check(f"cell-{name}-{mode}", *sides, "inference in plain C", "ms", limit)


def _memory(name: str, limit: float) -> Check:
    sides = partial(memory.growth, training_calls, name), partial(input_size, CELLS[name])
    return Check(f"cell-{name}-memory", *sides, "the inputs", "MB", limit)


CHECKS = [
    *(
        check
        for name in MATRIX_CELLS
        for check in (_timing(name, "infer", 1.5), _timing(name, "train", 8), _memory(name, 8))
    ),
    *(_timing(name, "infer", 1.5) for name in NARROW_CELLS),
]
