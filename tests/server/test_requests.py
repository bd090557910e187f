"""HTTP, the routes, and what a request may hold."""

import json
import struct
import subprocess

import numpy as np
import pytest
from tests.support.serving import count_request, http_request, infer_request, tensor

X = tensor("x", [[1, 2, 3]])
BINARY = {"name": "x", "datatype": "FP32", "shape": [1, 3], "parameters": {"binary_data_size": 12}}


def binary_request(model, inputs, data):
    head = json.dumps({"inputs": inputs}).encode()
    return http_request(
        f"/v2/models/{model}/infer", head + data, Inference_Header_Content_Length=len(head)
    )


BAD_BODIES = {
    "empty": (b"", "not valid JSON at byte 1"),
    "cut_short": (b'{"inputs": [', "where it ends"),
    "zero_byte": (b'{"inputs": []}\0x', "expected the end"),
    "not_utf8": (b'{"id": "\xff", "inputs": []}', "not UTF-8"),
    "deep": (b"[" * 5000, "nested more than"),
    "many_values": ({"inputs": [0] * 70_000}, "more than 65536 values"),
    "a_list": ([1], "must be an object"),
    "a_plain_sample": ({"x": [[1, 2, 3]]}, "/lines"),
    "key_twice": (b'{"inputs": [], "inputs": []}', "more than once"),
    "no_input": ({"inputs": []}, 'The feed "x" is missing'),
    "input_twice": ({"inputs": [X, X]}, "more than once"),
    "unknown_input": ({"inputs": [X, X | {"name": "z"}]}, 'no input "z"'),
    "unknown_output": ({"inputs": [X], "outputs": [{"name": "z"}]}, 'no output "z"'),
    "output_twice": ({"inputs": [X], "outputs": [{"name": "y"}] * 2}, "listed twice"),
    "datatype": ({"inputs": [X | {"datatype": "float"}]}, "FP32"),
    "negative_size": ({"inputs": [X | {"shape": [-1, 3]}]}, "whole number from 0"),
    "huge_shape": ({"inputs": [X | {"shape": [2**62, 2**62]}]}, "more than its data"),
    "huge_and_empty": ({"inputs": [X | {"shape": [2**40, 0], "data": []}]}, "more than its data"),
    "too_few": ({"inputs": [X | {"shape": [2, 3]}]}, "3 elements in place of 6"),
    "too_many": ({"inputs": [X | {"data": [1, 2, 3, 4]}]}, "more than 3 elements"),
    "row_shape": ({"inputs": [X | {"shape": [3, 1]}]}, "x[0]: expected a list of length 3"),
    "element": ({"inputs": [X | {"data": [1, "b", 3]}]}, "x[0][1]: expected a number"),
    "no_data": ({"inputs": [X | {"data": None}]}, "binary_data_size"),
    "no_header": ({"inputs": [BINARY]}, "Inference-Header-Content-Length"),
    "start_alone": ({"inputs": [X], "parameters": {"sequence_start": True}}, "need a sequence_id"),
    "start_as_text": ({"inputs": [X], "parameters": {"sequence_start": "true"}}, "true or false"),
    "float_id": ({"inputs": [X], "parameters": {"sequence_id": 1.5}}, "a uint64"),
    "long_id": ({"inputs": [X], "parameters": {"sequence_id": "a" * 257}}, "256 bytes"),
    "own_stream_end": (
        {
            "inputs": [X, tensor("stream_end", True, "BOOL")],
            "parameters": {"sequence_id": 5, "sequence_start": True},
        },
        "sequence_end sets",
    ),
}


@pytest.mark.parametrize("case", BAD_BODIES)
def test_a_bad_body_is_named_and_the_connection_goes_on(server, case):
    body, message = BAD_BODIES[case]
    client = server.connect()
    client.ask(http_request("/v2/models/ahead/infer", body)).refuses(400, message)
    assert client.ask(count_request([1, 2]))["sums"] == [1, 3]


@pytest.mark.parametrize(
    ("change", "data", "message"),
    [
        ({}, bytes(11), "11 bytes are left"),
        ({}, bytes(13), "ends with 1 bytes"),
        ({"shape": [2, 3]}, bytes(12), "takes 24 bytes"),
        ({"shape": [3, 1]}, bytes(12), "an array of shape (3, 1)"),
        ({"datatype": "FP16"}, bytes(12), "Send it as FP32"),
        ({"datatype": "BYTES"}, struct.pack("<I", 2**32 - 1) + bytes(8), "runs past"),
    ],
)
def test_binary_data_must_fit_its_description(server, change, data, message):
    server.ask(binary_request("ahead", [BINARY | change], data)).refuses(400, message)


@pytest.mark.parametrize("length", ["99", "-1", "2x"])
def test_the_length_of_the_json_must_fit_the_body(server, length):
    request = http_request("/v2/models/ahead/infer", b"{}", Inference_Header_Content_Length=length)
    server.ask(request).refuses(400, "the body has 2 bytes")


