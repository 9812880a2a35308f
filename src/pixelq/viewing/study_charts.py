"""A study's charts: a curve with a band for each arm, and each seed's result."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from pixelq.arrays import Array
from pixelq.runs.folder import EVALUATION, RunFolder
from pixelq.studies.design import Trial
from pixelq.studies.folder import StudyFolder
from pixelq.studies.results import MEASURES, ArmResult, Study
from pixelq.studies.statistics import Estimate
from pixelq.training.scores import Evaluation
from pixelq.viewing.charts import colour, label_x, read_checks, read_curves

POINTS, MOST_LABELS, LABEL = 60, 20, 24
FEWEST_CHECKS = 3


def draw_bands(axes: Axes, study: Study, game: str) -> None:
    """Each point is an estimate over the finished seeds: of the return on fresh episodes or, if
    some run has no checks that lead up to its evaluation, in training.
    """
    folder, terms = StudyFolder(study.path), study.design.terms(game)
    unit, budget = ("steps", terms.steps) if terms.steps else ("seconds", terms.seconds)
    arms = [
        [folder.run(one) for one in trials if folder.is_done(one)]
        for trials in (
            [Trial(game, arm.arm, seed) for seed in study.design.seeds]
            for arm in study.arms_on(game)
        )
    ]
    fresh = {run: _fresh_curve(run, unit) for runs in arms for run in runs}
    are_fresh = all(fresh.values())
    for index, runs in enumerate(arms):
        curves = [fresh[run] if are_fresh else read_curves(run).columns for run in runs]
        if curves:
            known_from = min(max(one[unit][0] for one in curves), budget)
            spent = np.linspace(known_from, budget, POINTS)
            returns = np.array([np.interp(spent, one[unit], one["mean_return"]) for one in curves])
            middle, low, high = band(returns)
            axes.plot(spent, middle, color=colour(index), linewidth=1.6)
            axes.fill_between(spent, low, high, color=colour(index), alpha=0.15, linewidth=0)
    label_x(axes, unit)
    axes.set_ylabel("return on fresh episodes" if are_fresh else "return in training")


def _fresh_curve(run: RunFolder, unit: str) -> dict[str, Array]:
    checks, result = read_checks(run), Evaluation.read(run.path / EVALUATION)
    if len(checks[unit]) < FEWEST_CHECKS or (checks["max_steps"] != result.max_steps).any():
        return {}
    last = {unit: run.last_metrics()[unit], "mean_return": result.mean_return}
    return {name: np.append(checks[name], value) for name, value in last.items()}


def band(curves: Array) -> Array:
    """[seed, point] to [(middle, low, high), point]; NaN where a seed has no value yet."""
    columns = np.full((3, curves.shape[1]), np.nan)
    for point, values in enumerate(curves.T):
        if np.isfinite(values).all():
            estimate = Estimate.of(values)
            columns[:, point] = estimate.value, *(estimate.interval or [estimate.value] * 2)
    return columns


def draw_seeds(axes: Axes, arms: Sequence[ArmResult], measure: str) -> None:
    """A row for each arm, from the top."""
    for index, arm in enumerate(arms):
        shade = colour(index)
        axes.plot(arm.values, [index] * len(arm.values), "o", color=shade, alpha=0.45, markersize=5)
        if arm.estimate:
            axes.plot(arm.estimate.value, index, "|", color=shade, markersize=14, markeredgewidth=3)
            if arm.estimate.interval:
                axes.plot(arm.estimate.interval, [index] * 2, color=shade, linewidth=1.6)
    label_x(axes, MEASURES[measure])
    axes.set_ylim(len(arms) - 0.5, -0.5)
    if len(arms) <= MOST_LABELS:
        names = [arm.arm if len(arm.arm) <= LABEL else f"...{arm.arm[-LABEL:]}" for arm in arms]
        axes.set_yticks(range(len(arms)), names, parse_math=False, fontsize=8)
