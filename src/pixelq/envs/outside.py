"""Any Gymnasium environment as a batch, in this process or in one process each."""

import os
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import isfinite
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from pixelq.arrays import Array
from pixelq.envs.interface import Envs, Interface, Step
from pixelq.errors import EnvironmentFailure, PixelqError, describe

Env = gymnasium.Env[Any, Any]
Info = dict[str, Any]
IDLE = -1  # in place of an action, for a copy that was retired


@contextmanager
def blaming_the_environment() -> Iterator[None]:
    try:
        yield
    except EnvironmentFailure:
        raise
    except PixelqError as error:
        raise EnvironmentFailure(f"from the environment: {error}") from error
    except (EOFError, ConnectionError) as error:
        message = f"the environment's process or connection died ({describe(error)})"
        raise EnvironmentFailure(message) from error
    except (Exception, SystemExit) as error:  # pygame games exit when their window closes
        raise EnvironmentFailure(f"the environment raised {describe(error)}") from error


def reward_as_float(reward: Any) -> float:
    try:
        number = float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise PixelqError(f"the reward must be one number, not {reward!r:.60}") from None
    if not isfinite(number):
        raise PixelqError(f"the reward is {number}")
    return number


def score_in(info: Info) -> float | None:
    score = info.get("score")
    return float(score) if isinstance(score, int | float | np.number) and isfinite(score) else None


class _Preprocessed(gymnasium.Wrapper[Array, int, Any, Any]):
    """Runs beside the environment, so that only small frames cross between processes."""

    def __init__(
        self, make: Callable[[], Env], interface: Interface, limit: int, owner: int
    ) -> None:
        if os.getpid() != owner:
            # A terminal signals the whole group, and the parent must save before workers end.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        super().__init__(make())
        self._interface, self._limit, self._steps = interface, limit, 0
        preprocessing = interface.preprocessing
        self.observation_space = (
            gymnasium.spaces.Box(0, 255, preprocessing.frame_shape, np.uint8)
            if preprocessing.kind == "pictures"
            else gymnasium.spaces.Box(-np.inf, np.inf, preprocessing.frame_shape)
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        self._steps = 0
        observation, info = self.env.reset(seed=seed)
        return self._interface.preprocessing(observation), self._kept(info)

    def step(self, action: int) -> tuple[Array, float, bool, bool, Info]:
        if action == IDLE:
            blank = np.zeros(
                self._interface.preprocessing.frame_shape, self.observation_space.dtype
            )
            return blank, 0.0, False, False, {}
        action = int(action) + self._interface.actions.start
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        truncated = (truncated or self._steps >= self._limit) and not terminated
        frame = self._interface.preprocessing(observation)
        return frame, reward_as_float(reward), bool(terminated), bool(truncated), self._kept(info)

    def _kept(self, info: Info) -> Info:
        kept: Info = {}
        if (score := score_in(info)) is not None:
            kept["score"] = score
        if self._interface.masked:
            kept["mask"] = self._interface.actions.mask_in(info)
        return kept


class OutsideEnvs(Envs):
    def __init__(
        self, make: Callable[[], Env], interface: Interface, count: int, limit: int, parallel: bool
    ) -> None:
        makers: list[Any] = [partial(_Preprocessed, make, interface, limit, os.getpid())] * count
        with blaming_the_environment():
            self._envs = AsyncVectorEnv(makers) if parallel else SyncVectorEnv(makers)
            copies = getattr(self._envs, "envs", ())
            if len({id(copy.unwrapped) for copy in copies}) < len(copies):
                raise PixelqError("the function must make a new environment each time it is called")
        self._ended = np.zeros(count, np.bool_)
        self._retired = np.zeros(count, np.bool_)
        self._actions = np.zeros(count, np.int64)

    def reset(self, seed: int) -> Step:
        with blaming_the_environment():
            frames, info = self._envs.reset(seed=seed)
        self._ended = np.zeros_like(self._ended)
        return Step.opening(frames, info.get("mask"))

    def send(self, actions: Array) -> None:
        self._actions = np.where(self._retired, IDLE, actions)
        if isinstance(self._envs, AsyncVectorEnv):
            with blaming_the_environment():
                self._envs.step_async(self._actions)

    def receive(self) -> Step:
        with blaming_the_environment():
            if isinstance(self._envs, AsyncVectorEnv):
                with warnings.catch_warnings():  # of a worker's error, keep only the traceback
                    warnings.filterwarnings("ignore", ".*(Received the following|Raising the last)")
                    outcome = self._envs.step_wait()
            else:
                outcome = self._envs.step(self._actions)
        frames, rewards, terminated, truncated, info = outcome
        first, self._ended = self._ended, terminated | truncated
        scores = np.where(info["_score"], info["score"], np.nan) if "score" in info else None
        return Step(frames, first, rewards, terminated, truncated, scores, info.get("mask"))

    def retire(self, copy: int) -> None:
        self._retired[copy] = True

    def close(self) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):  # about the step that failed
                self._envs.close(timeout=5)
        except Exception:
            # Gymnasium cannot close once a worker has died.
            self._envs.closed = True
            for process in getattr(self._envs, "processes", ()):
                process.kill()
                process.join()
