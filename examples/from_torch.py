"""Trains a PyTorch cell on lodrt's engine, and then serves its tagger with no PyTorch.

The task is to tell each bracket of a text how deep it is nested.
"""

import json
import random
import subprocess
import sysconfig
import time
from pathlib import Path

import torch
from torch.nn.utils.rnn import pack_sequence

import lodrt as lr
import lodrt.torch

SYMBOLS, DEPTHS, WIDTH, BATCH, STEPS = "()", 5, 64, 32, 200


def make_sample(length):
    text, depths, depth = "", [], 0
    for _ in range(length):
        opens = depth == 0 or (depth < DEPTHS - 1 and random.random() < 0.5)
        depth += 1 if opens else -1
        text += "(" if opens else ")"
        depths.append(depth)
    return text, depths


def make_batch():
    texts, depths = zip(*(make_sample(random.randint(1, 60)) for _ in range(BATCH)), strict=True)
    ids = [[SYMBOLS.index(symbol) for symbol in text] for text in texts]
    return texts, *(
        pack_sequence([torch.tensor(row) for row in rows], enforce_sorted=False)
        for rows in (ids, depths)
    )


class Tagger(torch.nn.Module):
    """An ordinary PyTorch model. Only the layer that it is given changes."""

    def __init__(self, rnn):
        super().__init__()
        self.table = torch.nn.Embedding(len(SYMBOLS), WIDTH)
        self.rnn = rnn
        self.head = torch.nn.Linear(WIDTH, DEPTHS)

    def forward(self, ids):
        states, _ = self.rnn(ids._replace(data=self.table(ids.data)))
        return self.head(states.data)


class NormCell(torch.nn.Module):
    """A cell that PyTorch has no kernel for: one gate, and a layer norm."""

    def __init__(self):
        super().__init__()
        self.gates = torch.nn.Linear(2 * WIDTH, 2 * WIDTH)
        self.norm = torch.nn.LayerNorm(2 * WIDTH)

    def forward(self, x, h):
        gate, new = self.norm(self.gates(torch.cat([x, h], 1))).chunk(2, 1)
        h = h + gate.sigmoid() * (new.tanh() - h)
        return h, h


class Loop(torch.nn.Module):
    """The loop that lodrt.torch.RNN takes the place of."""

    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, x):
        h, outputs = torch.zeros(BATCH, WIDTH), []
        for rows in x.data.split(x.batch_sizes.tolist()):
            output, h = self.cell(rows, h[: len(rows)])
            outputs.append(output)
        return x._replace(data=torch.cat(outputs)), None


def train(title, make_rnn, batches):
    torch.manual_seed(0)
    model = Tagger(make_rnn())
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    start = time.perf_counter()
    for _, ids, depths in batches:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(ids), depths.data)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    print(f"{title:<17} {time.perf_counter() - start:5.1f} s, last loss {loss.item():.4f}")
    return model


def save(model, path):
    with lr.Program() as program:
        ids = lr.data("text", dtype="int64", lod_level=1, symbols=SYMBOLS)
        states, _ = lodrt.torch.to_lodrt(model.rnn)(lodrt.torch.to_lodrt(model.table)(ids))
        depths = lr.argmax(lodrt.torch.to_lodrt(model.head, name="head")(states))
    lr.save(path, program, lr.Executor(), fetch={"depths": depths})


def main():
    random.seed(0)
    batches = [make_batch() for _ in range(STEPS)]
    train("A Python loop", lambda: Loop(NormCell()), batches)
    model = train(
        "lodrt.torch.RNN", lambda: lodrt.torch.RNN(NormCell(), WIDTH, state_size=WIDTH), batches
    )
    train("torch.nn.LSTM", lambda: torch.nn.LSTM(WIDTH, WIDTH), batches)
    train("lodrt.torch.LSTM", lambda: lodrt.torch.LSTM(WIDTH, WIDTH), batches)

    texts, ids, depths = make_batch()
    with torch.no_grad():
        best = model(ids).argmax(1)
    print(f"The cell's accuracy {(best == depths.data).float().mean():.1%} on new texts")

    path = Path("build/brackets.lodrt")
    path.parent.mkdir(exist_ok=True)
    save(model, path)
    runner = Path(sysconfig.get_path("scripts"), "lodrt-run")
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    answers = subprocess.check_output([runner, path], input=lines, text=True).splitlines()
    served = [torch.tensor(json.loads(answer)["depths"]) for answer in answers]
    same = torch.equal(pack_sequence(served, enforce_sorted=False).data, best)
    print(f"Saved {path}. lodrt-run gives the same answers: {same}")


if __name__ == "__main__":
    main()
