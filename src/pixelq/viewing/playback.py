"""Plays an agent in a rendered environment, one moment at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixelq.agent import Agent, Description
from pixelq.arrays import Array
from pixelq.envs.outside import blaming_the_environment, reward_as_float, score_in
from pixelq.training.evaluation import environment_for
from pixelq.training.plan import GameOrMaker
from pixelq.training.seeds import Use, derived


@dataclass(frozen=True)
class Moment:
    picture: Array  # RGB, as a person sees the game
    seen: Array  # the agent's newest frame: planes, or features
    q_values: Array
    action: int  # counted from 0
    score: float


class Playback:
    def __init__(
        self,
        agent: Agent,
        env: GameOrMaker | None,
        env_args: Mapping[str, Any] | None,
        max_steps: int | None,
        seed: int,
    ) -> None:
        self._source, self._interface = environment_for(agent, env, env_args, max_steps)
        self._seed: int | None = derived(seed, Use.EVALUATION)
        self.agent = Agent(self._adapted(agent), agent.network)
        with blaming_the_environment():
            self._env = self._source.make(render=True)
        self.frames_per_second: float = self._env.metadata.get("render_fps") or 30
        if self._source.is_atari:  # its rate counts the frames that a step skips
            self.frames_per_second = 15 * self._interface.action_repeat
        actions = self._interface.actions
        meanings = getattr(self._env.unwrapped, "get_action_meanings", None)
        self.action_names = [
            str(name).lower()
            for name in (
                meanings() if meanings else range(actions.start, actions.start + actions.count)
            )
        ]

    def take_weights(self, newer: Agent) -> None:
        """In the middle of an episode too: the frames and actions so far are kept."""
        self.agent.network.load_state_dict(newer.network.state_dict())
        self.agent.description = self._adapted(newer)

    def _adapted(self, agent: Agent) -> Description:
        return agent.description.model_copy(update={"interface": self._interface})

    def episode(self) -> Iterator[Moment]:
        actions, env = self._interface.actions, self._env
        self.agent.reset()
        with blaming_the_environment():
            observation, info = env.reset(seed=self._seed)
        self._seed, total, ended = None, 0.0, False
        for _ in range(self._source.episode_limit * self._interface.action_repeat):
            with blaming_the_environment():
                mask = actions.mask_in(info) if self._interface.masked else None
                action = self.agent.act(observation, mask)
                picture = np.ascontiguousarray(np.asarray(env.render())[..., :3], np.uint8)
            seen, score = self.agent.preprocess(observation), score_in(info)
            yield Moment(
                picture,
                seen,
                self.agent.q_values,
                action - actions.start,
                total if score is None else score,
            )
            if ended:
                return
            with blaming_the_environment():
                observation, reward, terminated, truncated, info = env.step(action)
                total += reward_as_float(reward)
            ended = bool(terminated or truncated)

    def close(self) -> None:
        self._env.close()
