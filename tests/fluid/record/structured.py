"""Conditional random fields and CTC."""

import numpy as np
import paddle.fluid as fluid
from case import BATCHES, WITH_EMPTY, Batch, case, constant, integers, the_lengths
from case import the_other_lengths as the_label_lengths
from paddle.fluid import layers
from raw import operator

TRANSITION = fluid.ParamAttr("crfw")
# CTC needs enough frames for the labels and for the blanks between repeats.
ALIGNABLE = (Batch([4, 5, 1], [2, 3, 1], None), Batch([3, 5], [1, 2], None))


@case(WITH_EMPTY)
def crf(inputs):
    emission = inputs.sequence("emission", [3])
    label = inputs.sequence("label", [1], "int64", integers(3))
    return {
        "cost": layers.linear_chain_crf(emission, label, TRANSITION),
        "path": layers.crf_decoding(emission, TRANSITION),
        "correct": layers.crf_decoding(emission, TRANSITION, label),
    }


@case(WITH_EMPTY)
def crf_padded(inputs):
    emission = inputs.row("emission", [4, 3])
    label = inputs.row("label", [4], "int64", integers(3))
    length = inputs.row("length", [1], "int64", the_lengths)
    return {
        "cost": layers.linear_chain_crf(emission, label, TRANSITION, length),
        "path": layers.crf_decoding(emission, TRANSITION, length=length),
        "correct": layers.crf_decoding(emission, TRANSITION, label, length),
    }


@case(ALIGNABLE)
def warpctc(inputs):
    logits = inputs.sequence("logits", [4])
    label = inputs.other_sequence("label", [1], "int32", integers(3, low=1))
    return {
        "first_blank": layers.warpctc(logits, label),
        "last_blank": layers.warpctc(logits, label, blank=3, norm_by_times=True),
    }


@case(ALIGNABLE)
def warpctc_padded(inputs):
    time_major = layers.transpose(inputs.row("logits", [5, 4]), [1, 0, 2])
    loss = layers.warpctc(
        time_major,
        inputs.row("label", [3], "int32", integers(4, low=1)),
        input_length=inputs.row("length", [], "int64", the_lengths),
        label_length=inputs.row("label_length", [], "int64", the_label_lengths),
    )
    return {"loss": loss}


@case((*WITH_EMPTY, Batch([9, 7], None, None)))
def ctc_align(inputs):
    ids = inputs.sequence("ids", [1], "int64", integers(3))
    options = {"outputs": ["Output"], "dtype": "int64"}
    return {
        "greedy": layers.ctc_greedy_decoder(inputs.sequence("scores", [3]), blank=2),
        "merged": operator("ctc_align", {"Input": ids}, **options),
        "unmerged": operator("ctc_align", {"Input": ids}, merge_repeated=False, blank=1, **options),
    }


@case(BATCHES)
def ctc_align_keeps_nothing(inputs):
    scores = inputs.sequence("scores", [2], values=constant(np.array([1, 0])))
    return {"greedy": layers.ctc_greedy_decoder(scores, blank=0)}


@case(WITH_EMPTY)
def ctc_align_padded(inputs):
    length = inputs.row("length", [1], "int64", the_lengths)
    ids, kept = layers.ctc_greedy_decoder(inputs.row("scores", [4, 3]), 0, length, padding_value=9)
    return {"ids": ids, "kept": kept}
