"""Writes docs/reference.md from the docstrings of the installed package."""

import dataclasses
import inspect
import re
from pathlib import Path

import lodrt as lr

PAGE = Path(__file__).parents[1] / "docs/reference.md"

# The modules whose public names make up each section, as lodrt/_pickle_names.py calls them.
SECTIONS = {
    "Programs and variables": "program variable inputs parameters gradients",
    "Data": "tensor batches",
    "Running, training and saving": (
        "executor fit model precision checkpoints profiler memory flags errors"
    ),
    "Functions of elements": "elementwise activations constants_like",
    "Functions of rows": "rows reductions selection neural losses",
    "Functions of sequences": "sequences splicing padding levels segments attention",
    "Convolutions, pools and norms": "convolutions window_pools channel_norms",
    "Scoring sequences": "ctc crf edit_distance",
    "Loops and decoding": "dynamic_rnn control tensor_arrays decoding generation",
}
PACKAGES = {
    "Layers": lr.nn,
    "Optimizers": lr.optim,
    "Initializers": lr.initializers,
    "Several ranks": lr.distributed,
    "FP8": lr.fp8,
}

INTRODUCTION = """# API reference

Every public name of the `lodrt` package. The examples assume `import lodrt as lr` and
`import numpy as np`, and `make test` runs them. This page comes from the docstrings: change those,
and run `.venv/bin/python scripts/write_reference.py`. `lodrt.torch` is in [pytorch.md](pytorch.md),
and `lodrt.onnx` in [onnx.md](onnx.md).
"""


def call_form(name, function):
    """How it is called, without the annotations, which editors show."""
    signature = inspect.signature(function)
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return name + str(signature.replace(parameters=bare, return_annotation=signature.empty))


def prose(thing, name):
    if not thing.__doc__:
        raise ValueError(f"{name} is public, so it needs a docstring.")
    blocks = []
    for block in inspect.cleandoc(thing.__doc__).split("\n\n"):
        if block.startswith("Attributes:"):
            block = re.sub(r"^    (\w+):", r"- `\1`:", block.partition("\n")[2], flags=re.M)
            block = re.sub(r"^ +", "  ", block, flags=re.M)
        blocks.append(f"```pycon\n{block}\n```" if block.startswith(">>>") else block)
    return blocks


def members(cls):
    """Those of our own base classes too."""
    bases = [base for base in reversed(cls.__mro__) if base.__module__.startswith("lodrt")]
    found = {name: member for base in bases for name, member in vars(base).items()}
    for name, member in found.items():
        shown = name == "__call__" or not name.startswith("_")
        if shown and isinstance(member, property):
            yield f".{name}", member
        elif shown and inspect.isroutine(member):
            function = getattr(cls, name)
            yield call_form("" if name == "__call__" else f".{name}", function), function


def entry(name, thing):
    blocks = [f"### {name}"]
    made_by_users = thing not in (lr.Variable, lr.RankTable, lr.Error, lr.initializers.Initializer)
    if made_by_users:
        blocks.append(f"`{call_form(name, thing)}`")
    blocks += prose(thing, name)
    if inspect.isclass(thing) and not dataclasses.is_dataclass(thing):
        for form, member in members(thing):
            blocks.append(f"**`{thing.__name__.lower()}{form}`**")
            blocks += prose(member, name + form) if member.__doc__ else []
    return blocks


def sections():
    """Each section's title, its introduction, and its public names."""
    titles = {f"lodrt._{m}": title for title, modules in SECTIONS.items() for m in modules.split()}
    names = {title: {} for title in SECTIONS}
    for name in lr.__all__:
        if not inspect.ismodule(thing := getattr(lr, name)):
            names[titles[thing.__module__]][f"lr.{name}"] = thing
    for title in SECTIONS:
        yield title, [], names[title]
    for title, package in PACKAGES.items():
        prefix = package.__name__.replace("lodrt", "lr")
        things = {f"{prefix}.{name}": getattr(package, name) for name in package.__all__}
        yield title, prose(package, prefix), things


def reference():
    index, blocks = ["| Section | Names |", "|---|---|"], []
    for title, introduction, things in sections():
        links = (f"[`{name[3:]}`](#{name.replace('.', '').lower()})" for name in things)
        index.append(f"| {title} | {' '.join(links)} |")
        blocks += [f"## {title}", *introduction]
        blocks += [block for name, thing in things.items() for block in entry(name, thing)]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(index), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
