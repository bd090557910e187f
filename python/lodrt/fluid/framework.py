"""Programs and variables, under the path by which many scripts import them."""

from lodrt.fluid._coverage import refuser
from lodrt.fluid._places import cpu_places, is_compiled_with_cuda
from lodrt.fluid._program import (
    Program,
    default_main_program,
    default_startup_program,
    name_scope,
    program_guard,
    switch_main_program,
    switch_startup_program,
)
from lodrt.fluid._types import grad_var_name
from lodrt.fluid._variable import Parameter, Variable

__all__ = [
    "Parameter",
    "Program",
    "Variable",
    "cpu_places",
    "default_main_program",
    "default_startup_program",
    "grad_var_name",
    "is_compiled_with_cuda",
    "name_scope",
    "program_guard",
    "switch_main_program",
    "switch_startup_program",
]
__getattr__ = refuser(__name__)
