"""Files with int8 or bf16 weights, the arguments that choose them, and the report on accuracy."""

import gc
import json
import subprocess
import zlib

import numpy as np
import pytest
from tests.support import precision_reference as reference
from tests.support.paths import ROOT
from tests.support.safetensors_files import read, write

import lodrt as lr

FEED = {"ids": [[1, 5, 2, 999], [], [7, 0]]}


@pytest.fixture
def save(tmp_path):
    def cell(x, h):
        h = lr.tanh(lr.nn.Linear(128, name="cell")(lr.concat([x, h])))
        return h, h

    with lr.Program() as program:
        x = lr.nn.Embedding(5000, 128, name="table")(lr.data("ids", dtype="int64", lod_level=1))
        x, _ = lr.nn.RNN(cell, state_size=128)(lr.nn.LSTM(128, name="rnn")(x)[0])
        scores = lr.nn.Linear(5, name="out")(x)
        fetch = {"scores": scores, "best": lr.argmax(scores)}
    exe = lr.Executor(seed=0)

    def save(name="model", **options):
        lr.save(tmp_path / name, program, exe, fetch, **options)
        return tmp_path / name

    return save


def scores(path, **options):
    return lr.load(path, **options).run(FEED)["scores"].tolist()


def narrow_names(path):
    return {name for name, (dtype, _, _) in read(path)[1].items() if dtype in ("I8", "BF16")}


@pytest.mark.parametrize(("precision", "share"), [("int8", 0.27), ("bf16", 0.51)])
def test_a_narrow_file_is_small_and_runs_as_a_narrow_load_does(save, tmp_path, precision, share):
    exact, narrow = save("exact"), save(precision=precision)
    assert narrow.stat().st_size < share * exact.stat().st_size
    assert read(narrow)[0]["lodrt.format"] == "1.2"
    assert scores(narrow) == scores(exact, precision=precision) != scores(exact)
    assert repr(lr.load(narrow)).splitlines()[0].endswith(f"on cpu, in {precision}")

    for source in (lr.load(narrow), lr.load(exact, precision=precision)):
        source.save(tmp_path / "again")
        assert read(tmp_path / "again")[1] == read(narrow)[1]


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_the_weights_are_rounded_by_column_and_the_table_by_row(save, precision):
    exact, narrow = lr.read_weights(save("exact")), lr.read_weights(save(precision=precision))
    axes = {"table.weight": 1, "cell.weight": 0}
    axes |= {"rnn.0.forward.w_input": 0, "rnn.0.forward.w_hidden": 0}
    for name, weight in exact.items():
        want = reference.rounded(weight, precision, axes[name]) if name in axes else weight
        np.testing.assert_array_equal(narrow[name], want, name)


def test_codes_times_scales_are_the_weights(save):
    path = save(precision="int8")
    tensors = read(path)[1]
    for name in narrow_names(path):
        (_, shape, codes), (_, broadcast, scales) = tensors[name], tensors[f"lodrt.scales.{name}"]
        codes = np.frombuffer(codes, "int8").reshape(shape)
        weight = codes * np.frombuffer(scales, "float32").reshape(broadcast)
        np.testing.assert_array_equal(weight, lr.read_weights(path)[name])


def test_a_file_with_nothing_narrow_keeps_its_version(save):
    exact = save("exact").read_bytes()
    assert save(precision="float32").read_bytes() == exact
    assert save(precision="int8", keep_float32=["table", "rnn", "cell"]).read_bytes() == exact


def test_a_file_keeps_its_exemptions(save):
    kept = ["rnn.0.forward.w_hidden", "table"]
    path = save(precision="int8", keep_float32=kept)
    assert narrow_names(path) == {"rnn.0.forward.w_input", "cell.weight"}
    want = scores(save("exact"), precision="int8", keep_float32=kept)
    assert scores(path) == scores(path, precision="int8") == want


