"""Trains and runs models over sequences of unequal length, with no padding.

The examples in the docstrings assume `import lodrt as lr` and `import numpy as np`.
"""

import importlib
from typing import TYPE_CHECKING

from lodrt import _core, _pickle_names, distributed, fp8, initializers, nn, optim
from lodrt._data.batches import Batches
from lodrt._data.tensor import LoDTensor, RankTable, lod_tensor
from lodrt._errors import Error
from lodrt._flags import get_flags, set_flags
from lodrt._graph.gradients import gradients
from lodrt._graph.inputs import data
from lodrt._graph.parameters import ParamAttr, parameter
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable
from lodrt._operators.control.blocks import cond, while_loop
from lodrt._operators.control.decoding import beam_search, greedy_search
from lodrt._operators.control.dynamic_rnn import DynamicRNN
from lodrt._operators.control.generation import generate, sample
from lodrt._operators.control.tensor_arrays import (
    array_length,
    array_read,
    array_to_lod_tensor,
    array_write,
    lod_tensor_to_array,
    max_sequence_len,
    reorder_by_rank,
    restore_order,
    shrink_memory,
    tensor_array,
)
from lodrt._operators.convolution.convolutions import conv, sequence_conv
from lodrt._operators.convolution.norms import batch_norm, sequence_norm
from lodrt._operators.convolution.pools import sequence_window_pool, window_pool
from lodrt._operators.dense.activations import (
    elu,
    gelu,
    hard_sigmoid,
    hard_swish,
    leaky_relu,
    log_sigmoid,
    relu6,
    silu,
    softplus,
    softsign,
)
from lodrt._operators.dense.constants_like import full_like, ones_like, zeros_like
from lodrt._operators.dense.elementwise import (
    abs,
    cast,
    clip,
    cos,
    exp,
    floor,
    log,
    maximum,
    minimum,
    relu,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    stop_gradient,
    tanh,
)
from lodrt._operators.dense.losses import binary_cross_entropy_with_logits, mse_loss
from lodrt._operators.dense.neural import (
    argmax,
    cross_entropy,
    dropout,
    embedding,
    layer_norm,
    log_softmax,
    rms_norm,
    softmax,
)
from lodrt._operators.dense.reductions import all, any, argmin, logsumexp, max, min
from lodrt._operators.dense.rows import (
    concat,
    cumsum,
    matmul,
    mean,
    reshape,
    split,
    stack,
    sum,
    transpose,
)
from lodrt._operators.dense.selection import one_hot, take, take_along_axis, top_k, where
from lodrt._operators.sequence.attention import attention, self_attention
from lodrt._operators.sequence.levels import lod_add_level, lod_drop_level, lod_reset
from lodrt._operators.sequence.padding import (
    sequence_mask,
    sequence_pad,
    sequence_unpad,
    sequence_window,
)
from lodrt._operators.sequence.segments import segment_reduce
from lodrt._operators.sequence.sequences import (
    lod_rank_table,
    sequence_expand,
    sequence_lengths,
    sequence_pool,
    sequence_positions,
    sequence_reshape,
    sequence_softmax,
)
from lodrt._operators.sequence.splicing import (
    sequence_concat,
    sequence_gather,
    sequence_reverse,
    sequence_shift,
    sequence_slice,
)
from lodrt._operators.structured.crf import crf_decode, crf_loss
from lodrt._operators.structured.ctc import ctc_beam_search, ctc_greedy_decode, ctc_loss
from lodrt._operators.structured.edit_distance import edit_distance
from lodrt._runtime.executor import Executor
from lodrt._runtime.memory import empty_cache
from lodrt._runtime.model import Model, load, save
from lodrt._runtime.precision import PrecisionReport, compare_precision
from lodrt._runtime.profiler import Profiler
from lodrt._training.checkpoints import load_checkpoint, read_weights, save_checkpoint
from lodrt._training.fit import fit

__all__ = [
    "Batches",
    "DynamicRNN",
    "Error",
    "Executor",
    "LoDTensor",
    "Model",
    "ParamAttr",
    "PrecisionReport",
    "Profiler",
    "Program",
    "RankTable",
    "Variable",
    "abs",
    "all",
    "any",
    "argmax",
    "argmin",
    "array_length",
    "array_read",
    "array_to_lod_tensor",
    "array_write",
    "attention",
    "batch_norm",
    "beam_search",
    "binary_cross_entropy_with_logits",
    "cast",
    "clip",
    "compare_precision",
    "concat",
    "cond",
    "conv",
    "cos",
    "crf_decode",
    "crf_loss",
    "cross_entropy",
    "ctc_beam_search",
    "ctc_greedy_decode",
    "ctc_loss",
    "cumsum",
    "data",
    "distributed",
    "dropout",
    "edit_distance",
    "elu",
    "embedding",
    "empty_cache",
    "exp",
    "fit",
    "floor",
    "fp8",
    "full_like",
    "gelu",
    "generate",
    "get_flags",
    "gradients",
    "greedy_search",
    "hard_sigmoid",
    "hard_swish",
    "initializers",
    "layer_norm",
    "leaky_relu",
    "load",
    "load_checkpoint",
    "lod_add_level",
    "lod_drop_level",
    "lod_rank_table",
    "lod_reset",
    "lod_tensor",
    "lod_tensor_to_array",
    "log",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "matmul",
    "max",
    "max_sequence_len",
    "maximum",
    "mean",
    "min",
    "minimum",
    "mse_loss",
    "nn",
    "one_hot",
    "ones_like",
    "optim",
    "parameter",
    "read_weights",
    "relu",
    "relu6",
    "reorder_by_rank",
    "reshape",
    "restore_order",
    "rms_norm",
    "sample",
    "save",
    "save_checkpoint",
    "segment_reduce",
    "self_attention",
    "sequence_concat",
    "sequence_conv",
    "sequence_expand",
    "sequence_gather",
    "sequence_lengths",
    "sequence_mask",
    "sequence_norm",
    "sequence_pad",
    "sequence_pool",
    "sequence_positions",
    "sequence_reshape",
    "sequence_reverse",
    "sequence_shift",
    "sequence_slice",
    "sequence_softmax",
    "sequence_unpad",
    "sequence_window",
    "sequence_window_pool",
    "set_flags",
    "shrink_memory",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "softmax",
    "softplus",
    "softsign",
    "split",
    "sqrt",
    "square",
    "stack",
    "stop_gradient",
    "sum",
    "take",
    "take_along_axis",
    "tanh",
    "tensor_array",
    "top_k",
    "transpose",
    "where",
    "while_loop",
    "window_pool",
    "zeros_like",
]

__version__: str = _core.VERSION

_pickle_names.install()
_core.set_flags_from_environment()

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name):
        """Imports `lodrt.fluid` on first use, as few programs need it."""
        if name == "fluid":
            return importlib.import_module("lodrt.fluid")
        raise AttributeError(f"module 'lodrt' has no attribute {name!r}")
