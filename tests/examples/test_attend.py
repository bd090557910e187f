import re
import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_decoder_learns_and_the_runner_gives_the_same_lists(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = runpy.run_path(EXAMPLES / "attend.py")
    lexicon = dict(list(example["read_lexicon"]().items())[::12])
    example["main"](lexicon, tmp_path / "attend.lodrt", passes=2)
    printed = capsys.readouterr().out
    assert float(re.search(r"phoneme error ([\d.]+)%", printed)[1]) < 30
    assert re.search(r"gives Python's lists for (\d+) of \1 words", printed)
    assert "seed: S IY D (" in printed
