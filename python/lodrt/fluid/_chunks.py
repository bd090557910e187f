"""Counts chunks, such as named entities, for `chunk_eval`. It is done on the host, after a run."""

from typing import Any

import numpy as np

from lodrt._data.arrays import Array
from lodrt._errors import InvalidValueError
from lodrt.fluid._lod_tensor import LoDTensor, wrap

# A tag is `chunk type * len(scheme) + position`, and the tag after all of those is "outside".
SCHEMES = {"IOB": "BI", "IOE": "IE", "IOBES": "BIES", "plain": "I"}
OUTPUTS = (
    "Precision",
    "Recall",
    "F1-Score",
    "NumInferChunks",
    "NumLabelChunks",
    "NumCorrectChunks",
)

Chunk = tuple[int, int, int, int]  # The sequence, the first and last place in it, and the type.


def evaluate(inputs: dict[str, LoDTensor], attrs: dict[str, Any]) -> dict[str, LoDTensor]:
    """The operator's outputs by slot."""
    guessed, true = inputs["Inference"], inputs["Label"]
    if guessed._read().size != true._read().size or guessed._lod != true._lod:
        raise InvalidValueError("chunk_eval: input and label differ in their sizes or their LoD.")
    guesses, truths = (_chunks(_split(x, inputs.get("SeqLength")), attrs) for x in (guessed, true))
    correct = len(guesses & truths)
    totals = (len(guesses), len(truths), (len(guesses) + len(truths)) / 2)
    results = [np.array([correct / total if total else 0], np.float32) for total in totals]
    results += [np.array([count], np.int64) for count in (len(guesses), len(truths), correct)]
    return {slot: wrap(result, []) for slot, result in zip(OUTPUTS, results, strict=True)}


def _split(tags: LoDTensor, lengths: LoDTensor | None) -> list[Array]:
    if lengths is None:
        return np.split(tags._read().ravel(), tags._lod[-1][1:-1])
    rows = zip(tags._read(), lengths._read().ravel(), strict=True)
    return [row.ravel()[:length] for row, length in rows]


def _chunks(sequences: list[Array], attrs: dict[str, Any]) -> set[Chunk]:
    positions = SCHEMES[attrs["chunk_scheme"]]
    chunks: list[Chunk] = []
    for number, sequence in enumerate(sequences):
        open_type = None
        for place, tag in enumerate(sequence.tolist()):
            kind, position = tag // len(positions), positions[tag % len(positions)]
            continues = kind == open_type and position in "IE"
            first = chunks.pop()[1] if continues else place
            chunks.append((number, first, place, kind))
            open_type = kind if position in "BI" else None
    ignored = {attrs["num_chunk_types"], *attrs["excluded_chunk_types"]}
    return {chunk for chunk in chunks if chunk[3] not in ignored}
