"""The charts of runs in a report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from pixelq.figures import figure
from pixelq.viewing.charts import label_x, new_axes, svg_address
from pixelq.viewing.run_summary import RunSummary

GREY = "#475569"


def fresh_returns(runs: Sequence[RunSummary], x: str) -> str:
    axes = new_axes()
    for run in runs:
        along, returns = run.checks[x], run.checks["mean_return"]
        axes.plot(along, returns, "o", color=run.colour, markersize=4)
        if headline := run.headline(x):
            axes.plot(*headline, "*", color=run.colour, markersize=14, clip_on=False)
            along, returns = np.append(along, headline[0]), np.append(returns, headline[1])
        order = np.argsort(along, kind="stable")
        axes.plot(along[order], returns[order], color=run.colour, linewidth=1.6)
    games = {run.trained_on: run for run in reversed(runs)}
    for run in games.values():
        shade = run.colour if len(games) > 1 else GREY
        _level(axes, run.random_return, "random play", shade, "--")
        _level(axes, run.published_return, "published", shade, ":")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8, frameon=False, loc="best")
    label_x(axes, x)
    axes.set_xlim(left=0)
    axes.set_ylabel("mean return")
    return svg_address(axes)


def _level(axes: Axes, value: float | None, name: str, shade: str, style: str) -> None:
    if value is not None:
        label = f"{name}, {figure(value)}"
        axes.axhline(value, color=shade, linestyle=style, linewidth=1.2, label=label)


def values_in_time(runs: Sequence[RunSummary]) -> str:
    axes = new_axes()
    for run in runs:
        for column, last, style in (
            ("predicted_value", run.predicted, "o-"),
            ("discounted_return", run.followed, "x--"),
        ):
            points = [*zip(run.checks["steps"], run.checks[column], strict=True)]
            points += [(run.agents_steps, last.mean())] if len(last) else []
            axes.plot(*np.reshape(sorted(points), (-1, 2)).T, style, color=run.colour, markersize=4)
    label_x(axes, "steps")
    return svg_address(axes)


def values_at_the_end(runs: Sequence[RunSummary]) -> str:
    axes = new_axes()
    for run in runs:
        if len(run.predicted):
            shown = np.random.default_rng(0).permutation(len(run.predicted))[:400]
            points = run.followed[shown], run.predicted[shown]
            axes.plot(*points, ".", color=run.colour, alpha=0.35, markersize=5)
            axes.axline((points[0][0],) * 2, slope=1, color=GREY, linestyle="--", linewidth=1)
    label_x(axes, "discounted return that followed")
    axes.set_ylabel("predicted value")
    return svg_address(axes)


def of_training(runs: Sequence[RunSummary], y: str) -> str:
    axes = new_axes()
    for run in runs:
        columns, shade = run.curves.columns, run.colour
        axes.plot(columns["steps"], columns[y], color=shade, linewidth=1.6)
        if y == "mean_return":
            dots = columns["steps"], columns["last_return"]
            axes.plot(*dots, ".", color=shade, alpha=0.25, markersize=4)
        if y == "epsilon":
            axes.plot(*run.curves.mini_epochs.T, "v", color=shade, markersize=8, clip_on=False)
    if y == "loss" and any((run.curves.columns[y] > 0).any() for run in runs):
        axes.set_yscale("log")
    label_x(axes, "steps")
    return svg_address(axes)
