import re
import runpy
from pathlib import Path

LINE = "the cat sat on the mat. "


def test_it_learns_a_text_and_the_runner_goes_on_with_it(tmp_path, capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/mamba.py")
    example["main"](LINE * 12, tmp_path / "mamba.lodrt", epochs=150, width=16)
    printed = capsys.readouterr().out
    bits = [float(number) for number in re.findall(r"(\d\.\d+) bits per character", printed)]
    assert bits[-1] < 0.7 < 2 < bits[0]
    assert printed.splitlines()[-1].count(LINE) >= 5
