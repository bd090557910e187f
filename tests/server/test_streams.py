"""A stream moves on only by chunks that succeed, in order."""

import numpy as np
import pytest
from tests.support.serving import ENDLESS, count_request, infer_request, tensor


def chunk(x, turns=0, name=1, start=False, end=False):
    return count_request(x, turns, sequence_id=name, sequence_start=start, sequence_end=end)


def test_a_stream_is_open_from_its_start_to_its_end(serve):
    server = serve("counter", "ahead")
    server.ask(chunk([1])).refuses(404, '"1" is not open', "sequence_start")
    server.ask(chunk([1], turns=-1, start=True)).refuses(400)
    assert server.metric("open_streams") == 0
    assert server.ask(chunk([1], start=True))["sums"] == [1]
    assert server.metric("open_streams", model="counter") == 1
    server.ask(infer_request("ahead", tensor("x", [[1, 2, 3]]), sequence_id=1)).refuses(404)
    assert server.ask(chunk([2], name="1", end=True))["sums"] == [3]
    server.ask(chunk([1])).refuses(404)
    assert server.ask(chunk([5], start=True, end=True))["sums"] == [5]
    assert server.metric("open_streams") == 0


def test_what_fails_leaves_the_state_as_it_was(server):
    inputs = tensor("x", [1]), tensor("turns", 0, "INT64"), tensor("total", 10)
    first = infer_request("counter", *inputs, sequence_id="kept", sequence_start=True)
    assert server.ask(first)["sums"] == [11]
    server.ask(chunk([[7]], name="kept")).refuses(400)
    server.ask(chunk([7], turns=-1, name="kept", end=True)).refuses(400)
    server.ask(chunk([7], name="kept", start=True)).refuses(409, "open already")
    server.ask(infer_request("counter", *inputs, sequence_id="kept")).refuses(400, "is a state")
    assert server.ask(chunk([1], name="kept", end=True))["sums"] == [12]


def test_chunks_wait_their_turn_and_skip_those_whose_clients_left(serve):
    server = serve("counter", "--request_seconds=1000")
    server.ask(chunk([1], start=True))
    chunks = [chunk([100], ENDLESS), chunk([2]), chunk([200]), chunk([4], end=True), chunk([8])]
    clients = server.connect(len(chunks))
    for i, (client, request) in enumerate(zip(clients, chunks, strict=True)):
        client.send(request)
        server.wait_for("queued_requests", i + 1)
    clients[2].close()
    server.wait_for("queued_requests", 4)
    clients[0].close()
    assert clients[1].reply()["sums"] == [3]
    assert clients[3].reply()["sums"] == [7]
    clients[4].reply().refuses(404)
    assert server.metric("queued_requests") == 0


def test_an_idle_stream_expires_but_not_a_busy_one(serve):
    server = serve("counter", "--stream_idle_seconds=0.2", "--request_seconds=1000")
    server.connect().send(chunk([1], ENDLESS, name="busy", start=True))
    server.wait_for("open_streams", 1)
    assert server.ask(chunk([1], start=True))["sums"] == [1]
    server.wait_for("expired_streams_total", 1)
    server.ask(chunk([1])).refuses(404, "--stream_idle_seconds")
    assert server.metric("open_streams") == 1


@pytest.mark.parametrize("length", [0, 1, 3])
def test_states_of_any_depth_are_kept_apart_in_a_batch(serve, length):
    server = serve("history")
    clients = server.connect(3)
    for step in range(2):
        with server.paused():
            for i, client in enumerate(clients, 1):
                x = tensor("x", np.full((length * i, 3), i == 2), "BOOL")
                now = tensor("now", np.full((i, length), i), "INT32")
                client.send(
                    infer_request("history", x, now, sequence_id=i, sequence_start=step == 0)
                )
        for i, client in enumerate(clients, 1):
            reply = client.reply()
            assert reply["before"] == [[i == 2] * 3] * length * i * step
            assert reply["sums"] == [i * length] * i * step
