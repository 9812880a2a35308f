"""Any game as a batch, whose copies are dealt out to this process or to several others."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from typing import Any

import numpy as np

from pixelq.arrays import Array
from pixelq.envs.copies import IDLE, Recipe
from pixelq.envs.game import blaming_the_environment
from pixelq.envs.interface import Envs
from pixelq.envs.workers import Local, Worker
from pixelq.errors import EnvironmentFailure
from pixelq.steps import Step


class OutsideEnvs(Envs):
    def __init__(self, recipe: Recipe, count: int, processes: int) -> None:
        """With no `processes`, all copies live in this one."""
        ends = np.linspace(0, count, max(processes, 1) + 1).astype(int).tolist()
        self._numbers = [range(*pair) for pair in pairwise(ends)]
        self._homes = [(Worker if processes else Local)(recipe, one) for one in self._numbers]
        self._retired = np.zeros((count, 1), np.bool_)
        if processes:
            self.whereabouts = f" in {processes} other process{'es' * (processes > 1)}"

    def reset(self, seed: int) -> Step:
        self._retired[:] = False
        with self._waiting():
            for home in self._homes:
                home.ask("reset", seed, isinstance(home, Worker))
            return self._gathered()

    def try_all_copies(self) -> None:
        """The trial opened one with no trouble, so a failure here comes from opening more."""
        try:
            self.reset(0)
        except EnvironmentFailure as error:
            self.close()
            raise EnvironmentFailure(
                f"a second copy of the game failed to open: {error}. If only one can be open at "
                "a time, use --set env.count=1"
            ) from error

    def send(self, actions: Array) -> None:
        actions = np.where(self._retired, IDLE, actions)
        with self._waiting():
            for home, numbers in zip(self._homes, self._numbers, strict=True):
                home.ask("step", actions[numbers.start : numbers.stop])

    def receive(self) -> Step:
        with self._waiting():
            return self._gathered()

    def render(self, ghost: Envs | None = None) -> Array:
        if ghost:
            return ghost.render()
        with self._waiting():
            self._homes[0].ask("render")
            return np.asarray(self._homes[0].answer())

    def retire(self, copy: int) -> None:
        self._retired[copy] = True

    def kill(self) -> None:
        for home in self._homes:
            if isinstance(home, Worker):
                home.kill()

    def close(self) -> None:
        # What went wrong before this matters more, and all results are in.
        with suppress(Exception, SystemExit), ExitStack() as stack:
            while self._homes:
                stack.callback(self._homes.pop().close)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        with blaming_the_environment():
            self.in_users_code = True
            try:
                yield
            finally:
                self.in_users_code = False

    def _gathered(self) -> Step:
        steps: list[Step] = [home.answer() for home in self._homes]
        return steps[0] if len(steps) == 1 else Step(*map(_joined, zip(*steps, strict=True)))


def _joined(pieces: tuple[Any, ...]) -> Any:
    if isinstance(pieces[0], tuple):
        return tuple(map(_joined, zip(*pieces, strict=True)))
    return None if pieces[0] is None else np.concatenate(pieces)
