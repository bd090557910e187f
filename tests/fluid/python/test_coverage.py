"""`install`, and the line between what is covered and what is not."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lodrt as lr
from lodrt import fluid

PAGE = Path(__file__).parents[3] / "docs" / "fluid-python.md"


def public_names(module, prefix):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from public_names(member, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", member


def test_the_page_lists_just_what_is_covered():
    table = PAGE.read_text().partition("## What is covered")[2].partition("\n## ")[0]
    listed = {
        f"{module}.{name}"
        for module, names in re.findall(r"^\| `(fluid[\w.]*)`.*?\|(.*)\|$", table, re.M)
        for name in re.findall(r"`(\w+)`", names)
    }
    assert listed == dict(public_names(fluid, "fluid")).keys()


def test_all_that_is_covered_has_a_docstring():
    assert [name for name, member in public_names(fluid, "fluid") if not member.__doc__] == []


@pytest.mark.parametrize(
    ("owner", "name", "shown"),
    [
        (fluid, "dygraph", "fluid.dygraph"),
        (fluid.layers, "conv2d", "fluid.layers.conv2d"),
        (fluid.optimizer, "RMSProp", "fluid.optimizer.RMSProp"),
        (fluid.Executor(), "train_from_dataset", "Executor.train_from_dataset"),
    ],
)
def test_another_name_is_said_not_to_be_covered(owner, name, shown):
    with pytest.raises(lr.Error, match=f"^{shown} is not covered by lodrt.fluid"):
        getattr(owner, name)
    assert not hasattr(owner, name)


def run(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_install_serves_every_form_of_import():
    done = run("""
import importlib.util, lodrt
lodrt.fluid.install()
lodrt.fluid.install()
import paddle, paddle.fluid.layers as pd
from paddle.fluid.layers.control_flow import lod_rank_table
from paddle.fluid.param_attr import ParamAttr
assert pd is lodrt.fluid.layers and ParamAttr is paddle.fluid.ParamAttr
assert (pd.data("x", [2]) + 1).shape == (-1, 2)
assert importlib.util.find_spec("paddle")
batches = list(paddle.batch(paddle.reader.shuffle(lambda: range(5), 2), 2)())
assert [sorted(batch) for batch in batches] == [[0, 1], [2, 3], [4]]
for line in (
    "import paddle.nn",
    "import paddle.fluid.dygraph",
    "from paddle import dataset",
    "from paddle.fluid.layers import conv2d",
    "from paddle.fluid.core import NativeConfig",
):
    try:
        exec(line)
    except ImportError as error:
        print(str(error).partition(" is not covered by lodrt.fluid")[0])
""")
    assert done.stdout.split() == [
        "paddle.nn",
        "paddle.fluid.dygraph",
        "paddle.dataset",
        "paddle.fluid.layers.conv2d",
        "paddle.fluid.core.NativeConfig",
    ], done.stderr


def test_install_refuses_to_replace_a_paddle_that_is_in_use(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", type(sys)("paddle"))
    with pytest.raises(lr.Error, match="another Paddle has been imported already"):
        fluid.install()
