"""What the report's charts share: a run's rows as columns, colours, axes, and SVG."""

import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pixelq.arrays import Array
from pixelq.display.notebook import data_address
from pixelq.runs.folder import CHECK_KEYS, CHECKS, METRICS, RunFolder

COLOURS = (
    *("#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2"),
    *("#a16207", "#475569", "#eab308", "#991b1b", "#84cc16", "#000000"),
    *("#7dd3fc", "#f9a8d4", "#115e59", "#a8a29e"),
)
MOST_POINTS = 400
COLUMNS = ("steps", "seconds", "last_return", "mean_return", "mean_q", "loss", "epsilon")


@dataclass(frozen=True)
class Curves:
    columns: dict[str, Array]
    mini_epochs: Array  # [save, (steps, epsilon)]
    last: dict[str, Any]


def read_curves(run: RunFolder) -> Curves:
    try:
        return curves_of(run.metrics())
    except (KeyError, TypeError, ValueError) as error:
        raise run.damaged(METRICS) from error


def read_checks(run: RunFolder) -> dict[str, Array]:
    try:
        return _columns(sorted(run.checks(), key=lambda row: row["steps"]), CHECK_KEYS)
    except (KeyError, TypeError, ValueError) as error:
        raise run.damaged(CHECKS) from error


def _columns(rows: list[dict[str, Any]], names: Iterable[str]) -> dict[str, Array]:
    return {name: np.array([row[name] for row in rows], np.float64) for name in names}


def curves_of(rows: Iterable[dict[str, Any]]) -> Curves:
    """Keeps evenly spaced rows and every mini-epoch's, in memory that does not grow."""
    kept: list[dict[str, Any]] = []
    saves: list[dict[str, Any]] = []
    stride, last = 1, {"mini_epochs": 0}
    for index, row in enumerate(rows):
        if row["mini_epochs"] > last["mini_epochs"]:
            saves.append(row)
        if index % stride == 0:
            kept.append(row)
        if len(kept) > MOST_POINTS:
            kept, stride = kept[::2], 2 * stride
        last = row
    saves = saves[:: len(saves) // MOST_POINTS + 1]
    kept = sorted(kept + saves + [last] * bool(kept), key=lambda row: row["steps"])
    return Curves(
        _columns(kept, COLUMNS),
        np.array([(row["steps"], row["epsilon"]) for row in saves]).reshape(-1, 2),
        last,
    )


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def new_axes() -> Axes:
    return Figure(figsize=(5.2, 3), layout="constrained").subplots()


def label_x(axes: Axes, x: str) -> None:
    axes.set_xlabel(x)
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if x == "steps" else "{x:,g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def svg_address(axes: Axes) -> str:
    svg, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # of an arm's name, which the table has too
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return data_address("image/svg+xml", svg.getvalue())
