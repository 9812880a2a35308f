"""Keeps the best agent of a run, judged by its training episodes."""

import math

import torch

from pixelq.arrays import State, fill
from pixelq.learning.executor import Executor
from pixelq.training.episodes import WINDOW, RecentEpisodes

CLEARLY = 3  # standard errors


class BestAgent:
    """The newest agent whose recent returns are not clearly below the best ones seen.

    The highest mean alone would reward luck, and pass over the later, better trained agent.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._record: list[float] | None = None  # a mean return, and its standard error
        self._take(0)

    def consider(self, recent: RecentEpisodes, steps: int) -> None:
        returns = recent.returns
        # The first episodes to finish are the short ones, so only a full window is judged.
        if len(returns) == WINDOW:
            mean, error = float(returns.mean()), float(returns.std(ddof=1)) / WINDOW**0.5
            if self._record is None or mean >= self._record[0]:
                self._record = [mean, error]
            # The record's episodes may only have been spared a rare disaster.
            luck = (self._record[0] - min(recent.worst_return, mean)) / WINDOW
            if self._record[0] - mean > CLEARLY * math.hypot(error, self._record[1], luck):
                return
        self._take(steps)

    def _take(self, steps: int) -> None:
        learner = self._executor.learner
        self.steps, self.reward_scale = steps, learner.unit or 1.0
        self.weights: dict[str, torch.Tensor] = {
            name: tensor.cpu().clone() for name, tensor in learner.average.state_dict().items()
        }

    def state(self) -> State:
        return {
            "about": [self.steps, self.reward_scale, self._record],
            "weights": {name: tensor.numpy() for name, tensor in self.weights.items()},
        }

    def restore(self, state: State) -> None:
        fill(self.state(), state)
        self.steps, self.reward_scale, self._record = state["about"]
