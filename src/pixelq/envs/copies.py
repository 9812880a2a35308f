"""Steps some copies of a game in this process, and preprocesses what they show."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixelq.arrays import Array
from pixelq.envs.features import Features
from pixelq.envs.game import Game, Outcome
from pixelq.envs.interface import Interface
from pixelq.envs.randomness import Randomness, callers_randomness_kept, part_ways
from pixelq.errors import PixelqError
from pixelq.steps import Step

IDLE = -1  # in place of an action, for a copy that was retired


@dataclass(frozen=True)
class Recipe:
    """All that a process needs to make copies."""

    make: Callable[[], Game]
    interface: Interface
    limit: int
    gives_masks: bool
    action_repeat: int


class Copy:
    def __init__(self, recipe: Recipe, seed: int) -> None:
        self._recipe = recipe
        with Randomness(seed):
            self.game = recipe.make()

    def reset(self, seed: int) -> None:
        self._randomness = Randomness(seed)
        with self._randomness:
            self._start(seed)

    def step(self, chosen: Sequence[int]) -> None:
        recipe = self._recipe
        with self._randomness:
            if self.outcome.terminated or self.outcome.truncated:
                self._start(None)
                return
            times = min(recipe.action_repeat, recipe.limit - self.age)
            outcome = self.game.step(recipe.interface.actions.for_the_game(chosen), times)
        self.age += times
        if self.age >= recipe.limit and not outcome.terminated:
            outcome = outcome._replace(truncated=True)
        self._see(outcome)

    def _start(self, seed: int | None) -> None:
        self.age = 0
        self._see(self.game.reset(seed))

    def _see(self, outcome: Outcome) -> None:
        """At once, since the next copy may write over the same array."""
        interface = self._recipe.interface
        if outcome.mask is not None and not self._recipe.gives_masks:
            raise PixelqError(
                "it gave no action mask at first and does now; give one from reset on"
            )
        self.outcome, self.frames = outcome, interface.frames(outcome.observation)
        self.mask = interface.actions.mask(outcome.mask) if interface.masked else None

    def render(self) -> Array:
        with Randomness(0):  # being watched must not change what happens
            picture = self.game.render()
        if picture is not None:
            return np.ascontiguousarray(picture[..., :3], np.uint8)
        for stream in self._recipe.interface.streams:
            if not isinstance(stream, Features):
                return np.ascontiguousarray(stream.shown(self.outcome.observation))
        raise PixelqError(
            "to be seen, a game must draw or observe a picture, or have render_mode='rgb_array'"
        )


class Copies:
    """The copies with these numbers. Each method is a request that a worker serves."""

    def __init__(self, recipe: Recipe, numbers: range) -> None:
        self._recipe, self._numbers = recipe, numbers
        self._copies: list[Copy] = []

    def reset(self, seed: int, in_a_worker: bool) -> Step:
        with callers_randomness_kept():
            for number in self._numbers[len(self._copies) :]:
                self._copies.append(Copy(self._recipe, seed + number))
            if in_a_worker:
                part_ways(self._copies[0].game.core, seed + self._numbers.start)
            for number, copy in zip(self._numbers, self._copies, strict=True):
                copy.reset(seed + number)
        return self._step()

    def step(self, actions: Array) -> Step:
        with callers_randomness_kept():
            for copy, chosen in zip(self._copies, actions.tolist(), strict=True):
                if chosen[0] != IDLE:
                    copy.step(chosen)
        return self._step()

    def render(self) -> Array:
        with callers_randomness_kept():
            return self._copies[0].render()

    def close(self) -> None:
        with callers_randomness_kept(), ExitStack() as stack:
            while self._copies:
                stack.callback(self._copies.pop().game.close)

    def _step(self) -> Step:
        copies = self._copies
        columns: Any = zip(*(copy.outcome for copy in copies), strict=True)
        _, rewards, terminated, truncated, scores, _, life_lost = columns
        return Step(
            tuple(map(np.array, zip(*(copy.frames for copy in copies), strict=True))),
            np.array([copy.age == 0 for copy in copies]),
            np.array(rewards),
            np.array(terminated),
            np.array(truncated),
            np.array(scores, np.float64),
            np.array([copy.mask for copy in copies]) if self._recipe.interface.masked else None,
            np.array(life_lost),
        )
