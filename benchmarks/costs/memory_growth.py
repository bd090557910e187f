"""The memory that a layer takes to run, for lodrt or a peer."""

from collections.abc import Callable

from costs.engine_costs import bilstm, shaped_batches
from harness import memory
from harness.checks import Side
from harness.workload import Batch
from layers.layer_rows import LayerRow, Mode


def side(contender: str, mode: Mode, shape: str, threads: int) -> Side:
    return memory.growth(layer_calls, contender, mode, shape, threads)


def layer_calls(name: str, mode: Mode, shape: str, threads: int) -> list[Callable[[], object]]:
    def prepare(row: LayerRow, batches: list[Batch]) -> list[Callable[[], object]]:
        contenders = [row.lodrt(threads)] if name == "lodrt" else row.peers(threads)
        (contender,) = (each for each in contenders if each.name == name)
        return [*map(contender.prepare, batches)]

    # A tiny model first reads in the libraries' code, which is no memory of the job's.
    tiny = bilstm(mode, width=4)
    prepare(tiny, tiny.batches())[0]()
    row = bilstm(mode)
    return prepare(row, shaped_batches(row, shape))
