"""What a study found: each run's figures, and each arm against the first."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pixelq.display import notebook
from pixelq.figures import figure
from pixelq.runs.folder import EVALUATION
from pixelq.studies.design import Design, Trial
from pixelq.studies.folder import StudyFolder
from pixelq.studies.statistics import Estimate
from pixelq.training.scores import Evaluation

FROM_TRAINING = ("steps", "seconds", "best_mean_return")
FROM_EVALUATION = ("mean_return", "mean_score", "score_per_death", "episodes", "capped")
MEASURES = {
    "mean_return": "mean return on fresh episodes",
    "mean_score": "mean score on fresh episodes",
    "score_per_death": "score per death on fresh episodes",
    "best_mean_return": "best mean return of 100 training episodes",
}
ALL_GAMES = "All games"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class ArmResult:
    game: str
    arm: str
    values: list[float]  # the measure of each seed that has it; or each game's, normalised
    estimate: Estimate | None
    difference: Estimate | None  # from the first arm on the same game, if both have every seed
    planned: int  # seeds, or games
    verdict: str  # or why there is none; empty for the first arm

    @property
    def cells(self) -> tuple[str, ...]:
        count = len(self.values)
        return (
            self.arm,
            str(count) if count == self.planned else f"{count} of {self.planned}",
            self.estimate.text() if self.estimate else "-",
            self.difference.text("+") if self.difference else "",
            self.verdict,
        )


@dataclass(frozen=True)
class Study:
    path: Path
    design: Design
    runs: list[dict[str, Any]]  # a row of results.csv for each finished run
    failures: Mapping[Trial, str]

    @staticmethod
    def read(folder: StudyFolder, failures: Mapping[Trial, str] | None = None) -> Study:
        design = folder.design()
        design.refuse_shared_folders()
        runs = [_row(folder, trial) for trial in design.trials() if folder.is_done(trial)]
        return Study(folder.path, design, runs, failures or {})

    @property
    def tables(self) -> list[str]:
        """Each game and, if any is normalised, all of those together."""
        return [*self.design.games, *[ALL_GAMES] * bool(self.overall)]

    def caption(self, game: str) -> str:
        if game == ALL_GAMES:
            return "Interquartile mean (IQM) over games, from random play, 0, to the reference, 1."
        terms = self.design.terms(game)
        caption = (
            f"Interquartile mean (IQM), over seeds, of the {MEASURES[terms.measure]}, "
            f"after {terms.budget_in_words}."
        )
        if terms.random is None or terms.reference is None:
            return caption
        return (
            f"{caption} Random play: {figure(terms.random)}. Reference: {figure(terms.reference)}."
        )

    @staticmethod
    def headings(game: str) -> tuple[str, ...]:
        counted = "Games" if game == ALL_GAMES else "Seeds"
        return "Arm", counted, "IQM (95% interval)", "Less the first arm", "Verdict"

    @cached_property
    def arms(self) -> list[ArmResult]:
        design, results = self.design, []
        measures = {game: design.terms(game).measure for game in design.games}
        values: dict[str, dict[str, list[float]]] = {
            game: {arm: [] for arm in design.expanded_arms()} for game in design.games
        }
        for run in self.runs:
            if (value := _measured(run, measures[run["game"]])) is not None:
                values[run["game"]][run["arm"]].append(value)
        for game, by_arm in values.items():
            results += _compared(game, by_arm, len(design.seeds))
        return results

    @cached_property
    def overall(self) -> list[ArmResult]:
        """Each arm over the games that have a `random` and a `reference` score."""
        design = self.design
        games = [name for name, game in design.games.items() if game.random is not None]
        values: dict[str, list[float]] = {arm: [] for arm in design.expanded_arms()}
        for arm in self.arms:
            if arm.game in games and arm.estimate and len(arm.values) == arm.planned:
                values[arm.arm].append(design.games[arm.game].normalised(arm.estimate.value))
        return _compared(ALL_GAMES, values, len(games)) if games else []

    def arms_on(self, game: str) -> list[ArmResult]:
        return [arm for arm in self.arms + self.overall if arm.game == game]

    def _repr_html_(self) -> str:
        tables = (
            notebook.table(
                [arm.cells for arm in self.arms_on(game)],
                self.headings(game),
                [f"{game}: {self.caption(game)}"],
            )
            for game in self.tables
        )
        failures = [f"{trial} failed: {failure}" for trial, failure in self.failures.items()]
        return "".join(tables) + (notebook.table([], notes=failures) if failures else "")

    def runs_csv(self) -> str:
        columns = (*Trial._fields, *FROM_TRAINING, *FROM_EVALUATION)
        rows = [[*(run[key] for key in columns), None] for run in self.runs]
        blank = [None] * (len(columns) - len(Trial._fields))
        rows += [[*trial, *blank, failure] for trial, failure in self.failures.items()]
        return _csv((*columns, "failure"), rows)

    def arms_csv(self) -> str:
        def figures(estimate: Estimate | None) -> list[float | None]:
            return [estimate.value, *(estimate.interval or [None] * 2)] if estimate else [None] * 3

        def measure(game: str) -> str:
            return "normalised" if game == ALL_GAMES else self.design.terms(game).measure

        columns = "game arm measure seeds iqm low high difference difference_low difference_high"
        rows = (
            [
                *(arm.game, arm.arm, measure(arm.game), len(arm.values)),
                *figures(arm.estimate),
                *figures(arm.difference),
                arm.verdict,
                self.design.note,
            ]
            for arm in self.arms + self.overall
        )
        return _csv((*columns.split(), "verdict", "note"), rows)


def _measured(run: dict[str, Any], measure: str) -> float | None:
    if measure == "score_per_death" and run[measure] is None:  # as if the next step were fatal
        return float(run["mean_score"] * run["episodes"])
    value: float | None = run[measure]
    return value


def _compared(game: str, values: dict[str, list[float]], planned: int) -> list[ArmResult]:
    """Each arm against the first. Seeds are independent, and games are paired."""
    results: list[ArmResult] = []
    lacks = "lacks games" if game == ALL_GAMES else "lacks seeds"
    first = np.array(next(iter(values.values())))
    for arm, own in values.items():
        estimate, difference = Estimate.of(np.array(own)) if own else None, None
        if not results:
            verdict = ""
        elif not estimate or len(own) < planned:  # they seldom fail at random: no fair sample
            verdict = lacks
        elif len(first) < planned:
            verdict = f"first arm {lacks}"
        else:
            paired = game == ALL_GAMES
            difference = Estimate.of(own - first) if paired else estimate - Estimate.of(first)
            verdict = difference.verdict
        results.append(ArmResult(game, arm, own, estimate, difference, planned, verdict))
    return results


def _row(folder: StudyFolder, trial: Trial) -> dict[str, Any]:
    run = folder.run(trial)
    last, evaluation = run.last_metrics(), Evaluation.read(run.path / EVALUATION)
    return (
        trial._asdict()
        | {key: last.get(key) for key in FROM_TRAINING}
        | {key: getattr(evaluation, key) for key in FROM_EVALUATION}
    )


def _csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def inert(cell: object) -> object:
        """A spreadsheet would run text that starts like a formula."""
        if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS):
            return f"'{cell}"
        return cell

    text = io.StringIO()
    csv.writer(text).writerows([columns, *(map(inert, row) for row in rows)])
    return text.getvalue()
