import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tests.support.harness import approximately
from tests.support.paths import FORMATS

import lodrt as lr

FIXTURES = sorted(FORMATS.glob("format_1*"))


class Saved:
    """A model that was saved after one update on two sequences of length 2."""

    def __init__(self, path):
        with lr.Program() as self.program:
            x = lr.data("x", shape=2, lod_level=1) * lr.parameter("gain", np.float32([1, 2]))
            self.y, _ = lr.nn.GRU(3)(lr.dropout(x, 0.5))
            self.loss = lr.mean(self.y)
            self.update = lr.optim.Adam(0.1).minimize(self.loss)
        self.exe = lr.Executor("cpu", seed=0)
        self.exe.run(self.program, feed=sequences([2, 2]), fetch=[self.update])
        self.path = path
        lr.save(path, self.program, self.exe, fetch={"y": self.y})

    def unsaved_result(self, feed):
        return self.exe.run(self.program, feed=feed, fetch=[self.y])[0]

    def rewrite(self, change):
        tensors = load_file(self.path)
        with safe_open(self.path, "numpy") as file:
            metadata = file.metadata()
        change(tensors, metadata)
        save_file(tensors, self.path, metadata)


def sequences(lengths):
    rng = np.random.default_rng(lengths)
    return {"x": [rng.standard_normal((n, 2), np.float32) for n in lengths]}


@pytest.fixture
def saved(tmp_path):
    return Saved(tmp_path / "model.lodrt")


def test_lengths_are_not_baked_in(saved):
    feed = sequences([7, 1, 30_000])
    result, expected = lr.load(saved.path).run(feed)["y"], saved.unsaved_result(feed)
    np.testing.assert_array_equal(result.lengths[0], [7, 1, 30_000])
    np.testing.assert_array_equal(result.values, expected.values)


def test_eight_threads_share_one_model(saved):
    model = lr.load(saved.path)
    feeds = [sequences([n, 0, 64 - n]) for n in range(64)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.run, feeds))
    for feed, result in zip(feeds, results, strict=True):
        assert result["y"].tolist() == saved.unsaved_result(feed).tolist()


def test_safetensors_reads_the_weights_and_the_documented_checksums(saved):
    tensors = load_file(saved.path)
    with safe_open(saved.path, "numpy") as file:
        assert file.metadata() == {"lodrt.format": "1"} | {
            f"lodrt.crc32.{name}": f"{zlib.crc32(value):08x}" for name, value in tensors.items()
        }
    program = tensors.pop("lodrt.program").tobytes()
    assert lr.Program.parse(program).serialize() in program
    assert Path(__file__).name.encode() in program
    assert str(Path(__file__).parent).encode() not in program
    assert np.float32([1, 2]).tobytes() not in program

    state = saved.exe.state_dict()
    assert "gain" in tensors
    assert len(tensors) < len(state) / 3  # Each weight has two moments, which are left out.
    for name, value in tensors.items():
        np.testing.assert_array_equal(value, state[name], strict=True)


def test_weights_of_every_dtype_and_size_survive(tmp_path):
    values = {
        "flags": np.array([True, False, True]),
        "scalar": np.array(2.5, np.float64),
        "none": np.zeros((0, 3), np.float32),
        'é "/': np.int32([[1], [2], [3]]),
        "ids": np.int64([2**62]),
    }
    with lr.Program() as program:
        frozen = lr.ParamAttr(trainable=False)
        fetch = {name: lr.parameter(name, value, frozen) for name, value in values.items()}
    path = tmp_path / "model.lodrt"
    lr.save(path, program, lr.Executor("cpu"), fetch=fetch)
    for loaded in (load_file(path), lr.load(path).run({})):
        for name, value in values.items():
            np.testing.assert_array_equal(loaded[name], value, strict=True)


def test_a_file_that_another_writer_laid_out_loads(saved):
    saved.rewrite(lambda _, metadata: metadata.update(licence="CC0"))
    feed = sequences([3])
    assert lr.load(saved.path).run(feed)["y"].tolist() == saved.unsaved_result(feed).tolist()