@pytest.mark.parametrize("precision", ["int8", "bf16"])
@pytest.mark.parametrize("stored", [False, True])
def test_a_load_takes_no_float32_copy(allow, tmp_path, precision, stored):
    with lr.Program() as program:
        x = lr.nn.Embedding(3072, 1024)(lr.data("ids", dtype="int64"))  # 12 MiB, as is the next.
        y = lr.nn.Linear(3072)(x)
    options = {"precision": precision} if stored else {}
    lr.save(tmp_path / "model", program, lr.Executor(), {"y": y}, **options)
    gc.collect()
    allow(8 if precision == "int8" else 15)
    assert lr.load(tmp_path / "model", precision=precision).run({"ids": [5]})["y"].any()


def test_a_model_outlives_its_file(save, flags):
    path = save(precision="int8")
    model, want = lr.load(path), scores(path)
    path.unlink()
    flags(simd="portable")
    np.testing.assert_allclose(model.run(FEED)["scores"].tolist()[0], want[0], atol=0.01)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"precision": "int4"}, ValueError, 'no precision "int4". Use float32, bf16 or int8'),
        ({"precision": 8}, TypeError, "precision"),
        ({"precision": "int8", "keep_float32": "rnn"}, TypeError, "a list of"),
        ({"precision": "int8", "keep_float32": ["rn"]}, ValueError, 'has "rn".*"cell.weight"'),
    ],
)
def test_bad_arguments_are_refused(save, options, error, message):
    path = save()
    before = path.read_bytes()
    with pytest.raises(error, match=message):
        save(**options)
    with pytest.raises(error, match=message):
        lr.load(path, **options)
    assert path.read_bytes() == before


def test_a_save_refuses_arguments_that_do_not_go_together(save):
    with pytest.raises(ValueError, match="fp8 and precision"):
        save(fp8=True, precision="int8")
    with pytest.raises(ValueError, match="none is given"):
        save(keep_float32=["rnn"])


