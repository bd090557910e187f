"""NVIDIA's own client drives the server."""

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import lodrt as lr


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}", concurrency=8) as client:
        yield client


def inputs(binary=True, **arrays):
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in arrays.items()
    ]


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("echo")
    assert client.is_model_ready("echo", "1")
    assert not client.is_model_ready("echo", "2")
    assert not client.is_model_ready("absent")
    assert client.get_server_metadata() == {
        "name": "lodrt",
        "version": lr.__version__,
        "extensions": ["binary_tensor_data", "sequence", "sequence(string_id)"],
    }
    metadata = client.get_model_metadata("echo")
    assert (metadata["name"], metadata["versions"]) == ("echo", ["1"])
    for side in "inputs", "outputs":
        assert {port["name"]: (port["datatype"], port["shape"]) for port in metadata[side]} == {
            "words": ("BYTES", [-1]),
            "grid": ("FP32", [-1, 2, 3]),
            "wide": ("FP64", [2]),
            "count": ("INT32", []),
            "flags": ("BOOL", [2]),
        }


@pytest.mark.parametrize("length", [0, 3])
@pytest.mark.parametrize("binary_out", [False, True])
@pytest.mark.parametrize("binary_in", [False, True])
def test_every_datatype_comes_back_exactly(client, rng, binary_in, binary_out, length):
    arrays = {
        "words": np.array([b"cat", 'é"\n'.encode(), b"a"][:length], dtype=object),
        "grid": rng.standard_normal((length, 2, 3), dtype=np.float32),
        "wide": rng.standard_normal(2),
        "count": np.array(-(2**31), np.int32),
        "flags": np.array([True, False]),
    }
    outputs = [triton.InferRequestedOutput(name, binary_out) for name in reversed(arrays)]
    result = client.infer("echo", inputs(binary_in, **arrays), outputs=outputs, request_id="r1")
    assert result.get_response()["id"] == "r1"
    assert [output["name"] for output in result.get_response()["outputs"]] == list(reversed(arrays))
    for name, array in arrays.items():
        got = result.as_numpy(name)
        if name == "words" and not binary_out:
            got = np.array([word.encode() for word in got], dtype=object)
        np.testing.assert_array_equal(got, array, strict=True)


def test_interleaved_streams_equal_their_whole_signals_to_the_bit(client, models, rng):
    signals = {
        name: rng.standard_normal((30, 3), dtype=np.float32) for name in (1, 2**64 - 1, "a", "0")
    }
    chunks = {
        name: np.split(signal, np.sort(rng.integers(31, size=5)))
        for name, signal in signals.items()
    }
    rows = {name: [] for name in signals}
    for step in range(6):
        marks = {"sequence_start": step == 0, "sequence_end": step == 5}
        pending = {
            name: client.async_infer(
                "ahead", inputs(x=chunks[name][step]), sequence_id=name, **marks
            )
            for name in signals
        }
        for name, request in pending.items():
            result = request.get_result()
            assert [output["name"] for output in result.get_response()["outputs"]] == ["y"]
            rows[name] += result.as_numpy("y").tolist()
    whole = lr.load(models / "ahead.lodrt").run(
        {"x": list(signals.values()), "stream_end": [True] * 4}
    )
    assert [len(got) for got in rows.values()] == [30] * 4
    assert list(rows.values()) == whole["y"].tolist()


def test_without_an_id_the_states_travel_as_tensors(client, models, rng):
    signal = rng.standard_normal((9, 3), dtype=np.float32)
    model = lr.load(models / "ahead.lodrt")
    first = client.infer("ahead", inputs(x=signal[:4]))
    states = {port.name: first.as_numpy(port.name) for port in model.inputs if port.is_state}
    second = client.infer("ahead", inputs(x=signal[4:], stream_end=np.array(True), **states))
    whole = model.run({"x": [signal], "stream_end": [True]})["y"].tolist()[0]
    assert first.as_numpy("y").tolist() + second.as_numpy("y").tolist() == whole


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({"sequence_id": 99}, "404", "is not open"),
        ({"request_compression_algorithm": "gzip"}, "415", "compressed"),
        ({"outputs": [triton.InferRequestedOutput("y", class_count=2)]}, "400", "classification"),
        ({"model_version": "7"}, "404", "is at version 1"),
    ],
)
def test_the_client_gets_the_error(client, options, status, message):
    with pytest.raises(InferenceServerException, match=message) as caught:
        client.infer("ahead", inputs(x=np.zeros((1, 3), np.float32)), **options)
    assert caught.value.status() == status
