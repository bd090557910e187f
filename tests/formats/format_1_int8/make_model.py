"""Made model.lodrt and expected.json here and in ../format_1_bf16, with the release that brought
format 1.2. As in ../format_1, never replace them.

    python -m tests.formats.format_1_int8.make_model FOLDER PRECISION
"""

import json
import sys
from pathlib import Path

import numpy as np
from tests.support import precision_reference as reference

import lodrt as lr


def main(folder, precision):
    rng = np.random.default_rng(0)
    table, weights, transposed, kept = (
        rng.standard_normal(shape, "float32")
        for shape in [(250, 17), (125, 33), (33, 125), (125, 2)]
    )
    with lr.Program() as program:
        x = lr.data("x", [125])
        fetch = {
            "rows": lr.embedding(lr.parameter("table", table), lr.data("ids", dtype="int64")),
            "y": x @ lr.parameter("weights", weights),
            "transposed": lr.parameter("transposed", transposed) @ x,
            "small": x @ lr.parameter("small", kept),
        }
    lr.save(folder / "model.lodrt", program, lr.Executor(), fetch, precision=precision)

    # The results come from NumPy.
    feed = {"ids": [249, 3], "x": (rng.integers(-999, 999, (2, 125)) / 1000).tolist()}
    x = np.array(feed["x"], "float32")
    results = {
        "rows": reference.rounded(table, precision, axis=1)[feed["ids"]],
        "y": reference.product(x, weights, precision),
        "transposed": reference.product(x, transposed.T, precision),
        "small": x @ kept,
    }
    results = {name: value.tolist() for name, value in results.items()}
    (folder / "expected.json").write_text(json.dumps({"feed": feed, "results": results}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
