"""The Python sources import one way, as tests/layering_test.cc requires of includes."""

import ast
import graphlib
import re

import pytest
from tests.support.paths import ROOT

SOURCES = {"package": ROOT / "python/lodrt", "benchmarks": ROOT / "benchmarks"}
PREFIXES = {"package": "lodrt.", "benchmarks": ""}

# A file may import from its own folder, and from the files and folders of earlier rows.
LAYERS = {
    "package": [
        "_caller _core _errors _pickle_names",
        "_arguments",
        "_data _flags initializers",
        "_graph",
        "_operators _runtime fp8",
        "_dense _training nn optim",
        "distributed",
        "__init__",
        "fluid onnx torch",
    ],
    "benchmarks": [
        "harness",
        "cells convolutions jobs lac layers models serving speech",
        "costs",
        "fp8_demo publish ranks run service_memory",
        "server_soak server_speed",
    ],
}


def imported_names(node):
    """The full names that `node` imports when it runs, within its functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "Write imports in full."
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported_names(child)


def import_graph(tree):
    """The files that each file imports. Each is a path within the tree, without its suffix."""
    paths = {
        path.relative_to(SOURCES[tree]).with_suffix("").as_posix(): path
        for path in SOURCES[tree].rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }
    files = {(PREFIXES[tree] + f.replace("/", ".")).removesuffix(".__init__"): f for f in paths}
    graph = {}
    for file, path in paths.items():
        names = imported_names(ast.parse(path.read_text(encoding="utf-8")))
        graph[file] = {files.get(n) or files.get(n.rpartition(".")[0]) for n in names} - {None}
    assert sum(map(len, graph.values())) > 50
    return graph


@pytest.mark.parametrize("tree", SOURCES)
def test_imports_point_to_earlier_layers(tree):
    rows = {name: row for row, names in enumerate(LAYERS[tree]) for name in names.split()}
    for file, targets in import_graph(tree).items():
        for target in targets:
            ours, theirs = file.split("/")[0], target.split("/")[0]
            assert theirs == ours or rows[theirs] < rows[ours], f"{file} imports {target}"


@pytest.mark.parametrize("tree", SOURCES)
def test_imports_form_no_cycle(tree):
    # The arithmetic of these classes calls functions that take their instances.
    operands = ("fluid/_variable", "_dense/tensor")
    graph = {f: targets for f, targets in import_graph(tree).items() if f not in operands}
    graphlib.TopologicalSorter(graph).prepare()


def test_the_extension_imports_modules_by_their_real_paths():
    text = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("python/src/*.cc"))
    modules = re.findall(r'import_\("lodrt\.([\w.]+)"\)', text)
    assert modules
    assert {module.replace(".", "/") for module in modules} <= import_graph("package").keys()
