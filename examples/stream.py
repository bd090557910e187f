"""Learns to take the noise out of signals of any length, and then serves one chunk by chunk."""

import argparse
import json
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
from tqdm import trange

import lodrt as lr

WIDTH, BATCH, CHUNK = 32, 16, 50


def make_signal(rng, length):
    """A tone whose pitch wanders, with noise and without."""
    pitch = rng.uniform(0.1, 0.3) + np.cumsum(rng.normal(0, 0.001, length))
    clean = np.sin(rng.uniform(0, 2 * np.pi) + np.cumsum(pitch))
    return clean + rng.normal(0, 0.5, length), clean


def denoiser():
    """Builds the model in the current program. Returns its output, and each state's next value."""
    h0, c0 = lr.data("h", [WIDTH]), lr.data("c", [WIDTH])
    hidden, (h, c) = lr.nn.LSTM(WIDTH)(lr.data("noisy", lod_level=1), (h0, c0))
    return lr.nn.Linear(1)(hidden)[0], {h0: h, c0: c}


def train(path, device, rng, batches):
    with lr.Program() as program:
        estimate, state = denoiser()
        loss = lr.mean(lr.square(estimate - lr.data("clean", lod_level=1)))
        update = lr.optim.Adam(5e-3, clip=lr.optim.ClipByGlobalNorm(1.0)).minimize(loss)

    exe = lr.Executor(device, seed=0)
    for _ in trange(batches, desc="Training", unit="batch", disable=None):
        lengths = rng.integers(100, 600, BATCH)
        signals = [make_signal(rng, length) for length in lengths]
        h = c = np.zeros((BATCH, WIDTH))
        # Truncated backpropagation: the state crosses a cut, and the gradient does not. A signal
        # that has ended is an empty sequence.
        for start in range(0, max(lengths), CHUNK):
            feed = {
                "noisy": [noisy[start : start + CHUNK] for noisy, _ in signals],
                "clean": [clean[start : start + CHUNK] for _, clean in signals],
            }
            h, c, _ = exe.run(program, feed | {"h": h, "c": c}, [*state.values(), update])

    path.parent.mkdir(parents=True, exist_ok=True)
    lr.save(path, program, exe, fetch={"estimate": estimate}, state=state)


def serve(path, device, chunks):
    """Sends each chunk to one lodrt-run, and yields the answer before it sends the next."""
    command = [Path(sysconfig.get_path("scripts"), "lodrt-run"), path, f"--device={device}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        state = {}  # Left out, it starts at zero.
        for chunk in chunks:
            print(json.dumps({"noisy": chunk.tolist(), **state}), file=run.stdin, flush=True)
            state = json.loads(run.stdout.readline())
            yield state.pop("estimate")


def main(path, device="cpu", batches=100):
    rng = np.random.default_rng(0)
    train(path, device, rng, batches)

    noisy, clean = make_signal(rng, 2000)
    chunks = np.split(noisy, np.sort(rng.integers(0, len(noisy), 39)))
    streamed = np.concatenate(list(serve(path, device, chunks)))
    whole = lr.load(path, device).run({"noisy": [noisy]})["estimate"].values
    before, after = (np.mean((signal - clean) ** 2) for signal in (noisy, streamed))
    print(
        f"Saved {path}. On a new signal, the squared error falls from {before:.3f} to {after:.3f}."
    )
    print(f"In {len(chunks)} chunks through lodrt-run, and whole in Python,", end=" ")
    print(f"its results differ by at most {np.abs(streamed - whole).max():g}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default="build/stream.lodrt", help="where to save")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    main(args.model, args.device)
