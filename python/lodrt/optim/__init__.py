"""Optimizers, with their clipping, regularizers and learning-rate schedules."""

from lodrt._parameters import L1Decay, L2Decay
from lodrt.optim._optimizers import SGD, Adam, ClipByGlobalNorm
from lodrt.optim._schedules import CosineDecay, LinearDecay

__all__ = ["SGD", "Adam", "ClipByGlobalNorm", "CosineDecay", "L1Decay", "L2Decay", "LinearDecay"]