def test_data_may_be_nested_and_come_before_its_shape(server):
    x = {"data": [[1, 2], [3, "Infinity"]], "shape": [2, 2], "datatype": "FP32", "name": "x"}
    body = json.dumps({"outputs": [{"name": "sums"}], "inputs": [x], "other": [{}]}, indent=2)
    reply = server.ask(http_request("/v2/models/nested/infer", body.encode()))
    assert reply.json()["outputs"] == [
        {"name": "sums", "datatype": "FP32", "shape": [2], "data": [3, "Infinity"]}
    ]


def test_a_ragged_output_points_to_the_route_that_has_it(server):
    server.ask(infer_request("nested", tensor("x", [[1]]))).refuses(400, '"same"', "nested/lines")


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("nested", '{"x": [[1, 2], [], [3]]}\r\n\n{"x": []}\n{"x": [[0.1]], "id": 4}'),
        ("ranked", '{"x": [1]}\n{"x": [1, 2]}\n'),
        ("counter", '{"x": [4], "total": 3, "turns": 2}\n{"x": [1], "turns": 0}'),
        ("counter", ""),
    ],
)
def test_lines_get_the_runners_results_whatever_else_arrives(server, runner, models, model, text):
    command = [runner, models / f"{model}.lodrt"]
    expected = subprocess.run(command, input=text.encode() + b"\n", capture_output=True).stdout
    clients = server.connect(3)
    with server.paused():
        for client in clients:
            client.send(http_request(f"/v2/models/{model}/lines", text.encode()))
    assert [client.reply().body for client in clients] == [expected] * 3


def test_a_bad_line_is_named(server):
    request = http_request("/v2/models/nested/lines", b'{"x": []}\n{"x": [1]}')
    server.ask(request).refuses(400, "line 2: x[0]")


def test_a_large_request_is_read_and_run_aside(server):
    x = np.ones(45_000, int)
    assert server.ask(count_request(x))["sums"] == np.cumsum(x).tolist()
    server.ask(count_request(x)[:-1] + b"]").refuses(400, "not valid JSON")


@pytest.mark.parametrize(
    ("method", "target", "status", "message"),
    [
        ("GET", "/", 404, "/v2/models/NAME"),
        ("GET", "/v2/models/absent", 404, '"counter"'),
        ("GET", "/v2/models/..%2Fcounter", 404, 'no model "../counter"'),
        ("POST", "/v2/repository/models/counter/load", 404, "no route"),
        ("GET", "/v2/models/counter/infer", 405, "POST"),
        ("DELETE", "/v2/models/counter", 405, "GET"),
    ],
)
def test_other_routes_are_refused(server, method, target, status, message):
    server.ask(http_request(target, method=method)).refuses(status, message)


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 hello\r\n\r\n", 400),
        (b"POST /v2 HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (b"POST /v2 HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"POST /v2 HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400),
        (b"POST /v2 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"POST /v2 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + b"a" * 40_000, 431),
        (b"GET /v2 HTTP/1.1\r\n" + b"A: b\r\n" * 10_000, 431),
    ],
    ids=range(7),
)
def test_broken_http_is_answered_and_closed(server, data, status):
    client = server.connect()
    client.ask(data).refuses(status)
    assert client.is_closed()


def test_a_request_may_come_a_byte_at_a_time_in_chunks_or_pipelined(server):
    client = server.connect()
    for byte in count_request([1, 2]):
        client.send(bytes([byte]))
    assert client.reply()["sums"] == [1, 3]

    client.send(b"POST /v2/models/nested/lines HTTP/1.1\r\nTransfer-Encoding: chunked\r\n")
    assert client.ask(b"Expect: 100-continue\r\n\r\n").status == 100
    reply = client.ask(b'5\r\n{"x":\r\n6\r\n[[2]]}\r\n0\r\nContent-Encoding: a trailer\r\n\r\n')
    assert reply.json() == {"same": [[2]], "sums": [2]}

    client.send(b"".join(count_request([i] * 100) for i in range(50)))
    assert [client.reply()["sums"][-1] for _ in range(50)] == list(range(0, 5000, 100))


def test_a_request_inherits_nothing_from_the_last_on_its_connection(server):
    client = server.connect()
    assert client.ask(binary_request("ahead", [BINARY], struct.pack("3f", 4, 5, 6))).status == 200
    assert client.send(http_request("/v2", method="HEAD")).reply(has_body=False).status == 200
    assert client.ask(count_request([7]))["sums"] == [7]


def test_escapes_in_keys_and_names_are_decoded(server):
    body = json.dumps({"id": 'a"\né', "inputs": [X]}, indent=1).replace("name", r"n\u0061me")
    reply = server.ask(
        http_request("/v2/models/ahead/infer", body.replace('"x', r'"\u0078').encode())
    )
    assert reply.json()["id"] == 'a"\né'


def test_head_has_no_body_and_an_old_client_is_closed(server):
    client = server.connect().send(http_request("/v2/models/%65cho?a=b", method="HEAD"))
    assert client.reply(has_body=False).status == 200
    assert client.ask(b"GET /v2/health/live HTTP/1.0\r\n\r\n").json() == {"live": True}
    assert client.is_closed()
