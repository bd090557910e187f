"""Sends lodrt-serve a million requests, among clients that stall, drop and send malformed bodies.

Every good answer must have the bits that the model gives in this process. It reports how the
server's resident memory grows after the first tenth.
"""

import argparse
import collections
import json
import random
import socket
import struct
import tempfile
from pathlib import Path

import numpy as np

import lodrt as lr
from harness.peer_environment import runner_path
from service_memory import resident
from serving.process import running
from serving.reports import report

STREAMS, SIGNALS, CHUNKS, WORDS = 64, 32, 12, 50
MISCHIEF = 0.04  # The share of each kind.
STALLED = 200


def save_model(path: Path) -> None:
    with lr.Program() as program:
        words = lr.nn.Embedding(WORDS, 8)(lr.data("words", dtype="int64", lod_level=1))
        hidden, _ = lr.nn.GRU(16)(lr.nn.SequenceConv(8, 3)(words))
        y = lr.nn.Linear(2)(hidden)
    lr.save(path, program, lr.Executor(seed=0), {"y": y}, stream=True)


def cut_signals(path: Path, rng: random.Random) -> list[list[tuple[list[int], bytes]]]:
    """Each signal is a list of chunks, each with the bytes of its right answer."""
    model, signals = lr.load(path), []
    for _ in range(SIGNALS):
        states, chunks = {}, []
        for i in range(CHUNKS):
            words = [rng.randrange(WORDS) for _ in range(rng.randrange(12))]
            states = model.run({"words": [words], "stream_end": [i == CHUNKS - 1], **states})
            chunks.append((words, states.pop("y").values.tobytes()))
        signals.append(chunks)
    return signals


def request(
    words: list[int], binary: bool, damage: random.Random | None = None, **marks: object
) -> bytes:
    tensor: dict[str, object] = {"name": "words", "datatype": "INT64", "shape": [len(words)]}
    data = np.array(words, np.int64).tobytes() if binary else b""
    tensor |= {"parameters": {"binary_data_size": len(data)}} if binary else {"data": words}
    text = json.dumps(
        {"inputs": [tensor], "parameters": {"binary_data_output": True, **marks}}
    ).encode()
    if damage:
        text = text[: damage.randrange(len(text))] + damage.randbytes(damage.randrange(4)) + b"]"
    head = b"POST /v2/models/soak/infer HTTP/1.1\r\nContent-Length: %d\r\n" % (
        len(text) + len(data)
    )
    return head + b"Inference-Header-Content-Length: %d\r\n\r\n" % len(text) + text + data


class Client:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        # Closing resets the connection, which is ruder, and leaves no port waiting.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def reply(self) -> tuple[int, bytes]:
        """The status, and what follows the JSON."""
        data = b""
        while True:
            if not (more := self.socket.recv(65536)):
                raise SystemExit("The server closed a good connection.")
            head, gap, body = (data := data + more).partition(b"\r\n\r\n")
            lengths = [int(part.split()[0]) for part in head.split(b"Length:")[1:]] if gap else []
            if gap and len(body) == lengths[0]:
                return int(head[9:12]), body[lengths[-1] :]


class Soak:
    def __init__(self, port: int, path: Path) -> None:
        self.port, self.rng = port, random.Random(0)
        self.signals = cut_signals(path, self.rng)
        self.clients = [Client(port) for _ in range(STREAMS)]
        self.steps = [0] * STREAMS
        self.stalled: collections.deque[Client] = collections.deque()
        self.counts: collections.Counter[str] = collections.Counter()

    def send_chunk(self, stream: int) -> tuple[str, bytes]:
        """A bad chunk goes to a live stream, whose later answers show that it did no harm."""
        turn, step = divmod(self.steps[stream], CHUNKS)
        words, answer = self.signals[(stream + turn) % SIGNALS][step]
        marks = {
            "sequence_id": f"{stream}-{turn}",
            "sequence_start": step == 0,
            "sequence_end": step == CHUNKS - 1,
        }
        (kind,) = self.rng.choices(["good", "malformed", "failing"], [1, MISCHIEF, MISCHIEF / 4])
        damage = self.rng if kind == "malformed" else None
        words = [*words, WORDS] if kind == "failing" else words
        self.clients[stream].socket.sendall(
            request(words, self.rng.random() < 0.5, damage, **marks)
        )
        return kind, answer

    def misbehave(self) -> None:
        """Those of these requests that run leave streams that nobody ends."""
        kind, client = self.rng.choice(["stalled", "dropped"]), Client(self.port)
        length = 20_000 if self.rng.random() < 0.002 else 5
        data = request([1] * length, True, sequence_id=self.counts.total(), sequence_start=True)
        client.socket.sendall(data[: self.rng.choice([len(data), self.rng.randrange(len(data))])])
        self.counts[kind] += 1
        if kind == "dropped":
            client.socket.close()
        else:
            self.stalled.append(client)
        if len(self.stalled) > STALLED:
            self.stalled.popleft().socket.close()

    def run_round(self) -> None:
        sent = [self.send_chunk(stream) for stream in range(STREAMS)]
        for _ in range(round(2 * MISCHIEF * STREAMS)):
            self.misbehave()
        for stream, (kind, answer) in enumerate(sent):
            reply = self.clients[stream].reply()
            if reply != ((200, answer) if kind == "good" else (400, b"")):
                raise SystemExit(f"A {kind} request got the wrong answer {reply}.")
            self.steps[stream] += kind == "good"
            self.counts[kind] += 1


def main(requests: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_model(path := Path(folder, "soak.lodrt"))
        limits = ["--request_seconds=5", "--stream_idle_seconds=5"]
        with running([runner_path().with_name("lodrt-serve"), path, "--port=0", *limits]) as (
            process,
            port,
        ):
            soak, readings = Soak(port, path), []
            for tenth in range(1, 11):
                while soak.counts.total() < requests * tenth // 10:
                    soak.run_round()
                readings.append(resident(process) / 1e6)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in soak.counts.most_common())
    sizes = ", ".join(f"{size:.1f}" for size in readings)
    report(
        "server_soak",
        [
            f"{soak.counts.total():,} requests: {counts}. Every answer was right.",
            f"Resident MB after each tenth: {sizes}. "
            f"From the first to the last, that is {readings[-1] / readings[0] - 1:+.1%}.",
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    main(parser.parse_args().requests)
