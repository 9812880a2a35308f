"""How every Atari game is played, for one copy: skipped and pooled frames, idle starts, lives."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from pixelq.arrays import Array
from pixelq.envs.pictures import grey

MOST_IDLE_FRAMES = 30
# Five minutes of the game's time with no reward (Toromanoff and others, 2019). A greedy agent
# that never serves, or loops, would otherwise run for thirty.
STUCK_FRAMES = 18_000

Skip = int | tuple[int, int]  # frames in a step, or the range that they are drawn from
Info = dict[str, Any]
Result = tuple[Any, SupportsFloat, bool, bool, Info]
Wrapper = gymnasium.Wrapper[Any, Any, Any, Any]


class PooledScreen(np.ndarray[Any, Any]):
    """Lets `Agent.act` tell that flickering things are in the picture."""


def pool(before: Array, after: Array, colour: bool) -> Array:
    """The brighter of two screens, as the vector environment finds it in colour or in grey."""
    if colour or after.ndim == 2:
        return np.asarray(np.maximum(before, after))
    pooled, brighter = after.copy(), grey(before) > grey(after)
    pooled[brighter] = before[brighter]
    return pooled


class Pooled(Wrapper):
    """Skips frames in the emulator's place, so as to see the last two."""

    def __init__(self, env: Any, skip: Skip, pools: bool, colour: bool) -> None:
        super().__init__(env)
        self.skip, self._pools, self._colour = skip, pools, colour
        self._console: Any = env.unwrapped
        self._screen: Array | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._seen(observation, None), info

    def step(self, action: Any) -> Result:
        skip = self.skip if isinstance(self.skip, int) else self.np_random.integers(*self.skip)
        before, early_reward = None, 0.0
        # ale-py has no public way to change this, nor to see a skipped frame.
        own_skip, self._console._frameskip = self._console._frameskip, int(skip) - 1
        if skip > 1:
            before, early_reward, *_ = self._console.step(action)
        self._console._frameskip = 1
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._console._frameskip = own_skip
        observation = self._seen(observation, before)
        return observation, early_reward + float(reward), terminated, truncated, info

    def render(self) -> Any:
        return self.env.render() if self._screen is None else self._screen

    def _seen(self, observation: Any, before: Array | None) -> Any:
        if not self._pools or np.ndim(observation) < 2:
            return observation
        screen = observation if before is None else pool(before, observation, self._colour)
        self._screen = screen if screen.ndim == 3 else None
        return screen.view(PooledScreen)


class Episodes(Wrapper):
    """Starts after a few idle frames, notes lost lives, and ends a game that is stuck."""

    def __init__(self, env: Pooled) -> None:
        super().__init__(env)
        self._console: Any = env.unwrapped
        self._patience = STUCK_FRAMES // np.mean(env.skip)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        for _ in range(self.np_random.integers(MOST_IDLE_FRAMES)):
            self._console.ale.act(0)
        observation = self._console._get_obs()
        self._lives, self._unpaid_steps = self._console.ale.lives(), 0
        return observation, info

    def step(self, action: Any) -> Result:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._unpaid_steps = 0 if reward else self._unpaid_steps + 1
        info["life_lost"], self._lives = bool(info["lives"] < self._lives), info["lives"]
        stuck = bool(self._unpaid_steps >= self._patience)
        return observation, reward, terminated, truncated or stuck, info
