"""Which operators of a program's first block bear on which variables."""

from collections.abc import Collection, Iterator

from lodrt.fluid._program import Block, Operator
from lodrt.fluid._types import VarType

_WITH_VALUES = (VarType.LOD_TENSOR, VarType.LOD_TENSOR_ARRAY, VarType.LOD_RANK_TABLE)


def needed(
    block: Block, targets: Collection[str], given: Collection[str] = ()
) -> tuple[list[Operator], set[str]]:
    """The operators that compute `targets` from `given`, and all the names involved."""
    # A variable may be written many times, in part or perhaps not at all, so each write stays.
    ops, names = [], set(targets)
    for op in reversed(block.ops):
        if op.type != "fetch" and names.intersection(op.output_arg_names).difference(given):
            ops.append(op)
            names.update(op.input_arg_names)
    return ops[::-1], names


def left_in_scope(block: Block, ops: list[Operator], fed: Collection[str]) -> list[str]:
    """The persistable variables to which a run of `ops` gives new values.

    A run needs only the feeds of what it fetches or updates, so a result that was merely marked
    persistable is left out if one of its own feeds is missing.
    """
    unknown = {name for name, variable in block.vars.items() if variable._is_input} - set(fed)
    changed = [name for name in fed if block.has_var(name) and block.var(name)._is_input]
    for op in ops:
        changed += _writes(op)
        if unknown.intersection(op.input_arg_names):
            unknown.update(_writes(op))
    variables = (block.var(name) for name in dict.fromkeys(changed) if block.has_var(name))
    return [
        variable.name
        for variable in variables
        if variable.persistable
        and variable.type in _WITH_VALUES
        and (variable._is_stored or variable.name not in unknown)
    ]


def _writes(op: Operator) -> Iterator[str]:
    frozen = op.attrs.get("is_test") or op.attrs.get("use_global_stats")
    for slot, names in op.outputs.items():
        if op.type != "feed" and not (frozen and slot in ("MeanOut", "VarianceOut")):
            yield from names
