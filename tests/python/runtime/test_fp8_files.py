"""FP8 weights in a model file, and a recipe's state in a checkpoint."""

import json
import re
import runpy
import subprocess
import zlib

import numpy as np
import pytest
from tests.support import fp8_reference as reference
from tests.support.paths import ROOT
from tests.support.safetensors_files import read, write

import lodrt as lr

FEED = {"ids": [[1, 5, 2], [], [7, 0]]}


def tagger(fp8, width=4):
    with lr.Program() as program, lr.fp8.autocast(enabled=fp8):
        ids = lr.data("ids", dtype="int64", lod_level=1)
        states, _ = lr.nn.LSTM(width)(lr.dropout(lr.nn.Embedding(8, width)(ids), 0.1))
        scores = lr.nn.Linear(8)(states)
        return program, scores, lr.optim.Adam(0.05).minimize(lr.cross_entropy(scores, ids))


def save_matrix(path, matrix, **options):
    with lr.Program() as program:
        y = lr.data("x", matrix.shape[:1], matrix.dtype) @ lr.parameter("w", matrix)
    lr.save(path, program, lr.Executor(), {"y": y}, **options)
    return read(path)


@pytest.mark.parametrize("scale", [1, 2**-20, 0.37])
def test_the_file_has_the_bytes_of_ml_dtypes_and_loads_their_values(tmp_path, scale):
    matrix = reference.hard_cases("e4m3").reshape(2, -1) / np.float32(scale)
    scale = 448 / matrix.max()
    metadata, tensors = save_matrix(tmp_path / "m", matrix, fp8=True)
    codes = reference.encode(matrix, "e4m3", scale).tobytes()
    assert metadata["lodrt.format"] == "1.1"
    assert tensors["w"] == ["F8_E4M3", [*matrix.shape], codes]
    assert tensors["lodrt.factor.w"] == ["F32", [], (1 / scale).tobytes()]
    want = reference.cast(matrix, "e4m3", scale)
    assert lr.read_weights(tmp_path / "m")["w"].tobytes() == want.tobytes()


def test_a_file_is_a_quarter_the_size_and_the_runner_opens_it(tmp_path, runner):
    program, scores, _ = tagger(fp8=False, width=256)
    executor, full, small = lr.Executor(), tmp_path / "full", tmp_path / "small"
    lr.save(full, program, executor, {"scores": scores})
    lr.save(small, program, executor, {"scores": scores}, fp8=True)
    assert 0.25 < small.stat().st_size / full.stat().st_size < 0.26

    got, want = (lr.load(path).run(FEED)["scores"] for path in (small, full))
    assert 0 < np.abs(got.values - want.values).max() < 0.1 * np.abs(want.values).max()
    line = subprocess.check_output([runner, small], input=b'{"ids": [1, 5, 2]}')
    assert np.float32(json.loads(line)["scores"]).tolist() == got.tolist()[0]


@pytest.mark.parametrize("stored_in_fp8", [False, True])
def test_a_model_trained_in_fp8_holds_what_inference_needs(tmp_path, stored_in_fp8):
    program, scores, update = tagger(fp8=True)
    executor = lr.Executor()
    for _ in range(3):
        executor.run(program, FEED, [update])
    lr.save(tmp_path / "m", program, executor, {"scores": scores}, fp8=stored_in_fp8)
    weights = lr.read_weights(tmp_path / "m")
    assert {name.split(".fp8.")[1] for name in weights if ".fp8." in name} == {
        "input.scale",
        "weight.scale",
    }
    # Nothing but the table is rounded for the file's sake.
    executor.load_state_dict({"embedding_0.weight": weights["embedding_0.weight"]}, strict=False)
    want = executor.run(program, FEED, [scores])[0]
    assert lr.load(tmp_path / "m").run(FEED)["scores"].tolist() == want.tolist()


def test_only_the_matrices_of_products_and_lookups_are_rounded(tmp_path):
    with lr.Program() as program:
        x = lr.nn.LayerNorm()(lr.nn.Embedding(8, 4)(lr.data("ids", (), "int64", 1)))
        x = lr.nn.Linear(3)(x @ lr.parameter("turned", np.ones((2, 4), "float32")).T)
        crf = lr.nn.CRF()
        crf.loss(x, lr.data("tags", (), "int64", 1))
        best = crf.decode(x)
    lr.save(tmp_path / "m", program, lr.Executor(), {"best": best}, fp8=True)
    rounded = {name for name, (dtype, *_) in read(tmp_path / "m")[1].items() if dtype == "F8_E4M3"}
    assert rounded == {"embedding_0.weight", "turned", "linear_0.weight"}


@pytest.mark.parametrize(
    "matrix",
    [
        np.float32([[1, -np.inf]]),
        np.float32([[1, np.nan]]),
        np.float64([[0.3]]),
        np.float32([[0.5, -1e9], [1.5, 2]]),
    ],
)
def test_a_file_with_nothing_to_round_is_an_ordinary_one(tmp_path, matrix):
    ordinary = save_matrix(tmp_path / "m", matrix)
    assert ordinary[0]["lodrt.format"] == "1"
    assert save_matrix(tmp_path / "m", matrix, fp8=True) == ordinary


