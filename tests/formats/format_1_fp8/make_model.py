"""Made model.lodrt and expected.json, with the release that brought FP8.

The file has FP8 weights and casts. As in ../format_1, never replace the two.

    python tests/formats/format_1_fp8/make_model.py FOLDER
"""

import json
import sys
from pathlib import Path

import lodrt as lr

FEED = {"ids": [[1, 5, 2], [], [3, 0]], "v": [[0.3, -11], [1e5, 2e-6], [-0.07, 4]]}


def main(folder):
    with lr.Program() as program, lr.fp8.autocast():
        ids = lr.data("ids", dtype="int64", lod_level=1)
        x = lr.nn.Embedding(6, 3)(ids)
        scores = lr.nn.Linear(6)(lr.nn.GRU(2)(x)[0])
        update = lr.optim.SGD(0.1).minimize(lr.cross_entropy(scores, ids))
        cast = lr.fp8.cast(lr.data("v", [2]), "e5m2", scale=3)
    exe = lr.Executor(seed=0)
    for _ in range(3):
        exe.run(program, FEED, [update])
    fetch = {"rows": x, "scores": scores, "cast": cast}
    lr.save(folder / "model.lodrt", program, exe, fetch, fp8=True)

    # The results are those of the unsaved program, on the plain kernels, with its table rounded.
    table = exe.state_dict()["embedding_0.weight"]
    with lr.Program() as rounding:
        rounded = lr.fp8.cast(lr.data("table", [3]), scale=448 / abs(table).max())
    (table,) = exe.run(rounding, {"table": table}, [rounded])
    exe.load_state_dict({"embedding_0.weight": table}, strict=False)
    lr.set_flags({"optimize": False})
    values = exe.run(program, FEED, list(fetch.values()))
    results = {name: value.tolist() for name, value in zip(fetch, values, strict=True)}
    (folder / "expected.json").write_text(json.dumps({"feed": FEED, "results": results}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
