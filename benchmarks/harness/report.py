"""The printed tables and the JSON files."""

import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from harness.checks import Reading
from harness.measure import Measurement

# No ratio is asked of a row that runs this near the peak: a faster peer leaves no room for one.
NEAR_PEAK = 0.85

LINE = "{:<29}{:>7}{:>9}{:>7}  {:<14}{:>5}{:>7}  {:<13}{:>12}  {}"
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

CHECK_LINE = "{:<29}{:>7}{:>11}{:>7}  {:<16}{:>7}  {:<13}{}"
CHECK_HEADER = CHECK_LINE.format(
    "row", "threads", "lodrt", "ratio", "range", "limit", "verdict", "baseline"
)
CHECK_LEGEND = (
    "Costs are medians, and the ratio is lodrt's cost over the baseline's: less is better."
)


def thousands(speed: float) -> str:
    return f"{speed / 1000:.1f}k" if speed >= 10_000 else f"{speed / 1000:.2f}k"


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
        return thousands(result.speed(name))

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


def _cost(reading: Reading, costs: list[float]) -> str:
    return f"{float(f'{statistics.median(costs):.3g}'):g} {reading.check.unit}"


def _limit(reading: Reading) -> str:
    return f"{reading.check.limit:.3g}" + f" {reading.check.unit}" * reading.check.absolute


def check_line(reading: Reading) -> str:
    ratios = reading.ratios
    return CHECK_LINE.format(
        reading.check.name,
        reading.threads,
        _cost(reading, reading.costs),
        f"{statistics.median(ratios):.2f}",
        f"{min(ratios):.2f} to {max(ratios):.2f}" if len(ratios) > 1 else "",
        _limit(reading),
        "meets target" if reading.met else "over limit",
        f"{reading.check.against} {_cost(reading, reading.baselines)}",
    )


def details_path(path: Path) -> Path:
    return path.with_suffix(".details.json")


@dataclass
class Results:
    setting: str  # The machine and the peers.
    rows: list[Measurement] = field(default_factory=list)
    checks: list[Reading] = field(default_factory=list)

    def write(self, path: Path) -> None:
        """Writes the first table's ratios, and beside them all that publish.py shows."""
        rows = [
            {
                "name": result.row.name,
                "threads": result.threads,
                "ratio": result.ratio,
                "peak_share": result.peak_share,
                "ratios": result.ratios,
                "speed": result.speed("lodrt"),
                "peer": result.peers[0],
                "peak_flops": result.peak_flops,
                "floor": result.row.floor,
                "target": result.row.target,
                "met": _verdict(result) in ("meets target", "near peak"),
            }
            for result in self.rows
        ]
        checks = [
            {
                "name": reading.check.name,
                "threads": reading.threads,
                "cost": _cost(reading, reading.costs),
                "against": reading.check.against,
                "baseline": _cost(reading, reading.baselines),
                "ratios": reading.ratios,
                "limit": _limit(reading),
                "absolute": reading.check.absolute,
                "met": reading.met,
            }
            for reading in self.checks
        ]
        brief = [
            {key: row[key] for key in ("name", "threads", "ratio", "peak_share")} for row in rows
        ]
        details = {"setting": self.setting, "rows": rows, "checks": checks}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(brief, indent=2) + "\n")
        details_path(path).write_text(json.dumps(details, indent=2) + "\n")
