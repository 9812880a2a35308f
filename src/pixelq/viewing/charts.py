"""The report's charts, as SVG. The page has their legend."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pixelq.arrays import Array
from pixelq.runs.folder import RunFolder

COLOURS = (
    *("#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2"),
    *("#a16207", "#475569", "#eab308", "#991b1b", "#84cc16", "#000000"),
    *("#7dd3fc", "#f9a8d4", "#115e59", "#a8a29e"),
)
MOST_POINTS = 400
COLUMNS = ("steps", "seconds", "last_return", "mean_return", "mean_q", "loss", "epsilon")
# Title, and the columns along x and y.
CHARTS = (
    ("Return against steps", "steps", "mean_return"),
    ("Return against time", "seconds", "mean_return"),
    ("Predicted Q-value", "steps", "mean_q"),
    ("Loss", "steps", "loss"),
    ("Epsilon", "steps", "epsilon"),
)


@dataclass(frozen=True)
class Curves:
    columns: dict[str, Array]
    mini_epochs: Array  # [save, (steps, epsilon)]
    last: dict[str, Any]


def read_curves(run: RunFolder) -> Curves:
    try:
        return curves_of(run.metrics())
    except (KeyError, TypeError, ValueError) as error:
        raise run.damaged_metrics() from error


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
        {name: np.array([row[name] for row in kept], np.float64) for name in COLUMNS},
        np.array([(row["steps"], row["epsilon"]) for row in saves]).reshape(-1, 2),
        last,
    )


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def chart(runs: Sequence[Curves], x: str, y: str) -> str:
    """A data address for an <img>."""
    axes = new_axes()
    for index, run in enumerate(runs):
        along, shade = run.columns[x], colour(index)
        axes.plot(along, run.columns[y], color=shade, linewidth=1.6)
        if y == "mean_return":
            axes.plot(along, run.columns["last_return"], ".", color=shade, alpha=0.25, markersize=4)
        if y == "epsilon":
            axes.plot(*run.mini_epochs.T, "v", color=shade, markersize=8, clip_on=False)
    if y == "loss" and any((run.columns[y] > 0).any() for run in runs):
        axes.set_yscale("log")
    label_x(axes, x)
    return svg_address(axes)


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


def data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
