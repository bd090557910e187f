"""The rows of the second table, and their limits."""

from functools import partial

from cells import cell_checks
from costs import engine_costs as engine
from costs import memory_growth
from costs import runner_costs as runner
from harness.checks import Check
from models import model_rows


def _tenfold(shape: str, mode: str) -> list[Check]:
    return [
        Check(
            f"also-{shape}-{mode}{suffix}",
            partial(side, mode, shape),
            partial(side, mode, "base"),
            "a tenth of the rows",
            unit,
            limit=11,
        )
        for suffix, side, unit in [
            ("", engine.layer, "ms"),
            ("-memory", partial(memory_growth.side, "lodrt"), "MB"),
        ]
    ]


MODES = ("infer", "train")

CHECKS = [
    *(
        Check(
            f"also-gates-{mode}",
            partial(engine.lstm, mode, True),
            partial(engine.lstm, mode, False),
            "lr.nn.LSTM",
            "ms",
            limit=1.1,
        )
        for mode in MODES
    ),
    *(
        Check(
            f"also-skewed-{mode}",
            partial(engine.layer, mode, "skewed"),
            partial(engine.layer, mode, "apart"),
            "long and short apart",
            "ms",
            limit=1.1,
        )
        for mode in MODES
    ),
    *(check for shape in ("longer", "more") for mode in MODES for check in _tenfold(shape, mode)),
    Check("also-scan", engine.scan, engine.plain_loop, "a plain C loop", "ms", limit=3),
    Check("also-one-operator", engine.tanh, engine.onnx_tanh, "ONNX Runtime", "µs", 10, True),
    Check("also-rank-table", engine.rank_table, engine.argsort, "NumPy's argsort", "ms", 1 / 3),
    Check(
        "also-train-memory",
        partial(memory_growth.side, "lodrt", "train", "sentences"),
        partial(memory_growth.side, "padded", "train", "sentences"),
        "PyTorch padded",
        "MB",
        limit=0.5,
    ),
    Check("also-runner-start", runner.start, runner.cat_start, "cat", "ms", 30, True),
    Check("also-runner-memory", runner.memory, runner.cat_memory, "cat", "MB", 30, True),
    Check("also-runner-floats", runner.floats, runner.python_floats, "json.loads", "ms", 0.5),
    Check("also-runner-size", runner.size, runner.onnx_size, "ONNX Runtime", "MB", 10, True),
    *model_rows.CHECKS,
    *cell_checks.CHECKS,
]
