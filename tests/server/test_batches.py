"""Requests share batches, and neither a bad nor a long one harms the others."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tests.support.serving import ENDLESS, count_request, http_request, infer_request, tensor

import lodrt as lr


def ask_at_once(server, requests):
    clients = server.connect(len(requests))
    with server.paused():
        for client, request in zip(clients, requests, strict=True):
            client.send(request)
    return clients


def test_what_has_arrived_is_one_batch_with_the_bits_of_each_alone(serve, models, rng):
    server, model = serve("ahead"), lr.load(models / "ahead.lodrt")
    signals = [rng.standard_normal((length, 3), dtype=np.float32) for length in range(19)]
    requests = [
        infer_request("ahead", tensor("x", x), tensor("stream_end", True, "BOOL")) for x in signals
    ]
    requests.append(http_request("/v2/models/ahead/lines", b'{"x": []}\n{"x": [[1, 2, 3]]}'))
    *clients, lines = ask_at_once(server, requests)
    for client, x in zip(clients, signals, strict=True):
        assert client.reply()["y"] == model.run({"x": [x], "stream_end": [True]})["y"].tolist()[0]
    assert lines.reply().body.count(b"\n") == 2
    assert (
        server.metric("batch_size_bucket", le="32") - server.metric("batch_size_bucket", le="16")
        == 1
    )
    assert server.metric("requests_total", model="ahead", code="200") == 20
    assert server.metric("wait_seconds_count") == 20
    assert server.metric("run_seconds_sum") > 0


def test_the_batch_size_is_a_limit(serve):
    server = serve("counter", "--batch_size=4")
    clients = ask_at_once(server, [count_request([i]) for i in range(10)])
    assert [client.reply()["sums"] for client in clients] == [[i] for i in range(10)]
    assert server.metric("batch_size_bucket", le="4") == server.metric("batch_size_count")
    assert server.metric("batch_size_bucket", le="2") < server.metric("batch_size_count")


def test_a_bad_request_fails_alone_whether_it_is_read_or_run(server):
    requests = [count_request([i, 1]) for i in range(20)]
    requests[3], requests[11] = count_request([9, 9, None]), count_request([1], turns=-1)
    for i, client in enumerate(ask_at_once(server, requests)):
        if i in (3, 11):
            client.reply().refuses(400, "x[2]" if i == 3 else "embedding")
        else:
            assert client.reply()["sums"] == [i, i + 1]


@pytest.mark.parametrize("length", [1, 45_000], ids=["small", "large"])
def test_an_endless_request_holds_up_no_stream_even_in_its_own_batch(serve, length):
    server = serve("counter", "--request_seconds=1000")
    starts = [count_request([i], sequence_id=i, sequence_start=True) for i in range(1, 12)]
    endless, *clients = ask_at_once(server, [count_request([1] * length, ENDLESS), *starts])
    for i, client in enumerate(clients, 1):
        assert client.reply()["sums"] == [i]
        assert client.ask(count_request([1], sequence_id=i))["sums"] == [i + 1]
    server.wait_for("queued_requests", 1)
    endless.close()
    server.wait_for("requests_total", 1, model="counter", code="499")


def test_the_runs_of_vanished_clients_are_stopped(serve):
    """There are more of them than threads, so the last request would otherwise never run."""
    server = serve("counter", "--request_seconds=1000")
    for i in range(10):
        client = server.connect().send(count_request([1], ENDLESS))
        server.wait_for("queued_requests", 1)
        client.close()
        server.wait_for("run_seconds_count", i + 1)
    assert server.ask(count_request([2], 3))["counted"] == 3


def test_many_threads_of_streams_get_their_own_sums(server):
    def stream(i):
        client, values = server.connect(), np.arange(25) + i
        return [
            client.ask(
                count_request([x], sequence_id=f"t{i}", sequence_start=t == 0, sequence_end=t == 24)
            )["sums"][0]
            for t, x in enumerate(values)
        ] == np.cumsum(values).tolist()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(stream, range(8)))
