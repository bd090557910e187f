import runpy
from pathlib import Path


def test_the_reference_is_what_the_docstrings_say():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/write_reference.py")
    is_current = script["PAGE"].read_text(encoding="utf-8") == script["reference"]()
    assert is_current, "Run .venv/bin/python scripts/write_reference.py"
