"""Draws Adjoin's speed over the fastest rival's, as bars from 1x on a logarithmic axis."""

import importlib
from pathlib import Path
from typing import Any

from rivals.figures import Figures, mean
from rivals.packages import MODES
from rivals.report import number

COLOURS = {"forward": "#2a6fb0", "gradient": "#e08a1e"}
COLUMNS = 2


def draw(figures: Figures, path: Path) -> None:
    """A panel for each place that has rivals."""
    places = [place for place in figures.places("forward") if figures.lead(place, "forward")]
    if not places:
        raise ValueError("there is nothing to draw, since no rival was timed beside Adjoin")
    matplotlib: Any = importlib.import_module("matplotlib")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    names = [*figures.workloads, "geometric mean"]
    columns, rows = min(len(places), COLUMNS), -(-len(places) // COLUMNS)
    size = (1 + 4 * columns, rows * (0.8 + 0.32 * len(names)))
    figure = importlib.import_module("matplotlib.figure").Figure(size, layout="constrained")
    panels = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for panel, place in zip(panels, places):
        for shift, mode in zip((-0.2, 0.2), MODES):
            if ratios := figures.lead(place, mode):
                bars = {name: ratio.median for name, ratio in ratios.items()}
                bars[names[-1]] = mean(ratios)
                heights = [names.index(name) + shift for name in bars]
                widths = [value - 1 for value in bars.values()]
                drawn = panel.barh(heights, widths, 0.38, 1, color=COLOURS[mode], label=mode)
                panel.bar_label(drawn, list(map(number, bars.values())), padding=2, fontsize=7)
        panel.use_sticky_edges = False
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(xscale="log", title=str(place), xmargin=0.12, ylim=(len(names) - 0.4, -0.6))
        panel.set_yticks(range(len(names)), names)
        panel.xaxis.set_major_formatter("{x:g}x")
        panel.tick_params(axis="x", which="minor", labelbottom=False)
    for panel in panels[len(places) :]:
        panel.remove()
    figure.supxlabel("Adjoin's speed over the fastest rival's")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else {})
