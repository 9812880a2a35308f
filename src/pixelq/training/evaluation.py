"""Plays a fixed set of fresh episodes to their ends, and sums them up."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from scipy.special import stdtrit

from pixelq.agent import LARGEST_INPUT, Agent
from pixelq.arrays import Array
from pixelq.config.section import Section
from pixelq.config.settings import EnvSettings
from pixelq.envs.interface import Envs, Interface
from pixelq.envs.source import Source
from pixelq.envs.sources import GameOrMaker, maker_of, source_of, stored_game
from pixelq.errors import PixelqError
from pixelq.figures import figure
from pixelq.files import StrPath, write_text
from pixelq.learning import hardware
from pixelq.learning.actor import Actor
from pixelq.runs.folder import EVALUATION, locked
from pixelq.runs.loading import load
from pixelq.training import machine
from pixelq.training.episodes import Episode, Tally, score_per_death
from pixelq.training.seeds import Use, derived

EPISODES = 100
SHORTEST_SECONDS = 15  # that an evaluation which nobody asked for may take
PROGRESS_SECONDS = 0.5
Interval = tuple[float, float] | None
Progress = Callable[[int, int], object]  # (episodes played, steps of each copy)


@dataclass(frozen=True)
class Evaluation:
    episodes: int
    capped: int  # episodes that were still going at the time limit
    mean_return: float
    return_interval: Interval  # 95%, by Student's t; None for one episode
    median_return: float
    mean_score: float
    score_interval: Interval
    median_score: float
    score_per_death: float | None  # None if every episode was capped
    returns: list[float] = field(repr=False)
    scores: list[float] = field(repr=False)
    # Empty in what earlier releases stored.
    game: str = ""
    env_args: dict[str, Any] = field(default_factory=dict)
    max_steps: int | None = None

    @property
    def setting(self) -> str:
        """Which game it is of, in words."""
        return described(self.game, self.env_args, self.max_steps)

    @staticmethod
    def read(path: Path) -> "Evaluation":
        try:
            return TypeAdapter(Evaluation).validate_json(path.read_bytes())
        except ValidationError as error:
            raise PixelqError(f"{path} does not hold an evaluation") from error

    def save(self, run: Path) -> None:
        with locked(run):
            write_text(run / EVALUATION, json.dumps(asdict(self)))

    def __str__(self) -> str:
        def spread(mean: float, interval: Interval, median: float) -> str:
            bounds = f"95% interval {' to '.join(map(figure, interval))}, " if interval else ""
            return f"{figure(mean)} ({bounds}median {figure(median)})"

        per_death = "no deaths" if self.score_per_death is None else figure(self.score_per_death)
        returns = spread(self.mean_return, self.return_interval, self.median_return)
        return (
            f"game             {self.setting}\n"
            f"episodes         {self.episodes:,}, of which {self.capped:,} capped\n"
            f"mean return      {returns}\n"
            f"mean score       {spread(self.mean_score, self.score_interval, self.median_score)}\n"
            f"score per death  {per_death}"
        )


def described(game: str, arguments: Mapping[str, Any], max_steps: int | None) -> str:
    words = [game, *(f"{key}={value}" for key, value in arguments.items())]
    return ", ".join([*words, f"at most {max_steps:,} steps"] if max_steps else words)


class Request(Section):
    episodes: int = Field(default=1, ge=1, le=1_000_000)
    max_steps: int | None = Field(ge=1, le=10**9)
    seed: int = Field(ge=0, lt=2**63)
    threads: int = Field(default=0, ge=0, le=1024)
    seconds: float | None = Field(default=None, gt=0)


def evaluate(
    agent: Agent | StrPath,
    env: GameOrMaker | None = None,
    *,
    episodes: int = EPISODES,
    max_steps: int | None = None,
    seed: int = 0,
    env_args: Mapping[str, Any] | None = None,
    threads: int = 0,
    seconds: float | None = None,
    callback: Progress | None = None,
) -> Evaluation:
    """Play greedily, with the arguments and the cap on an episode that the agent was trained with.

    A limit that your own function wraps around the environment can only be shortened.
    `threads` is the number of cores to use; 0 for all. To end within about `seconds`, it plays
    fewer episodes and, if need be, caps them sooner. `callback` gets the episodes and steps so far.
    """
    given = {"episodes": episodes, "max_steps": max_steps, "seed": seed, "threads": threads}
    request = Request.checked(given | {"seconds": seconds})
    if not isinstance(agent, Agent):
        agent = load(agent)
    source, interface = game_for(agent, env, env_args, request.max_steps)
    copies = min(
        request.episodes,
        1 if source.may_exist_only_once else source.evaluation_copies,
        2 * LARGEST_INPUT // agent.description.input_size,
    )
    cores = machine.cores(request.threads)
    with (
        closing(source.open(interface, copies, cores)) as envs,
        hardware.borrowed_torch(hardware.threads_for(agent.network, cores, source.works_alongside)),
    ):
        limits = request.episodes, request.seed, request.seconds or inf
        result = play(agent.actor(copies), envs, copies, *limits, callback)
    cap = result.max_steps or source.episode_limit
    return replace(result, game=source.name, env_args=source.named_arguments, max_steps=cap)


def in_proportion(training_seconds: float) -> float:
    return max(SHORTEST_SECONDS, training_seconds)


def game_for(
    agent: Agent,
    env: GameOrMaker | None,
    env_args: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
) -> tuple[Source, Interface]:
    """The agent's own game, or the one named, as the agent must see it."""
    description, own = agent.description, agent.description.env
    game = stored_game(own.id, agent.env if env is None else env)
    # Under another name it may well be the same game, so it gets the arguments that it can take.
    maker = maker_of(game)
    arguments = {name: value for name, value in own.args.items() if maker.takes(name)}
    limit = max_steps or (0 if "max_episode_steps" in (env_args or ()) else own.episode_limit)
    changes = {"args": arguments | dict(env_args or {}), "episode_limit": limit}
    settings = EnvSettings.checked(own.model_dump() | changes)
    source = source_of(game, settings, description.remove_background)
    return source, source.serving(description.interface)


