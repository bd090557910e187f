"""Trains a character language model of Mamba blocks, and saves a file that writes text."""

import argparse
import json
import math
import subprocess
import sysconfig
from pathlib import Path

import numpy as np

import lodrt as lr

LENGTH, BATCH = 128, 16


class Block:
    """Gu and Dao's block (2023). Its state is its last few inputs and the scan's matrix."""

    def __init__(self, name, width, state_size=16, window=4):
        inner, rank = 2 * width, math.ceil(width / 16)
        rng = np.random.default_rng(list(name.encode()))
        steps = np.exp(rng.uniform(np.log(0.001), np.log(0.1), inner))
        first_steps = lr.ParamAttr(np.log(np.expm1(steps)))
        rates = np.tile(np.arange(1, state_size + 1, dtype="float32"), (inner, 1))

        self.norm = lr.nn.RMSNorm(name=f"{name}.norm")
        self.expand = lr.nn.Linear(2 * inner, bias=False, name=f"{name}.in_proj")
        self.conv = lr.nn.SequenceConv(
            inner, window, groups=inner, padding="valid", name=f"{name}.conv1d"
        )
        self.sizes = [rank, state_size, state_size]
        self.select = lr.nn.Linear(sum(self.sizes), bias=False, name=f"{name}.x_proj")
        self.step_size = lr.nn.Linear(inner, name=f"{name}.dt_proj", bias_attr=first_steps)
        self.log_rates = lr.parameter(f"{name}.A_log", np.log(rates))
        self.skip = lr.parameter(f"{name}.D", np.ones(inner, "float32"))
        self.reduce = lr.nn.Linear(width, bias=False, name=f"{name}.out_proj")
        self.start = np.zeros((window - 1, inner), "float32"), np.zeros_like(rates)

    def scan(self, step, h):
        u, dt, b, c = step
        h = lr.exp(dt[:, None] * -lr.exp(self.log_rates)) * h + (dt * u)[:, None] * b
        return h @ c, h

    def __call__(self, x, state):
        past, h = state
        kept = past.shape[0]
        u, gate = lr.split(self.expand(self.norm(x)), 2)
        before = lr.sequence_unpad(past, lr.full_like(lr.sequence_lengths(u), kept))
        u = lr.sequence_concat([before, u])
        past = lr.sequence_pad(lr.sequence_slice(u, -kept), kept)
        u = lr.silu(self.conv(u))
        dt, b, c = lr.split(self.select(u), self.sizes)
        y, h = lr.nn.RNN(self.scan)((u, lr.softplus(self.step_size(dt)), b, c), h)
        return x + self.reduce((y + u * self.skip) * lr.silu(gate)), (past, h)


class Mamba:
    """Scores the symbol after each of a sequence. Training and writing both call this."""

    def __init__(self, symbols, width, layers=2):
        small = lr.ParamAttr(lr.initializers.Normal(0, 0.1))
        self.embed = lr.nn.Embedding(symbols, width, name="embeddings", weight_attr=small)
        self.blocks = [Block(f"layers.{i}", width) for i in range(layers)]
        self.norm = lr.nn.RMSNorm(name="norm_f")

    def start(self, ids):
        """A state of zeros for each sequence of `ids`."""
        zero = lr.zeros_like(lr.sequence_lengths(ids), "float32")
        return [tuple(zero + part for part in block.start) for block in self.blocks]

    def __call__(self, ids, states):
        x, after = self.embed(ids), []
        for block, state in zip(self.blocks, states, strict=True):
            x, state = block(x, state)
            after.append(state)
        return self.norm(x) @ self.embed.weight.T, after


def writer(model, letters):
    """Reads a prompt, and then feeds the model its own draws, as sequences of one."""
    prompt = lr.data("prompt", dtype="int64", lod_level=1, symbols=letters)
    seed, length = lr.data("seed", dtype="int64"), lr.data("length", dtype="int64")

    def step(letter, states):
        scores, states = model(lr.lod_add_level(letter), states)
        scores = lr.sequence_pool(scores, "last")
        return lr.sample(scores, seed, temperature=0.8, symbols=letters), states

    _, states = model(lr.sequence_slice(prompt, 0, -1), model.start(prompt))
    return lr.generate(step, states, start=lr.sequence_pool(prompt, "last"), steps=length)[0]


def main(text, path, device="cpu", epochs=3, width=64):
    letters = sorted(set(text))
    pieces = [text[i : i + LENGTH + 1] for i in range(0, len(text) - 1, LENGTH)]
    held_out = max(1, len(pieces) // 20)
    train = lr.Batches({"text": pieces[:-held_out]}, size=BATCH)
    validation = lr.Batches({"text": pieces[-held_out:]}, size=BATCH)
    with lr.Program() as program:
        model = Mamba(len(letters), width)
        ids = lr.data("text", dtype="int64", lod_level=1, symbols=letters)
        scores, _ = model(lr.sequence_slice(ids, 0, -1), model.start(ids))
        loss = lr.mean(lr.cross_entropy(scores, lr.sequence_slice(ids, 1)))
        rate = lr.optim.LinearDecay(1e-2, train.count(epochs))
        update = lr.optim.Adam(rate, clip=lr.optim.ClipByGlobalNorm(1.0)).minimize(loss)
        written = writer(model, letters)

    def report(record):
        bits = record["validation_loss"] / math.log(2)
        print(f"Epoch {record['epoch']}: {bits:.3f} bits per character, held out", flush=True)

    exe = lr.Executor(device, seed=0)
    options = {"epochs": epochs, "validation": validation, "after_epoch": report}
    lr.fit(program, exe, train, loss=loss, update=update, **options)

    path.parent.mkdir(parents=True, exist_ok=True)
    lr.save(path, program, exe, fetch={"text": written})
    request = {"prompt": text[:20], "seed": 1, "length": 300}
    runner = [Path(sysconfig.get_path("scripts"), "lodrt-run"), path, f"--device={device}"]
    reply = json.loads(subprocess.check_output(runner, input=json.dumps(request).encode()))
    print(f"Saved {path}. To the line {json.dumps(request)}, lodrt-run writes:")
    print(request["prompt"] + "".join(reply["text"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text file to learn from")
    parser.add_argument("--model", type=Path, default="build/mamba.lodrt", help="where to save")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--width", type=int, default=64)
    args = parser.parse_args()
    if min(args.epochs, args.width) < 1:
        parser.error("--epochs and --width must be at least 1")
    try:
        content = args.text.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {args.text} as UTF-8 text. {error}")
    if len(content) < 2 * LENGTH:
        parser.error(f"{args.text} has {len(content)} characters, but needs at least {2 * LENGTH}")
    main(content, args.model, args.device, args.epochs, args.width)
