"""Draws each row's ratio beside its target."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

# On no background, middle tones can be read on a light page and on a dark one.
GREY = "#7d8590"
STYLE = {
    "svg.fonttype": "none",  # Text stays text, which keeps the file small.
    "svg.hashsalt": "lodrt",  # The same results give the same file.
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "axes.prop_cycle": matplotlib.cycler(color=["#2f81f7", "#db6d28", "#2da44e", "#a371f7"]),
    "ytick.left": False,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], GREY
    ),
}


def draw(table: dict[str, dict[int, dict[str, Any]]], threads: dict[int, str], path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure((8, 1.1 + 0.36 * len(table)), layout="constrained")
        axes = figure.subplots()
        places, height = np.arange(len(table)), 0.76 / len(threads)
        for i, (count, label) in enumerate(threads.items()):
            ratios = [row[count]["ratio"] if count in row else np.nan for row in table.values()]
            centres = places + (i - (len(threads) - 1) / 2) * height
            axes.barh(centres, ratios, height, alpha=0.55, label=label)
        targets = [row[min(row)]["target"] for row in table.values()]
        axes.vlines(targets, places - 0.46, places + 0.46, GREY, linewidth=2.5, label="Target")
        axes.axvline(1, color=GREY, linewidth=1, linestyle=":", label="The best peer")
        axes.set_yticks(places, table)
        axes.set_ylim(len(table) - 0.4, -0.6)
        axes.set_xlabel("lodrt's speed over the best peer's")
        axes.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
        axes.set_axisbelow(True)
        axes.grid(axis="x", color=GREY, alpha=0.25)
        figure.legend(loc="outside upper center", ncols=len(threads) + 2, frameon=False)
        figure.savefig(path, transparent=True, metadata={"Date": None})
