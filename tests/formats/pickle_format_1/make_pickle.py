"""Wrote results.pickle with lodrt 0.1.0. Every later release must read that file, so keep it."""

import pickle
from pathlib import Path

import lodrt as lr

with lr.Program() as program:
    x = lr.data("x", (), "int64", 2, symbols=["a", "é"])
    table = lr.lod_rank_table(x)
results = lr.Executor().run(program, {"x": [["éa", ""], []]}, [x, table])
Path(__file__).with_name("results.pickle").write_bytes(pickle.dumps(results, 4))
