"""While a run trains, plays the agent as it stands, greedily, on fresh episodes.

A check is played a little at a time, by a copy of the weights and on copies of the game of its own,
so it takes only its share of the time and changes nothing that is learned.
"""

import threading
import time
import warnings
from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

import torch

from pixelq.agent import Agent
from pixelq.errors import NoBetterThanChance, PixelqError
from pixelq.runs.agent_file import Weights
from pixelq.runs.folder import CHECK_KEYS
from pixelq.training.chance import FEWEST_WITH_A_LEAD, Chance
from pixelq.training.evaluation import EPISODES
from pixelq.training.monitor import Metrics
from pixelq.training.plan import Plan
from pixelq.training.rounds import Rounds
from pixelq.training.scores import Evaluation
from pixelq.training.seeds import Use, derived
from pixelq.training.symptoms import symptoms, was_never_paid
from pixelq.training.trace import Trace

MOST_CHECKS = 40
# One stuck episode must not take the place of all later checks. So a check whose steps all pay the
# same is given up once the run has come this many times as far, and a little more.
GIVE_UP_FACTOR, GIVE_UP_MARGIN = 4, 0.1
RANDOM_CHECKS, RANDOM_SECONDS = 5, 0.05  # random play may take as long as that many, or this
# For the check of a run that may have failed; the share is of all checks' time.
VERDICT_SECONDS, VERDICT_SHARE = 0.25, 0.2
HUNG_SECONDS = 10
Check = dict[str, Any]


class Snapshot(NamedTuple):
    weights: Weights
    unit: float
    steps: int  # that the weights were trained for
    row: Metrics  # the run's newest


class Checks:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._share = plan, plan.settings.saving.check_share
        self._copies = plan.source.copies_aside if self._share else 0
        self.games = plan.source.open_aside(plan.interface, self._copies) if self._copies else None
        self._players: tuple[Agent, Chance] | None = None
        self._playing: Iterator[Check | None] | None = None
        self._trace: Trace | None = None  # of the check under way
        self._latest: Evaluation | None = None
        self._seconds: float | None = None  # of training, when the allowance was last topped up
        self._allowance = self._next_progress = self._give_up_at = 0.0

    def go_on(self, now: Snapshot) -> Check | None:
        """Spends what the training since the last call has earned. Gives a check if one ended."""
        seconds, progress = now.row["seconds"], now.row["progress"]
        self._allowance += self._share * (seconds - (self._seconds or seconds))
        self._seconds = seconds
        is_free = not self._playing
        if self._playing and progress > self._give_up_at:
            is_free, self._give_up_at = not (self._trace and self._trace.pays_unevenly), inf
        if is_free and self._next_progress <= progress < 1 and self._allowance > 0:
            whole_run = seconds / max(progress, 1e-6)
            self._playing = self._check(now, self._share * whole_run / MOST_CHECKS)
            self._give_up_at = GIVE_UP_FACTOR * progress + GIVE_UP_MARGIN
            self._next_progress = progress + 1 / MOST_CHECKS
        return self._play()

    def conclude(self, best: Snapshot) -> Check | None:
        """An agent that was not last seen to beat chance gets a check of its own, and a verdict."""
        if self._latest and self._latest.beats_random:
            return None
        self._allowance = max(VERDICT_SECONDS, VERDICT_SHARE * self._share * best.row["seconds"])
        self._playing = self._check(best, self._allowance / 3, is_last=True)
        if (check := self._play()) and self._latest:
            diagnosis = self._latest.diagnosis
        else:
            diagnosis = symptoms(best.row) if was_never_paid(best.row) else []
        if diagnosis:
            warnings.warn("\n".join(diagnosis), NoBetterThanChance, stacklevel=1)
        return check

    def close(self) -> None:
        games, self.games = self.games, None
        if games:
            games.close()

    def _play(self) -> Check | None:
        if not (self.games and self._playing and self._allowance > 0):
            return None
        started, check = time.perf_counter(), None
        # A game that works here may hang in a process that was forked from here.
        (watchdog := threading.Timer(self._allowance + HUNG_SECONDS, self.games.kill)).start()
        try:
            with torch.random.fork_rng(devices=[]):
                for check in self._playing:
                    if check or time.perf_counter() - started > self._allowance:
                        break
        except PixelqError as error:
            self.close()
            warnings.warn(f"training goes on without its checks: {error}", stacklevel=1)
        finally:
            watchdog.cancel()
        self._allowance -= time.perf_counter() - started
        if check:
            self._playing = None
        return check

    def _check(
        self, snapshot: Snapshot, seconds: float, is_last: bool = False
    ) -> Iterator[Check | None]:
        """Gives None after each step, then the check. It takes a round, or about `seconds`."""
        assert self.games
        plan, row, is_first = self._plan, snapshot.row, self._players is None
        seed = derived(plan.settings.seed, Use.CHECKS, snapshot.steps)
        if self._players is None:
            network = plan.description.new_network(plan.ideas.encoder)
            self._players = (
                Agent(plan.description, network),
                Chance(network.layout, self._copies, seed),
            )
        agent, chance = self._players
        agent.network.load_state_dict(snapshot.weights)
        if is_first or (is_last and len(chance.episodes) < FEWEST_WITH_A_LEAD):
            rounds = Rounds(chance.actor, self.games, EPISODES, seed)
            longest = seconds if is_last else max(RANDOM_CHECKS * seconds, RANDOM_SECONDS)
            yield from _steps_of(rounds, longest / 2, longest)
            if rounds.are_over:
                chance.add(rounds)
        rounds = Rounds(agent.actor(self._copies), self.games, EPISODES, seed)
        self._trace = rounds.trace
        yield from _steps_of(rounds, seconds)

        self._latest = chance.beside(rounds, row)
        pairs = rounds.trace.foresight(plan.settings.learning, row["discount"], snapshot.unit)
        predicted, followed = (float(one.mean()) if len(one) else None for one in pairs)
        figures = vars(self._latest) | {
            "steps": snapshot.steps,
            "seconds": round(row["seconds"] * snapshot.steps / row["steps"], 3),
            "max_steps": plan.source.episode_limit,
            "predicted_value": predicted,
            "discounted_return": followed,
        }
        yield {key: figures[key] for key in CHECK_KEYS}


def _steps_of(rounds: Rounds, seconds: float, longest: float = inf) -> Iterator[None]:
    spent = 0.0
    while not rounds.are_over and spent < longest:
        started = time.perf_counter()
        if spent > seconds / 2:
            rounds.wind_up()
        rounds.step()
        spent += time.perf_counter() - started
        yield None
