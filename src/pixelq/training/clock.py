"""How far a run has come: its counters, and its place in the budget and the schedules."""

from dataclasses import dataclass

from pixelq.config.settings import DEFAULT_SECONDS, BudgetSettings, Settings
from pixelq.learning.exploration import epsilon_at, minima_passed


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


def progress(budget: BudgetSettings, counters: Counters) -> float:
    """The share of the budget that is spent, from 0 to 1."""
    if budget.steps:
        return min(counters.steps / budget.steps, 1)
    if budget.episodes:
        return min(counters.episodes / budget.episodes, 1)
    return min(counters.seconds / (budget.seconds or DEFAULT_SECONDS), 1)


class Schedules:
    def __init__(self, settings: Settings, counters: Counters) -> None:
        self._settings, self._counters = settings, counters
        self.progress = self.epsilon = self.rate = 0.0
        self.advance()

    @property
    def warming_up(self) -> bool:
        return self._counters.steps < self._settings.replay.warmup

    def advance(self) -> bool:
        """Catch up with the counters. True if that passed a minimum of the sinusoid."""
        settings, counters = self._settings, self._counters
        self.progress = progress(settings.budget, counters)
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
        self.epsilon = 1.0 if self.warming_up else epsilon_at(settings.exploration, position)
        minima = minima_passed(settings.exploration, position)
        passed, counters.minima_in_epoch = minima > counters.minima_in_epoch, minima
        counters.mini_epochs += passed
        return passed