SCALES = "lodrt.scales.cell.weight"
DAMAGE = {
    "missing": (SCALES, None, "is missing"),
    "short": (SCALES, ["F32", [1, 2], bytes(8)], "along one axis"),
    "zero": (SCALES, ["F32", [1, 128], bytes(512)], "positive and finite"),
    "nan": (SCALES, ["F32", [1, 128], b"\xff" * 512], "positive and finite"),
    "few_scales": (SCALES, ["F32", [1, 128], bytes(8)], "do not fit its shape"),
    "few_codes": ("cell.weight", ["I8", [256, 128], bytes(5)], "do not fit its shape"),
    "other_shape": ("cell.weight", ["I8", [128, 256], bytes(2**15)], "the program needs"),
    "mixed": ("cell.weight", ["BF16", [256, 128], bytes(2**16)], "both int8 and bf16"),
    "bias": ("cell.bias", ["I8", [128], bytes(128)], "the program needs"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_file_is_refused(save, case):
    name, tensor, message = DAMAGE[case]
    path = save(precision="int8")
    metadata, tensors = read(path)
    del tensors[name]
    if tensor is not None:
        tensors[name] = tensor
        metadata[f"lodrt.crc32.{name}"] = f"{zlib.crc32(tensor[2]):08x}"
    write(path, metadata, tensors)
    with pytest.raises(ValueError, match=message):
        lr.load(path)


@pytest.mark.parametrize("name", ["table.weight", "cell.weight", "rnn.0.forward.w_input", SCALES])
def test_a_changed_byte_is_found_by_the_load(save, name):
    path = save(precision="int8")
    metadata, tensors = read(path)
    tensors[name][2] = bytes([tensors[name][2][0] ^ 1]) + tensors[name][2][1:]
    write(path, metadata, tensors)
    with pytest.raises(ValueError, match="does not match its checksum"):
        lr.load(path)


def test_the_runner_runs_and_converts_in_a_precision(save, runner, tmp_path):
    exact, flags = save("exact"), ["--precision=int8", "--keep_float32=table,rnn"]
    narrow = save(precision="int8", keep_float32=["table", "rnn"])
    lines = "".join(json.dumps({"ids": ids}) + "\n" for ids in FEED["ids"])
    results = subprocess.check_output([runner, exact, *flags], input=lines, text=True)
    assert [json.loads(line)["scores"] for line in results.splitlines()] == scores(narrow)
    subprocess.run([runner, exact, *flags, f"--convert={tmp_path / 'out'}"], check=True)
    assert read(tmp_path / "out")[1] == read(narrow)[1]
    refused = subprocess.run([runner, exact, "--precision=half"], capture_output=True, text=True)
    assert (refused.returncode, "Use float32, bf16 or int8" in refused.stderr) == (1, True)


def test_a_real_fluid_model_keeps_nearly_all_of_its_tags(tmp_path):
    folder = ROOT.parent / "shared/data/fluid/lac_seg"
    if not folder.exists():
        pytest.skip(f"{folder} is absent")
    samples = [json.loads(line) for line in (folder / "input.jsonl").read_text().splitlines()[:50]]
    feed = {key: [sample[key] for sample in samples] for key in samples[0]}
    model = lr.load(folder / "model", precision="int8")
    model.save(tmp_path / "small")
    (exact,), (narrow,), (saved,) = (
        each.run(feed).values()
        for each in (lr.load(folder / "model"), model, lr.load(tmp_path / "small"))
    )
    assert ", in int8" in model.explain()
    assert saved.tolist() == narrow.tolist()
    assert (exact.values != narrow.values).mean() < 0.005


def test_the_report_names_the_weight_that_moves_an_output_most(tmp_path, rng):
    spiky = rng.standard_normal((64, 64), "float32")
    spiky[0] = 100  # It sets every column's scale, but meets an input of 0.
    with lr.Program() as program:
        x = lr.data("x", [64], lod_level=1)
        y = lr.nn.Linear(64, name="even")(x @ lr.parameter("spiky", spiky))
        fetch = {"y": y, "best": lr.argmax(y), "x": x}
    lr.save(tmp_path / "m", program, lr.Executor(), fetch)
    feed = {"x": rng.standard_normal((4, 50, 64)) * (np.arange(64) > 0)}

    report = lr.compare_precision(tmp_path / "m", feed)
    exact, narrow = (lr.load(tmp_path / "m", "cpu", each).run(feed) for each in (None, "int8"))
    change = np.linalg.norm(narrow["y"].values - exact["y"].values) / np.linalg.norm(
        exact["y"].values
    )
    flips = (narrow["best"].values != exact["best"].values).mean()
    assert report.outputs == pytest.approx({"y": change, "best": flips, "x": 0}, rel=1e-4)
    assert list(report.weights) == ["spiky", "even.weight"]
    assert report.weights["spiky"]["y"] > 10 * report.weights["even.weight"]["y"] > 0
    assert [line.split()[0] for line in repr(report).splitlines()] == [
        "rounded",
        "all",
        *report.weights,
    ]

    mended = lr.compare_precision(tmp_path / "m", feed, keep_float32=["spiky"])
    assert mended.outputs == report.weights["even.weight"]


def test_the_report_counts_samples_whose_lengths_change(tmp_path):
    weights = np.zeros((64, 64), "float32")
    weights[0, :2], weights[1, :2] = 1, (0, 1e-3)  # Rounding loses what makes class 1 win.
    with lr.Program() as program:
        y = lr.ctc_greedy_decode(lr.data("x", [64], lod_level=1) @ lr.parameter("w", weights))
    lr.save(tmp_path / "m", program, lr.Executor(), {"y": y})
    feed = {"x": [np.ones((1, 64)), np.zeros((1, 64)), [], []]}
    assert lr.compare_precision(tmp_path / "m", feed).outputs == {"y": 0.25}


def test_the_report_needs_the_exact_weights(save):
    with pytest.raises(ValueError, match="rounded to int8 already"):
        lr.compare_precision(save(precision="int8"), FEED)
