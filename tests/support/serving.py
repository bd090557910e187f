"""A running lodrt-serve, and clients of it that can also misbehave."""

import contextlib
import json
import re
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

PATIENCE = 120  # Seconds. Only a test that fails waits this long.
ENDLESS = 2**60  # Turns of the model "counter".


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def tensor(name, values, datatype="FP32"):
    array = np.asarray(values)
    return {
        "name": name,
        "datatype": datatype,
        "shape": array.shape,
        "data": array.ravel().tolist(),
    }


def http_request(target, body=b"", method="POST", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"{method} {target} HTTP/1.1", "Host: test", f"Content-Length: {len(body)}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


def infer_request(model, *inputs, **parameters):
    return http_request(f"/v2/models/{model}/infer", {"inputs": inputs, "parameters": parameters})


def count_request(x, turns=0, **parameters):
    """For the model "counter"."""
    return infer_request("counter", tensor("x", x), tensor("turns", turns, "INT64"), **parameters)


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)

    def __getitem__(self, name):
        assert self.status == 200, self.body
        (output,) = (output for output in self.json()["outputs"] if output["name"] == name)
        return np.reshape(output["data"], output["shape"]).tolist()

    def refuses(self, status, *words):
        assert self.status == status, self.body
        for word in words:
            assert word in self.json()["error"]


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")

    def send(self, data):
        self.socket.sendall(data)
        return self

    def reply(self, has_body=True):
        status = int(self.file.readline().split()[1])
        lines = iter(lambda: self.file.readline().decode().strip(), "")
        headers = dict(line.split(": ", 1) for line in lines)
        size = int(headers.get("Content-Length", 0)) if has_body else 0
        return Reply(status, headers, self.file.read(size))

    def ask(self, data):
        return self.send(data).reply()

    def get(self, target):
        return self.ask(http_request(target, method="GET"))

    def is_closed(self):
        return self.file.read() == b""

    def close(self):
        self.file.close()
        self.socket.close()


class Server:
    def __init__(self, program, arguments, log_path):
        self.log_path = log_path
        self.clients = []
        with log_path.open("w") as log:
            self.process = subprocess.Popen([program, "--port=0", *arguments], stderr=log)

        def serving():
            assert self.process.poll() is None, self.log()
            return re.search(r"Serving http://127.0.0.1:(\d+)/", self.log())

        self.port = int(wait_for(serving)[1])

    def log(self):
        return self.log_path.read_text()

    def connect(self, count=None):
        """With a count, that many connections, which the server has all accepted."""
        if count is not None:
            clients = [self.connect() for _ in range(count)]
            assert all(client.get("/v2").status == 200 for client in clients)
            return clients
        self.clients.append(Client(self.port))
        return self.clients[-1]

    def ask(self, data):
        with contextlib.closing(Client(self.port)) as client:
            return client.ask(data)

    def metric(self, name, **labels):
        """The sum over the series that have these labels."""
        text = self.ask(http_request("/metrics", method="GET")).body.decode()
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == f"lodrt_{name}" and labels.items() <= sample.labels.items()
        )

    def wait_for(self, name, value, **labels):
        wait_for(lambda: self.metric(name, **labels) == value)

    @contextlib.contextmanager
    def paused(self):
        """Whatever is sent meanwhile reaches the server at one moment."""
        self.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: "T (stopped)" in Path(f"/proc/{self.process.pid}/status").read_text())
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def stop(self):
        """A sanitizer's finding makes the exit status other than 0."""
        for client in self.clients:
            client.close()
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.process.kill()
