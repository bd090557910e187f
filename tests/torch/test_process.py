"""lodrt and PyTorch in one process."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import lodrt as lr
from lodrt.torch import GRU

USE = """
assert ("torch" in sys.modules) == (sys.argv[1] == "torch")
with lodrt.Program() as program:
    y = lodrt.data("x") * 2
assert lodrt.Executor().run(lodrt.Program.parse(program.serialize()), {"x": [2]}, [y])[0] == 4
import torch, lodrt.torch
output = lodrt.torch.LSTM(32, 32, bidirectional=True)(torch.ones(20, 32, 32))[0]
output.sum().backward()
"""


@pytest.mark.parametrize(("first", "imports"), [("torch", "torch, lodrt"), ("lodrt", "lodrt")])
def test_either_may_be_imported_first(first, imports):
    script = f"import sys, {imports}{USE}"
    done = subprocess.run([sys.executable, "-c", script, first], capture_output=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, b"")


def collate(samples):
    return lr.lod_tensor(samples, 1, "int64")


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_data_loader_workers_return_lod_tensors():
    samples = [[1, 2], [], [3], [4, 5, 6]]
    with torch.device("cpu"):
        loader = torch.utils.data.DataLoader(samples, 2, collate_fn=collate, num_workers=2)
        assert [batch.tolist() for batch in loader] == [samples[:2], samples[2:]]


def test_the_example_learns_and_the_runner_agrees(tmp_path):
    example = Path(__file__).parents[2] / "examples/from_torch.py"
    said = subprocess.check_output([sys.executable, example], cwd=tmp_path, text=True, timeout=600)
    assert "lodrt-run gives the same answers: True" in said
    assert float(said.partition("accuracy ")[2].partition("%")[0]) > 95


def test_on_a_gpu_results_are_in_pytorchs_memory(device):
    """Only there does `record_stream` keep a result that another stream still reads."""
    if device != "cuda":
        pytest.skip("runs with --device=cuda")
    layer, x = GRU(4, 256), torch.ones(64, 16, 4)
    with torch.no_grad():
        layer(x)
        before = torch.cuda.memory_allocated()
        output, _ = layer(x)
    assert torch.cuda.memory_allocated() - before >= output.nbytes
