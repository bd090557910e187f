import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tests.formats.checkpoint_format_1 import make_checkpoint

import lodrt as lr

FORMAT_1 = Path(make_checkpoint.__file__).parent
STATE = {
    "w": np.float32([[1, 2, 3]]),
    "step": np.array(2.5),
    "flags": np.array([True, False]),
    "none": np.zeros((0, 3), np.int32),
    'é "/': np.int64([2**62]),
    "lodrt.random": np.int64([4, 5]),
}
METADATA = {"epoch": 3, "notes": ["é", None, {"loss": 0.1}]}


@pytest.fixture
def path(tmp_path):
    exe = lr.Executor()
    exe.load_state_dict(STATE)
    lr.save_checkpoint(tmp_path / "file", exe, metadata=METADATA)
    return tmp_path / "file"


def test_a_checkpoint_holds_exactly_the_state_dict(path):
    exe = lr.Executor()
    assert lr.load_checkpoint(path, exe) == METADATA
    for loaded in (exe.state_dict(), load_file(path)):
        assert loaded.keys() == STATE.keys()
        for name, value in STATE.items():
            np.testing.assert_array_equal(loaded[name], value, strict=True)


def test_the_header_is_as_documented(path):
    with safe_open(path, "numpy") as file:
        header = file.metadata()
    text = header.pop("lodrt.metadata")
    assert json.loads(text) == METADATA
    checksums = {f"lodrt.crc32.{name}": value for name, value in STATE.items()}
    checksums["lodrt.metadata_crc32"] = text.encode()
    assert header.pop("lodrt.checkpoint") == "1"
    assert header == {key: f"{zlib.crc32(value):08x}" for key, value in checksums.items()}


CHANGES = {
    '"w" is missing': lambda t, _: t.pop("w"),
    '"w" does not match its checksum': lambda t, _: t.update(w=t["w"] + 1),
    '"w" has the dtype "F16"': lambda t, _: t.update(w=t["w"].view(np.float16)),
    '"extra" has no checksum': lambda t, _: t.update(extra=np.zeros(1)),
    "metadata does not match": lambda _, m: m.update({"lodrt.metadata": "{}"}),
    "not a JSON object": lambda _, m: m.update(
        {"lodrt.metadata": "", "lodrt.metadata_crc32": "0" * 8}
    ),
    'format version "2".*Upgrade': lambda _, m: m.update({"lodrt.checkpoint": "2"}),
    "not a lodrt checkpoint": lambda _, m: m.pop("lodrt.checkpoint"),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_changed_checkpoint_is_refused_and_loads_nothing(path, message):
    tensors = load_file(path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    CHANGES[message](tensors, metadata)
    save_file(tensors, path, metadata)
    exe = lr.Executor()
    with pytest.raises(lr.Error, match=message):
        lr.load_checkpoint(path, exe)
    np.testing.assert_equal(exe.state_dict(), lr.Executor().state_dict())


def test_a_cut_or_a_changed_byte_anywhere_is_refused(path):
    whole, exe = path.read_bytes(), lr.Executor()
    with path.open("r+b", buffering=0) as file:
        for i, byte in reversed([*enumerate(whole)]):
            file.seek(0)
            file.write(whole[:i] + bytes([byte ^ 0x80]) + whole[i + 1 :])
            with pytest.raises(lr.Error, match="Cannot load the checkpoint"):
                lr.load_checkpoint(path, exe)
            file.truncate(i)
            with pytest.raises(lr.Error, match="cut short|empty"):
                lr.load_checkpoint(path, exe)


def test_a_file_of_another_kind_is_named(path, tmp_path):
    with lr.Program() as program:
        lr.save(tmp_path / "model", program, lr.Executor(), fetch={"x": lr.data("x")})
    np.savez(tmp_path / "arrays.npz", w=np.zeros(3))
    causes = {
        "model": "is a model.*read_weights",
        "arrays.npz": "not a checkpoint",
        "": "directory",
    }
    for name, message in causes.items():
        with pytest.raises(lr.Error, match=message):
            lr.load_checkpoint(tmp_path / name, lr.Executor())
    for read in (lr.load, lr.read_weights):
        with pytest.raises(lr.Error, match="not a lodrt model"):
            read(path)


def test_a_missing_file_or_folder_is_not_found(tmp_path):
    absent = tmp_path / "absent" / "file"
    for function in (lr.load_checkpoint, lr.save_checkpoint, lambda path, _: lr.read_weights(path)):
        with pytest.raises(FileNotFoundError):
            function(absent, lr.Executor())


@pytest.mark.parametrize(
    ("metadata", "message"),
    [({"x": {1}}, "type set"), ({1: 2}, "must be a string"), ({"x": "x" * 2**24}, "16 MiB")],
    ids=["set", "key", "large"],
)
def test_refused_metadata_leaves_the_old_file(path, metadata, message):
    with pytest.raises(lr.Error, match=message):
        lr.save_checkpoint(path, lr.Executor(), metadata=metadata)
    assert lr.load_checkpoint(path, lr.Executor()) == METADATA


def test_a_saved_model_is_fine_tuned_under_a_new_head(tmp_path):
    with lr.Program() as program:
        y = lr.nn.Linear(2, name="body")(lr.data("x"))
    trained = lr.Executor(seed=1)
    lr.save(tmp_path / "model", program, trained, fetch={"y": y})
    with program:
        update = lr.optim.SGD(1).minimize(lr.nn.Linear(1, name="head")(y), parameters="head")
    exe = lr.Executor(seed=2)
    exe.load_state_dict(lr.read_weights(tmp_path / "model"), strict=False)
    exe.run(program, {"x": [1]}, [update])
    state, body = exe.state_dict(), trained.state_dict()["body.weight"]
    np.testing.assert_array_equal(state["body.weight"], body)
    assert state["head.bias"] == -1


def test_training_goes_on_from_the_checkpoint_of_format_1(tmp_path):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    path = shutil.copy(FORMAT_1 / "training.checkpoint", tmp_path)
    assert lr.load_checkpoint(path, lr.Executor())["batches_done"] > 0
    got = make_checkpoint.train(lr.Executor(seed=99), path)
    assert got["history"] == [pytest.approx(record, rel=1e-5) for record in expected["history"]]
    assert got["state"].keys() == expected["state"].keys()
    for name, value in expected["state"].items():
        np.testing.assert_allclose(got["state"][name], value, rtol=1e-5, atol=1e-7)
