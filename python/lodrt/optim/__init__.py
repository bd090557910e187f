"""Optimizers, with their clipping, regularizers and learning-rate schedules."""

from lodrt._graph.parameters import L1Decay, L2Decay
from lodrt.optim._clipping import ClipByGlobalNorm, ClipByNorm, ClipByValue
from lodrt.optim._rules import SGD, Adagrad, Adam, AdamW
from lodrt.optim._schedules import CosineDecay, LinearDecay

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "ClipByGlobalNorm",
    "ClipByNorm",
    "ClipByValue",
    "CosineDecay",
    "L1Decay",
    "L2Decay",
    "LinearDecay",
]