CHANGES = {
    'weight "gain" is missing': lambda t, _: t.pop("gain"),
    'tensor "lodrt.program" is missing': lambda t, _: t.pop("lodrt.program"),
    r'"gain" is F32 of shape \(1, 2\)': lambda t, _: t.update(gain=t["gain"][None]),
    '"gain" is I32': lambda t, _: t.update(gain=t["gain"].view(np.int32)),
    '"gain" does not match its checksum': lambda t, _: t.update(gain=t["gain"] + 1),
    '"gain" has no checksum': lambda _, m: m.pop("lodrt.crc32.gain"),
    '"extra" that its program does not use': lambda t, _: t.update(extra=np.zeros(1)),
    'format version "2".*Upgrade': lambda _, m: m.update({"lodrt.format": "2"}),
    "not a lodrt model": lambda _, m: m.pop("lodrt.format"),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_changed_file_is_refused_with_the_cause(saved, message):
    saved.rewrite(CHANGES[message])
    with pytest.raises(lr.Error, match=message):
        lr.load(saved.path)


@pytest.mark.parametrize(
    "header",
    [
        '{"a":' + "[" * 1_000_000 + "]" * 1_000_000 + "}",
        '{"__metadata__":{"a":1}}',
        '{"a":{"dtype":"U8","shape":[-1],"data_offsets":[0,0]}}',
        '{"a":{"dtype":"U8","shape":[1],"data_offsets":[1,0]}}',
        '{"a":{"dtype":"U8","shape":[1],"data_offsets":[0,18446744073709551615]}}',
    ],
    ids=["deep", "metadata", "shape", "backwards", "huge"],
)
def test_a_malformed_header_is_refused(tmp_path, header):
    path = tmp_path / "model.lodrt"
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode())
    with pytest.raises(lr.Error, match="header is damaged"):
        lr.load(path)


def test_a_changed_byte_anywhere_gives_a_readable_error(saved):
    whole = saved.path.read_bytes()
    with saved.path.open("r+b", buffering=0) as file:
        for i, byte in enumerate(whole):
            file.seek(0)
            file.write(whole[:i] + bytes([byte ^ 0x80]))
            with pytest.raises(lr.Error, match="Cannot load the model"):
                lr.load(saved.path)


@pytest.mark.parametrize(
    ("name", "message"), [(".", "is a directory"), ("absent/model.lodrt", "No such file")]
)
def test_a_bad_path_is_an_os_error(saved, tmp_path, name, message):
    with pytest.raises(OSError, match=message):
        lr.load(tmp_path / name)
    with pytest.raises(OSError, match=message):
        lr.save(tmp_path / name, saved.program, saved.exe, fetch={"y": saved.y})
    assert list(tmp_path.iterdir()) == [saved.path]


def test_a_refused_output_leaves_the_old_file(saved):
    before = saved.path.read_bytes()
    for output, message in [(saved.loss, r"mixes samples.*\.py:\d+"), (saved.update, "update")]:
        with pytest.raises(lr.Error, match=message):
            lr.save(saved.path, saved.program, saved.exe, fetch={"y": output})
    assert saved.path.read_bytes() == before


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
def test_a_file_of_format_1_gives_its_results(device, folder):
    expected = json.loads((folder / "expected.json").read_text())
    results = lr.load(folder / "model.lodrt", device).run(expected["feed"])
    assert list(results) == list(expected["results"])
    for name, result in results.items():
        got = [*map(list, result)] if isinstance(result, lr.RankTable) else result.tolist()
        assert got == approximately(expected["results"][name]), name


def test_a_state_in_a_file_of_format_1_may_be_left_out():
    folder = FORMATS / "format_1_decoding"
    feed = json.loads((folder / "expected.json").read_text())["feed"]
    model = lr.load(folder / "model.lodrt")
    zeros = model.run(feed | {"h": np.zeros_like(feed.pop("h"))})
    assert model.run(feed)["h"].tolist() == zeros["h"].tolist()


def test_a_model_shows_its_file_and_its_ports(tmp_path):
    with lr.Program() as program:
        ids = lr.data("ids", (), "int64", 1, symbols="abc", source="text")
        before = lr.data("total", [2])
        after = before + lr.sequence_pool(lr.nn.Embedding(3, 2)(ids), "sum")
    lr.save(tmp_path / "sum", program, lr.Executor(), {"odd": ids % 2 == 1}, {before: after})
    assert repr(lr.load(tmp_path / "sum")).splitlines() == [
        f"<Model '{tmp_path}/sum' on cpu",
        "  input ids: int64, shape (), depth 1, 3 symbols, fed as 'text'",
        "  input total: float32, shape (2,), depth 0, a state",
        "  output odd: bool, shape (), depth 1",
        "  output total: float32, shape (2,), depth 0, a state>",
    ]


def search(ids):
    scores = lr.cast(ids[None], "float32")
    return lr.greedy_search(lambda _, x: (x, x), scores, start=0, end=0, max_length=2)


@pytest.mark.parametrize(
    ("build", "symbols", "version"),
    [
        (lambda ids: lr.while_loop(lambda n: n < 2, lambda n: n + 1, ids), "ab", 1),
        (lambda ids: lr.array_write(lr.tensor_array(ids), ids), None, 1),
        (lambda ids: lr.array_write(lr.tensor_array(ids), ids), "ab", 2),
        (search, None, 2),
    ],
)
def test_a_program_has_the_oldest_version_that_can_express_it(build, symbols, version):
    with lr.Program() as program:
        build(lr.data("ids", dtype="int64", symbols=symbols))
    assert program.serialize()[:2] == bytes([8, version])  # Protobuf's tag for the first field.
