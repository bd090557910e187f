import re
import runpy
from pathlib import Path


def test_it_learns_a_text_that_needs_memory_and_the_runner_goes_on_with_it(tmp_path, capsys):
    """What follows the dots depends on the letter before them, which no window reaches."""
    example = runpy.run_path(Path(__file__).parents[2] / "examples/mamba.py")
    example["main"]("a........b........c........" * 80, tmp_path / "mamba.lodrt", epochs=40)
    printed = capsys.readouterr().out
    assert float(re.findall(r"(\d\.\d+) bits per character", printed)[-1]) < 0.15
    assert printed.splitlines()[-1].startswith("a........b........c........" * 2)
