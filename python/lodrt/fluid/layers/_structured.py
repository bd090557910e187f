"""Conditional random fields, CTC, chunk counts and beam search."""

from collections.abc import Sequence

from lodrt._arguments import as_int
from lodrt._errors import InvalidValueError
from lodrt.fluid import _chunks
from lodrt.fluid._variable import Variable
from lodrt.fluid.layers._layer import Layer, ints
from lodrt.fluid.layers._math import topk
from lodrt.fluid.layers._tensors import squeeze
from lodrt.fluid.param_attr import Attr, as_param_attr


def linear_chain_crf(
    input: Variable, label: Variable, param_attr: Attr = None, length: Variable | None = None
) -> Variable:
    """The negative log-likelihood of each sequence's tags. With `length` the batch is padded.

    Its parameter has a row of start scores, a row of end scores, and then the transitions.
    """
    layer = Layer("linear_chain_crf")
    tags = layer.check(input).shape[-1]
    transition = layer.parameter(param_attr, [tags + 2, tags], input.dtype)
    inputs = {"Emission": input, "Transition": transition, "Label": label, "Length": length}
    outputs = ["Alpha", "EmissionExps", "TransitionExps", "LogLikelihood"]
    return layer.ops("linear_chain_crf", inputs, outputs)[-1]


def crf_decoding(
    input: Variable, param_attr: Attr, label: Variable | None = None, length: Variable | None = None
) -> Variable:
    """The best tags under the parameter that `param_attr` names, or 1 where they match `label`."""
    layer = Layer("crf_decoding")
    transition = layer.program.global_block().var(str(as_param_attr(param_attr).name))
    inputs = {"Emission": input, "Transition": transition, "Label": label, "Length": length}
    return layer.ops("crf_decoding", inputs, ["ViterbiPath"])[0]


def chunk_eval(
    input: Variable,
    label: Variable,
    chunk_scheme: str,
    num_chunk_types: int,
    excluded_chunk_types: Sequence[int] | None = None,
    seq_length: Variable | None = None,
) -> tuple[Variable, ...]:
    """Precision, recall and F1 of chunks, and the counts of inferred, true and correct ones.

    The results can be fetched, but not computed with or saved.
    """
    layer = Layer("chunk_eval")
    if chunk_scheme not in _chunks.SCHEMES:
        raise InvalidValueError(f"chunk_eval: {chunk_scheme!r} is none of {list(_chunks.SCHEMES)}.")
    if seq_length is None and not layer.check(label).lod_level:
        raise InvalidValueError("chunk_eval: label has no LoD, so give seq_length.")
    results = {}
    for slot in _chunks.OUTPUTS:
        results[slot] = layer.temporary(dtype="int64" if slot.startswith("Num") else "float32")
        results[slot].shape = (1,)
    layer.append(
        "chunk_eval",
        {"Inference": input, "Label": label, "SeqLength": seq_length},
        results,
        chunk_scheme=chunk_scheme,
        num_chunk_types=as_int(num_chunk_types, "chunk_eval: num_chunk_types", 1),
        excluded_chunk_types=ints(excluded_chunk_types or [], "chunk_eval: excluded_chunk_types"),
    )
    return tuple(results.values())


def warpctc(
    input: Variable,
    label: Variable,
    blank: int = 0,
    norm_by_times: bool = False,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
) -> Variable:
    """The CTC loss of each sequence of logits. With the lengths, `input` is padded, time first."""
    lengths = {"LogitsLength": input_length, "LabelLength": label_length}
    return Layer("warpctc").ops(
        "warpctc",
        {"Logits": input, "Label": label, **lengths},
        ["Loss", "WarpCTCGrad"],
        blank=int(blank),
        norm_by_times=bool(norm_by_times),
    )[0]


def ctc_greedy_decoder(
    input: Variable,
    blank: int,
    input_length: Variable | None = None,
    padding_value: int = 0,
    name: str | None = None,
) -> Variable | tuple[Variable, Variable]:
    """Each row's best class, without repeats and blanks. With `input_length`, also the lengths."""
    layer = Layer("ctc_greedy_decoder", name)
    _, best = topk(input, 1)
    attrs = {"blank": int(blank), "merge_repeated": True, "padding_value": int(padding_value)}
    if input_length is None:
        return layer.ops("ctc_align", {"Input": best}, ["Output"], **attrs)[0]
    inputs = {"Input": squeeze(best, [2]), "InputLength": input_length}
    ids, lengths = layer.ops("ctc_align", inputs, ["Output", "OutputLength"], **attrs)
    return ids, lengths


def beam_search(
    pre_ids: Variable,
    pre_scores: Variable,
    ids: Variable | None,
    scores: Variable,
    beam_size: int,
    end_id: int,
    level: int = 0,
    is_accumulated: bool = True,
    name: str | None = None,
    return_parent_idx: bool = False,
) -> tuple[Variable, ...]:
    """One step of a search: each source's best ids, their scores and, if asked, their prefixes."""
    scores, ids, parents = Layer("beam_search", name).ops(
        "beam_search",
        {"pre_ids": pre_ids, "pre_scores": pre_scores, "ids": ids, "scores": scores},
        ["selected_scores", "selected_ids", "parent_idx"],
        level=int(level),
        beam_size=int(beam_size),
        end_id=int(end_id),
        is_accumulated=bool(is_accumulated),
    )
    return (ids, scores, parents) if return_parent_idx else (ids, scores)


def beam_search_decode(
    ids: Variable, scores: Variable, beam_size: int, end_id: int, name: str | None = None
) -> tuple[Variable, Variable]:
    """Each source's hypotheses and their scores, best first, from the arrays of all steps."""
    sentences, sentence_scores = Layer("beam_search_decode", name).ops(
        "beam_search_decode",
        {"Ids": ids, "Scores": scores},
        ["SentenceIds", "SentenceScores"],
        beam_size=int(beam_size),
        end_id=int(end_id),
    )
    return sentences, sentence_scores
