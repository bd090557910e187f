"""Made model.lodrt and expected.json, with the release that brought `lodrt-run --convert`.

The file holds the operators that only a converted Fluid model has. As in ../format_1, never
replace the two.

    python tests/formats/format_1_fluid/make_model.py FOLDER RUNNER
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import lodrt as lr
from lodrt import fluid
from lodrt.fluid import layers

FEED = {
    "frames": [
        [[2, 0.5, -1], [1.5, 0, 1], [-1, 0.25, 3], [0, 2, 1]],
        [[0, 1, 0.5], [3, 1, 2], [0, 2, -2], [1, 0, 0]],
    ],
    "length": [4, 2],
    "v": [[0.5, 2.25, 4], [1.5, 0.25, 1]],
    "first_ids": [[[0]], [[2]]],
    "first_scores": [[[[0]]], [[[-0.5]]]],
}


def search(first_ids, first_scores):
    i, limit = layers.zeros([1], "int64"), layers.fill_constant([1], "int64", 4)
    ids, scores = layers.array_write(first_ids, i), layers.array_write(first_scores, i)
    running = layers.less_than(i, limit)
    with layers.While(running).block():
        last_ids, last_scores = layers.array_read(ids, i), layers.array_read(scores, i)
        best, best_ids = layers.topk(layers.softmax(3 * layers.embedding(last_ids, [4, 4])), 2)
        totals = layers.log(best) + last_scores
        new_ids, new_scores = layers.beam_search(last_ids, last_scores, best_ids, totals, 2, 1)
        layers.increment(i)
        layers.array_write(new_ids, i, ids)
        layers.array_write(new_scores, i, scores)
        alive = layers.logical_not(layers.is_empty(new_ids))
        layers.logical_and(layers.less_than(i, limit), alive, out=running)
    return layers.beam_search_decode(ids, scores, 2, 1)


def ignoring_ones(v):
    block = v.block
    loss = block.create_var("loss", v.shape, v.dtype)
    inputs = {"X": [v], "Label": [v]}
    block.append_op(
        "sigmoid_cross_entropy_with_logits", inputs, {"Out": [loss]}, {"ignore_index": 1}
    )
    return loss


def main(folder, runner):
    frames, length = fluid.data("frames", [-1, -1, 3]), fluid.data("length", [-1, 1], "int64")
    v = fluid.data("v", [-1, 3])
    first_ids = fluid.data("first_ids", [-1, 1], "int64", 2)
    targets = [
        *search(first_ids, fluid.data("first_scores", [-1, 1], "float32", 2)),
        *layers.ctc_greedy_decoder(frames, 2, length, padding_value=-1),
        layers.rsqrt(v),
        layers.round(v),
        ignoring_ones(v),
    ]
    exe = fluid.Executor()
    exe.run(fluid.default_startup_program())
    with tempfile.TemporaryDirectory() as source:
        fluid.io.save_inference_model(source, list(FEED), targets, exe)
        subprocess.run([runner, source, f"--convert={folder / 'model.lodrt'}"], check=True)

        # The results are those of the unconverted model, on the plain kernels.
        lr.set_flags({"optimize": False})
        results = {name: value.tolist() for name, value in lr.load(source).run(FEED).items()}
    (folder / "expected.json").write_text(json.dumps({"feed": FEED, "results": results}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