def play(
    actor: Actor,
    envs: Envs,
    copies: int,
    episodes: int,
    seed: int,
    seconds: float = inf,
    callback: Progress | None = None,
) -> Evaluation:
    """Each copy has a quota, and only whole rounds count: the first to finish are short."""
    quotas, counts = np.bincount(np.arange(episodes) % copies), np.zeros(copies, np.int64)
    played: list[list[Episode]] = [[] for _ in range(copies)]
    tally, steps, cap, playing = Tally(copies), 0, None, quotas > 0
    actor.see(envs.reset(derived(seed, Use.EVALUATION)))
    started = shown = time.perf_counter()
    while playing.any():
        envs.send(actor.choose(playing))
        step, steps, now = envs.receive(), steps + 1, time.perf_counter()
        if now - started > seconds and not counts.all():  # all first episodes are as old
            step, cap = step._replace(truncated=~step.terminated), steps
        actor.see(step)
        for episode in tally.add(step):
            if playing[episode.copy]:
                played[episode.copy].append(episode)
                counts[episode.copy] += 1
        if now - started > seconds / 2 and (unfinished := counts < quotas).any():
            rounds = 1 if cap else counts[unfinished].min() + (now - started <= seconds)
            quotas = np.minimum(quotas, rounds)
        for copy in np.flatnonzero(playing & (counts >= quotas)).tolist():
            playing[copy] = False
            envs.retire(copy)
        if callback and now - shown > PROGRESS_SECONDS:
            shown = now
            callback(int(counts.sum()), steps)
    kept = [episode for one, quota in zip(played, quotas, strict=True) for episode in one[:quota]]
    return replace(summarise(kept), max_steps=cap)


def summarise(played: list[Episode]) -> Evaluation:
    _, returns, scores, capped = np.array(played, np.float64).T
    return Evaluation(
        episodes=len(played),
        capped=int(capped.sum()),
        mean_return=float(returns.mean()),
        return_interval=_interval(returns),
        median_return=float(np.median(returns)),
        mean_score=float(scores.mean()),
        score_interval=_interval(scores),
        median_score=float(np.median(scores)),
        score_per_death=score_per_death(scores, capped),
        returns=returns.tolist(),
        scores=scores.tolist(),
    )


def _interval(values: Array) -> Interval:
    if len(values) < 2:
        return None
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5
    return float(values.mean() - margin), float(values.mean() + margin)
