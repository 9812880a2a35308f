"""Atari games: on ale-py's vector environment, whose threads emulate while the network learns, or
copy by copy where that lacks an option. Both follow the protocol of `atari_protocol.py`.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np

from pixelq.arrays import Array
from pixelq.config.settings import PictureSettings
from pixelq.envs.atari_protocol import MOST_IDLE_FRAMES, STUCK_FRAMES, Episodes, Pooled, Skip
from pixelq.envs.game import Game
from pixelq.envs.interface import Envs, Interface
from pixelq.envs.naming import Maker
from pixelq.envs.pictures import Pictures, grey
from pixelq.envs.source import Source
from pixelq.envs.trial import Make
from pixelq.steps import Step

SCREEN = (210, 160)
FRAME_SKIP = 4
# The single environment's arguments that the vector one shares.
SHARED_ARGUMENTS = {
    "game",
    "repeat_action_probability",
    "full_action_space",
    "frameskip",
    "max_num_frames_per_episode",
}


class AtariSource(Source):
    has_lives = has_its_own_pace = True
    may_exist_only_once = False
    _copies_get_along = shares_nothing = True

    @property
    def _all_arguments(self) -> dict[str, Any]:
        return self.maker.registered_arguments | self.arguments

    @property
    def _repeat(self) -> int:
        """An id that skips no frames is played at one decision in four."""
        skips_none = self._all_arguments["frameskip"] == 1 and "frameskip" not in self.arguments
        return FRAME_SKIP if skips_none else 1

    def _skip(self, repeat: int) -> Skip:
        skip = self._all_arguments["frameskip"]
        return skip * repeat if isinstance(skip, int) else (skip[0], skip[1])

    @property
    def frames_per_second(self) -> float:
        return 60 / float(np.mean(self._skip(self._repeat)))

    def _own_limit(self) -> int:
        frames: int = self._all_arguments["max_num_frames_per_episode"]
        return frames // int(np.min(self._skip(self._repeat)))

    def making(self, interface: Interface | None = None, shown: bool = False) -> Make:
        pictures = interface.pictures if interface else None
        protocol = {
            "skip": self._skip(interface.action_repeat if interface else self._repeat),
            "pools": interface.pooled if interface else False,
            "colour": bool(pictures and pictures.in_colour),
        }
        # The copies count an episode's steps themselves.
        arguments = {"frameskip": 1, "render_mode": "rgb_array", "max_num_frames_per_episode": None}
        return partial(
            _make, self.maker, self.arguments | arguments, protocol, self.settings.pixels
        )

    def interface(self, picture: PictureSettings) -> Interface:
        found = super().interface(picture)
        protocol = {"action_repeat": self._repeat, "pooled": found.pictures is not None}
        return found.model_copy(update=protocol)

    def paced(self, interface: Interface) -> Interface:
        return interface

    def serving(self, agents: Interface) -> Interface:
        # Agents that do not pool were given every frame where the vector one could not be used.
        repeats = agents.pooled or agents.action_repeat > 1 or self._has_only_shared_arguments
        protocol = {"action_repeat": self._repeat if repeats else 1, "pooled": agents.pooled}
        return super().serving(agents).model_copy(update=protocol)

    @property
    def _has_only_shared_arguments(self) -> bool:
        arguments = self._all_arguments
        return arguments.keys() <= SHARED_ARGUMENTS and isinstance(arguments["frameskip"], int)

    @cached_property
    def _emulators_grey_is_ours(self) -> bool:
        """Not with a PAL palette, such as Air Raid's."""
        env = self.maker(self.arguments)
        env.reset(seed=0)
        screen = env.step(0)[0]
        return bool(abs(env.ale.getScreenGrayscale().astype(int) - grey(screen)).max() <= 1)

    def _open(self, interface: Interface, count: int, cores: int, limit: int, shown: bool) -> Envs:
        pictures = interface.pictures
        if shown or not pictures or any(pictures.margins) or not self._has_only_shared_arguments:
            return super()._open(interface, count, cores, limit, shown)
        if interface.pooled and not (pictures.in_colour or self._emulators_grey_is_ours):
            return super()._open(interface, count, cores, limit, shown)
        skip = self._all_arguments["frameskip"] * interface.action_repeat
        frames = {"frameskip": skip, "max_num_frames_per_episode": limit * skip}
        threads = 1 if self.settings.stepping == "serial" else min(cores, count)
        return AtariEnvs(self._all_arguments | frames, pictures, interface.pooled, count, threads)


def _make(maker: Maker, arguments: dict[str, Any], protocol: dict[str, Any], pixels: bool) -> Game:
    return Game(Episodes(Pooled(maker(arguments), **protocol)), pixels)


class AtariEnvs(Envs):
    def __init__(
        self, arguments: dict[str, Any], pictures: Pictures, pooled: bool, count: int, threads: int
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
            maxpool=pooled and arguments["frameskip"] > 1,
            noop_max=MOST_IDLE_FRAMES,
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
        return Step.opening((self._frames(screens),))

    def send(self, actions: Array) -> None:
        self._envs.send(actions.reshape(-1))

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
        return Step((self._frames(screens),), first, *outcome, life_lost=life_lost)

    def close(self) -> None:
        self._envs.close()

    def _frames(self, screens: Array) -> Array:
        pictures = self._pictures
        shades = screens.reshape(len(screens), *screens.shape[2:4], pictures.planes)
        if pictures.threshold == "adaptive":
            return np.stack([pictures.shrink(screen) for screen in shades])
        return pictures.finish(shades.transpose(0, 3, 1, 2))
