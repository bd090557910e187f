"""Made model.lodrt and expected.json, with the release that brought programs of version 2.

Finished samples leave its search, and a tensor array has symbols. Never replace the two files.

    python tests/formats/format_1_program_2/make_model.py FOLDER
"""

import json
import sys
from pathlib import Path

import lodrt as lr

FEED = {
    "h": [[[0.5, -0.5], [1, 0.25]], [], [[-2, 1]], [[0, 0.75]]],
    "n": [[1, 4], [], [2], [6]],
    "word": ["ab", "", "b", "bba"],
}


def main(folder):
    with lr.Program() as program:
        h, n = lr.data("h", 2, lod_level=1), lr.data("n", (), "int64", 1)
        gru, embed, classify = lr.nn.GRUCell(2), lr.nn.Embedding(3, 2), lr.nn.Linear(3)

        def step(ids, h):
            output, h = gru(embed(ids), h)
            return 4 * classify(output) - [4, 0, 0], h

        step(n, h)
        found, scores = lr.beam_search(
            step, h, start=".", end=".", beam_size=2, max_length=n, symbols=".ab"
        )
        word = lr.data("word", (), "int64", 1, symbols="ab")
        table = lr.lod_rank_table(word)
        letters = lr.array_to_lod_tensor(lr.lod_tensor_to_array(word, table), table)
    outputs = {"found": found, "scores": scores, "letters": letters}
    exe = lr.Executor("cpu", seed=1)
    lr.save(folder / "model.lodrt", program, exe, fetch=outputs)

    # The results are those of the unsaved program, on the plain kernels.
    lr.set_flags({"optimize": False})
    values = exe.run(program, FEED, list(outputs.values()))
    results = {name: value.tolist() for name, value in zip(outputs, values, strict=True)}
    (folder / "expected.json").write_text(json.dumps({"feed": FEED, "results": results}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
