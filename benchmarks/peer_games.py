"""The games as Stable-Baselines3 takes them, each in its quickest form."""

from functools import partial

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper


def open_games(task, size, count, limit):
    """`size` is that of a grey picture, for the games that pixelq draws or emulates itself."""
    if size:
        return Batch(task, size, count, limit)
    make = partial(gymnasium.make, task.env) if ":" not in task.env else SnakeCells
    return DummyVecEnv([lambda: TimeLimit(make(), limit) if limit else make()] * count)


class SnakeCells(gymnasium.Env):
    """One pixel for each cell, which pixelq finds by itself."""

    def __init__(self):
        from examples import snake

        self._module, self._game = snake, snake.Snake()
        self.observation_space = Box(0, 255, (snake.SIZE, snake.SIZE, 3), np.uint8)
        self.action_space = Discrete(len(self._game.actions))

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._module.random.seed(seed)
        self._game.reset()
        return self._cells(), {}

    def step(self, action):
        reward, is_over = self._game.step(action)
        return self._cells(), reward, is_over, False, {}

    def _cells(self):
        cell = self._module.CELL
        return np.array(self._game.draw().get_view("3"), copy=False)[::cell, ::cell].copy()


class Batch(VecEnv):
    """pixelq's own batch of games, so that only the learners differ.

    Stable-Baselines3 expects a game that ended to start again within the same step. The emulator
    cannot, so there each reset enters replay as a step, one in about two thousand.
    """

    def __init__(self, task, size, count, limit):
        from pixelq.config.settings import EnvSettings, PictureSettings
        from pixelq.envs.sources import source_of

        source = source_of(task.env, EnvSettings(args=task.env_args, episode_limit=limit))
        interface = source.interface(PictureSettings(size=size))
        self._envs, actions = source.open(interface, count, 2), interface.actions.choices[0]
        super().__init__(count, Box(0, 255, (*size, 1), np.uint8), Discrete(actions))

    def reset(self):
        return self._envs.reset(self._seeds[0]).frames[0].transpose(0, 2, 3, 1)

    def step_async(self, actions):
        self._envs.send(actions.astype(np.int64)[:, None])

    def step_wait(self):
        step = self._envs.receive()
        frames, ended = step.frames[0].transpose(0, 2, 3, 1), step.terminated | step.truncated
        infos = [{} for _ in ended]
        for copy in np.flatnonzero(ended):
            infos[copy]["terminal_observation"] = frames[copy].copy()
            infos[copy]["TimeLimit.truncated"] = bool(step.truncated[copy])
        if ended.any() and hasattr(self._envs, "games"):
            self._envs.games.start_ended()
            frames = self._envs.frames().transpose(0, 2, 3, 1)
        return frames, step.rewards.astype(np.float32), ended, infos

    def close(self):
        self._envs.close()

    def get_attr(self, attr_name, indices=None):
        return [None] * self.num_envs

    def set_attr(self, attr_name, value, indices=None):
        raise NotImplementedError

    def env_method(self, method_name, *method_args, indices=None, **method_kwargs):
        raise NotImplementedError

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False] * self.num_envs


class History(VecEnvWrapper):
    """The newest picture, the changes before it and the last actions, worked out once a step.

    They share one row of bytes, in units of `UNIT`, because n-step replay takes no `Dict`.
    """

    UNIT = 32

    def __init__(self, games, frames, past_actions, change_shift):
        *size, planes = games.observation_space.shape
        self.shape, self._planes, self._shift = (*size, planes * frames), planes, change_shift
        self._codes = self.UNIT * np.eye(games.action_space.n, dtype=np.int8)
        self._end = int(np.prod(self.shape))
        width = self._end + past_actions * len(self._codes)
        super().__init__(games, Box(-128, 127, (width,), np.int8))

    def reset(self):
        self._frames = self.venv.reset()
        self._rows = self._first_rows(self._frames)
        return self._rows

    def step_async(self, actions):
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self):
        frames, rewards, ended, infos = self.venv.step_wait()
        reached, planes, end = frames.copy(), self._planes, self._end
        for copy in np.flatnonzero(ended):
            reached[copy] = infos[copy]["terminal_observation"]
        rows = self._first_rows(reached)
        if self.shape[2] > planes:
            change = ((reached.astype(np.int16) - self._frames) >> self._shift).clip(-127, 127)
            self._pictures(rows)[..., planes : 2 * planes] = change
            self._pictures(rows)[..., 2 * planes :] = self._pictures(self._rows)[
                ..., planes:-planes
            ]
        past = np.hstack([self._codes[self._actions], self._rows[:, end:]])
        rows[:, end:] = past[:, : rows.shape[1] - end]
        for copy in np.flatnonzero(ended):
            infos[copy]["terminal_observation"] = rows[copy].copy()
        rows[ended] = self._first_rows(frames[ended])
        self._frames, self._rows = frames, rows
        return rows, rewards, ended, infos

    def _first_rows(self, frames):
        rows = np.zeros((len(frames), *self.observation_space.shape), np.int8)
        self._pictures(rows)[..., : self._planes] = (frames >> 2).view(np.int8) - self.UNIT
        return rows

    def _pictures(self, rows):
        return rows[:, : self._end].reshape(-1, *self.shape)


class Scaled(VecEnvWrapper):
    """Rewards in a unit, with large penalties cut to `floor`."""

    def __init__(self, games, unit, floor):
        super().__init__(games)
        self._unit, self._floor = unit, floor

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, ended, infos = self.venv.step_wait()
        return observations, np.maximum(rewards, self._floor) / self._unit, ended, infos
