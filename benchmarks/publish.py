"""Puts a run's tables and chart into docs/performance.md, and its chief rows into README.md."""

import argparse
import json
import re
import statistics
import sys
import textwrap
from pathlib import Path
from typing import Any

from harness.chart import draw
from harness.report import details_path, thousands
from harness.rows import BUILD_DIR, ROOT
from serving import reports

Entry = dict[str, Any]
Table = dict[str, dict[int, Entry]]  # By name, and then by number of threads.

FIGURES = re.compile(r"(?<=<!-- make figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)
PEERS = {
    "packed": "PyTorch packed",
    "padded": "PyTorch padded",
    "native": "lodrt alone",
    **{f"chunks of {size}": "PyTorch chunkwise" for size in (16, 32, 64)},
}
# The rows that the README shows, and its words for them.
HEADLINES = {
    "infer-bilstm-128-b32": "A bidirectional LSTM",
    "train-bilstm-128-b32": "A bidirectional LSTM, training",
    "infer-normlstm-128-b32": "Your own LSTM with layer norms",
    "train-normlstm-128-b32": "Your own LSTM with layer norms, training",
    "train-tagger": "A whole tagger, training",
    "infer-beam": "Beam search",
    "infer-lac-b32": "LAC, from its Paddle files",
    "onnx-silero-frame": "Silero VAD, a frame of one stream",
    "onnx-silero-200-streams": "Silero VAD, a frame of 200 streams",
    "onnx-silero-file": "Silero VAD, a whole recording",
    "onnx-pyannote-10s": "pyannote's segmentation, 10 seconds",
    "onnx-gtcrn-frame": "GTCRN, a frame of one stream",
    "onnx-gtcrn-64-streams": "GTCRN, a frame of 64 streams",
    "onnx-dtln-frame": "DTLN, a frame of one stream",
    "onnx-dtln-64-streams": "DTLN, a frame of 64 streams",
    "onnx-dfn3-encoder": "DeepFilterNet3's encoder, 100 frames",
}
# Rows that have a twin on equal lengths, and the README's words for the two ratios.
PADDING_NOTES = {
    "infer-bilstm-128-b32": "**Most of the lead on batches comes from skipping padding.** The "
    "bidirectional LSTM runs at {} times the fastest peer's speed on real lengths, but at {} times "
    "where all the lengths are equal.",
    "int8-infer-bilstm-256-b32": "In [int8](docs/precision.md), at width 256 and beside the peers' "
    "own narrow precisions, those figures are {} and {}.",
}


def by_name(entries: list[Entry]) -> Table:
    table: Table = {}
    for entry in entries:
        table.setdefault(entry["name"], {})[entry["threads"]] = entry
    return table


def thread_counts(table: Table) -> dict[int, str]:
    counts = sorted({count for entries in table.values() for count in entries})
    return {count: f"{count} thread{'s' * (count > 1)}" for count in counts}


def peer_of(entry: Entry) -> str:
    name: str = entry["peer"]
    return PEERS.get(name, name)


def markdown(header: list[str], lines: list[list[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in [header, *lines])
    return "\n".join([head, "|---" * len(header) + "|", *body])


def figure(entry: Entry | None) -> str:
    """The figure that the target is about, in bold where it meets it."""
    if entry is None:
        return ""
    ratios = entry["ratios"]
    text = entry["cost"] if entry.get("absolute") else f"{statistics.median(ratios):.2f}"
    text = f"**{text}**" if entry["met"] else text
    if entry.get("absolute") or len(ratios) == 1:
        return text
    return f"{text} ({min(ratios):.2f} to {max(ratios):.2f})"


def speed_table(table: Table) -> str:
    counts = thread_counts(table)
    header = ["Row", f"Tokens a second, {counts[min(counts)]}", "Of the peak", "Best peer"]
    header += [*(f"Ratio, {words}" for words in counts.values()), "Floor", "Target"]
    lines = [
        [
            f"`{name}`",
            thousands(first["speed"]),
            f"{first['peak_share']:.0%}" if first["peak_share"] else "",
            peer_of(first),
            *(figure(entries.get(count)) for count in counts),
            f"{first['floor']:g}" if first["floor"] else "",
            f"{first['target']:g}",
        ]
        for name, entries in table.items()
        for first in [entries[min(entries)]]
    ]
    return markdown(header, lines)


def cost_table(table: Table) -> str:
    counts = thread_counts(table)
    header = ["Row", "lodrt", "Baseline", *(f"Result, {words}" for words in counts.values())]
    lines = [
        [
            f"`{name}`",
            first["cost"],
            f"{first['baseline']}, {first['against']}",
            *(figure(entries.get(count)) for count in counts),
            first["limit"],
        ]
        for name, entries in table.items()
        for first in [entries[min(entries)]]
    ]
    return markdown([*header, "Limit"], lines)


def figures(details: dict[str, Any]) -> str:
    rows, checks = details["rows"], details["checks"]
    peaks = [row["peak_flops"] / row["threads"] for row in rows if row["peak_flops"]]
    repeats = max(len(entry["ratios"]) for entry in rows)
    setting = (
        f"One run beside {details['setting']}"
        + (f", with a peak of {max(peaks) / 1e9:.0f} GFLOP/s a core" if peaks else "")
        + f". Each ratio is lodrt's speed over the best peer's: the median of {repeats} repeats, "
        "and their range. A figure in bold meets its target."
    )
    parts = [textwrap.fill(setting, 100), speed_table(by_name(rows))]
    if checks:
        parts.append("The other costs are ratios to a baseline, or have a unit. Less is better.")
        parts.append(cost_table(by_name(checks)))
    return "\n\n".join(parts)


def headlines(table: Table) -> str:
    lines = [
        [words, peer_of(entry), f"{entry['ratio']:.1f} times"]
        for name, words in HEADLINES.items()
        if (entry := table.get(name, {}).get(1))
    ]
    return markdown(["Work", "Fastest peer", "lodrt's speed over it"], lines)


def padding_note(table: Table) -> str:
    """How much of the lead is left where the peers need no padding."""
    sentences = [
        words.format(*(f"{table[name][1]['ratio']:.1f}" for name in (row, f"{row}-equal")))
        for row, words in PADDING_NOTES.items()
        if all(1 in table.get(name, {}) for name in (row, f"{row}-equal"))
    ]
    return textwrap.fill(" ".join(sentences), 110, break_on_hyphens=False)


def with_figures(page: Path, tables: str) -> str:
    text, found = FIGURES.subn(lambda _: f"\n{tables}\n\n", page.read_text(encoding="utf-8"))
    if not found:
        sys.exit(f"{page} lacks the comments <!-- make figures --> and <!-- end of figures -->.")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=BUILD_DIR / "bench.json", help="as in run.py")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "performance.md")
    parser.add_argument("--readme", type=Path, default=ROOT / "README.md")
    arguments = parser.parse_args()
    path, page, readme = details_path(arguments.json), arguments.page, arguments.readme
    if not path.exists():
        parser.error(f"{path} does not exist. Run make bench first.")
    details = json.loads(path.read_text())
    if not details["rows"]:
        parser.error(f"{path} has no row of the first table to chart. Run all of make bench.")
    table, tables = by_name(details["rows"]), figures(details)
    summary = f"{headlines(table)}\n\n{padding_note(table)}".strip()
    texts = {page: with_figures(page, tables), readme: with_figures(readme, summary)}
    draw(table, thread_counts(table), page.with_suffix(".svg"))
    for target, text in texts.items():
        target.write_text(reports.publish(text), encoding="utf-8")
    print(f"{tables}\n\nWrote {page}, {page.with_suffix('.svg').name} and {readme}.")
    if absent := [name for name in HEADLINES if 1 not in table.get(name, {})]:
        print(f"{readme.name} now lacks {', '.join(absent)}, which did not run on one thread.")


if __name__ == "__main__":
    main()
