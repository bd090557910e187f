"""Saving and loading take no second copy. The memory cap shows that, so nothing is measured."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import lodrt as lr

MIB = 2**18  # In float32 elements.


def table(mebibytes):
    with lr.Program() as program:
        ids = lr.data("ids", dtype="int64")
        rows = lr.nn.Embedding(mebibytes * MIB // 64, 64, name="table")(ids)
    return program, rows


@pytest.mark.parametrize("fp8", [False, True])
def test_state_that_fits_once_is_saved_and_loaded(fp8, allow, tmp_path):
    program, rows = table(32)
    exe, feed = lr.Executor(), {"ids": [0, 32 * MIB // 64 - 1]}
    allow(48)
    (want,) = exe.run(program, feed, rows)
    with pytest.raises(MemoryError, match='Cannot hold "table.weight"'):
        exe.state_dict()

    lr.save(tmp_path / "model", program, exe, {"rows": rows}, fp8=fp8)
    lr.save_checkpoint(tmp_path / "checkpoint", exe)
    exe.load_state_dict({"table.weight": np.zeros((32 * MIB // 64, 64), "float32")}, strict=False)
    assert not exe.run(program, feed, rows)[0].any()
    lr.load_checkpoint(tmp_path / "checkpoint", exe)
    np.testing.assert_array_equal(exe.run(program, feed, rows)[0], want)
    del exe
    got = lr.load(tmp_path / "model").run(feed)["rows"]
    np.testing.assert_allclose(got, want, rtol=0.07 * fp8, atol=1e-4 * fp8)


def test_a_damaged_checkpoint_overwrites_nothing(tmp_path):
    exe, path = lr.Executor(), tmp_path / "file"
    exe.load_state_dict({"a": np.ones(MIB), "b": np.ones(MIB)})
    lr.save_checkpoint(path, exe)
    path.write_bytes(path.read_bytes()[:-MIB] + bytes(MIB))
    exe.load_state_dict({"a": np.zeros(MIB), "b": np.zeros(MIB)})
    with pytest.raises(lr.Error, match="does not match its checksum"):
        lr.load_checkpoint(path, exe)
    assert not any(exe.state_dict()[name].any() for name in "ab")


def test_a_load_in_place_renews_the_packed_weights(tmp_path):
    with lr.Program() as program:
        y = lr.nn.Linear(3)(lr.data("x", [2]))
    first, second = lr.Executor(seed=1), lr.Executor(seed=2)
    want, _ = (exe.run(program, {"x": [[1, 2]]}, y)[0] for exe in (first, second))
    lr.save_checkpoint(tmp_path / "file", first)
    lr.load_checkpoint(tmp_path / "file", second)
    np.testing.assert_array_equal(second.run(program, {"x": [[1, 2]]}, y)[0], want)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A model of 24 MiB, a feed and its result. No size is a multiple of a panel or a piece."""
    path, rng = tmp_path_factory.mktemp("large") / "model", np.random.default_rng(0)
    with lr.Program() as program:
        x = lr.nn.Linear(2501, name="wide")(lr.data("x", [1201], lod_level=1))
        turned = lr.parameter("turned", rng.standard_normal((1203, 2501), "float32") / 50)
        y = lr.nn.GRU(37)(turned @ lr.tanh(x))[1]
    exe, feed = lr.Executor(), {"x": [rng.standard_normal((n, 1201), "float32") for n in (2, 0, 3)]}
    lr.save(path, program, exe, {"y": y})
    return path, feed, np.array(exe.run(program, feed, y)[0])


def test_a_loaded_model_holds_its_matrices_once(large, allow):
    path, feed, want = large
    allow(32)
    np.testing.assert_array_equal(lr.load(path).run(feed)["y"], want)


def test_the_runner_holds_them_once(large, runner):
    command = [runner, large[0], "--cpu_memory_limit_mb=32"]
    subprocess.run(command, input=b'{"x": []}', capture_output=True, check=True)


@pytest.mark.parametrize("change", [{"optimize": False}, {"check_nan_inf": True}])
def test_a_model_outlives_its_file_under_new_flags(change, large, flags, tmp_path):
    path, feed, want = large
    model = lr.load(shutil.copy(path, tmp_path / "copy"))
    os.unlink(tmp_path / "copy")
    flags(**change)
    np.testing.assert_allclose(model.run(feed)["y"], want, atol=1e-4)


def test_a_file_that_is_written_into_never_gives_wrong_results(large, flags, tmp_path):
    path, feed, want = large
    model = lr.load(shutil.copy(path, tmp_path / "copy"))
    (tmp_path / "copy").write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(model.run(feed)["y"], want)
    flags(optimize=False)
    with pytest.raises(lr.Error, match="overwritten since. Load the model again"):
        model.run(feed)


def test_damage_in_a_large_model_is_found_by_the_load(large, tmp_path):
    content = bytearray(large[0].read_bytes())
    content[len(content) // 4] ^= 1
    (tmp_path / "copy").write_bytes(content)
    with pytest.raises(lr.Error, match="Cannot load the model .* does not match its checksum"):
        lr.load(tmp_path / "copy")


def test_a_model_that_does_not_fit_names_a_weight_and_no_batch(large, allow):
    allow(8)
    with pytest.raises(MemoryError, match='Cannot hold "(wide.weight|turned)"') as caught:
        lr.load(large[0])
    assert "batch" not in str(caught.value)


@pytest.mark.parametrize(
    ("x", "blame"),
    [
        ([[1]], r'of which "w" takes 2 MiB.$'),
        ([[1, 2]], "The one sample has 2 rows"),
        ([[1], [2]], "A smaller batch than these 2 samples"),
    ],
)
def test_a_run_that_does_not_fit_says_what_was_large(x, blame, allow):
    with lr.Program() as program:
        w = lr.parameter("w", np.ones((2 * MIB, 1), "float32"))
        y = lr.data("x", lod_level=1) * w * np.ones(64, "float32")
    allow(64, optimize=False)
    with pytest.raises(MemoryError, match=rf"rows? of shape \(524288, 64\).*{blame}"):
        lr.Executor().run(program, {"x": x}, y)
