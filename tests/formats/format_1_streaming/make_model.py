"""Made model.lodrt and expected.json, with the release that brought convolutions and streams.

The file is a stream, and its feed is a second chunk. As in ../format_1, never replace the two.

    python tests/formats/format_1_streaming/make_model.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np

import lodrt as lr

RNG = np.random.default_rng(0)


def draw(*shape):
    return RNG.uniform(-1, 1, shape).round(2)


def slope(y, x):
    return lr.gradients(lr.sin(y), [x])[0]


def of_each_sample(image):
    """What does not stream is pinned on a sequence that every chunk brings whole."""
    pooled = lr.window_pool(lr.conv(image, draw(2, 1, 2), groups=2, padding=1), "max", 2)
    rows = lr.sequence_unpad(image, lr.data("length", (), "int64"))
    y = lr.sequence_conv(lr.sequence_norm(rows), draw(3, 2, 2), padding=1, padding_mode="reflect")
    y = lr.sequence_window_pool(y, "mean", 2, ceil_mode=True)
    return {"pooled": pooled, "normed": y, "slope": slope(pooled, image) + slope(y, image)}


def main(folder):
    with lr.Program() as program:
        x = lr.data("x", 2, lod_level=1)
        y = x + lr.nn.SequenceConv(2, 3, padding_mode="edge")(x)
        y = lr.nn.SequenceConv(2, 3, stride=2, transposed=True)(lr.nn.GRU(2)(y)[0])
        y = lr.sequence_window_pool(y, "mean", 3, stride=2, padding=1, count_padding=True)
        outputs = {"y": y, "mean": lr.sequence_pool(y, "mean")}
        outputs |= of_each_sample(lr.data("image", [5, 2]))
    exe = lr.Executor("cpu", seed=1)
    lr.save(folder / "model.lodrt", program, exe, fetch=outputs, stream=True)

    lr.set_flags({"optimize": False})
    model = lr.load(folder / "model.lodrt")
    fixed = {"image": draw(3, 5, 2).tolist(), "length": [5, 0, 2]}
    first = model.run(fixed | {"x": [draw(n, 2) for n in (4, 0, 1)]})
    feed = fixed | {port.name: first[port.name].tolist() for port in model.outputs if port.is_state}
    feed |= {"x": [draw(n, 2).tolist() for n in (2, 3, 0)], "stream_end": [False, True, True]}
    results = {name: value.tolist() for name, value in model.run(feed).items()}
    (folder / "expected.json").write_text(json.dumps({"feed": feed, "results": results}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
