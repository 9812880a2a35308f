"""Plays an agent in a rendered game, one moment at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch

from pixelq.agent import Agent
from pixelq.arrays import Array
from pixelq.envs.codes import painted
from pixelq.envs.interface import Interface
from pixelq.envs.observation import Stream
from pixelq.envs.source import Source
from pixelq.envs.sources import GameOrMaker
from pixelq.figures import figure
from pixelq.learning import hardware
from pixelq.learning.saliency import saliency
from pixelq.steps import Step
from pixelq.training.evaluation import game_for
from pixelq.training.seeds import Use, derived

MOST_PLANES = 4


@dataclass(frozen=True)
class Moment:
    picture: Array  # RGB, as a person sees the game
    seen: Array  # the agent's newest frame, as RGB, or its features
    names: list[str]
    q_values: Array  # one for each name
    chosen: list[int]  # among the names
    score: float
    saliency: Array | None = None  # of `seen`


def action_names(source: Source, interface: Interface) -> list[str]:
    """Of the choices of an action that has one part."""
    actions, names = interface.actions, source.trial.action_names
    if len(actions.counts) == 1 and len(names) == actions.choices[0]:
        return names
    return [
        " ".join(figure(entry, digits=2) for entry in actions.entries([choice]))
        for choice in range(actions.choices[0])
    ]


def score_after(step: Step, total: float) -> float:
    """The game's own score where it keeps one, and otherwise the sum of its rewards."""
    return total if step.scores is None or np.isnan(step.scores[0]) else float(step.scores[0])


class Playback:
    def __init__(
        self,
        agent: Agent,
        env: GameOrMaker | None,
        env_args: Mapping[str, Any] | None,
        max_steps: int | None,
        seed: int,
        longest: int = 0,
        explained: bool = False,
    ) -> None:
        """`longest` cuts episodes sooner than the game's own limit. `explained` adds saliency."""
        self.source, self._interface = game_for(agent, env, env_args, max_steps)
        self.agent, self._actor, self._explained = agent, agent.actor(1), explained
        self._seeds = count(derived(seed, Use.EVALUATION))
        self._game = self.source.open(self._interface, 1, 1, longest, shown=True)
        self.frames_per_second = self.source.frames_per_second
        has_one_part = len(self._interface.actions.choices) == 1
        self._names = action_names(self.source, self._interface) if has_one_part else []

    def take_weights(self, newer: Agent) -> None:
        """In the middle of an episode too: the frames and actions so far are kept."""
        self.agent.network.load_state_dict(newer.network.state_dict())
        self.agent.description = newer.description
        self._actor.predict = hardware.frozen(self.agent.network)

    def episode(self) -> Iterator[Moment]:
        step, total = self._game.reset(next(self._seeds)), 0.0
        for age in count():
            if age % self.source.action_repeat == 0:
                self._actor.see(step)
                actions = self._actor.choose()
                seen = _as_seen(self._interface.streams[0], step.frames[0][0])
                bars = self._bars(actions[0].tolist())
                heat = self.saliency() if self._explained else None
            total += float(step.rewards[0])
            if not step.truncated[0]:
                yield Moment(self._game.render(), seen, *bars, score_after(step, total), heat)
            if step.terminated[0] or step.truncated[0]:
                return
            self._game.send(actions)
            step = self._game.receive()

    def saliency(self) -> Array:
        """Of the newest moment's `seen`, which may have several planes side by side."""
        heat = saliency(self.agent.network, self._actor)[0]
        stream = self._interface.streams[0]
        side_by_side = stream.kind == "pictures" and not stream.in_colour
        return np.tile(heat, min(stream.frame_shape[0], MOST_PLANES)) if side_by_side else heat

    def _bars(self, chosen: list[int]) -> tuple[list[str], Array, list[int]]:
        """Every action or, where one has several parts, what each part chose."""
        values = self.agent.description.in_rewards(
            torch.from_numpy(self._actor.q_values[0])
        ).numpy()
        if self._names:
            return self._names, values[0], chosen
        entries = self._interface.actions.entries(chosen)
        names = [f"{part}: {figure(entry, digits=2)}" for part, entry in enumerate(entries)]
        return names, values.max(1), [*range(len(names))]

    def close(self) -> None:
        self._game.close()


def _as_seen(stream: Stream, frame: Array) -> Array:
    if stream.kind == "features":
        return frame
    if stream.kind == "codes":
        return painted(frame)
    return (
        frame.transpose(1, 2, 0)
        if stream.in_colour
        else np.dstack([np.hstack([*frame[:MOST_PLANES]])] * 3)
    )
