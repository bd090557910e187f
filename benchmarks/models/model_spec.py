"""What both sides know of the models.

A model is two blocks, each `x + mix(normalize(x) @ w_in) @ w_out`. The mix is the part that looks
along the sequence, and it works on separate heads. Mamba's is twice as wide, and has weights of its
own.
"""

import numpy as np

from harness.rows import Arrays

WIDTH = 128
HEADS = 4
LAYERS = 2

# Mamba's sizes are those that its paper gives to this width.
INNER, STATE_SIZE, RANK, WINDOW = 2 * WIDTH, 16, WIDTH // 16, 4


def _projections(columns: int, mixed: int = WIDTH) -> dict[str, tuple[int, int]]:
    return {"w_in": (WIDTH, columns), "w_out": (mixed, WIDTH)}


# By mix. The columns of `w_in` are queries, keys and values, or Mamba's inputs, and then any gates.
SHAPES = {
    "deltanet": _projections(3 * WIDTH + HEADS),
    "self-attention": _projections(3 * WIDTH),
    "mamba": _projections(2 * INNER, INNER)
    | {
        "filters": (WINDOW, INNER),
        "w_select": (INNER, RANK + 2 * STATE_SIZE),
        "w_step": (RANK, INNER),
        "log_rates": (INNER, STATE_SIZE),
        "vectors": (3, INNER),  # The biases of the convolution and of the step, and the skip.
    },
}


def own_weights(mix: str, layer: int) -> list[str]:
    """The names of those that a mix takes after its input."""
    return [f"{layer}.{name}" for name in SHAPES[mix] if name not in ("w_in", "w_out")]


def first_weights(mix: str) -> Arrays:
    rng = np.random.default_rng(8)
    return {
        f"{layer}.{name}": rng.uniform(-(shape[0] ** -0.5), shape[0] ** -0.5, shape).astype("f")
        for layer in range(LAYERS)
        for name, shape in SHAPES[mix].items()
    }
