"""Finding a Fluid model's files, and refusing bad ones."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from tests.fluid.writing import fill, op, var, write_model

import lodrt as lr

FIXTURES = Path(__file__).with_name("fixtures")
X = var("x", [-1, 2])
ADD = op("elementwise_add", {"X": "x", "Y": "w"}, "out")


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model", [X], [ADD], weights={"w": [1, 2]})


def adds(path, **options):
    return lr.load(path, **options).run({"x": [[10, 20]]})["out"].tolist() == [[11, 22]]


def refusal(path, **options):
    with pytest.raises(lr.Error) as caught:
        lr.load(path, **options)
    return str(caught.value)


def test_a_model_opens_by_its_folder_or_its_program(folder, monkeypatch):
    assert adds(folder)
    assert adds(folder / "__model__")
    (folder / "__model__").rename(folder / "any name")
    assert adds(folder)
    monkeypatch.chdir(folder)
    assert adds("any name")


def test_a_pdmodel_opens_by_its_path_its_prefix_or_its_folder(folder):
    (folder / "__model__").rename(folder / "v1.2.pdmodel")
    (folder / "w").rename(folder / "v1.2.pdiparams")
    assert adds(folder / "v1.2.pdmodel")
    assert adds(folder / "v1.2")
    assert adds(folder)
    shutil.copy(folder / "v1.2.pdmodel", folder / "other.pdmodel")
    assert "several Fluid programs" in refusal(folder)
    assert "other.pdiparams" in refusal(folder / "other")


def test_a_combined_file_may_have_any_name(folder, runner):
    (folder / "w").rename(folder / "weights.bin")
    assert adds(folder, parameters="weights.bin")
    elsewhere = (folder / "weights.bin").rename(folder.parent / "moved")
    assert adds(folder, parameters=elsewhere)
    command = [runner, folder, f"--parameters={elsewhere}"]
    done = subprocess.run(command, input=b'{"x": [1, 1]}', capture_output=True, timeout=60)
    assert done.stdout == b'{"out":[2.0,3.0]}\n'


def test_a_missing_parameter_is_named(folder):
    (folder / "w").unlink()
    with pytest.raises(FileNotFoundError, match=r'parameter "w" from ".*/model/w": No such file'):
        lr.load(folder)


def test_a_parameter_cut_anywhere_is_refused(folder):
    data = (folder / "w").read_bytes()
    for size in range(len(data)):
        (folder / "w").write_bytes(data[:size])
        assert f'{folder / "w"}": it is cut short' in refusal(folder)
    (folder / "w").write_bytes(data + b"\0")
    assert "1 bytes left" in refusal(folder)


def test_a_combined_file_names_the_parameter_that_is_cut(tmp_path):
    folder = shutil.copytree(FIXTURES / "gru", tmp_path / "gru")
    os.truncate(folder / "__params__", (folder / "__params__").stat().st_size - 1)
    assert '.w_0" from' in refusal(folder)
    assert '__params__": it is cut short' in refusal(folder)


def test_a_parameter_of_another_shape_is_refused(folder, tmp_path):
    other = write_model(tmp_path / "other", [X], [ADD], weights={"w": [1, 2, 3]})
    shutil.copy(other / "w", folder)
    assert "shape (3,), but the program needs float32 of shape (2,)" in refusal(folder)


def test_a_huge_parameter_is_refused_before_it_is_allocated(tmp_path):
    table = var("w", [1 << 35], persistable=True)
    folder = write_model(tmp_path, [X, table], [op("relu", "w", "out")])
    header = b"\x08\x05\x10\x80\x80\x80\x80\x80\x01"
    (folder / "w").write_bytes(bytes(16) + struct.pack("<i", len(header)) + header)
    assert "cut short: 137438953472 more bytes" in refusal(folder)


def test_a_pipe_is_not_waited_for(folder):
    (folder / "w").unlink()
    os.mkfifo(folder / "w")
    assert 'parameter "w"' in refusal(folder)


@pytest.mark.parametrize("name", ["../outside/w", "a/../../outside/w", "link/w", "absolute", "w\0"])
def test_a_name_cannot_lead_outside_the_folder(name, tmp_path):
    outside = write_model(tmp_path / "outside", [X], [ADD], weights={"w": [1, 2]})
    name = str(outside / "w") if name == "absolute" else name
    stored = var(name, [2], persistable=True)
    folder = write_model(tmp_path / "model", [X, stored], [op("relu", name, "out")])
    (folder / "link").symlink_to(outside)
    assert "leads outside the model's folder" in refusal(folder)


def test_a_name_may_lead_into_a_subfolder(tmp_path):
    add = op("elementwise_add", {"X": "x", "Y": "layer/w"}, "out")
    assert adds(write_model(tmp_path, [X], [add], weights={"layer/w": [1, 2]}))


def test_the_files_may_be_links_into_a_cache(folder, tmp_path):
    (tmp_path / "blobs").mkdir()
    for i, file in enumerate(list(folder.iterdir())):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(i)))
    assert adds(folder)
    (folder / "w").resolve().write_text("A text that no message may quote.")
    assert refusal(folder).endswith('w": it is damaged, or not a Fluid parameter file.')


def test_a_damaged_program_loads_or_is_refused(tmp_path, rng):
    folder = shutil.copytree(FIXTURES / "dynamic_rnn_nested", tmp_path / "model")
    data = (folder / "__model__").read_bytes()
    for size in range(0, len(data), 499):
        (folder / "__model__").write_bytes(data[:size])
        assert "__model__" in refusal(folder)
    messages = []
    for _ in range(300):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(128)
        (folder / "__model__").write_bytes(damaged)
        try:
            lr.load(folder)
        except lr.Error as error:
            messages.append(str(error))
    assert len(messages) > 30
    assert all(str(folder) in message for message in messages)


def test_release_0_11_is_recognised(tmp_path):
    variable = b"\x0a\x01x\x10\x01"
    block = b"\x08\x00\x10" + b"\xff" * 9 + b"\x01\x1a" + bytes([len(variable)]) + variable
    (tmp_path / "__model__").write_bytes(b"\x0a" + bytes([len(block)]) + block)
    assert "release 0.11" in refusal(tmp_path)


def loop(block):
    return op("while", {"Condition": "x"}, {}, sub_block=block)


@pytest.mark.parametrize(
    ("ops", "blocks", "cause"),
    [
        ([loop(0)], [], "block 0 is run from within itself"),
        ([loop(1)], [[loop(2)], [loop(1)]], "block 1 is run from within itself"),
        ([loop(1), loop(1)], [[]], "by two operators"),
        ([loop(7)], [], "runs block 7, but there are 1 blocks"),
        ([loop(1)], [[loop(i + 2)] for i in range(5000)] + [[]], "nest more than 8 deep"),
        ([op("relu", "ghost", "out")], [], '"ghost" is read, but is no input'),
        ([op("relu", [], "out")], [], "its slot X has 0 variables"),
        ([op("softmax", "x", "out", axis="last")], [], "its attribute axis is not a number"),
        ([op("split", "x", "out", num=2, axis=1)], [], "it has 1 outputs, but num is 2"),
        ([fill("out", 0, shape=[1 << 19] * 2)], [], "is too large"),
        ([op("softmax", "x", "out", axis=0)], [], "must be known when a model loads"),
        ([op("recurrent", {}, {"outputs": "out"}, sub_block=1)], [[]], "it has no step input"),
        ([op("pool2d", "x", "out")], [], "images have four"),
    ],
)
def test_a_malformed_program_is_refused_with_its_cause(ops, blocks, cause, tmp_path):
    message = refusal(write_model(tmp_path, [X], ops, blocks=blocks))
    assert str(tmp_path / "__model__") in message
    assert cause in message


def test_unsupported_operators_are_all_named_at_once(tmp_path):
    ops = [op("pool3d", "x", "y"), op("conv3d", "y", "out"), op("unneeded", "x", "z"), loop(1)]
    write_model(tmp_path, [X], ops, blocks=[[op("conv3d", "out", "y"), op("nce", "y", "out")]])
    assert refusal(tmp_path).endswith("not supported: conv3d, nce, pool3d.")


@pytest.mark.parametrize("flag", ["--convert", "--output"])
@pytest.mark.parametrize("name", ["__model__", "w"])
def test_the_runner_does_not_overwrite_the_model(flag, name, folder, runner):
    command = [runner, folder, f"{flag}={folder / name}"]
    done = subprocess.run(command, input=b"", capture_output=True, timeout=60)
    assert done.returncode == 1
    assert b"it is also the model" in done.stderr
    assert adds(folder)
