"""The Python API of PaddlePaddle 1.8's `paddle.fluid`, for scripts that were written against it.

Layers append Fluid's operators, which mean just what they do in a model that `lr.load` opens.
The examples in these docstrings assume `from lodrt import fluid`.
"""

from lodrt.fluid import (
    backward,
    compiler,
    core,
    data_feeder,
    executor,
    framework,
    initializer,
    io,
    layers,
    lod_tensor,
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
    LoDTensorArray,
    create_lod_tensor,
    create_random_int_lodtensor,
)
from lodrt.fluid._lod_tensor import LoDTensor as Tensor
from lodrt.fluid._places import CPUPlace, CUDAPlace, cpu_places, is_compiled_with_cuda
from lodrt.fluid._program import (
    Program,
    default_main_program,
    default_startup_program,
    name_scope,
    program_guard,
)
from lodrt.fluid._scope import Scope, global_scope, scope_guard
from lodrt.fluid._variable import Variable
from lodrt.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from lodrt.fluid.layers._inputs import data_as_given as data
from lodrt.fluid.layers._inputs import embedding_v2 as embedding
from lodrt.fluid.layers._inputs import one_hot_v2 as one_hot
from lodrt.fluid.param_attr import ParamAttr

__all__ = [
    "BuildStrategy",
    "CPUPlace",
    "CUDAPlace",
    "CompiledProgram",
    "DataFeeder",
    "ExecutionStrategy",
    "Executor",
    "LoDTensor",
    "LoDTensorArray",
    "ParamAttr",
    "Program",
    "Scope",
    "Tensor",
    "Variable",
    "backward",
    "compiler",
    "core",
    "cpu_places",
    "create_lod_tensor",
    "create_random_int_lodtensor",
    "data",
    "data_feeder",
    "default_main_program",
    "default_startup_program",
    "embedding",
    "executor",
    "framework",
    "global_scope",
    "initializer",
    "install",
    "io",
    "is_compiled_with_cuda",
    "layers",
    "lod_tensor",
    "name_scope",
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
