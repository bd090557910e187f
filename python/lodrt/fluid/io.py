"""Reads and writes Fluid's own files. Values come from and go to the global scope."""

import os
from collections.abc import Callable, Sequence
from typing import TypeAlias

from lodrt import _core
from lodrt._arguments import as_list
from lodrt._errors import FileError, WrongTypeError
from lodrt._runtime.model import _as_path
from lodrt.fluid._coverage import refuser
from lodrt.fluid._errors import UnreadableModelError, WrongKindError, widening
from lodrt.fluid._executor import Executor
from lodrt.fluid._export import for_inference
from lodrt.fluid._program import Program, as_program
from lodrt.fluid._scope import Scope, global_scope
from lodrt.fluid._types import VarType
from lodrt.fluid._variable import Parameter, Variable

__all__ = [
    "is_parameter",
    "is_persistable",
    "load_inference_model",
    "load_params",
    "load_persistables",
    "load_vars",
    "save_inference_model",
    "save_params",
    "save_persistables",
    "save_vars",
]
__getattr__ = refuser(__name__)

Path: TypeAlias = str | os.PathLike[str]
Predicate: TypeAlias = Callable[[Variable], bool]

_WITHOUT_DATA = (VarType.FEED_MINIBATCH, VarType.FETCH_LIST, VarType.READER, VarType.RAW)


def is_parameter(var: Variable) -> bool:
    """Whether a layer made it as a weight."""
    return isinstance(var, Parameter)


def is_persistable(var: Variable) -> bool:
    """Whether runs take its value from the scope, as for a parameter or an optimizer's state."""
    return var._is_stored and var.type not in _WITHOUT_DATA


def save_vars(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    vars: Sequence[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: str | None = None,
) -> None:
    """Saves `vars`, or else those of the program that `predicate` accepts.

    Each goes to a file of its name in `dirname`, unless `filename` names one file for all.
    """
    names = {variable.name for variable in _choose(main_program, vars, predicate)}
    scope = global_scope()
    scope._require(names)
    arrays = {name: scope._read()[name] for name in names}
    os.makedirs(dirname, exist_ok=True)
    _core.write_fluid_parameters(_join(dirname, filename), arrays, filename is not None)


def load_vars(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    vars: Sequence[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: str | None = None,
) -> None:
    """Loads what `save_vars` saved: all of it or, if a file is missing or does not fit, none."""
    _load(global_scope(), _choose(main_program, vars, predicate), dirname, filename)


def save_params(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    """Saves the parameters."""
    save_vars(executor, dirname, main_program, None, is_parameter, filename)


def load_params(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    """Loads the parameters."""
    load_vars(executor, dirname, main_program, None, is_parameter, filename)


def save_persistables(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    """Saves the parameters and the optimizers' state. That state is lodrt's, not Paddle's."""
    save_vars(executor, dirname, main_program, None, is_persistable, filename)


def load_persistables(
    executor: Executor,
    dirname: Path,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    """Loads the parameters and the optimizers' state."""
    load_vars(executor, dirname, main_program, None, is_persistable, filename)


def save_inference_model(
    dirname: Path,
    feeded_var_names: Sequence[str] | str,
    target_vars: Sequence[Variable] | Variable,
    executor: Executor,
    main_program: Program | None = None,
    model_filename: str | None = None,
    params_filename: str | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
) -> list[str]:
    """Saves what the targets need, in Fluid's format, and gives the names of the results.

    `lr.load` and `lodrt-run` open the folder. Without `export_for_deployment` the whole program is
    written as it stands, to a name that ends in ".main_program".
    """
    program = as_program(main_program, "save_inference_model: main_program")
    feeds = [feeded_var_names] if isinstance(feeded_var_names, str) else feeded_var_names
    targets = [target_vars] if isinstance(target_vars, Variable) else target_vars
    with widening(WrongTypeError, WrongKindError):
        exported = for_inference(
            program,
            as_list(feeds, "save_inference_model: feeded_var_names", "a list of names"),
            as_list(targets, "save_inference_model: target_vars", "a list of Variables"),
        )
    names = _columns(exported, "fetch")
    model = model_filename or "__model__"
    if not export_for_deployment:
        exported, model = program, f"{model}.main_program"
    os.makedirs(dirname, exist_ok=True)
    if not program_only:
        save_persistables(executor, dirname, exported, params_filename)
    blocks = [block._describe() for block in exported.blocks]
    _core.write_fluid_program(_join(dirname, model), blocks)
    return names


def load_inference_model(
    dirname: Path,
    executor: Executor,
    model_filename: str | None = None,
    params_filename: str | None = None,
    pserver_endpoints: None = None,
) -> tuple[Program, list[str], list[Variable]]:
    """Loads the parameters, and gives the program, the names of its inputs, and its results."""
    with widening(FileError, UnreadableModelError):
        return _load_model(global_scope(), dirname, model_filename, params_filename)


def _load_model(
    scope: Scope, dirname: Path, model: str | None, parameters: str | None
) -> tuple[Program, list[str], list[Variable]]:
    program = Program._from_blocks(_core.read_fluid_program(_join(dirname, model or "__model__")))
    _load(scope, _choose(program, None, is_persistable), dirname, parameters)
    targets = [program.global_block().var(name) for name in _columns(program, "fetch")]
    return program, _columns(program, "feed"), targets


def _columns(program: Program, kind: str) -> list[str]:
    ops = [op for op in program.global_block().ops if op.type == kind]
    ops.sort(key=lambda op: op.attrs.get("col", 0))
    return [
        name
        for op in ops
        for name in (op.output_arg_names if kind == "feed" else op.input_arg_names)
    ]


def _choose(
    program: Program | None, chosen: Sequence[Variable] | None, predicate: Predicate | None
) -> list[Variable]:
    if chosen is not None:
        return as_list(chosen, "vars", "a list of Variables")
    variables = as_program(program, "main_program").list_vars()
    return list(
        {each.name: each for each in filter(predicate or is_persistable, variables)}.values()
    )


def _load(scope: Scope, variables: list[Variable], dirname: Path, filename: str | None) -> None:
    described = [variable._describe() for variable in variables]
    path = _join(dirname, filename)
    scope._write(_core.read_fluid_parameters(path, described, filename is not None))


def _join(dirname: Path, filename: str | None) -> bytes:
    folder = _as_path(dirname, "dirname")
    return folder if filename is None else os.path.join(folder, _as_path(filename, "filename"))
