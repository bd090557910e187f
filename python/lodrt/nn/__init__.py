"""Layers: objects that hold parameters.

A layer learns its input's width and dtype at its first call. Calling it again, in any program,
uses the same weights. Its parameters are named after `name=`, or else after a counter of the
program that first calls it: "linear_0.weight", "linear_1.weight" and so on.
"""

from lodrt.nn._cells import GRUCell, LSTMCell
from lodrt.nn._convolution import Conv, SequenceConv
from lodrt.nn._crf import CRF
from lodrt.nn._layers import Embedding, LayerNorm, Linear, RMSNorm
from lodrt.nn._recurrent import GRU, LSTM, RNN

__all__ = [
    "CRF",
    "GRU",
    "LSTM",
    "RNN",
    "Conv",
    "Embedding",
    "GRUCell",
    "LSTMCell",
    "LayerNorm",
    "Linear",
    "RMSNorm",
    "SequenceConv",
]
