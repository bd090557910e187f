"""A build that lacks something stops with a line that can be pasted to install it."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("options", "variables", "missing", "package"),
    [
        (["-DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON"], {}, "hwy", "libhwy-dev"),
        ([], {"CXX": "no-such-compiler"}, "a C++ compiler", "build-essential"),
    ],
    ids=["library", "compiler"],
)
def test_the_message_has_the_line_that_installs_it(options, variables, missing, package, tmp_path):
    command = ["cmake", "-S", ROOT, "-B", tmp_path, *options]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode != 0
    assert f"lodrt needs {missing}, which was not found." in result.stderr
    (line,) = re.findall(r"^ +sudo apt-get install ([a-z0-9 -]+)$", result.stderr, flags=re.M)
    assert package in line.split()
