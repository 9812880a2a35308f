"""The one training loop: act, learn, remember. It yields events and touches no file."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from pixelq.arrays import Array, State, fill
from pixelq.config.settings import Settings
from pixelq.envs.interface import Envs, Step
from pixelq.learning.exploration import Explorer
from pixelq.learning.learner import Learner
from pixelq.learning.targets import learning_rewards, target_interval
from pixelq.replay.buffer import Replay
from pixelq.training.clock import Counters, Schedules
from pixelq.training.episodes import RecentEpisodes, Tally
from pixelq.training.seeds import Use, derived

Metrics = dict[str, Any]
CALIBRATION_SAMPLE = 256
STILL_PICTURE_STEPS = 500


@dataclass(frozen=True)
class Events:
    """What one step of all copies brought. The trainer can be saved between any two."""

    metrics: Metrics | None
    mini_epoch: int | None
    agent_due: bool


class Trainer:
    def __init__(self, settings: Settings, envs: Envs, learner: Learner, pretrained: bool) -> None:
        self.settings, self._envs, self._pretrained = settings, envs, pretrained
        self.learner = learner
        self.replay = Replay(learner.online.layout, settings)
        self.counters = Counters()
        self.recent = RecentEpisodes()
        self._tally = Tally(settings.env.count)
        self._explorer = Explorer(settings.env.count, settings.exploration.hold)
        self._random = np.random.default_rng(derived(settings.seed, Use.CHOICES))
        self._since_report = np.zeros(3)  # summed loss, summed Q-value, updates
        self._in_episodes = False
        self._only_picture: Array | None = None

    def run(self) -> Iterator[Events]:
        counters = self.counters
        schedules = Schedules(self.settings, counters)
        report_steps = max(1000, 100 * self.settings.env.count)
        if schedules.progress < 1 and not self._in_episodes:
            self._start_episodes()
        started, mark = False, time.perf_counter()

        while schedules.progress < 1:
            steps_before, had_learned = counters.steps, self.learner.updates > 0
            self._step(schedules)

            # The first step and the first update may compile, which is start-up, not training.
            before, mark = mark, time.perf_counter()
            if started and had_learned == (self.learner.updates > 0):
                counters.seconds += mark - before
            started = True

            mini_epoch = counters.mini_epochs if schedules.advance() else None
            due = counters.steps - counters.last_report >= report_steps or schedules.progress == 1
            metrics = self._report(schedules) if due or mini_epoch else None
            every = self.settings.saving.agent_steps
            agent_due = every > 0 and counters.steps // every > steps_before // every
            yield Events(metrics, mini_epoch, agent_due)

    def _start_episodes(self) -> None:
        step = self._envs.reset(derived(self.settings.seed, Use.TRAINING, self.counters.steps))
        if self.learner.online.layout.is_picture and not self.counters.steps:
            self._only_picture = step.frames[0].copy()
        self._remember(step, np.zeros(len(step.first), np.int64), None)
        self._in_episodes = True

    def _step(self, schedules: Schedules) -> None:
        """One step of all copies, and the updates that are due while they take it."""
        history = self.replay.history
        sent: list[tuple[Array, Array | None]] = []

        def act_once() -> None:
            if not sent:
                q_values, memories = self.learner.online.predict(history.inputs(history.slots()))
                first = history.ages[history.row()] == 0
                actions = self._explorer.choose(q_values, first, schedules.epsilon, self._random)
                sent.append((actions, memories))
                self._envs.send(actions)

        if not schedules.warming_up and self.replay.ready:
            self._learn(schedules, act_once)
        act_once()
        self._remember(self._envs.receive(), *sent[0])

    def _learn(self, schedules: Schedules, meanwhile: Callable[[], None]) -> None:
        settings, counters, learner = self.settings, self.counters, self.learner
        if learner.updates == 0 and not self._pretrained:
            sample = self.replay.history.inputs(
                self.replay.sample(CALIBRATION_SAMPLE, 0, self._random).starts
            )
            learner.online.encoder.calibrate(learner.online.tensors(sample)[0])
        due = (counters.steps - settings.replay.warmup) / settings.learning.steps_per_update
        while learner.updates < due:
            update = learner.update(
                self.replay, schedules.rate, schedules.progress, self._random, meanwhile
            )
            self._since_report += (*update, 1)
        interval = target_interval(settings.target, self.recent.mean_return)
        if counters.steps - counters.last_target_copy >= interval:
            learner.copy_to_target()
            counters.last_target_copy = counters.steps

    def _remember(self, step: Step, actions: Array, memories: Array | None) -> None:
        learning = self.settings.learning
        terminal = step.terminated
        if learning.life_loss_ends and step.life_lost is not None:
            terminal = terminal | step.life_lost
        self.replay.history.add(step.frames, step.first, actions, step.masks, memories)
        self.replay.complete_row(
            learning_rewards(learning.rewards, step.rewards, terminal), terminal
        )
        self.learner.notice_rewards(float(abs(step.rewards).max()))
        for episode in self._tally.add(step):
            self.recent.add(episode)
        self.counters.steps += len(step.first) - int(np.count_nonzero(step.first))
        self.counters.episodes = self.recent.count
        if self._only_picture is not None:
            self._watch_for_change(step.frames)

    def _watch_for_change(self, frames: Array) -> None:
        if (frames != self._only_picture).any():
            self._only_picture = None
        elif self.counters.steps >= STILL_PICTURE_STEPS:
            self._only_picture = None
            warnings.warn(
                f"the picture has not changed in {self.counters.steps} steps, so the agent has "
                "nothing to learn from; check the environment's observations or render()",
                stacklevel=1,
            )

    def _report(self, schedules: Schedules) -> Metrics:
        counters = self.counters
        loss, q_value, updates = self._since_report.tolist()
        self._since_report[:] = 0
        counters.last_report = counters.steps
        return {
            "steps": counters.steps,
            "seconds": round(counters.seconds, 3),
            "progress": schedules.progress,
            "updates": self.learner.updates,
            "epoch": counters.epoch + 1,
            "mini_epochs": counters.mini_epochs,
            "epsilon": schedules.epsilon,
            "learning_rate": schedules.rate,
            "loss": loss / updates if updates else None,
            "mean_q": q_value / updates if updates else None,
        } | self.recent.metrics()

    def _arrays(self) -> State:
        return {
            "returns": self._tally.returns,
            "explorer": self._explorer.state(),
            "since_report": self._since_report,
            "torch_random": torch.get_rng_state().numpy(),  # for dropout in a user's encoder
        }

    def state(self) -> State:
        return self._arrays() | {
            "counters": asdict(self.counters),
            "random": self._random.bit_generator.state,
            "learner": self.learner.state(),
            "replay": self.replay.state(),
            "recent": self.recent.state(),
            "envs": self._envs.state() if self._in_episodes else None,
        }

    def restore(self, state: State) -> None:
        """Environments that could not be saved start new episodes; the cut ones are truncated."""
        arrays = self._arrays()
        fill(arrays, state)
        torch.set_rng_state(torch.from_numpy(arrays["torch_random"]))
        self.counters = Counters(**state["counters"])
        self._random.bit_generator.state = state["random"]
        self.learner.restore(state["learner"])
        self.replay.restore(state["replay"])
        self.recent.restore(state["recent"])
        if state["envs"] is not None:
            self._envs.restore(state["envs"])
            self._in_episodes = True
