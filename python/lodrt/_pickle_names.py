"""Gives private modules lasting names, so that pickles do not depend on where the code lies.

A pickle refers to a class or a function by its module, and the first release kept these modules
at the top of the package. So `lodrt._program` remains a second name of `lodrt._graph.program`, and
`Program.__module__` says the same. Old pickles then open, and new ones use the same names.

When a module moves, change its path here. When a name that can be pickled moves to another module,
import it into the one that it left. tests/formats/test_pickles.py checks both.
"""

import importlib
import inspect
import sys
from typing import Any

# Each lasting name, and where that module is now.
_MODULES = {
    "_arrays": "_data.arrays",
    "_arrow": "_data.arrow",
    "_batch_columns": "_data.batch_columns",
    "_batches": "_data.batches",
    "_columns": "_data.columns",
    "_display": "_data.display",
    "_padded": "_data.padded",
    "_ragged": "_data.ragged",
    "_tables": "_data.tables",
    "_tensor": "_data.tensor",
    "_context": "_graph.context",
    "_fp8_scales": "_graph.fp8_scales",
    "_gradients": "_graph.gradients",
    "_inputs": "_graph.inputs",
    "_ownership": "_graph.ownership",
    "_parameters": "_graph.parameters",
    "_program": "_graph.program",
    "_trees": "_graph.trees",
    "_variable": "_graph.variable",
    "_convolutions": "_operators.convolution.convolutions",
    "_channel_norms": "_operators.convolution.norms",
    "_window_pools": "_operators.convolution.pools",
    "_activations": "_operators.dense.activations",
    "_constants_like": "_operators.dense.constants_like",
    "_elementwise": "_operators.dense.elementwise",
    "_losses": "_operators.dense.losses",
    "_neural": "_operators.dense.neural",
    "_reductions": "_operators.dense.reductions",
    "_rows": "_operators.dense.rows",
    "_selection": "_operators.dense.selection",
    "_attention": "_operators.sequence.attention",
    "_levels": "_operators.sequence.levels",
    "_padding": "_operators.sequence.padding",
    "_segments": "_operators.sequence.segments",
    "_sequence_fill": "_operators.sequence.fill",
    "_sequences": "_operators.sequence.sequences",
    "_splicing": "_operators.sequence.splicing",
    "_crf": "_operators.structured.crf",
    "_ctc": "_operators.structured.ctc",
    "_edit_distance": "_operators.structured.edit_distance",
    "_control": "_operators.control.blocks",
    "_decoding": "_operators.control.decoding",
    "_dynamic_rnn": "_operators.control.dynamic_rnn",
    "_generation": "_operators.control.generation",
    "_tensor_arrays": "_operators.control.tensor_arrays",
    "_executor": "_runtime.executor",
    "_memory": "_runtime.memory",
    "_model": "_runtime.model",
    "_placement": "_runtime.placement",
    "_precision": "_runtime.precision",
    "_profiler": "_runtime.profiler",
    "_ranks": "_runtime.ranks",
    "_averages": "_training.averages",
    "_checkpoints": "_training.checkpoints",
    "_fit": "_training.fit",
    "_shards": "_training.shards",
}


def install() -> None:
    for name, path in _MODULES.items():
        module = sys.modules[f"lodrt.{name}"] = importlib.import_module(f"lodrt.{path}")
        _relabel(module, module.__name__, f"lodrt.{name}")


def _relabel(scope: object, path: str, name: str) -> None:
    """Sets the `__module__` of what was defined in `scope`. Methods have one of their own."""
    for member in list(vars(scope).values()):
        thing: Any = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if inspect.isfunction(thing) and thing.__module__ == path:
            thing.__module__ = name
        elif inspect.isclass(thing) and thing.__module__ == path:
            _relabel_class(thing, path, name)


def _relabel_class(cls: Any, path: str, name: str) -> None:
    # From Python 3.13, a change of module drops the line at which `inspect` finds the source.
    line = vars(cls).get("__firstlineno__")
    cls.__module__ = name
    if line is not None:
        cls.__firstlineno__ = line
    _relabel(cls, path, name)
