"""Sums up played episodes."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError
from scipy.special import stdtrit

from pixelq.arrays import Array
from pixelq.display import notebook
from pixelq.errors import NO_BETTER_THAN_CHANCE, PixelqError
from pixelq.figures import figure
from pixelq.files import write_text
from pixelq.runs.folder import EVALUATION, locked
from pixelq.training.episodes import Episode, score_per_death

Interval = tuple[float, float] | None


@dataclass(frozen=True)
class Evaluation:
    episodes: int
    capped: int  # episodes that were still going at the time limit
    mean_return: float
    return_interval: Interval  # 95%, by Student's t; None for one episode
    median_return: float
    mean_score: float
    score_interval: Interval
    median_score: float
    score_per_death: float | None  # None if every episode was capped
    returns: list[float] = field(repr=False)
    scores: list[float] = field(repr=False)
    # Empty in what earlier releases stored.
    game: str = ""
    env_args: dict[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    # Empty too where random play was not measured.
    random_return: float | None = None
    random_score: float | None = None
    beats_random: bool | None = None
    symptoms: list[str] = field(default_factory=list, repr=False)

    @property
    def setting(self) -> str:
        """Which game it is of, in words."""
        return described(self.game, self.env_args, self.max_steps)

    @property
    def diagnosis(self) -> list[str]:
        """Empty unless something is wrong."""
        return [NO_BETTER_THAN_CHANCE] * (self.beats_random is False) + self.symptoms

    @staticmethod
    def read(path: Path) -> Evaluation:
        try:
            return TypeAdapter(Evaluation).validate_json(path.read_bytes())
        except ValidationError as error:
            raise PixelqError(f"{path} does not hold an evaluation") from error

    def save(self, run: Path) -> None:
        with locked(run):
            write_text(run / EVALUATION, json.dumps(asdict(self)))

    def _rows(self) -> dict[str, str]:
        def spread(mean: float, interval: Interval, median: float) -> str:
            bounds = f"95% interval {' to '.join(map(figure, interval))}, " if interval else ""
            return f"{figure(mean)} ({bounds}median {figure(median)})"

        per_death = self.score_per_death
        rows = {
            "game": self.setting,
            "episodes": f"{self.episodes:,}, of which {self.capped:,} capped",
            "mean return": spread(self.mean_return, self.return_interval, self.median_return),
            "mean score": spread(self.mean_score, self.score_interval, self.median_score),
            "score per death": "no deaths" if per_death is None else figure(per_death),
        }
        if self.random_return is not None and self.random_score is not None:
            means = figure(self.random_return), figure(self.random_score)
            rows["random play"] = "mean return {}, mean score {}".format(*means)
            if self.beats_random is None:
                rows["random play"] += "; too few episodes to tell which is better"
        else:
            rows["random play"] = "not measured"
        return rows

    def __str__(self) -> str:
        rows = [f"{name:17}{value}" for name, value in self._rows().items()]
        return "\n".join(rows + self.diagnosis)

    def _repr_html_(self) -> str:
        return notebook.table(self._rows().items(), notes=self.diagnosis)


def described(game: str, arguments: Mapping[str, Any], max_steps: int | None) -> str:
    words = [game, *(f"{key}={value}" for key, value in arguments.items())]
    return ", ".join([*words, f"at most {max_steps:,} steps"] if max_steps else words)


def summarise(played: list[Episode]) -> Evaluation:
    _, returns, scores, capped = np.array(played, np.float64).T
    return Evaluation(
        episodes=len(played),
        capped=int(capped.sum()),
        mean_return=float(returns.mean()),
        return_interval=_interval(returns),
        median_return=float(np.median(returns)),
        mean_score=float(scores.mean()),
        score_interval=_interval(scores),
        median_score=float(np.median(scores)),
        score_per_death=score_per_death(scores, capped),
        returns=returns.tolist(),
        scores=scores.tolist(),
    )


def margin(values: Array) -> float:
    """Of their mean's 95% interval."""
    if len(values) < 2:
        return math.inf
    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5)


def _interval(values: Array) -> Interval:
    mean, reach = float(values.mean()), margin(values)
    return (mean - reach, mean + reach) if len(values) > 1 else None
