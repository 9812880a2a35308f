"""While a run trains, plays the agent as it stands, greedily, on fresh episodes.

A check is played a little at a time, by a copy of the weights and on copies of the game of its own,
so it takes only its share of the time and changes nothing that is learned.
"""

import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from pixelq.agent import Agent
from pixelq.errors import NoBetterThanChance, PixelqError
from pixelq.runs.agent_file import Weights
from pixelq.training.evaluation import EPISODES
from pixelq.training.monitor import Metrics
from pixelq.training.plan import Plan
from pixelq.training.rounds import Rounds, random_actor
from pixelq.training.scores import Evaluation, compared
from pixelq.training.seeds import Use, derived

MOST_CHECKS = 40
# For the check of a run that seems to have failed; the share is of all checks' time.
VERDICT_SECONDS, VERDICT_SHARE, VERDICT_EPISODES = 0.25, 0.2, 5
FROM_EVALUATION = ("episodes", "capped", "mean_return", "mean_score", "random_return")
Check = dict[str, Any]


class Snapshot(NamedTuple):
    weights: Weights
    unit: float
    row: Metrics  # the run's, when it had these weights


class Checks:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._share = plan, plan.settings.saving.check_share
        self._copies = plan.source.copies_aside if self._share else 0
        self.games = plan.source.open_aside(plan.interface, self._copies) if self._copies else None
        self._agent: Agent | None = None
        self._random: Rounds | None = None
        self._playing: Iterator[Check | None] | None = None
        self._latest: Evaluation | None = None
        self._seconds: float | None = None  # of training, when the allowance was last topped up
        self._allowance = self._next_progress = 0.0

    def go_on(self, now: Snapshot) -> Check | None:
        """Spends what the training since the last call has earned. Gives a check if one ended."""
        seconds, progress = now.row["seconds"], now.row["progress"]
        self._allowance += self._share * (seconds - (self._seconds or seconds))
        self._seconds = seconds
        if not self._playing and self._next_progress <= progress < 1 and self._allowance > 0:
            whole_run = seconds / max(progress, 1e-6)
            self._playing = self._check(now, self._share * whole_run / MOST_CHECKS)
            self._next_progress = progress + 1 / MOST_CHECKS
        return self._play()

    def conclude(self, best: Snapshot) -> Check | None:
        """An agent that was not last seen to beat chance gets a check of its own, and a verdict."""
        if self._latest and self._latest.beats_random:
            return None
        self._allowance = max(VERDICT_SECONDS, VERDICT_SHARE * self._share * best.row["seconds"])
        self._playing = self._check(best, self._allowance / 3)
        check, result = self._play(), self._latest
        if check and result and result.diagnosis and result.episodes >= VERDICT_EPISODES:
            warnings.warn("\n".join(result.diagnosis), NoBetterThanChance, stacklevel=1)
        return check

    def close(self) -> None:
        games, self.games = self.games, None
        if games:
            games.close()

    def _play(self) -> Check | None:
        if not (self.games and self._playing and self._allowance > 0):
            return None
        started, check = time.perf_counter(), None
        try:
            with torch.random.fork_rng(devices=[]):
                for check in self._playing:
                    if check or time.perf_counter() - started > self._allowance:
                        break
        except PixelqError as error:
            self.close()
            warnings.warn(f"training goes on without its checks: {error}", stacklevel=1)
        self._allowance -= time.perf_counter() - started
        if check:
            self._playing = None
        return check

    def _check(self, snapshot: Snapshot, seconds: float) -> Iterator[Check | None]:
        """Gives None after each step, then the check. It takes a round, or about `seconds`."""
        assert self.games
        plan, row = self._plan, snapshot.row
        seed = derived(plan.settings.seed, Use.CHECKS, row["steps"])
        if self._agent is None:
            self._agent = Agent(plan.description, plan.description.new_network(plan.ideas.encoder))
        self._agent.network.load_state_dict(snapshot.weights)
        if not (self._random and self._random.are_over):
            actor = random_actor(self._agent.network.layout, seed, self._copies)
            self._random = Rounds(actor, self.games, EPISODES, seed)
            yield from _steps_of(self._random, max(seconds, VERDICT_SECONDS / 5))
        rounds = Rounds(self._agent.actor(self._copies), self.games, EPISODES, seed)
        yield from _steps_of(rounds, seconds)

        self._latest = compared(rounds, self._random, row)
        pairs = rounds.trace.foresight(plan.settings.learning, row["discount"], snapshot.unit)
        predicted, followed = (float(one.mean()) if len(one) else None for one in pairs)
        yield (
            {key: row[key] for key in ("steps", "seconds")}
            | {key: getattr(self._latest, key) for key in FROM_EVALUATION}
            | {"predicted_value": predicted, "discounted_return": followed}
            | {"max_steps": plan.source.episode_limit}
        )


def _steps_of(rounds: Rounds, seconds: float) -> Iterator[None]:
    spent = 0.0
    while not rounds.are_over:
        started = time.perf_counter()
        if spent > seconds / 2:
            rounds.wind_up()
        rounds.step()
        spent += time.perf_counter() - started
        yield None
