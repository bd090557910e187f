import os
import pathlib
import re
import subprocess
import sys

import pytest

CELLS = pathlib.Path(__file__).with_name("selecting_cells.py")


@pytest.mark.parametrize("cell", ["select", "activate", "reduce"])
def test_masks_and_activations_fuse_into_one_row_program_each_way(cell):
    plan = subprocess.run(
        [sys.executable, CELLS, cell],
        env=os.environ | {"GLOG_v": "1"},
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    # The operators inside a loop are indented, and those outside its steps start with a bracket.
    forward, backward = (
        re.findall(r"^  \w[^=\n]* = (\w+)[({]", loop, re.MULTILINE)
        for loop in plan.split("= dynamic_rnn(")[1:]
    )
    assert forward == ["packed_linear", "row_program"]
    assert backward == ["row_program", "packed_linear"]
