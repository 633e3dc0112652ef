"""Figures of tables and galleries."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pcann_tf.data.images import with_channels
from pcann_tf.evaluation.results import Gallery, Row, Table
from pcann_tf.report.tables import metric_label
from pcann_tf.studies import results as studies

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
MARKERS = "osD^vP"
PANELS_A_ROW = 3
STYLE: Any = {
    "text.parse_math": False,  # users' names are text
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "savefig.dpi": 200,
}


@contextmanager
def style() -> Iterator[None]:
    """Draw and save figures within this."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a browser draws the SVG's text with its fonts
        yield


def _wrapped(text: str, width: int) -> str:
    printable = "".join(c if c.isprintable() else "?" for c in text)
    return textwrap.fill(printable, width, max_lines=4)


def _look(model: int) -> dict[str, Any]:
    return {"color": COLOURS[model % len(COLOURS)], "marker": MARKERS[model % len(MARKERS)]}


def _series(rows: Sequence[Row], model: int) -> tuple[np.ndarray, np.ndarray]:
    """The values, and the distances to the ends of their intervals."""
    scores = (row.scores[model] for row in rows)
    value, low, high = np.array([(s.value, s.low, s.high) if s else [np.nan] * 3 for s in scores]).T
    return value, np.array([value - low, high - value])


def _bars(axes: Axes, rows: Sequence[Row], models: int) -> None:
    width, places = 0.8 / models, np.arange(len(rows))
    for model in range(models):
        values, errors = _series(rows, model)
        centres = places + (model - (models - 1) / 2) * width
        look = {"color": _look(model)["color"], "error_kw": {"linewidth": 1}, "capsize": 2}
        axes.bar(centres, values, width * 0.92, yerr=errors, **look)
    axes.set_xticks(places, [_wrapped(row.label, 14) for row in rows])
    axes.set_ylim(0, None)


def _lines(axes: Axes, rows: Sequence[Row], models: int) -> None:
    places: Any = [row.x for row in rows]
    for model in range(models):
        axes.errorbar(places, *_series(rows, model), capsize=2, markersize=4, **_look(model))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=all(x == int(x) for x in places)))


def _legend(figure: Figure, names: dict[int, str]) -> None:
    marks = [Line2D([], [], **_look(number)) for number in names]
    labels = [_wrapped(name, 30) for name in names.values()]
    figure.legend(marks, labels, loc="outside upper center", ncols=2, frameon=False)


def chart(table: Table, names: Sequence[str]) -> Figure:
    """A row with an `x` and no panel is a point in every panel."""
    points = [row for row in table.rows if row.x is not None]
    panels = list(dict.fromkeys(row.panel for row in points if row.panel)) or [""]
    shape = (math.ceil(len(panels) / PANELS_A_ROW), min(len(panels), PANELS_A_ROW))
    width = 2 + 2.8 * shape[1] if points else min(2.5 + 0.5 * len(table.rows) * len(names), 11)
    figure = Figure(figsize=(max(width, 5), 0.8 + 2.3 * shape[0]), layout="constrained")
    grid = figure.subplots(*shape, sharey=True, squeeze=False)
    for axes, panel in zip(grid.flat, panels, strict=False):
        if table.chart == "bars":
            _bars(axes, table.rows, len(names))
        else:
            _lines(axes, [row for row in points if row.panel in (panel, "")], len(names))
        if table.chart == "reliability":
            axes.plot((0, 1), (0, 1), ":", color="grey")
            axes.xaxis.set_major_formatter(PercentFormatter(1.0))
        axes.set_title(panel, fontsize=9)
        axes.yaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
        axes.grid(axis="y", color="#e5e9ee")
        axes.set_axisbelow(True)
    for axes in grid[-1]:
        axes.set_xlabel(table.x_label)
    for axes in grid[:, 0]:
        axes.set_ylabel(table.y_label)
    _legend(figure, dict(enumerate(names)))
    return figure


def gaps(table: studies.Table) -> Figure:
    """Each column's difference from the first, with its interval."""
    others, count = dict(list(enumerate(table.columns))[1:]), len(table.rows)
    height = 1.3 + count * (0.2 + 0.1 * len(others))
    figure = Figure(figsize=(7.5, height), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(table.rows):
        for number in others:
            if gap := row.cells[number].gap:
                y = place + 0.7 * (number - len(table.columns) / 2) / len(others)
                margin = None if gap.high is None else 100 * (gap.high - gap.value)
                axes.errorbar(100 * gap.value, y, xerr=margin, markersize=4, **_look(number))
    has_metrics = len({row.metric for row in table.rows}) > 1
    labels = [row.label + f": {metric_label(row.metric)}" * has_metrics for row in table.rows]
    axes.set_yticks(range(count), [_wrapped(label, 45) for label in labels])
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set(ylim=(count - 0.5, -0.5), xlabel=_wrapped(f"points above {table.columns[0]}", 60))
    _legend(figure, others)
    return figure


def contact_sheet(gallery: Gallery) -> Figure:
    shape = (len(gallery.rows), len(gallery.rows[0][1]))
    figure = Figure(figsize=(1.5 + 1.15 * shape[1], 1.35 * shape[0]), layout="constrained")
    grid = figure.subplots(*shape, squeeze=False)
    for cells, (name, pictures) in zip(grid, gallery.rows, strict=True):
        cells[0].set_ylabel(_wrapped(name, 18), rotation=0, ha="right", va="center")
        for axes, picture in zip(cells, pictures, strict=True):
            axes.imshow(with_channels(picture.pixels, 3), interpolation="nearest")
            if picture.heat is not None:
                opacity = 0.65 * np.sqrt(picture.heat)
                axes.imshow(picture.heat, "autumn", vmin=0, vmax=1, alpha=opacity)
            axes.set_title(_wrapped(picture.caption, 17), fontsize=8, pad=3)
            axes.set(xticks=[], yticks=[], frame_on=False)
    return figure
