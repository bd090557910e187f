"""Made model.lodrt and expected.json, with the release that brought sampling and self-attention.

The file holds the operators that the earlier ones lack, and pins the draws of each seed. As in
../format_1, never replace the two.

    python tests/formats/format_1_generation/make_model.py FOLDER
"""

import json
import sys
from pathlib import Path

import lodrt as lr

FEED = {
    "x": [[[0.5, -1, 0, 1], [2, 0.25, 1, 1], [-0.75, 1.5, 0.5, 0]], [], [[1.25, -2, 0, 0.5]]],
    "seed": [1, -2, 2**40],
    "steps": [9, 4, 0],
}


def main(folder):
    embed, cell, norm = lr.nn.Embedding(5, 4), lr.nn.GRUCell(4), lr.nn.RMSNorm()

    def step(ids, h):
        output, h = cell(embed(ids), h)
        logits = norm(output) @ embed.weight.T
        return lr.sample(logits, seed, temperature=3, top_k=4, top_p=0.9, symbols="abcde"), h

    with lr.Program() as program:
        x = lr.data("x", 4, lod_level=1)
        seed, steps = lr.data("seed", (), "int64"), lr.data("steps", (), "int32")
        heads = lr.reshape(x, [2, 2])
        causal = lr.self_attention(heads, lr.sin(heads), 2 * heads, causal=True)
        found, scores = lr.ctc_beam_search(x, 3, n_best=2, blank=1)
        outputs = {
            "causal": causal,
            "causal_slope": lr.gradients(lr.sin(causal), [x])[0],
            "windowed": lr.self_attention(x, window=2, scale=0.25),
            "drawn": lr.sample(heads, seed),
            "text": lr.generate(step, lr.sequence_pool(x, "sum"), start=0, steps=steps)[0],
            "found": found,
            "scores": scores,
        }
    exe = lr.Executor("cpu", seed=1)
    lr.save(folder / "model.lodrt", program, exe, fetch=outputs)

    # The results are those of the unsaved program, on the plain kernels.
    lr.set_flags({"optimize": False})
    values = exe.run(program, FEED, list(outputs.values()))
    results = {name: value.tolist() for name, value in zip(outputs, values, strict=True)}
    (folder / "expected.json").write_text(json.dumps({"feed": FEED, "results": results}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
