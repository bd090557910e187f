"""Cuts a program down to an inference model."""

from lodrt._errors import InvalidValueError
from lodrt.fluid._coverage import NotCoveredError, not_covered
from lodrt.fluid._data_flow import needed
from lodrt.fluid._program import Block, Operator, Program, program_guard
from lodrt.fluid._types import VarType
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers import scale


def for_inference(source: Program, feeds: list[str], targets: list[Variable]) -> Program:
    program = source.clone(for_test=True)
    block = program.global_block()
    targets = [block._own(target, "save_inference_model: a target") for target in targets]
    if program._computed_on_host().keys() & {target.name for target in targets}:
        raise NotCoveredError(not_covered("Saving a result of chunk_eval"))
    # Clients know the results by the names that Paddle's exporter gives them in this way.
    with program_guard(program):
        results = [
            target.name
            if target.dtype == VarType.BOOL or target.type != VarType.LOD_TENSOR
            else scale(target, name=f"save_infer_model/scale_{col}").name
            for col, target in enumerate(targets)
        ]
    block.ops = _needed(block, {block.var(name).name for name in feeds}, set(results))
    _drop_unused(program, {*feeds, *results})

    block.create_var("feed", type=VarType.FEED_MINIBATCH, persistable=True)
    block.create_var("fetch", type=VarType.FETCH_LIST, persistable=True)
    for col, name in enumerate(feeds):
        block.ops.insert(0, Operator("feed", {"X": ["feed"]}, {"Out": [name]}, {"col": col}))
    for col, name in enumerate(results):
        block.ops.append(Operator("fetch", {"X": [name]}, {"Out": ["fetch"]}, {"col": col}))
    return program


def _needed(block: Block, feeds: set[str], targets: set[str]) -> list[Operator]:
    kept, read = needed(block, targets, feeds)
    written = {name for op in kept if op.type != "feed" for name in op.output_arg_names}
    for variable in map(block.var, sorted(read - written - feeds)):
        if not variable._is_stored and variable.type == VarType.LOD_TENSOR:
            raise InvalidValueError(
                f'save_inference_model: the targets depend on the input "{variable.name}". Add it '
                "to feeded_var_names."
            )
    return kept


def _drop_unused(program: Program, used: set[str]) -> None:
    """Blocks that nothing runs any more are emptied, so that the others keep their numbers."""
    live = {0}
    for block in program.blocks:
        if block.idx not in live:
            block.ops = []
        for op in block.ops:
            live.add(op.attrs.get("sub_block", 0))
            used.update(op.input_arg_names, op.output_arg_names)
    for block in program.blocks:
        block.vars = {name: variable for name, variable in block.vars.items() if name in used}
