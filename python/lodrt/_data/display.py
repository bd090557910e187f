"""Abridged views of values, as text and for notebooks."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from lodrt._data.arrays import Array

_SAMPLES_AT_EACH_END = 5
_ENTRIES_AT_EACH_END = 3
_SAMPLE_WIDTH = 200


def abridged_rows(
    count: int, describe: Callable[[int], tuple[object, ...]]
) -> list[tuple[object, ...]]:
    """`(i, *describe(i))` for the first and the last few of `count`, with "..." between them."""
    return [
        ("...",) if i is None else (i, *describe(i)) for i in _ends(0, count, _SAMPLES_AT_EACH_END)
    ]


def sample_text(offsets: Sequence[Sequence[int]], sample: int, row: Callable[[int], Array]) -> str:
    """One sample as nested lists. However large it is, only what is shown is read."""
    text = ""
    for piece in _pieces(offsets, sample, row):
        text += piece
        if len(text) > _SAMPLE_WIDTH:
            return text[:_SAMPLE_WIDTH] + " ..."
    return text


def html_table(caption: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (html.escape(str(cell)) for cell in cells)
        return (
            "<tr>" + "".join(f'<{tag} style="text-align:left">{t}</{tag}>' for t in texts) + "</tr>"
        )

    body = "".join(line("td", row) for row in rows)
    return f"<table><caption>{html.escape(caption)}</caption>{line('th', heads)}{body}</table>"


def _ends(begin: int, end: int, each: int) -> Sequence[int | None]:
    if end - begin <= 2 * each + 1:
        return range(begin, end)
    return [*range(begin, begin + each), None, *range(end - each, end)]


def _pieces(
    offsets: Sequence[Sequence[int]], entry: int, row: Callable[[int], Array]
) -> Iterator[str]:
    if not offsets:
        yield from _element_pieces(row(entry))
        return
    begin, end = offsets[0][entry : entry + 2]
    yield from _listed(begin, end, lambda i: _pieces(offsets[1:], i, row))


def _element_pieces(row: Array) -> Iterator[str]:
    if row.ndim > 0:
        yield from _listed(0, len(row), lambda i: _element_pieces(row[i, ...]))
    elif np.issubdtype(row.dtype, np.floating):
        yield f"{row.item():.5g}"
    else:
        yield repr(row.item())


def _listed(begin: int, end: int, pieces: Callable[[int], Iterator[str]]) -> Iterator[str]:
    yield "["
    for i in _ends(begin, end, _ENTRIES_AT_EACH_END):
        if i != begin:
            yield ", "
        yield from ["..."] if i is None else pieces(i)
    yield "]"
