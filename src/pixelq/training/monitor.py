"""Watches the loop: adds up its metrics, and notices when something has gone wrong."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixelq.arrays import Array, State, fill
from pixelq.config.settings import Settings
from pixelq.errors import PixelqError
from pixelq.learning.actor import Explorer
from pixelq.learning.executor import Executor, Update
from pixelq.learning.head import LARGEST_VALUE
from pixelq.learning.optimiser import rate_in_effect
from pixelq.replay.buffer import Replay
from pixelq.replay.layout import Draw
from pixelq.steps import Step
from pixelq.training.clock import Clock
from pixelq.training.episodes import RecentEpisodes, Tally

Metrics = dict[str, Any]
STILL_PICTURE_STEPS = 500


@dataclass(frozen=True)
class Events:
    """What one step of all copies brought."""

    metrics: Metrics | None
    mini_epoch: int | None
    agent_due: bool


class Monitor:
    def __init__(
        self, settings: Settings, explorer: Explorer, executor: Executor, replay: Replay
    ) -> None:
        self._settings, self._explorer, self._executor = settings, explorer, executor
        self._replay = replay
        self.recent, self._tally = RecentEpisodes(), Tally(settings.env.count)
        self._since_report = np.zeros(3)  # summed loss, summed Q-value, updates
        self._unread: tuple[Callable[[], Update], Draw, int] | None = None
        self._report_steps = max(1000, 100 * settings.env.count)
        self._only_picture: Array | None = None
        self._may_outgrow_bins = (
            settings.network.bins > 0 and settings.learning.discount > 1 - 1 / LARGEST_VALUE
        )

    def note_start(self, step: Step, clock: Clock) -> None:
        self._tally.add(step)
        if step.frames[0].ndim > 2 and not clock.counters.steps:
            self._only_picture = step.frames[0][0].copy()

    def note_update(self, update: Callable[[], Update], draw: Draw) -> None:
        """Unless priorities need them now, its figures are read after the next has begun."""
        self.catch_up()
        self._unread = update, draw, self._executor.updates
        if self._settings.replay.priority:
            self.catch_up()

    def catch_up(self) -> None:
        if unread := self._unread:
            self._unread = None
            self._add(unread[0](), *unread[1:])

    def _add(self, update: Update, draw: Draw, number: int) -> None:
        if not math.isfinite(update.loss):
            unbounded = self._settings.learning.rewards == "raw"
            raise PixelqError(
                f"the loss became {update.loss} in update {number:,}; lower "
                "learning.rate" + (", or set learning.rewards = 'scaled'" if unbounded else "")
            )
        if self._may_outgrow_bins and abs(update.predicted).max() > 0.9 * LARGEST_VALUE:
            self._may_outgrow_bins = False
            warnings.warn(
                f"values are nearing {LARGEST_VALUE:g}, where network.bins cuts them off; "
                "lower learning.discount, or set network.bins = 0",
                stacklevel=1,
            )
        predicted = update.predicted[draw.batch.weights > 0]
        sums = self._since_report
        sums[0] += update.loss
        sums[1] += float(predicted.sum()) / len(predicted) * draw.unit
        sums[2] += 1

    def note_step(self, step: Step, clock: Clock) -> Events:
        counters, every = clock.counters, self._settings.saving.agent_steps
        steps, ended = len(step.first) - int(np.count_nonzero(step.first)), self._tally.add(step)
        for episode in ended:
            self.recent.add(episode)
        clock.note_rewards(step)
        mini_epoch = counters.mini_epochs if clock.advance(steps, len(ended)) else None
        if self._only_picture is not None:
            self._watch_for_change(step.frames[0], counters.steps)
        due = counters.steps - counters.last_report >= self._report_steps or clock.finished
        agent_due = every > 0 and counters.steps // every > (counters.steps - steps) // every
        return Events(self._report(clock) if due or mini_epoch else None, mini_epoch, agent_due)

    def _watch_for_change(self, frames: Array, steps: int) -> None:
        if (frames != self._only_picture).any():
            self._only_picture = None
        elif steps >= STILL_PICTURE_STEPS:
            self._only_picture = None
            warnings.warn(
                f"the picture has not changed in {steps} steps, so the agent has nothing to learn "
                "from it; check what the game draws, observes or renders",
                stacklevel=1,
            )

    def _report(self, clock: Clock) -> Metrics:
        self.catch_up()
        counters, count = clock.counters, self._executor.updates
        loss, q_value, updates = self._since_report.tolist()
        self._since_report[:] = 0
        counters.last_report = counters.steps
        return {
            "steps": counters.steps,
            "seconds": round(counters.seconds, 3),
            "progress": clock.progress,
            "updates": count,
            "epoch": counters.epoch + 1,
            "mini_epochs": counters.mini_epochs,
            "epsilon": clock.epsilon if self._explorer.follows_epsilon else None,
            "random_share": self._explorer.take_random_share(),
            "learning_rate": rate_in_effect(self._settings.learning, clock.rate, count),
            "discount": self._replay.discount,
            "telling_rewards": counters.telling_rewards,
            "loss": loss / updates if updates else None,
            "mean_q": q_value / updates if updates else None,
        } | self.recent.metrics()

    def state(self) -> State:
        self.catch_up()
        arrays = {"returns": self._tally.returns, "since_report": self._since_report}
        return arrays | {"recent": self.recent.state()}

    def restore(self, state: State) -> None:
        fill(self.state(), state)
        self.recent.restore(state["recent"])
