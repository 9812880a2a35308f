"""Plays a fixed set of fresh episodes to their ends, and sums them up."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from scipy.special import stdtrit

from pixelq.agent import LARGEST_INPUT, Agent, Player
from pixelq.arrays import Array
from pixelq.config.section import Section
from pixelq.config.settings import EnvSettings
from pixelq.envs.interface import Envs, Interface
from pixelq.envs.source import EnvSource
from pixelq.errors import PixelqError
from pixelq.files import StrPath, write_text
from pixelq.runs.folder import EVALUATION, locked
from pixelq.runs.loading import load
from pixelq.training import machine
from pixelq.training.episodes import Episode, Tally, score_per_death
from pixelq.training.plan import GameOrMaker, stored_env
from pixelq.training.seeds import Use, derived

MOST_BUILTIN_COPIES, MOST_OUTSIDE_COPIES = 128, 10
Interval = tuple[float, float] | None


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
            bounds = f"95% interval {interval[0]:,.2f} to {interval[1]:,.2f}, " if interval else ""
            return f"{mean:,.2f} ({bounds}median {median:,.2f})"

        per_death = "no deaths" if self.score_per_death is None else f"{self.score_per_death:,.1f}"
        returns = spread(self.mean_return, self.return_interval, self.median_return)
        return (
            f"episodes         {self.episodes:,}, of which {self.capped:,} capped\n"
            f"mean return      {returns}\n"
            f"mean score       {spread(self.mean_score, self.score_interval, self.median_score)}\n"
            f"score per death  {per_death}"
        )


class Request(Section):
    episodes: int = Field(default=1, ge=1, le=1_000_000)
    max_steps: int | None = Field(ge=1, le=10**9)
    seed: int = Field(ge=0, lt=2**63)
    threads: int = Field(default=0, ge=0, le=1024)


def evaluate(
    agent: Agent | StrPath,
    env: GameOrMaker | None = None,
    *,
    episodes: int = 100,
    max_steps: int | None = None,
    seed: int = 0,
    env_args: Mapping[str, Any] | None = None,
    threads: int = 0,
) -> Evaluation:
    """Play greedily. `max_steps` replaces the environment's own time limit, or 10,000.

    A limit that your own function wraps around the environment can only be shortened.
    `threads` is the number of cores to use; 0 for all.
    """
    request = Request.checked(
        {"episodes": episodes, "max_steps": max_steps, "seed": seed, "threads": threads}
    )
    if not isinstance(agent, Agent):
        agent = load(agent)
    source, interface = environment_for(agent, env, env_args, request.max_steps)
    copies = min(
        request.episodes,
        MOST_BUILTIN_COPIES if source.is_builtin else MOST_OUTSIDE_COPIES,
        2 * LARGEST_INPUT // agent.description.input_size,
    )
    cores = machine.cores(request.threads)
    kind, layout = agent.description.network.kind, agent.network.layout
    threads = machine.network_threads(kind, layout.is_picture, cores, not source.is_builtin)
    with (
        closing(source.open(interface, copies, cores)) as envs,
        machine.borrowed_torch(threads),
    ):
        return play(Player(agent.network, copies), envs, copies, request.episodes, request.seed)


def environment_for(
    agent: Agent,
    env: GameOrMaker | None,
    env_args: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
) -> tuple[EnvSource, Interface]:
    """The agent's own environment, or the one named, as the agent must see it."""
    description = agent.description
    env_id, maker = stored_env(description.env.id, agent.env if env is None else env)
    same = env_id == description.env.id
    settings = EnvSettings.checked(
        {
            "id": env_id,
            "args": (description.env.args if same else {}) | dict(env_args or {}),
            "pixels": description.env.pixels,
            "stepping": description.env.stepping,
            "episode_limit": max_steps or 0,
        }
    )
    source = EnvSource(settings, description.remove_background, maker)
    return source, description.interface.serving(source.interface(description.picture))


def play(player: Player, envs: Envs, copies: int, episodes: int, seed: int) -> Evaluation:
    """Each copy has its quota: taking the first episodes to finish would favour short ones."""
    quotas = np.bincount(np.arange(episodes) % copies)
    tally, played = Tally(copies), []
    step = envs.reset(derived(seed, Use.EVALUATION))
    while quotas.any():
        envs.send(player.act(step.frames, step.first, step.masks, quotas > 0))
        step = envs.receive()
        for episode in tally.add(step):
            if quotas[episode.copy]:
                quotas[episode.copy] -= 1
                played.append(episode)
                if not quotas[episode.copy]:
                    envs.retire(episode.copy)
    return summarise(sorted(played, key=lambda episode: episode.copy))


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
