"""A comparison's figures."""

import itertools
import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from playfield import stats
from playfield.analysis.comparison import IMPROVEMENT, INTERQUARTILE_MEAN, Comparison, Group
from playfield.analysis.runs import POINTS

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names are the user's text
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
}
# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
WIDTH = 7  # inches: a page of a paper
UNITS = ("Hours", 3600), ("Minutes", 60), ("Seconds", 1)
type Look = dict[str, Any]


def figures(comparison: Comparison) -> Iterator[tuple[str, Figure]]:
    """By the name of their file. Draw and save them within `STYLE`."""
    labels = sorted({group.label for group in comparison.groups})
    styles = itertools.cycle(itertools.product(["-", "--", "-.", ":"], COLOURS))
    looks = {
        label: {"linestyle": line, "color": colour}
        for label, (line, colour) in zip(labels, styles, strict=False)
    }
    longest = max(run.seconds[-1] for group in comparison.groups for run in group.runs)
    unit = next((unit for unit in UNITS if longest > 2 * unit[1]), UNITS[-1])
    yield "curves-steps", _curves(comparison, looks, "steps", "Steps", 1)
    yield "curves-time", _curves(comparison, looks, "seconds", *unit)
    if comparison.aggregates:
        yield "aggregates", _aggregates(comparison, looks)


def _curves(
    comparison: Comparison, looks: dict[str, Look], along: str, name: str, unit: int
) -> Figure:
    tasks = list(dict.fromkeys(group.task for group in comparison.groups))
    columns = min(len(tasks), max(3, math.ceil(len(tasks) ** 0.5))) if len(tasks) != 4 else 2
    rows = math.ceil(len(tasks) / columns)
    names = [textwrap.fill(label, 100) for label in looks]
    across = min(max(100 // (max(map(len, names)) + 8), 1), len(names))
    height = (3.2 if len(tasks) == 1 else 2.1 * rows + 0.3) + 0.2 * math.ceil(len(names) / across)
    figure = Figure((max(WIDTH, 2.2 * columns), height))
    protocols = {task.protocol for task in tasks}
    if is_shared := len(protocols) == 1 and len(tasks) > 1:
        figure.suptitle(protocols.pop(), fontsize="medium")
    for index, task in enumerate(tasks):
        axes = figure.add_subplot(rows, columns, index + 1)
        for group in comparison.groups:
            if group.task == task:
                _draw_group(axes, group, looks[group.label], along, unit)
        axes.set_title(textwrap.fill(task.env if is_shared else str(task), 84 // columns))
        axes.set_xlim(0)
        axes.set_xlabel(name if index + columns >= len(tasks) else "")
        axes.set_ylabel("" if index % columns else "Return in training")
        axes.xaxis.set_major_locator(MaxNLocator(4 if columns > 1 else 8, steps=[1, 2, 2.5, 5, 10]))
        if along == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    handles = [Line2D([], [], **look) for look in looks.values()]
    figure.legend(handles, names, loc="outside lower center", ncols=across)
    return figure


def _draw_group(axes: Axes, group: Group, look: Look, along: str, unit: int) -> None:
    """A mean only until the first run ends: runs that end early are seldom typical."""
    curves = [(getattr(run, along) / unit, run.returns) for run in group.runs]
    start, end = min(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    has_band = len(curves) >= stats.FEWEST_SEEDS and start < end
    grid = np.linspace(start, end, POINTS)
    returns = np.array([np.interp(grid, *curve) for curve in curves])
    mean = returns.mean(0)
    axes.plot(grid, mean, linewidth=1.5, marker="." * bool(start == end), **look)
    if has_band:
        half = stats.margin(returns)
        axes.fill_between(grid, mean - half, mean + half, color=look["color"], alpha=0.18, lw=0)
    for x, y in curves if len(curves) > 1 else []:
        alone = np.searchsorted(x, end) if has_band else 0
        axes.plot(x[alone:], y[alone:], linewidth=0.7, alpha=0.5, **look)


def _aggregates(comparison: Comparison, looks: dict[str, Look]) -> Figure:
    panels = {
        (each.protocol, each.statistic): [
            other
            for other in comparison.aggregates
            if (other.protocol, other.statistic) == (each.protocol, each.statistic)
        ]
        for each in comparison.aggregates
    }
    heights = [0.2 + 0.35 * len(rows) for rows in panels.values()]
    figure = Figure((WIDTH, sum(heights) + 0.8 * len(panels)))
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, ((protocol, statistic), rows) in zip(grid, panels.items(), strict=True):
        for line, row in enumerate(rows):
            value, low, high = row.estimate
            colour = looks[row.label]["color"]
            axes.plot(value, line, "o", color=colour, clip_on=False)
            if low is not None:
                axes.plot(
                    [low, high], [line, line], color=colour, alpha=0.4, lw=8, solid_capstyle="butt"
                )
        names = (f"{row.label} over {row.other}" if row.other else row.label for row in rows)
        axes.set_yticks(range(len(rows)), [textwrap.fill(name, 45) for name in names])
        what = "Human-normalised " + statistic if statistic == INTERQUARTILE_MEAN else statistic
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=what.capitalize(), title=protocol)
        if statistic == IMPROVEMENT:
            axes.set_xlim(0, 1)
            axes.axvline(0.5, color="grey", linestyle="--", linewidth=0.8)
    return figure
