"""Made model.lodrt and expected.json, with the release that introduced format 1.

Every later release must open that very file and give these results, so never replace the two. For a
new format, or for operators that the file lacks, write a new pair into another folder:

    python tests/formats/format_1/make_model.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np

import lodrt as lr

FEED = {
    "tokens": [["ab", "é", "cab"], [], ["", "ab"]],
    "labels": [[1, 2], [], [2]],
    "start": [[0.5, -1, 2], [0, 1, 0], [-2, 0.25, 1]],
    "mask": [True, True, False],
}


def build_outputs():
    text = {"unknown": "<unk>", "source": "tokens"}
    words = lr.data("words", dtype="int64", lod_level=1, symbols=["<unk>", "ab", "é"], **text)
    letters = lr.data("letters", dtype="int32", lod_level=2, symbols=["<unk>", "a", "b"], **text)
    labels = lr.data("labels", dtype="int64", lod_level=1)
    start = lr.data("start", shape=3)
    mask = lr.data("mask", dtype="bool")

    # A loop over the letters of a word, inside a backward loop over the words.
    letter_rows, word_rows = lr.nn.Embedding(3, 2)(letters), lr.nn.Embedding(3, 2)(words)
    rnn = lr.DynamicRNN(reverse=True)
    with rnn.block():
        _, spelling = lr.nn.GRU(2)(rnn.step_input(letter_rows))
        state = rnn.memory(init=start)
        joined = lr.concat([rnn.step_input(word_rows), spelling, state, rnn.static_input(start)])
        next_state = lr.tanh(lr.layer_norm(lr.nn.Linear(3)(joined)))
        rnn.update_memory(state, next_state)
        rnn.output(next_state)

    states, _ = lr.nn.LSTM(2, bidirectional=True)(rnn())
    scores = lr.nn.Linear(6)(states) * 10
    frames = lr.sequence_reshape(scores, 3)
    weights = lr.sequence_softmax(scores) * lr.sequence_expand(lr.cast(mask, "float32"), scores)
    tags = lr.argmax(scores, symbols=list("ABCDEF"))
    x = lr.cast(start, "float64")
    functions = [lr.abs, lr.sign, lr.exp, lr.sin, lr.cos, lr.relu, lr.softmax]
    pools = ["sum", "mean", "sqrt", "max", "min", "first", "last"]
    return {
        "tags": tags,
        "order": lr.lod_rank_table(letters, level=1),
        "last": rnn.final(state),
        "weights": weights,
        "pools": lr.concat([lr.sequence_pool(frames, kind) for kind in pools]),
        "entropy": lr.cross_entropy(scores, tags),
        "ctc": lr.ctc_loss(frames, labels),
        "decoded": lr.ctc_greedy_decode(frames),
        "slope": lr.gradients(rnn.final(state), [start])[0],
        "functions": lr.concat([function(x) for function in functions]),
        "arithmetic": lr.log(lr.maximum(x, 0.5)) / lr.sqrt(1 + x**2) - lr.minimum(-x, 1),
        "scaled": lr.sum(x * lr.parameter("scale", np.float64([1, 2, 3])), axis=-1),
    }


def main(folder):
    with lr.Program() as program:
        outputs = build_outputs()
    exe = lr.Executor("cpu", seed=1)
    lr.save(folder / "model.lodrt", program, exe, fetch=outputs)

    # The results are those of the unsaved program, on the plain kernels.
    lr.set_flags({"optimize": False})
    values = exe.run(program, feed=FEED, fetch=list(outputs.values()))
    results = {
        name: list(value) if name == "order" else value.tolist()
        for name, value in zip(outputs, values, strict=True)
    }
    (folder / "expected.json").write_text(json.dumps({"feed": FEED, "results": results}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
