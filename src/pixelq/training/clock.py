"""How far a run has come: its counters, its place in the budget, and what falls due there."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pixelq.config.settings import DEFAULT_SECONDS, BudgetSettings, Settings, TargetSettings
from pixelq.learning.executor import Tick
from pixelq.learning.exploration import epsilon_at, minima_passed
from pixelq.steps import Step


@dataclass
class Counters:
    steps: int = 0
    episodes: int = 0
    seconds: float = 0
    epoch: int = 0
    steps_before_epoch: int = 0
    episodes_before_epoch: int = 0
    minima_in_epoch: int = 0
    mini_epochs: int = 0
    last_target_copy: int = 0
    last_report: int = 0
    unlearned_steps: float = 0  # played since the warm-up, and not yet paid for by an update
    first_reward: float | None = None
    telling_rewards: int = 0


def share_spent(budget: BudgetSettings, counters: Counters) -> float:
    if budget.steps:
        return min(counters.steps / budget.steps, 1)
    if budget.episodes:
        return min(counters.episodes / budget.episodes, 1)
    return min(counters.seconds / (budget.seconds or DEFAULT_SECONDS), 1)


def target_interval(settings: TargetSettings, mean_return: float) -> float:
    """Environment steps between copies to the target network."""
    if settings.update == "dynamic":
        return max(1, settings.interval + settings.slope * (mean_return + 1))
    return settings.interval


class Clock:
    def __init__(self, settings: Settings, counters: Counters) -> None:
        self._settings, self.counters = settings, counters
        self.progress = self.epsilon = self.rate = 0.0
        self._mark: float | None = None
        # The settings may have been edited since these were counted.
        counters.unlearned_steps = max(
            counters.unlearned_steps, -settings.learning.steps_per_update
        )
        self._catch_up()

    @property
    def finished(self) -> bool:
        return self.progress == 1

    @property
    def warming_up(self) -> bool:
        return self.counters.steps < self._settings.replay.warmup

    def updates_due(self, mean_return: float) -> Iterator[Tick]:
        counters, settings = self.counters, self._settings
        while counters.unlearned_steps > 0:
            counters.unlearned_steps -= settings.learning.steps_per_update
            since_copy = counters.steps - counters.last_target_copy
            if copies := since_copy >= target_interval(settings.target, mean_return):
                counters.last_target_copy = counters.steps
            yield Tick(self.rate, copies)

    def leave_out_this_turn(self) -> None:
        """Compiling is start-up, not training."""
        self._mark = None

    @contextmanager
    def stopped(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if self._mark is not None:
            self._mark += time.perf_counter() - started

    def note_rewards(self, step: Step) -> None:
        """One tells something if it differs from the run's first, or if an end cuts it off."""
        counters, paid = self.counters, step.rewards[~step.first]
        if counters.first_reward is None and len(paid):
            counters.first_reward = float(paid[0])
        telling = (paid != counters.first_reward) | (step.terminated[~step.first] & (paid != 0))
        counters.telling_rewards += int(np.count_nonzero(telling))

    def advance(self, steps: int, episodes: int) -> bool:
        """Count what a turn played. True if that passed a minimum of the sinusoid."""
        counters, now = self.counters, time.perf_counter()
        counters.steps += steps
        counters.episodes += episodes
        counters.unlearned_steps += min(
            steps, max(counters.steps - self._settings.replay.warmup, 0)
        )
        counters.seconds, self._mark = counters.seconds + now - (self._mark or now), now
        passed = self._catch_up()
        counters.mini_epochs += passed
        return passed

    def _catch_up(self) -> bool:
        settings, counters = self._settings, self.counters
        self.progress = share_spent(settings.budget, counters)
        epochs = self.progress * settings.budget.epochs
        epoch = min(int(epochs), settings.budget.epochs - 1)
        if epoch > counters.epoch:  # an extended run stays in the epoch that it had reached
            counters.epoch, counters.minima_in_epoch = epoch, 0
            counters.steps_before_epoch = counters.steps
            counters.episodes_before_epoch = counters.episodes
        through_epoch = max(epochs - counters.epoch, 0)
        position = {
            "percent": 100 * through_epoch,
            "steps": max(
                counters.steps - max(counters.steps_before_epoch, settings.replay.warmup), 0
            ),
            "episodes": counters.episodes - counters.episodes_before_epoch,
        }[settings.exploration.unit]

        learning = settings.learning
        self.rate = learning.rate * (1 - through_epoch * (1 - learning.final_rate))
        epsilon = epsilon_at(settings.exploration, position, counters.telling_rewards)
        self.epsilon = 1.0 if self.warming_up else epsilon
        minima = minima_passed(settings.exploration, position)
        passed, counters.minima_in_epoch = minima > counters.minima_in_epoch, minima
        return passed
