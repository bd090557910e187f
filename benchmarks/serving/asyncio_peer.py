"""Silero VAD on ONNX Runtime, behind aiohttp on uvloop: what one would write without lodrt-serve.

It takes the same requests, keeps each stream's state, and runs whatever has arrived as one batch.
It has one core, so the batch runs on the loop's own thread, which spares it all hand-overs.

Usage: python asyncio_peer.py silero_vad.onnx
"""

import asyncio
import gc
import socket
import sys

import numpy as np
import onnxruntime
import orjson
import uvloop
from aiohttp import web

FRAME, CONTEXT, HIDDEN = 512, 64, 128
RATE = np.array(16000)
BATCH_SIZE = 128
OUTPUT = {
    "name": "output",
    "datatype": "FP32",
    "shape": [1, 1],
    "parameters": {"binary_data_size": 4},
}
ANSWER = orjson.dumps({"model_name": "silero", "outputs": [OUTPUT]})
HEADERS = {"Inference-Header-Content-Length": str(len(ANSWER))}
MAX_STREAMS = 10_000


class Service:
    def __init__(self, path: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)
        # Each stream has a slot in these arrays, so a batch gathers its states in one call.
        self.states = np.zeros((2, MAX_STREAMS, HIDDEN), np.float32)
        self.contexts = np.zeros((MAX_STREAMS, CONTEXT), np.float32)
        self.free = list(reversed(range(MAX_STREAMS)))
        self.slots: dict[int, int] = {}
        self.waiting: list[tuple[int, bytes, asyncio.Future[bytes]]] = []

    async def infer(self, request: web.BaseRequest) -> web.Response:
        body = await request.read()
        length = int(request.headers["Inference-Header-Content-Length"])
        parameters = orjson.loads(body[:length])["parameters"]
        stream = parameters["sequence_id"]
        if len(body) - length != 4 * FRAME:
            raise web.HTTPBadRequest
        if parameters.get("sequence_start"):
            slot = self.slots[stream] = self.free.pop()
            self.states[:, slot] = self.contexts[slot] = 0
        elif stream not in self.slots:
            raise web.HTTPNotFound
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self.run_waiting)
        answer = loop.create_future()
        self.waiting.append((self.slots[stream], body[length:], answer))
        data = await answer
        if parameters.get("sequence_end"):
            self.free.append(self.slots.pop(stream))
        return web.Response(body=ANSWER + data, headers=HEADERS)

    def run_waiting(self) -> None:
        waiting, self.waiting = self.waiting, []
        for start in range(0, len(waiting), BATCH_SIZE):
            slots, frames, answers = zip(*waiting[start : start + BATCH_SIZE], strict=True)
            index = np.array(slots)
            audio = np.frombuffer(b"".join(frames), np.float32).reshape(-1, FRAME)
            feed = {
                "input": np.hstack([self.contexts[index], audio]),
                "state": self.states[:, index],
                "sr": RATE,
            }
            speech, self.states[:, index] = self.session.run(None, feed)
            self.contexts[index] = audio[:, -CONTEXT:]
            data = speech.tobytes()
            for i, answer in enumerate(answers):
                answer.set_result(data[4 * i : 4 * i + 4])


async def main(path: str) -> None:
    # aiohttp's low-level server has no router and no middleware to pay for.
    server = web.Server(Service(path).infer, access_log=None)
    listener = socket.create_server(("127.0.0.1", 0))
    listening = await asyncio.get_running_loop().create_server(server, sock=listener, backlog=4096)
    gc.freeze()
    print(f"Serving http://127.0.0.1:{listener.getsockname()[1]}/", file=sys.stderr, flush=True)
    await listening.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
