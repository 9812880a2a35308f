"""Atari games on ale-py's vector environment, whose threads emulate while the network learns."""

from typing import Any

import numpy as np

from pixelq.arrays import Array
from pixelq.envs.interface import Envs, Step
from pixelq.envs.pictures import Pictures

SCREEN = (210, 160)
FRAME_SKIP = 4
# Five minutes of the game's time with no reward (Toromanoff and others, 2019). A greedy agent
# that never serves, or loops, would otherwise run for thirty.
STUCK_FRAMES = 18_000
# The single environment's arguments that the vector one shares.
SHARED_ARGUMENTS = {
    "game",
    "repeat_action_probability",
    "full_action_space",
    "frameskip",
    "max_num_frames_per_episode",
}


class AtariEnvs(Envs):
    def __init__(
        self, arguments: dict[str, Any], pictures: Pictures, count: int, threads: int
    ) -> None:
        from ale_py.vector_env import AtariVectorEnv

        self._pictures = pictures
        height, width = SCREEN if pictures.threshold == "adaptive" else pictures.size
        self._envs = AtariVectorEnv(
            num_envs=count,
            num_threads=threads,
            img_height=height,
            img_width=width,
            grayscale=pictures.planes == 1,
            stack_num=1,
            # Off, so that the agent sees what `gymnasium.make` shows it afterwards.
            maxpool=False,
            use_fire_reset=False,
            reward_clipping=False,
            **arguments,
        )
        self._ended = np.zeros(count, np.bool_)
        self._lives = np.zeros(count, np.int64)
        self._patience = STUCK_FRAMES // arguments["frameskip"]
        self._unpaid_steps = np.zeros(count, np.int64)

    def reset(self, seed: int) -> Step:
        screens, info = self._envs.reset(seed=seed)
        self._ended = np.zeros_like(self._ended)
        self._lives = info["lives"]
        self._unpaid_steps[:] = 0
        return Step.opening(self._frames(screens))

    def send(self, actions: Array) -> None:
        self._envs.send(actions)

    def receive(self) -> Step:
        screens, rewards, terminated, truncated, info = self._envs.recv()
        first, stuck = self._ended, self._unpaid_steps >= self._patience
        if stuck.any():  # the emulator played on, since it does not know that they ended
            screens, info = self._envs.reset(options={"reset_mask": stuck})
            rewards, terminated, truncated = (
                np.where(stuck, False, part) for part in (rewards, terminated, truncated)
            )
        self._unpaid_steps = np.where(first | (rewards != 0), 0, self._unpaid_steps + 1)
        truncated = truncated | (self._unpaid_steps >= self._patience)
        self._ended = terminated | truncated
        life_lost, self._lives = (info["lives"] < self._lives) & ~first, info["lives"]
        outcome = rewards.astype(np.float64), terminated, truncated & ~terminated
        return Step(self._frames(screens), first, *outcome, life_lost=life_lost)

    def close(self) -> None:
        self._envs.close()

    def _frames(self, screens: Array) -> Array:
        pictures = self._pictures
        shades = screens.reshape(len(screens), *screens.shape[2:4], pictures.planes)
        if pictures.threshold == "adaptive":
            return np.stack([pictures.shrink(screen) for screen in shades])
        return pictures.finish(shades.transpose(0, 3, 1, 2))
