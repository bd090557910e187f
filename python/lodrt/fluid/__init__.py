"""The Python API of PaddlePaddle 1.8's `paddle.fluid`, for scripts that were written against it.

Layers append Fluid's operators, which mean just what they do in a model that `lr.load` opens.
The examples in these docstrings assume `from lodrt import fluid`.
"""

from lodrt.fluid import (
    core,
    initializer,
    io,
    layers,
    nets,
    optimizer,
    param_attr,
    regularizer,
    unique_name,
)
from lodrt.fluid._coverage import refuser
from lodrt.fluid._executor import Executor
from lodrt.fluid._install import install
from lodrt.fluid._lod_tensor import (
    DataFeeder,
    LoDTensor,
    create_lod_tensor,
    create_random_int_lodtensor,
)
from lodrt.fluid._places import CPUPlace, CUDAPlace
from lodrt.fluid._program import (
    Program,
    default_main_program,
    default_startup_program,
    program_guard,
)
from lodrt.fluid._scope import Scope, global_scope, scope_guard
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._inputs import data_as_given as data
from lodrt.fluid.layers._inputs import embedding_v2 as embedding
from lodrt.fluid.layers._inputs import one_hot_v2 as one_hot
from lodrt.fluid.param_attr import ParamAttr

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "DataFeeder",
    "Executor",
    "LoDTensor",
    "ParamAttr",
    "Program",
    "Scope",
    "Variable",
    "core",
    "create_lod_tensor",
    "create_random_int_lodtensor",
    "data",
    "default_main_program",
    "default_startup_program",
    "embedding",
    "global_scope",
    "initializer",
    "install",
    "io",
    "layers",
    "nets",
    "one_hot",
    "optimizer",
    "param_attr",
    "program_guard",
    "regularizer",
    "scope_guard",
    "unique_name",
]
__getattr__ = refuser(__name__)
