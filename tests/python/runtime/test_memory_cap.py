"""Small programs that ask for much memory without making a large tensor."""

import subprocess

import numpy as np
import pytest

import lodrt as lr

N = 4096


def offsets():
    x, like = lr.data("x", lod_level=2), lr.data("like", lod_level=1)
    squared = lr.sequence_expand(x, like, level=0)
    return lr.sequence_lengths(squared, level=0), {"x": [[[]] * N], "like": [[0] * N]}


def row_maps():
    """The result takes 36 MB. Threads that share its rows need twice that for their index."""
    x = lr.data("x", [4], "bool", lod_level=1)
    feed = {"x": [np.ones((3000, 4), bool)]}
    return lr.sequence_lengths(lr.sequence_expand(x, x, level=0), level=0), feed


def rows_of_no_elements():
    rows = lr.sequence_unpad(lr.reshape(lr.data("x", [0]), [2**30, 0]), lr.data("n", dtype="int64"))
    return lr.sequence_lengths(rows), {"x": np.zeros((1, 0)), "n": [2**30]}


def array_of_one_tensor():
    x = lr.data("x")
    array = lr.while_loop(
        lambda array: lr.array_length(array) < 2**20,
        lambda array: lr.array_write(array, x),
        lr.tensor_array(x),
        max_iterations=2**20,
    )
    return lr.array_length(array), {"x": [1]}


@pytest.mark.parametrize("build", [offsets, row_maps, rows_of_no_elements, array_of_one_tensor])
def test_the_cap_stops_a_run_and_gets_its_memory_back(build, flags):
    with lr.Program() as program:
        y, feed = build()
        large = -lr.data("large")
    flags(cpu_memory_limit_mb=64, num_threads=2)
    with pytest.raises(MemoryError, match="raise cpu_memory_limit_mb"):
        lr.Executor().run(program, feed, y)
    (half_of_the_cap,) = lr.Executor().run(program, {"large": np.ones(2**23, "float32")}, large)
    assert half_of_the_cap[-1] == -1


def test_the_zeros_of_a_state_count(tmp_path, flags):
    with lr.Program() as program:
        state = lr.data("state", [2**36])
        y, after = -lr.data("x"), -state
    lr.save(tmp_path / "m.lodrt", program, lr.Executor(), {"y": y}, state={state: after})
    flags(cpu_memory_limit_mb=64)
    with pytest.raises(MemoryError, match="raise cpu_memory_limit_mb"):
        lr.load(tmp_path / "m.lodrt").run({"x": [1]})


def test_results_count_while_they_are_written_as_json(tmp_path, runner):
    with lr.Program() as program:
        lists = lr.reshape(lr.data("x", [0]), [2**24, 0])
    lr.save(tmp_path / "m.lodrt", program, lr.Executor(), {"lists": lists})
    command = [runner, tmp_path / "m.lodrt", "--cpu_memory_limit_mb=8"]
    done = subprocess.run(command, input='{"x": []}', capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "raise cpu_memory_limit_mb" in done.stderr


def test_the_header_of_a_file_counts_while_it_is_parsed(tmp_path, flags):
    header = b'{"nested": ' + b"[" * 2**22
    (tmp_path / "m.lodrt").write_bytes(len(header).to_bytes(8, "little") + header)
    flags(cpu_memory_limit_mb=64)
    with pytest.raises(MemoryError, match="raise cpu_memory_limit_mb"):
        lr.load(tmp_path / "m.lodrt")
