"""Past a limit, the answer has the fitting status and names the flag. The server goes on."""

import itertools

import numpy as np
from tests.support.serving import (
    ENDLESS,
    count_request,
    http_request,
    infer_request,
    tensor,
    wait_for,
)

LINES = "/v2/models/counter/lines"


def padded(size, turns=0):
    return http_request(LINES, (b'{"x": [1], "turns": %d}' % turns).ljust(size))


def test_the_size_of_a_body(serve):
    server = serve("counter", "--max_body_mb=1")
    assert server.ask(padded(2**20)).json()["sums"] == [1]
    server.ask(padded(2**20 + 1)[:200]).refuses(413, "--max_body_mb")  # Before the body is sent.
    server.ask(padded(2**23)).refuses(413)  # A client that first sends it all still hears why.
    head = f"POST {LINES} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
    server.ask(head + (b"10000\r\n" + b" " * 2**16 + b"\r\n") * 17).refuses(413, "--max_body_mb")


def test_the_bytes_of_all_bodies(serve):
    server = serve("counter", "--max_buffered_mb=1", "--request_seconds=1000")
    server.connect().send(padded(2**22)[:200])  # A body that is only announced takes no room.
    endless = server.connect().send(padded(700_000, ENDLESS))
    server.wait_for("queued_requests", 1)
    server.ask(padded(700_000)).refuses(503, "--max_buffered_mb")
    assert server.ask(count_request([1]))["sums"] == [1]
    endless.close()
    server.wait_for("queued_requests", 0)
    assert server.ask(padded(700_000)).status == 200


def test_the_queue_and_the_streams(serve):
    server = serve("counter", "--max_queue=1", "--max_streams=1", "--request_seconds=1000")
    server.ask(count_request([1], sequence_id=1, sequence_start=True))
    second = count_request([5], sequence_id=2, sequence_start=True)
    server.ask(second).refuses(503, "--max_streams")
    endless = server.connect().send(count_request([1], ENDLESS))
    server.wait_for("queued_requests", 1)
    server.ask(count_request([7], sequence_id=1)).refuses(503, "--max_queue")
    endless.close()
    server.wait_for("queued_requests", 0)
    assert server.ask(count_request([1], sequence_id=1, sequence_end=True))["sums"] == [2]
    assert server.ask(second)["sums"] == [5]


def test_connections(serve):
    server = serve("counter", "--max_connections=2")
    first, second = server.connect(2)
    server.ask(count_request([1])).refuses(503, "--max_connections")
    assert first.ask(count_request([1]))["sums"] == [1]
    second.close()
    wait_for(lambda: server.ask(count_request([1])).status == 200)


def test_the_time_of_a_request_and_of_an_idle_connection(serve):
    server = serve("counter", "--request_seconds=2", "--connection_idle_seconds=2")
    server.ask(count_request([1], sequence_id=1, sequence_start=True))
    idle = server.connect()
    stalled = [server.connect().send(count_request([7], sequence_id=1)[:end]) for end in (9, -1)]
    endless = server.connect()
    endless.ask(count_request([7], ENDLESS, sequence_id=1)).refuses(504, "--request_seconds")
    assert endless.ask(count_request([1], sequence_id=1))["sums"] == [2]
    for client in stalled:
        client.reply().refuses(408, "--request_seconds")
        assert client.is_closed()
    assert idle.is_closed()


def test_a_client_that_reads_nothing_holds_up_nobody_and_is_dropped(serve):
    server = serve("wide", "--request_seconds=3")
    deaf = server.connect()
    deaf.send(infer_request("wide", tensor("x", [[1]] * 3000), binary_data_output=True))
    server.wait_for("requests_total", 1, model="wide")
    assert server.ask(infer_request("wide", tensor("x", [[2]])))["y"] == [[2] * 1000]
    server.wait_for("connections", 1)
    reply = deaf.reply()
    assert reply.status == 200
    assert len(reply.body) < int(reply.headers["Content-Length"])


def test_a_repeated_input_is_refused_before_it_takes_memory(serve):
    server = serve("history", "--cpu_memory_limit_mb=8")
    lists = {"name": "now", "datatype": "INT32", "shape": [2**16, 0], "data": []}
    request = infer_request("history", *[lists] * 100, sequence_id=1, sequence_start=True)
    server.ask(request).refuses(400, 'input "now" is given more than once')


def test_memory_for_tensors(serve):
    server = serve("wide", "--cpu_memory_limit_mb=4")
    server.ask(infer_request("wide", tensor("x", [[1]] * 3000))).refuses(503, "cpu_memory_limit_mb")
    assert server.ask(infer_request("wide", tensor("x", [[2]])))["y"] == [[2] * 1000]


def test_streams_may_fill_the_memory_to_its_last_bytes(serve, rng):
    """The batches of several models run side by side, so at times not even an empty one fits."""
    server = serve("history", "counter", "ahead", "--cpu_memory_limit_mb=1")
    clients, ids, refusals = server.connect(24), itertools.count(1), 0
    models = [
        (
            "history",
            lambda n: (tensor("x", np.ones((n, 3), bool), "BOOL"), tensor("now", [[1]], "INT32")),
        ),
        ("counter", lambda n: (tensor("x", [1] * n), tensor("turns", 0, "INT64"))),
        ("ahead", lambda n: (tensor("x", np.ones((n, 3))),)),
    ]
    while refusals < 5000:
        for client, (model, inputs) in zip(clients, itertools.cycle(models)):
            rows = rng.choice([1, 5, 50, 500])
            client.send(
                infer_request(model, *inputs(rows), sequence_id=next(ids), sequence_start=True)
            )
        for reply in [client.reply() for client in clients]:
            if reply.status != 200:
                reply.refuses(503, "cpu_memory_limit_mb")
                refusals += 1
