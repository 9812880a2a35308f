"""Adds rewards up into episodes, in the game's own units."""

import sys
from typing import NamedTuple

import numpy as np

from pixelq.arrays import Array, State, fill
from pixelq.steps import Step

WINDOW = 100


class Episode(NamedTuple):
    copy: int
    total: float  # the return
    score: float
    capped: bool


class Tally:
    """The episodes in progress."""

    def __init__(self, copies: int) -> None:
        self.returns = np.zeros(copies)

    def add(self, step: Step) -> list[Episode]:
        """The episodes that this step ended."""
        self.returns[step.first] = 0
        self.returns += step.rewards
        ended = []
        for copy in (step.terminated | step.truncated).nonzero()[0].tolist():
            total = float(self.returns[copy])
            score = np.nan if step.scores is None else float(step.scores[copy])
            capped = not step.terminated[copy]
            ended.append(Episode(copy, total, total if np.isnan(score) else score, capped))
        return ended


def score_per_death(scores: Array, capped: Array) -> float | None:
    deaths = len(capped) - np.count_nonzero(capped)
    return float(scores.sum() / deaths) if deaths else None


class RecentEpisodes:
    """The last 100 training episodes, and the best mean return that any 100 in a row had."""

    def __init__(self) -> None:
        self._window = np.zeros((3, WINDOW))  # return, score, capped
        self.count = self.capped = 0
        self.best_mean_return: float | None = None
        self.worst_return = sys.float_info.max  # of any episode so far

    def add(self, episode: Episode) -> None:
        self._window[:, self.count % WINDOW] = episode[1:]
        self.count, self.worst_return = self.count + 1, min(self.worst_return, episode.total)
        self.capped += episode.capped
        if self.count >= WINDOW:
            mean = self.mean_return
            if self.best_mean_return is None or mean > self.best_mean_return:
                self.best_mean_return = mean

    @property
    def returns(self) -> Array:
        return self._window[0, : self.count]

    @property
    def mean_return(self) -> float:
        return float(self.returns.sum()) / max(len(self.returns), 1)

    def metrics(self) -> dict[str, float | None]:
        _, scores, capped = self._window[:, : self.count]
        return {
            "episodes": self.count,
            "capped": self.capped,
            "last_return": float(self._window[0, (self.count - 1) % WINDOW])
            if self.count
            else None,
            "mean_return": self.mean_return if self.count else None,
            "mean_score": float(scores.mean()) if self.count else None,
            "score_per_death": score_per_death(scores, capped),
            "best_mean_return": self.best_mean_return,
        }

    def state(self) -> State:
        counts = [self.count, self.capped, self.best_mean_return, self.worst_return]
        return {"window": self._window, "counts": counts}

    def restore(self, state: State) -> None:
        fill(self.state(), state)
        self.count, self.capped, self.best_mean_return, self.worst_return = state["counts"]
