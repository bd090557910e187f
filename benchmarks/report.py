"""The printed table and the JSON file."""

import json
from pathlib import Path

from measure import Measurement

# No ratio is asked of a row that runs this near the peak: a faster peer leaves no room for one.
NEAR_PEAK = 0.85

LINE = "{:<25}{:>7}{:>9}{:>7}  {:<14}{:>5}{:>7}  {:<13}{:>12}  {}"
HEADER = LINE.format(
    "row",
    "threads",
    "lodrt",
    "ratio",
    "range",
    "floor",
    "target",
    "verdict",
    "of the peak",
    "peers",
)
LEGEND = (
    "Speeds are median tokens a second. The ratio is lodrt's speed over the first peer's.\n"
    "The peak is the CPU's, in GFLOP/s, measured on as many threads."
)


def _verdict(result: Measurement) -> str:
    if result.ratio >= result.row.target:
        return "meets target"
    if result.peak_share and result.peak_share >= NEAR_PEAK:
        return "near peak"
    if result.threads > 1 or result.row.floor is None:
        return "below target"
    return "meets floor" if result.ratio >= result.row.floor else "BELOW FLOOR"


def table_line(result: Measurement) -> str:
    def speed(name: str) -> str:
        return f"{result.speed(name) / 1000:.1f}k"

    return LINE.format(
        result.row.name,
        result.threads,
        speed("lodrt"),
        f"{result.ratio:.2f}",
        f"{min(result.ratios):.2f} to {max(result.ratios):.2f}",
        f"{result.row.floor:g}" if result.threads == 1 and result.row.floor else "",
        f"{result.row.target:g}",
        _verdict(result),
        f"{result.peak_share:.0%} of {result.peak_flops / 1e9:.0f}" if result.peak_flops else "",
        ", ".join(f"{name} {speed(name)}" for name in result.peers),
    )


def write_json(path: Path, results: list[Measurement]) -> None:
    entries = [
        {"name": r.row.name, "threads": r.threads, "ratio": r.ratio, "peak_share": r.peak_share}
        for r in results
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(entries, indent=2) + "\n")
