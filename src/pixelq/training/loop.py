"""The one training loop: act, learn, remember. It yields events and touches no file."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import torch

from pixelq.arrays import State, fill
from pixelq.config.settings import Settings
from pixelq.envs.interface import Envs
from pixelq.learning.actor import Actor, Explorer
from pixelq.learning.executor import Executor, Tick
from pixelq.learning.exploration import Explore
from pixelq.replay.buffer import Replay
from pixelq.training.clock import Clock, Counters
from pixelq.training.monitor import Events, Monitor
from pixelq.training.seeds import Use, derived
from pixelq.training.target_values import TargetValues, are_worth_keeping

CALIBRATION_SAMPLE = 256


class Trainer:
    def __init__(
        self,
        settings: Settings,
        games: Envs,
        executor: Executor,
        explore: Explore,
        pretrained: bool,
    ) -> None:
        self.settings, self.games, self.executor = settings, games, executor
        learner, copies, seed = executor.learner, settings.env.count, settings.seed
        layout, hold = learner.online.layout, settings.exploration.hold
        # Held actions cross a valley, and single ones find a key and its door: half do each.
        holds = np.resize([hold, 1], copies).repeat(layout.parts)
        self.explorer = Explorer(explore, holds, derived(seed, Use.CHOICES))
        self.actor = Actor(layout, executor.predict, copies, self.explorer)
        self.replay = Replay(layout, settings, derived(seed, Use.REPLAY), learner.unit)
        self.clock = Clock(settings, Counters())
        self.monitor = Monitor(settings, self.explorer, executor, self.replay)
        keeps = are_worth_keeping(settings, learner)
        self._target_values = TargetValues(self.replay.history, learner) if keeps else None
        self._in_episodes, self._is_calibrated = False, pretrained
        self._has_compiled = False

    def run(self) -> Iterator[Events]:
        """Each turn steps all copies once. The trainer can be saved between any two."""
        games, actor, replay, executor = self.games, self.actor, self.replay, self.executor
        clock, monitor = self.clock, self.monitor
        if not (self._in_episodes or clock.finished):
            self._start_episodes()

        while not clock.finished:
            self.explorer.follow(clock.progress, clock.epsilon, clock.warming_up)
            games.send(actor.choose())  # the games step while the learner works
            for tick in self._updates_due():
                draw = replay.sample(clock.progress)
                if self._target_values:
                    draw = self._target_values.supplied(draw)
                update = executor.update(draw, tick)
                monitor.note_update(update, draw)
                if self.settings.replay.priority:
                    replay.reprioritise(draw, update().errors)
            step = games.receive()
            actor.see(step)
            replay.add(step, actor.choice)
            yield monitor.note_step(step, clock)

    def _start_episodes(self) -> None:
        step = self.games.reset(
            derived(self.settings.seed, Use.TRAINING, self.clock.counters.steps)
        )
        self.actor.see(step)
        self.replay.add(step, self.actor.choice)
        self.monitor.note_start(step, self.clock)
        self._in_episodes = True

    def _updates_due(self) -> Iterator[Tick]:
        if not self.replay.ready:
            return
        for tick in self.clock.updates_due(self.monitor.recent.mean_return):
            if not self._is_calibrated:
                size = max(CALIBRATION_SAMPLE, self.settings.sequence)
                self.executor.calibrate(self.replay.sample(0, size).batch.inputs)
                self._is_calibrated = True
            yield tick
            if not self._has_compiled:
                self.executor.finish()  # going backwards compiles too
                self.clock.leave_out_this_turn()
                self._has_compiled = True

    def state(self) -> State:
        return self.monitor.state() | {
            "torch_random": torch.get_rng_state().numpy(),  # for dropout in a user's encoder
            "counters": asdict(self.clock.counters),
            "explorer": self.explorer.state(),
            "learner": self.executor.learner.state(),
            "replay": self.replay.state(),
            "envs": self.games.state() if self._in_episodes else None,
        }

    def restore(self, state: State) -> None:
        """Games that could not be saved start new episodes; the cut ones are truncated."""
        random = {"torch_random": torch.get_rng_state().numpy()}
        fill(random, state)
        torch.set_rng_state(torch.from_numpy(random["torch_random"]))
        self.clock = Clock(self.settings, Counters(**state["counters"]))
        self.monitor.restore(state)
        self.explorer.restore(state["explorer"])
        self.executor.learner.restore(state["learner"])
        self._is_calibrated |= self.executor.updates > 0
        self.replay.restore(state["replay"])
        self.actor.history.take_newest(self.replay.history)
        if state["envs"] is not None:
            self.games.restore(state["envs"])
            self._in_episodes = True
