"""One copy of a user's game, behind the same calls whichever interface it was written for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from pixelq.arrays import Array
from pixelq.envs.observation import MASK
from pixelq.envs.plain import PlainGame
from pixelq.envs.spaces import modern
from pixelq.errors import EnvironmentFailure, GameHung, PixelqError, describe
from pixelq.users_code import signature

# Built once, since they are checked at every step.
NUMBER, SEQUENCE = (int, float, np.number), (tuple, list)


class Outcome(NamedTuple):
    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    score: float  # NaN if the game keeps none
    mask: Any  # None if it gives none
    life_lost: bool


@contextmanager
def blaming_the_environment() -> Iterator[None]:
    try:
        yield
    except EnvironmentFailure:
        raise
    except GameHung:
        raise EnvironmentFailure("the environment does not answer") from None
    except PixelqError as error:
        raise EnvironmentFailure(f"from the environment: {error}") from error
    except (EOFError, ConnectionError) as error:
        message = f"the environment's process or connection died ({describe(error)})"
        raise EnvironmentFailure(message) from error
    except (Exception, SystemExit) as error:  # pygame games exit when their window closes
        raise EnvironmentFailure(f"the environment raised {describe(error)}") from error


def takes(function: Callable[..., Any], name: str) -> bool:
    parameters = signature(function).parameters
    return name in parameters or any(one.kind == one.VAR_KEYWORD for one in parameters.values())


def mask_in(observation: Any) -> Any:
    return observation.get(MASK) if isinstance(observation, dict) else None


class Game:
    """Takes Gymnasium's interface, the old Gym's, or a plain class's.

    `pixels`: what it renders stands in for its observations.
    """

    def __init__(self, made: Any, pixels: bool = False) -> None:
        if not hasattr(made, "action_space"):
            if not any(hasattr(made, name) for name in ("actions", "reset", "step", "draw")):
                raise PixelqError(
                    f"the function made a {type(made).__name__}, not a gymnasium.Env, nor a game "
                    "with actions, reset, step and draw"
                )
            made, pixels = PlainGame(made), False
        self.env, self._pixels = made, pixels
        self.core = getattr(made, "game" if isinstance(made, PlainGame) else "unwrapped", made)
        self.action_space = modern(made.action_space)
        self._masks = self.attribute("action_masks")
        # A wrapper takes any argument, and passes it on to a game that may not.
        self._takes_seed = takes(getattr(made, "unwrapped", made).reset, "seed")

    def attribute(self, name: str) -> Any:
        """Of the game or of any wrapper around it; None if it has none."""
        if getattr(self.env, "has_wrapper_attr", lambda _: False)(name):
            return self.env.get_wrapper_attr(name)
        return getattr(self.env, name, None)

    @property
    def observation_space(self) -> Any:
        """After a reset."""
        if self._pixels:
            return Box(0, 255, self._rendered().shape, np.uint8)
        if (space := getattr(self.env, "observation_space", None)) is None:
            raise PixelqError("it has an action_space, so it needs an observation_space too")
        return modern(space)

    def reset(self, seed: int | None) -> Outcome:
        if seed is not None and not self._takes_seed and callable(self.attribute("seed")):
            self.attribute("seed")(seed)
        given = self.env.reset(seed=seed) if self._takes_seed else self.env.reset()
        with_info = isinstance(given, SEQUENCE) and len(given) == 2
        with_info = with_info and isinstance(given[1], dict) and not self._ends_in_dict(given[1])
        observation, info = given if with_info else (given, {})
        return self._outcome(observation, info)

    def _ends_in_dict(self, last: dict[str, Any]) -> bool:
        """Whether this is the second half of a Tuple observation, and so no info."""
        children = getattr(getattr(self.env, "observation_space", None), "spaces", None)
        keys = getattr(children[-1], "spaces", None) if isinstance(children, tuple) else None
        return bool(last) and isinstance(keys, Mapping) and last.keys() == keys.keys()

    def step(self, action: Any, times: int = 1) -> Outcome:
        """Fewer times if the episode ends. The rewards are added up."""
        paid, life_lost = 0.0, False
        for left in reversed(range(times)):
            # A game may change its action in place.
            observation, reward, ended, cut, info = self._stepped(
                deepcopy(action) if left else action
            )
            paid += _as_float(reward)
            life_lost |= info.get("life_lost") is True
            if ended or cut:
                break
        return self._outcome(observation, info, paid, ended, cut, life_lost)

    def _stepped(self, action: Any) -> tuple[Any, ...]:
        given = self.env.step(action)
        size = len(given) if isinstance(given, SEQUENCE) else 0
        if size == 4 and isinstance(info := given[3] or {}, dict):
            cut = bool(given[2] and info.get("TimeLimit.truncated"))
            return given[0], given[1], given[2] and not cut, cut, info
        if size != 5 or not isinstance(given[4], dict):
            raise PixelqError(
                "step() must return (observation, reward, terminated, truncated, info), or the old "
                "Gym's (observation, reward, done, info), where info is a dict"
            )
        return tuple(given)

    def _outcome(
        self,
        observation: Any,
        info: dict[str, Any],
        reward: float = 0.0,
        terminated: Any = False,
        truncated: Any = False,
        life_lost: bool = False,
    ) -> Outcome:
        score, mask = info.get("score"), info.get(MASK)
        if mask is None:
            mask = self._masks() if callable(self._masks) else mask_in(observation)
        return Outcome(
            self._rendered() if self._pixels else observation,
            reward,
            bool(terminated),
            bool(truncated and not terminated),
            float(score) if isinstance(score, NUMBER) and isfinite(score) else np.nan,
            mask,
            life_lost,
        )

    def render(self) -> Array | None:
        """RGB, or None if it cannot."""
        render = getattr(getattr(self.env, "unwrapped", self.env), "render", None)
        if getattr(self.env, "render_mode", None) == "rgb_array":
            picture = self.env.render()
        elif render and "mode" in signature(render).parameters:
            picture = self.env.render(mode="rgb_array")
        else:
            return None
        return None if picture is None else np.asarray(picture)

    def _rendered(self) -> Array:
        if (picture := self.render()) is None:
            raise PixelqError("to be seen, the environment must have render_mode='rgb_array'")
        return picture

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()


def _as_float(reward: Any) -> float:
    try:
        number = float(reward if isinstance(reward, NUMBER) else np.asarray(reward).item())
    except TypeError, ValueError:
        raise PixelqError(f"the reward must be one number, not {reward!r:.60}") from None
    if not isfinite(number):
        raise PixelqError(f"the reward is {number}")
    return number
