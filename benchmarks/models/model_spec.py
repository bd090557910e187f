"""What both sides know of the models.

A model is two blocks, each `x + mix(normalize(x) @ w_in) @ w_out`. The mix is the part that looks
along the sequence, and it works on separate heads.
"""

import numpy as np

from harness.rows import Arrays

WIDTH = 128
HEADS = 4
LAYERS = 2

# By mix: the columns of `w_in`, which are queries, keys and values, and then any gates.
COLUMNS = {"deltanet": 3 * WIDTH + HEADS, "self-attention": 3 * WIDTH}


def first_weights(mix: str) -> Arrays:
    rng, bound = np.random.default_rng(8), WIDTH**-0.5
    return {
        f"{layer}.{name}": rng.uniform(-bound, bound, (WIDTH, columns)).astype(np.float32)
        for layer in range(LAYERS)
        for name, columns in [("w_in", COLUMNS[mix]), ("w_out", WIDTH)]
    }