@pytest.mark.parametrize("matrix", [[[0, 0]], [[]], [[3e38, -1.5e38]], [[1e-37, 0]]])
def test_matrices_at_the_ends_of_the_range(tmp_path, matrix):
    save_matrix(tmp_path / "m", np.float32(matrix), fp8=True)
    np.testing.assert_allclose(lr.read_weights(tmp_path / "m")["w"], matrix, rtol=0.07)


def test_a_weight_cannot_take_the_name_of_a_factor(tmp_path):
    with lr.Program() as program:
        y = lr.data("x", [1]) @ lr.parameter("w", [[1]]) + lr.parameter("lodrt.factor.w", 1)
    with pytest.raises(ValueError, match=r'under the name "lodrt.factor.w". Rename it'):
        lr.save(tmp_path / "m", program, lr.Executor(), {"y": y}, fp8=True)


def put(name, *tensor):
    def change(metadata, tensors):
        tensors[name] = tensor
        metadata[f"lodrt.crc32.{name}"] = f"{zlib.crc32(tensor[2]):08x}"

    return change


FACTOR = "lodrt.factor.w"
DAMAGE = [
    (f'tensor "{FACTOR}" is missing', lambda _, tensors: tensors.pop(FACTOR)),
    ("not one float32", put(FACTOR, "F64", [], bytes(8))),
    ("not one float32", put(FACTOR, "F32", [2], bytes(8))),
    ("do not fit its shape", put(FACTOR, "F32", [], b"")),
    *[
        ("must be positive and finite", put(FACTOR, "F32", [], np.float32(bad).tobytes()))
        for bad in (0, -1, np.inf, np.nan)
    ],
    ("do not fit its shape", put("w", "F8_E4M3", [1, 2], bytes(3))),
    ("the program needs", put("w", "F8_E4M3", [2, 1], bytes(2))),
    ("the program needs", put("w", "F8_E5M2", [1, 2], bytes(2))),
    ("the program needs", lambda metadata, _: metadata.update({"lodrt.format": "1"})),
    (f'"{FACTOR}" that its program does not use', put("w", "F32", [1, 2], bytes(8))),
    ("checksum", lambda _, tensors: tensors.update(w=["F8_E4M3", [1, 2], bytes(2)])),
    ("checksum", lambda _, tensors: tensors.update({FACTOR: ["F32", [], b"\0\0\0?"]})),
]


@pytest.mark.parametrize(("message", "change"), DAMAGE)
def test_a_damaged_file_is_refused(tmp_path, message, change):
    parts = save_matrix(tmp_path / "m", np.float32([[1, 2]]), fp8=True)
    change(*parts)
    write(tmp_path / "m", *parts)
    with pytest.raises(ValueError, match=message):
        lr.load(tmp_path / "m")


def test_training_resumes_exactly_from_a_checkpoint(tmp_path):
    def train(executor, steps):
        program, _, update = tagger(fp8=True)
        for _ in range(steps):
            executor.run(program, FEED, [update])
        return {name: value.tobytes() for name, value in executor.state_dict().items()}

    first, resumed = lr.Executor(), lr.Executor()
    train(first, 2)
    lr.save_checkpoint(tmp_path / "c", first)
    lr.load_checkpoint(tmp_path / "c", resumed)
    assert train(resumed, 2) == train(lr.Executor(), 4)


def test_training_in_fp8_can_start_from_a_float32_checkpoint(tmp_path):
    before, after = lr.Executor(), lr.Executor()
    program, _, update = tagger(fp8=False)
    before.run(program, FEED, [update])
    lr.save_checkpoint(tmp_path / "c", before)
    lr.load_checkpoint(tmp_path / "c", after)
    program, _, update = tagger(fp8=True)
    after.run(program, FEED, [update])
    amax = np.abs(before.state_dict()["linear_0.weight"]).max()
    assert after.state_dict()["linear_0.weight.fp8.weight.scale"] == 448 / amax


def test_the_demo_learns_in_fp8_from_a_slice_of_the_dictionary(tmp_path, capsys):
    demo = runpy.run_path(ROOT / "examples/pronounce.py")
    lexicon = dict(list(demo["read_lexicon"]().items())[::12])
    demo["main"](lexicon, tmp_path / "m", fp8=True)
    assert float(re.search(r"phoneme error ([\d.]+)%", capsys.readouterr().out)[1]) < 25
    tensors = read(tmp_path / "m")[1]
    assert tensors["linear_0.weight"][0] == "F8_E4M3"
    assert "linear_0.weight.fp8.input.scale" in tensors


def test_a_matrix_that_goes_through_exp_stays_exact(tmp_path, rng):
    weights = rng.uniform(-5, 5, (8, 8)).astype("float32")
    with lr.Program() as program:
        y = lr.data("x", [8]) @ lr.exp(lr.parameter("w", weights))
    lr.save(tmp_path / "model", program, lr.Executor(), {"y": y}, fp8=True)
    got = lr.load(tmp_path / "model").run({"x": np.eye(8, dtype="float32")})["y"]
    np.testing.assert_allclose(got, np.exp(weights), rtol=1e-5)
