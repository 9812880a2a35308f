"""What a study found: each run's figures, and each arm against the first."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pixelq.runs.folder import EVALUATION
from pixelq.studies.design import Design, Trial
from pixelq.studies.folder import StudyFolder
from pixelq.studies.statistics import Estimate
from pixelq.training.evaluation import Evaluation

FROM_TRAINING = ("steps", "seconds", "best_mean_return")
FROM_EVALUATION = ("mean_return", "mean_score", "score_per_death", "episodes", "capped")
MEASURES = {
    "mean_return": "mean return on fresh episodes",
    "mean_score": "mean score on fresh episodes",
    "best_mean_return": "best mean return of 100 training episodes",
}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class ArmResult:
    game: str
    arm: str
    values: list[float]  # the study's measure, for each seed that has it
    estimate: Estimate | None
    difference: Estimate | None  # from the first arm on the same game, if both have every seed
    planned: int  # seeds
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

    headings = ("Arm", "Seeds", "IQM (95% interval)", "Less the first arm", "Verdict")

    @staticmethod
    def read(folder: StudyFolder, failures: Mapping[Trial, str] | None = None) -> "Study":
        design = folder.design()
        design.refuse_shared_folders()
        runs = [_row(folder, trial) for trial in design.trials() if folder.is_done(trial)]
        return Study(folder.path, design, runs, failures or {})

    @property
    def caption(self) -> str:
        return (
            f"Interquartile mean (IQM), over seeds, of the {MEASURES[self.design.measure]}, "
            f"after {self.design.steps:,} steps."
        )

    @cached_property
    def arms(self) -> list[ArmResult]:
        design, results = self.design, []
        names, planned = design.expanded_arms(), len(design.seeds)
        values: dict[tuple[str, str], list[float]] = {}
        for run in self.runs:
            if run[design.measure] is not None:
                values.setdefault((run["game"], run["arm"]), []).append(run[design.measure])
        for game in design.games:
            first: Estimate | None = None
            for index, arm in enumerate(names):
                seeds = values.get((game, arm), [])
                estimate = Estimate.of(np.array(seeds)) if seeds else None
                # Seeds seldom fail at random, so those that are left are no fair sample.
                whole, difference = estimate if len(seeds) == planned else None, None
                if not index:
                    first, verdict = whole, ""
                elif whole and first:
                    difference = whole - first
                    verdict = difference.verdict
                else:
                    verdict = "first arm lacks seeds" if whole else "lacks seeds"
                results.append(ArmResult(game, arm, seeds, estimate, difference, planned, verdict))
        return results

    def arms_on(self, game: str) -> list[ArmResult]:
        return [arm for arm in self.arms if arm.game == game]

    def runs_csv(self) -> str:
        columns = (*Trial._fields, *FROM_TRAINING, *FROM_EVALUATION)
        rows = [[*(run[key] for key in columns), None] for run in self.runs]
        blank = [None] * (len(columns) - len(Trial._fields))
        rows += [[*trial, *blank, failure] for trial, failure in self.failures.items()]
        return _csv((*columns, "failure"), rows)

    def arms_csv(self) -> str:
        def figures(estimate: Estimate | None) -> list[float | None]:
            return [estimate.value, *(estimate.interval or [None] * 2)] if estimate else [None] * 3

        columns = "game arm measure seeds iqm low high difference difference_low difference_high"
        rows = (
            [
                *(arm.game, arm.arm, self.design.measure, len(arm.values)),
                *figures(arm.estimate),
                *figures(arm.difference),
                arm.verdict,
                self.design.note,
            ]
            for arm in self.arms
        )
        return _csv((*columns.split(), "verdict", "note"), rows)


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
