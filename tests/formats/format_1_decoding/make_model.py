"""Made model.lodrt and expected.json, with the release that brought control flow and states.

The file holds the operators that the one in ../format_1 lacks. As there, never replace the two.

    python tests/formats/format_1_decoding/make_model.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np

import lodrt as lr

FEED = {
    "x": [[[0.5, -1], [2, 0.25], [-0.75, 1.5]], [], [[1.25, -2]]],
    "ids": [[[1, 2], [], [2]], [[0]], []],
    "v": [[0.5, -1.25], [2.5, 1], [-3, 0.75]],
    "n": [6, 1, 3],
    "h": [[0.5, -0.5], [0, 0], [1, 0.25]],
}


def slope(ys, x):
    """A gradient on a feed keeps the samples apart, so it can be saved."""
    [total, *others] = [lr.gradients(lr.sin(y), [x])[0] for y in ys]
    return sum(others, total)


def dense(v, n):
    square = v[:, None] * v + [[1, 2], [3, 4]]
    chosen = [lr.where(v > 1, v, -v), lr.take(v, n % 2)[None] * v, lr.top_k(v, 2)[0]]
    functions = [lr.elu, lr.gelu, lr.silu, lr.softplus, lr.leaky_relu, lr.floor, lr.layer_norm]
    floats = [function(v) for function in [*functions, lr.sigmoid, lr.cumsum, lr.stop_gradient]]
    floats += [*chosen, v // 0.4, v % 0.4, abs(v) ** 1.5, lr.maximum(v, 0)]
    floats += [lr.max(square.T @ square, axis=0)]
    tests = [v < 1, v <= 1, v > 1, v >= 1, v == 1, v != 1]
    tests += [tests[0] & (v > 0), tests[2] | (v < 0), tests[1] ^ (v > 0), ~tests[4]]
    return {
        "floats": lr.concat(floats),
        "floats_slope": slope([*floats, *lr.gradients(chosen[0] * v, [v])], v),
        "tests": lr.concat(tests),
        "one_hot": lr.one_hot(n % 3, 3),
    }


def rearranged(x, ids, v):
    lengths, places = lr.sequence_lengths(x), lr.sequence_positions(x)
    padded = lr.sequence_pad(x, 3, v)
    moved = {
        "concat": lr.sequence_concat([x, 2 * x]),
        "reverse": lr.sequence_reverse(x),
        "slice": lr.sequence_slice(x, 0, lengths, 2),
        "shift": lr.sequence_shift(x, -1, v, grow=True),
        "gather": lr.sequence_gather(x, places // 2),
        "window": lr.sequence_window(x, 2, dilation=2, fill=7),
        "repeat": lr.sequence_expand(x, ids, 0),
        "pad": padded,
        "unpad": lr.sequence_unpad(padded, lengths // 2),
        "unpad_like": lr.sequence_unpad(padded, like=x),
        "add_level": lr.lod_add_level(x),
        "segments": lr.segment_reduce(
            lr.lod_add_level(x), "plus", 1, index=lr.lod_add_level(places // 2)
        ),
        "pool": lr.sequence_pool(x, "max"),
    }
    flat = lr.lod_drop_level(ids)
    transition = lr.parameter("transition", np.linspace(-1, 1, 8, dtype="float32").reshape(4, 2))
    losses = [
        lr.crf_loss(x, places % 2, transition),
        lr.ctc_loss(x, lr.sequence_slice(places, 1, 2)),
    ]
    return moved | {
        "moved_slope": slope(moved.values(), x),
        "mask": lr.sequence_mask(x, 3),
        "reset": lr.lod_reset(lr.sequence_reverse(flat), ids),
        "distance": lr.edit_distance(flat, places, normalized=True),
        "crf": losses[0],
        "path": lr.crf_decode(x, transition, "AB"),
        "losses_slope": slope(losses, x),
    }


def stepped_by_hand(x, v):
    table = lr.lod_rank_table(x)
    steps, first = lr.lod_tensor_to_array(x, table), lr.reorder_by_rank(v, table)

    def body(t, total, totals):
        total = lr.shrink_memory(total, t, table) + lr.array_read(steps, t)
        return t + 1, total, lr.array_write(totals, total, t)

    def going(t, total, totals):
        bounded = (t < lr.max(lr.sequence_lengths(x))) & (lr.min(v) <= lr.max(v))
        counted = (t < lr.max_sequence_len(table)) & (t < lr.array_length(steps))
        return bounded & counted & lr.any(v == v)

    totals = lr.while_loop(going, body, (0, first, lr.tensor_array(first)))[2]
    singles = lr.lod_rank_table(lr.lod_add_level(v))
    back = lr.restore_order(lr.shrink_memory(lr.reorder_by_rank(v, singles), 0, singles), singles)
    return {"totals": lr.array_to_lod_tensor(totals, table), "back_slope": slope([back], v)}


def controlled(x, v, n, h):
    def collatz(n, steps):
        return lr.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    def cell(x_t, h):
        return None, lr.cond(x_t[0] > 0, lambda: gru(x_t, h)[1], lambda: h)

    gru, embed, classify = lr.nn.GRUCell(2), lr.nn.Embedding(3, 2), lr.nn.Linear(3)
    switch = lr.parameter("switch", -1.0) > 0
    _, final = lr.nn.RNN(cell)(x, h)

    def step(ids, h):
        output, h = gru(embed(ids) + lr.attention(h, x)[0], h)
        return 4 * classify(output) - [4, 0, 0], h

    options = {"start": ".", "end": ".", "beam_size": 3, "n_best": 2, "length_penalty": 0.5}
    found, scores = lr.beam_search(step, final, max_length=n, symbols=".ab", **options)
    return {
        "collatz": lr.while_loop(lambda n, _: n != 1, collatz, (n, 0))[1],
        "switched": lr.cond(switch, lambda: v, lambda: 2 * v),
        "switched_steps": lr.nn.RNN(lambda x, h: (lr.cond(switch, lambda: x, lambda: -x), h))(x, h)[
            0
        ],
        "final_slope": slope([final], x),
        "found": found,
        "scores": scores,
        "h": final,
    }


def main(folder):
    with lr.Program() as program:
        x, ids = lr.data("x", 2, lod_level=1), lr.data("ids", (), "int32", 2)
        v, n, h = lr.data("v", 2), lr.data("n", (), "int64"), lr.data("h", 2)
        outputs = dense(v, n) | rearranged(x, ids, v) | stepped_by_hand(x, v)
        outputs |= controlled(x, v, n, h)
    exe = lr.Executor("cpu", seed=1)
    lr.save(folder / "model.lodrt", program, exe, fetch=outputs, state={h: outputs["h"]})

    # The results are those of the unsaved program, on the plain kernels.
    lr.set_flags({"optimize": False})
    values = exe.run(program, FEED, list(outputs.values()))
    results = {name: value.tolist() for name, value in zip(outputs, values, strict=True)}
    (folder / "expected.json").write_text(json.dumps({"feed": FEED, "results": results}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
