"""Plays a fixed number of episodes without learning, a step at a time."""

import numpy as np

from pixelq.envs.interface import Envs
from pixelq.learning.actor import Actor
from pixelq.training.episodes import Episode, Tally
from pixelq.training.trace import Trace


class Rounds:
    """Each copy has a quota, and only whole rounds count: the first to finish are short."""

    def __init__(self, actor: Actor, envs: Envs, episodes: int, seed: int) -> None:
        copies = actor.history.copies
        self._actor, self._envs, self._tally = actor, envs, Tally(copies)
        self._played: list[list[Episode]] = [[] for _ in range(copies)]
        self._quotas = np.bincount(np.arange(episodes) % copies)
        self.counts, self._playing = np.zeros(copies, np.int64), np.arange(copies)
        self.steps, self.trace, self._is_winding_up = 0, Trace(actor), False
        actor.see(envs.reset(seed))

    @property
    def are_over(self) -> bool:
        return not len(self._playing)

    @property
    def whole(self) -> int:
        """Rounds that all copies have played."""
        return int(self.counts[self._playing].min())

    @property
    def episodes(self) -> list[Episode]:
        pairs = zip(self._played, self._quotas, strict=True)
        return [episode for played, quota in pairs for episode in played[:quota]]

    def step(self, cut: bool = False) -> None:
        self._envs.send(self._actor.choose(self._playing))
        step = self._envs.receive()
        if cut:
            step = step._replace(truncated=~step.terminated)
        self.steps += 1
        self.trace.add(self._playing, step)
        self._actor.see(step)
        ended = [one for one in self._tally.add(step) if one.copy in self._playing]
        for episode in ended:
            self._played[episode.copy].append(episode)
            self.counts[episode.copy] += 1
        if ended:
            self._retire_the_finished()

    def wind_up(self) -> None:
        """Makes the round under way the last."""
        if not self._is_winding_up:
            self._is_winding_up = True
            self.stop_after(self.whole + 1)

    def stop_after(self, rounds: int) -> None:
        self._quotas = np.minimum(self._quotas, rounds)
        self._retire_the_finished()

    def _retire_the_finished(self) -> None:
        finished = (self.counts >= self._quotas)[self._playing]
        for copy in self._playing[finished].tolist():
            self._envs.retire(copy)
        self._playing = self._playing[~finished]
