"""From what the user named to environments: finds it, tries it out, and opens batches of it."""

import time
from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np

from pixelq.config.settings import EnvSettings, PictureSettings
from pixelq.envs import atari
from pixelq.envs.builtin import BuiltinEnvs
from pixelq.envs.interface import Envs, Interface
from pixelq.envs.outside import Env, OutsideEnvs, blaming_the_environment, reward_as_float
from pixelq.envs.pictures import Pictures, is_picture
from pixelq.envs.spaces import Actions, Features
from pixelq.errors import PixelqError, describe, require_extra, unknown
from pixelq.games import EPISODE_LIMIT, GAME_IDS
from pixelq.games.batch import GameBatch

EnvMaker = Callable[..., Env]
RESET_GIVES = ("observation", "info")
STEP_GIVES = ("observation", "reward", "terminated", "truncated", "info")
TRIAL_STEPS = 16
SLOW_STEP_SECONDS = 300e-6  # from here a process each repays its messages


def short_name(env_id: str) -> str:
    """A built-in game's name, however it was written; any other id unchanged."""
    for game, game_id in GAME_IDS.items():
        if env_id.lower() == game or env_id.removeprefix("pixelq:") == game_id:
            return game
    return env_id


def _find(env_id: str) -> gymnasium.envs.registration.EnvSpec:
    module, _, name = GAME_IDS.get(env_id, env_id).rpartition(":")
    if module:
        try:
            import_module(module)
        except Exception as error:
            raise PixelqError(
                f"cannot import {module!r} for {env_id}: {describe(error)}"
            ) from error
    if name not in gymnasium.registry:
        if name.startswith("ALE/") or "NoFrameskip" in name:
            require_extra("ale_py", "atari", name)
        if find_spec("ale_py"):
            import_module("ale_py")
    if name not in gymnasium.registry:
        if name.endswith(".py"):
            raise PixelqError(
                f"name your game as {name[:-3]}:ID, with the ID that it gives gymnasium.register"
            )
        prefix = f"{module}:" if module else ""
        raise unknown(
            "game", env_id, [*GAME_IDS, *(prefix + known for known in gymnasium.registry)]
        )
    return gymnasium.registry[name]


def _checked(outcome: Any, method: str, parts: tuple[str, ...]) -> Any:
    if (
        not isinstance(outcome, tuple | list)
        or len(outcome) != len(parts)
        or not isinstance(outcome[-1], dict)
    ):
        raise PixelqError(f"{method}() must return ({', '.join(parts)}), where info is a dict")
    return outcome


@dataclass(frozen=True)
class Tryout:
    """What a few random steps showed."""

    observation_space: gymnasium.Space[Any]
    actions: Actions
    observations: list[Any]
    masked: bool
    step_seconds: float
    own_limit: int | None


