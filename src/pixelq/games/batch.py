"""Many copies of one game, stepped together."""

from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from pixelq.arrays import Array, State, fill
from pixelq.errors import PixelqError, unknown
from pixelq.games.game import DEATH_REWARD, Game
from pixelq.games.painter import Painter


def game_named(name: str) -> Game:
    game: Game = import_module(f"pixelq.games.{name}").GAME
    return game


@lru_cache(maxsize=8)
def _painter(name: str, background: bool, size: tuple[int, int], colour: bool) -> Painter:
    return Painter(game_named(name).artwork(background), size, colour)


class GameBatch:
    """A game that ended starts again on its next step, which ignores the action and pays 0."""

    def __init__(self, name: str, count: int, episode_limit: float, background: bool) -> None:
        self.game = game_named(name)
        self._name, self._background, self._episode_limit = name, background, episode_limit
        self._games = np.zeros(count, self.game.state)
        self._course = self._read_course({})
        self._scenes = np.zeros((count, self.game.scene_rows, 3), np.int64)
        self._steps = np.zeros(count, np.int64)
        self.ended = np.zeros(count, np.bool_)
        self.scores = np.zeros(count)

    def reset(self, random: np.random.Generator, options: Mapping[str, Any] | None = None) -> None:
        self._course = self._read_course(options or {})
        self._games["random"] = random.integers(2**64, size=len(self._games), dtype=np.uint64)
        self._games["course_used"] = 0
        self.ended = np.ones_like(self.ended)
        self.start_ended()

    def step(self, actions: Array) -> tuple[Array, Array, Array]:
        """Returns rewards, terminated and truncated."""
        points, dead = np.zeros(len(self.ended)), np.zeros(len(self.ended), np.bool_)
        self.game.advance(self._games, ~self.ended, self._course, actions, points, dead)
        self._steps += 1
        self.scores = self.scores + points
        if np.count_nonzero(self.ended):
            self.start_ended()
        truncated = (self._steps >= self._episode_limit) & ~dead
        self.ended = dead | truncated
        return points + DEATH_REWARD * dead, dead, truncated

    def draw(
        self,
        size: tuple[int, int] | None = None,
        colour: bool = True,
        copies: Array | slice = slice(None),
    ) -> Array:
        self.game.scene(self._games, self._scenes)
        painter = _painter(self._name, self._background, size or self.game.screen, colour)
        return painter.draw(self._scenes[copies])

    def draw_with_players_of(self, other: GameBatch) -> Array:
        """Full frames, with the other batch's birds or copters just behind our own."""
        for batch in (self, other):
            self.game.scene(batch._games, batch._scenes)
        row = self.game.player_row
        scenes = np.insert(self._scenes, row, other._scenes[:, row], axis=1)
        return _painter(self._name, self._background, self.game.screen, True).draw(scenes)

    def features(self) -> Array:
        values = np.empty((len(self._games), self.game.feature_count), np.float32)
        self.game.features(self._games, values)
        return values

    def state(self) -> State:
        return {
            "games": self._games.view(np.uint8),
            "steps": self._steps,
            "ended": self.ended,
            "scores": self.scores,
        }

    def restore(self, state: State) -> None:
        fill(self.state(), state)

    def start_ended(self) -> None:
        self.game.start(self._games, self.ended, self._course)
        self._steps[self.ended] = 0
        self.scores = np.where(self.ended, 0.0, self.scores)
        self.ended = np.zeros_like(self.ended)

    def _read_course(self, options: Mapping[str, Any]) -> tuple[Array, ...]:
        known = self.game.course_options
        for name in options.keys() - known.keys():
            raise unknown("reset option", name, known)
        course = []
        for name, ranges in known.items():
            lowest, highest = np.transpose(ranges)
            try:
                numbers = np.array(options.get(name, ()), np.float64).reshape(-1, len(ranges))
                valid = ((lowest <= numbers) & (numbers <= highest) & (numbers % 1 == 0)).all()
            except TypeError, ValueError:
                valid = np.False_
            if not valid:
                allowed = " and ".join(f"{low} to {high}" for low, high in ranges)
                raise PixelqError(f"each entry of {name!r} takes whole numbers, {allowed}")
            course.append(numbers.astype(np.int64).ravel())
        return tuple(course)
