"""The games as Gymnasium environments."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pixelq.arrays import Array
from pixelq.errors import PixelqError, unknown
from pixelq.games import EPISODE_LIMIT
from pixelq.games.batch import GameBatch

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}
Info = dict[str, Any]


class GameVectorEnv(VectorEnv[Array, Array, Array]):
    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        game: str,
        num_envs: int = 1,
        observation: str = "pixels",
        background: bool = True,
        render_mode: str | None = None,
        max_episode_steps: float = EPISODE_LIMIT,
    ) -> None:
        if observation not in ("pixels", "features"):
            raise unknown("observation", observation, ("pixels", "features"))
        self.num_envs, self.render_mode = num_envs, render_mode
        self.batch = GameBatch(game, num_envs, max_episode_steps, background)
        if observation == "pixels":
            self._observe = self.batch.draw
            self.single_observation_space = Box(0, 255, (*self.batch.game.screen, 3), np.uint8)
        else:
            self._observe = self.batch.features  # type: ignore[assignment]
            self.single_observation_space = Box(-1000, 1000, (self.batch.game.feature_count,))
        self.single_action_space = Discrete(2)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self.batch.reset(self.np_random, options)
        return self._observe(), self._info()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or not set(actions.tolist()) <= {0, 1}:
            raise PixelqError(f"expected {self.num_envs} action(s), each 0 or 1, got {actions}")
        rewards, terminated, truncated = self.batch.step(actions.astype(np.int64))
        return self._observe(), rewards, terminated, truncated, self._info()

    def render(self) -> Any:
        return tuple(self.batch.draw()) if self.render_mode else None

    def _info(self) -> Info:
        return {"score": self.batch.scores.copy(), "_score": np.ones(self.num_envs, np.bool_)}


class GameEnv(gymnasium.Env[Array, np.int64]):
    metadata = METADATA

    def __init__(
        self,
        game: str,
        observation: str = "pixels",
        background: bool = True,
        render_mode: str | None = None,
    ) -> None:
        # `gymnasium.make` adds the time limit.
        self._games = GameVectorEnv(game, 1, observation, background, render_mode, math.inf)
        self.render_mode = render_mode
        self.observation_space = self._games.single_observation_space
        self.action_space = self._games.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._games.np_random = self.np_random
        return self._games.reset(options=options)[0][0], {"score": 0.0}

    def step(self, action: np.int64) -> tuple[Array, float, bool, bool, Info]:
        observations, rewards, terminated, _, info = self._games.step(np.reshape(action, -1))
        score = float(info["score"][0])
        return observations[0], float(rewards[0]), bool(terminated[0]), False, {"score": score}

    def get_action_meanings(self) -> list[str]:
        return list(self._games.batch.game.actions)

    def render(self) -> Any:
        return self._games.render()[0] if self.render_mode else None
