import re
import runpy
from pathlib import Path


def test_the_denoiser_learns_and_streams_through_the_runner(tmp_path, capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/stream.py")
    example["main"](tmp_path / "stream.lodrt", batches=10)
    printed = capsys.readouterr().out
    before, after = map(float, re.search(r"from (\d\.\d+) to (\d\.\d+)", printed).groups())
    assert after < before / 2
    assert "differ by at most 0.\n" in printed
