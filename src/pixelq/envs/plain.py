"""A plain class with `actions`, `reset`, `step` and `draw`, as a Gymnasium environment."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from pixelq.arrays import Array
from pixelq.envs.spaces import as_array
from pixelq.errors import PixelqError
from pixelq.users_code import signature

FRAMES_PER_SECOND = 10
RIGHT = {
    "actions": 'actions = ["left", "right"]',
    "reset": "def reset(self): start a new episode",
    "step": "def step(self, action): return reward, done",
    "draw": "def draw(self): return a pygame Surface or an array",
}
NO_SCREEN = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
Info = dict[str, Any]


@contextmanager
def off_screen() -> Iterator[None]:
    """A pygame display that is set up inside this opens no window, and needs no screen.

    Not for Gymnasium's environments: highway-env, for one, then draws nothing.
    """
    ours = [name for name in NO_SCREEN if name not in os.environ]
    os.environ.update({name: NO_SCREEN[name] for name in ours})
    try:
        yield
    finally:
        for name in ours:
            os.environ.pop(name, None)


@contextmanager
def _pygame_kept_alive() -> Iterator[None]:
    """Later copies still need the fonts and the display that their module set up."""
    modules: list[Any] = [
        sys.modules[one] for one in ("pygame", "pygame.display") if one in sys.modules
    ]
    quits = [module.quit for module in modules]
    for module in modules:
        module.quit = lambda: None
    try:
        yield
    finally:
        for module, original in zip(modules, quits, strict=True):
            module.quit = original


class PlainGame(gymnasium.Env[Array, Any]):
    render_mode = "rgb_array"

    def __init__(self, game: Any) -> None:
        self.game = game
        names = getattr(game, "actions", None)
        if isinstance(names, str) or not (hasattr(names, "__len__") and len(names)):  # type: ignore[arg-type]
            raise self._wrong("actions", "has no list of actions")
        for name, arguments in (("reset", ()), ("step", (0,)), ("draw", ())):
            if not callable(method := getattr(game, name, None)):
                raise self._wrong(name, f"has no {name} method")
            try:
                signature(method).bind(*arguments)
            except TypeError:
                raise self._wrong(name, f"has a {name} that takes other arguments") from None
        self.metadata = {"render_fps": getattr(game, "fps", FRAMES_PER_SECOND)}
        self.action_space = Discrete(len(game.actions))
        self.action_masks = getattr(game, "action_masks", None)
        with off_screen():
            picture, _ = self.reset()
        kind = np.float64 if picture.dtype.kind == "f" else np.int64
        self.observation_space = Box(0, 1 if picture.dtype == bool else 255, picture.shape, kind)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        with off_screen():
            self.game.reset()
        return self._picture(), self._info()

    def step(self, action: int) -> tuple[Array, Any, bool, bool, Info]:
        outcome = self.game.step(action)
        if not isinstance(outcome, tuple | list) or len(outcome) != 2:
            raise self._wrong("step", f"has a step that returned {outcome!r:.60}")
        reward, done = outcome
        swapped = isinstance(reward, bool) and not isinstance(done, bool | np.bool_)
        if swapped or np.ndim(reward) or np.ndim(done) or done not in (True, False):
            raise self._wrong("step", f"has a step that returned {outcome!r:.60}")
        return self._picture(), reward, bool(done), False, self._info()

    def render(self) -> Any:
        picture = self._picture()
        return picture if picture.shape[2:] == (3,) and picture.dtype == np.uint8 else None

    def close(self) -> None:
        with _pygame_kept_alive(), suppress(SystemExit):
            getattr(self.game, "close", lambda: None)()

    def get_action_meanings(self) -> list[str]:
        return [str(getattr(action, "name", action)) for action in self.game.actions]

    def _info(self) -> Info:
        return {"score": getattr(self.game, "score", None)}

    def _picture(self) -> Array:
        drawn = self.game.draw()
        picture = as_array(drawn)
        if picture.dtype.kind not in "biuf" or not picture.ndim:
            raise self._wrong("draw", f"has a draw that returned {drawn!r:.60}")
        return picture

    def _wrong(self, name: str, fault: str) -> PixelqError:
        return PixelqError(f"{type(self.game).__name__} {fault}; a game needs `{RIGHT[name]}`")