class EnvSource:
    def __init__(
        self, settings: EnvSettings, remove_background: bool, maker: EnvMaker | None = None
    ) -> None:
        self.settings, self._maker = settings, maker
        self._spec = None if maker else _find(settings.id)
        self.is_builtin = not maker and settings.id in GAME_IDS
        self.arguments: dict[str, Any] = dict(settings.args)
        if remove_background:
            if not self.is_builtin:
                raise PixelqError(
                    "picture.remove_background works only on the built-in games; set it to false, "
                    "and pass the environment's own option, if it has one, in env.args"
                )
            self.arguments["background"] = False
        self._atari_arguments = self._vector_atari_arguments()

    @property
    def is_atari(self) -> bool:
        return self._spec is not None and str(self._spec.entry_point).startswith("ale_py")

    def make(self, render: bool = False) -> Env:
        """One environment that gives the raw observations that `Agent.act` takes."""
        arguments = self.arguments
        if self._maker:
            env = self._maker(**arguments)
            if not isinstance(env, gymnasium.Env):
                raise PixelqError(f"the function made a {type(env).__name__}, not a gymnasium.Env")
        else:
            assert self._spec
            if render or self.settings.pixels:
                arguments = arguments | {"render_mode": "rgb_array"}
            if self.settings.episode_limit:
                arguments = arguments | {"max_episode_steps": self.settings.episode_limit}
            try:
                env = gymnasium.make(self._spec, disable_env_checker=True, **arguments)
            except TypeError as error:
                if "unexpected keyword argument" not in str(error):
                    raise
                hint = (
                    "; to be seen, it must take that"
                    if "argument 'render_mode'" in str(error)
                    else ""
                )
                raise PixelqError(str(error).partition(" was raised from")[0] + hint) from None
        if (render or self.settings.pixels) and env.render_mode != "rgb_array":
            raise PixelqError("to be seen, the environment must have render_mode='rgb_array'")
        if self.settings.pixels:
            return gymnasium.wrappers.AddRenderObservation(env)
        return env

    @cached_property
    def trial(self) -> Tryout:
        with blaming_the_environment(), closing(self.make()) as env:
            actions = Actions.of(env.action_space)
            random = np.random.default_rng(0)
            observation, info = _checked(env.reset(seed=0), "reset", RESET_GIVES)
            observations, masked, times = [deepcopy(observation)], "action_mask" in info, []
            for _ in range(TRIAL_STEPS):
                allowed = actions.mask_in(info)
                action = actions.start + int(random.choice(np.flatnonzero(allowed)))
                started = time.perf_counter()
                outcome = env.step(action)
                times.append(time.perf_counter() - started)
                observation, reward, terminated, truncated, info = _checked(
                    outcome, "step", STEP_GIVES
                )
                reward_as_float(reward)
                observations.append(deepcopy(observation))
                masked |= "action_mask" in info
                if terminated or truncated:
                    _, info = env.reset()
            own_limit = env.spec.max_episode_steps if env.spec else None
            space = env.observation_space
        return Tryout(space, actions, observations, masked, float(np.median(times)), own_limit)

    def interface(self, picture: PictureSettings) -> Interface:
        trial = self.trial
        space = trial.observation_space
        skips_no_frames = self._atari_arguments and self._raw_arguments["frameskip"] == 1
        return Interface(
            preprocessing=Pictures.of(space, trial.observations, picture)
            if is_picture(space)
            else Features.of(space),
            actions=trial.actions,
            masked=trial.masked,
            action_repeat=self._atari_arguments["frameskip"] if skips_no_frames else 1,
        )

    @property
    def episode_limit(self) -> int:
        """As set, or the environment's own, or one that keeps an endless episode from hanging."""
        if self.settings.episode_limit:
            return self.settings.episode_limit
        if self.is_atari:
            frames: int = self._raw_arguments["max_num_frames_per_episode"]
            return frames // int(self._atari_arguments.get("frameskip", 1))
        return self.trial.own_limit or EPISODE_LIMIT

    def steps_in_parallel(self, cores: int) -> bool:
        if self.is_builtin:
            return False
        if self.settings.stepping == "auto":
            return cores > 1 and (self.is_atari or self.trial.step_seconds > SLOW_STEP_SECONDS)
        return self.settings.stepping == "parallel"

    def open(self, interface: Interface, count: int, cores: int) -> Envs:
        preprocessing, limit = interface.preprocessing, self.episode_limit
        if self.is_builtin:
            background = bool(self.arguments.get("background", True))
            return BuiltinEnvs(GameBatch(self.settings.id, count, limit, background), preprocessing)
        parallel = self.steps_in_parallel(cores)
        if self._atari_arguments and isinstance(preprocessing, Pictures):
            frames = {"max_num_frames_per_episode": limit * self._atari_arguments["frameskip"]}
            threads = min(cores, count) if parallel else 1
            return atari.AtariEnvs(self._atari_arguments | frames, preprocessing, count, threads)
        return OutsideEnvs(self.make, interface, count, limit, parallel)

    @property
    def _raw_arguments(self) -> dict[str, Any]:
        return (self._spec.kwargs if self._spec else {}) | self.arguments

    def _vector_atari_arguments(self) -> dict[str, Any]:
        """Empty unless this is an Atari game that the vector environment can run."""
        arguments = self._raw_arguments
        if not self.is_atari or arguments.keys() - atari.SHARED_ARGUMENTS:
            return {}
        if arguments["frameskip"] == 1 and "frameskip" not in self.arguments:
            return arguments | {"frameskip": atari.FRAME_SKIP}
        return arguments if isinstance(arguments["frameskip"], int) else {}
