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
        (fluid.layers, "conv3d", "fluid.layers.conv3d"),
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
from paddle.fluid.framework import Program, default_main_program
from paddle.fluid.layers.nn import fc
from paddle.fluid.executor import Executor
assert (fc, Executor) == (pd.fc, paddle.fluid.Executor) and pd.tensor.cast is pd.cast
""")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_name_that_is_not_covered_imports_and_is_refused_when_it_is_used():
    done = run("""
import lodrt
lodrt.fluid.install()
for statement, use in (
    ("import paddle.nn", "paddle.nn.Linear"),
    ("import paddle.fluid.dygraph as dygraph", "dygraph.guard()"),
    ("from paddle import dataset", "dataset.imdb"),
    ("from paddle.fluid.layers import conv3d", "conv3d(1)"),
    ("from paddle.fluid.layers.device import get_places", "get_places()"),
    ("from paddle.fluid.dygraph import Layer", "class Net(Layer): pass"),
    ("from paddle.fluid.framework import _private", "isinstance(1, _private)"),
):
    exec(statement)
    try:
        exec(use)
    except lodrt.Error as error:
        print(str(error).partition(" is not covered by lodrt.fluid")[0])
""")
    assert done.stdout.split() == [
        "paddle.nn",
        "paddle.fluid.dygraph",
        "paddle.dataset",
        "paddle.fluid.layers.conv3d",
        "paddle.fluid.layers.device.get_places",
        "paddle.fluid.dygraph.Layer",
        "paddle.fluid.framework._private",
    ], done.stderr


def test_install_refuses_to_replace_a_paddle_that_is_in_use(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", type(sys)("paddle"))
    with pytest.raises(lr.Error, match="another Paddle has been imported already"):
        fluid.install()
