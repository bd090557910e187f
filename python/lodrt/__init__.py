"""Trains and runs models over sequences of unequal length, with no padding.

The examples in the docstrings assume `import lodrt as lr` and `import numpy as np`.
"""

from lodrt import _core, initializers, nn, optim
from lodrt._batches import Batches
from lodrt._crf import crf_decode, crf_loss
from lodrt._ctc import ctc_greedy_decode, ctc_loss
from lodrt._dynamic_rnn import DynamicRNN
from lodrt._edit_distance import edit_distance
from lodrt._elementwise import (
    abs,
    cast,
    cos,
    exp,
    log,
    maximum,
    minimum,
    relu,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    tanh,
)
from lodrt._errors import Error
from lodrt._executor import Executor
from lodrt._fit import fit
from lodrt._flags import get_flags, set_flags
from lodrt._gradients import gradients
from lodrt._inputs import data
from lodrt._levels import lod_add_level, lod_drop_level, lod_reset
from lodrt._model import Model, load, save
from lodrt._neural import (
    argmax,
    cross_entropy,
    dropout,
    embedding,
    layer_norm,
    log_softmax,
    softmax,
)
from lodrt._padding import sequence_mask, sequence_pad, sequence_unpad, sequence_window
from lodrt._parameters import ParamAttr, parameter
from lodrt._program import Program
from lodrt._rows import concat, matmul, mean, reshape, split, sum
from lodrt._segments import segment_reduce
from lodrt._sequences import (
    lod_rank_table,
    sequence_expand,
    sequence_lengths,
    sequence_pool,
    sequence_positions,
    sequence_reshape,
    sequence_softmax,
)
from lodrt._splicing import (
    sequence_concat,
    sequence_gather,
    sequence_reverse,
    sequence_shift,
    sequence_slice,
)
from lodrt._tensor import LoDTensor, RankTable, lod_tensor
from lodrt._variable import Variable

__all__ = [
    "Batches",
    "DynamicRNN",
    "Error",
    "Executor",
    "LoDTensor",
    "Model",
    "ParamAttr",
    "Program",
    "RankTable",
    "Variable",
    "abs",
    "argmax",
    "cast",
    "concat",
    "cos",
    "crf_decode",
    "crf_loss",
    "cross_entropy",
    "ctc_greedy_decode",
    "ctc_loss",
    "data",
    "dropout",
    "edit_distance",
    "embedding",
    "exp",
    "fit",
    "get_flags",
    "gradients",
    "initializers",
    "layer_norm",
    "load",
    "lod_add_level",
    "lod_drop_level",
    "lod_rank_table",
    "lod_reset",
    "lod_tensor",
    "log",
    "log_softmax",
    "matmul",
    "maximum",
    "mean",
    "minimum",
    "nn",
    "optim",
    "parameter",
    "relu",
    "reshape",
    "save",
    "segment_reduce",
    "sequence_concat",
    "sequence_expand",
    "sequence_gather",
    "sequence_lengths",
    "sequence_mask",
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
    "set_flags",
    "sigmoid",
    "sign",
    "sin",
    "softmax",
    "split",
    "sqrt",
    "square",
    "sum",
    "tanh",
]

__version__: str = _core.VERSION

_core.set_flags_from_environment()
