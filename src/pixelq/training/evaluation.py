"""`evaluate`: plays a fixed set of fresh episodes to their ends, and some at random."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from math import inf
from typing import Any

from pydantic import Field

from pixelq.agent import LARGEST_INPUT, Agent
from pixelq.config.section import Section
from pixelq.config.settings import EnvSettings
from pixelq.display.progress import show_evaluation, showing
from pixelq.envs.interface import Envs, Interface
from pixelq.envs.source import Source
from pixelq.envs.sources import GameOrMaker, maker_of, source_of, stored_game
from pixelq.files import StrPath
from pixelq.learning import hardware
from pixelq.runs.loading import load, run_of
from pixelq.training import machine
from pixelq.training.chance import FEWEST_WITH_A_LEAD, Chance
from pixelq.training.rounds import Rounds
from pixelq.training.scores import Evaluation, summarise
from pixelq.training.seeds import Use, derived

EPISODES = 100
SHORTEST_SECONDS = 15  # that an evaluation which nobody asked for may take
PROGRESS_SECONDS = 0.5
# Random play gets a share of the agent's copies and steps, but at least these.
RANDOM_SHARE, RANDOM_COPIES, RANDOM_STEPS, RANDOM_SECONDS = 0.25, 3, 2000, 3
Progress = Callable[[int, int], object]  # (episodes played, steps of each copy)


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
    baseline: bool = True,
    callback: Progress | None = None,
    progress: bool | None = None,
) -> Evaluation:
    """Play greedily, with the arguments and the cap on an episode that the agent was trained with.

    A limit that your own function wraps around the environment can only be shortened.
    `threads` is the number of cores to use; 0 for all. To end within about `seconds`, it plays
    fewer episodes and, if need be, caps them sooner. `baseline` plays some at random too.
    `callback` gets the episodes and steps so far. `progress` is as in `train`.
    """
    given = {"episodes": episodes, "max_steps": max_steps, "seed": seed, "threads": threads}
    request = Request.checked(given | {"seconds": seconds})
    if not isinstance(agent, Agent):
        agent = load(agent)
    source, interface = game_for(agent, env, env_args, request.max_steps)
    most, cores = most_copies(agent, source), machine.cores(request.threads)
    copies, seconds = min(request.episodes, most), request.seconds or inf
    seed, started = derived(request.seed, Use.EVALUATION), time.perf_counter()

    def tell(played: int, steps: int) -> None:
        show_evaluation(display, request.episodes, played, steps)
        if callback:
            callback(played, steps)

    with (
        showing(progress, transient=True) as display,
        hardware.threads_for(agent.network, cores, source.works_alongside),
    ):
        with closing(source.open(interface, copies, cores)) as envs:
            played = Rounds(agent.actor(copies), envs, request.episodes, seed)
            cap = (play(played, seconds, callback=tell) or 0) * source.action_repeat
        chance = None
        if baseline:
            seconds = min(max(time.perf_counter() - started, RANDOM_SECONDS), seconds / 2)
            steps = max(RANDOM_SHARE * played.steps * copies, RANDOM_STEPS)
            wanted = max(int(RANDOM_SHARE * len(played.episodes)), RANDOM_COPIES)
            chance = Chance(agent.network.layout, copies := min(wanted, most, EPISODES), seed)
            with closing(source.open(interface, copies, cores, cap)) as envs:
                _play_at_random(chance, envs, played, seed, seconds, steps / copies)
    training = run.last_metrics() if (run := run_of(agent)) else {}
    result = chance.beside(played, training) if chance else summarise(played.episodes)
    limit = cap or source.episode_limit
    return replace(result, game=source.name, env_args=source.named_arguments, max_steps=limit)


def _play_at_random(
    chance: Chance, envs: Envs, agents: Rounds, seed: int, seconds: float, enough_steps: float
) -> None:
    """Goes on while more episodes could settle which is better."""
    deadline = time.perf_counter() + seconds
    while (left := deadline - time.perf_counter()) > 0:
        rounds = Rounds(chance.actor, envs, EPISODES, seed + len(chance.episodes))
        if play(rounds, left, enough_steps):  # cut sooner than the agent's, they do not compare
            return
        chance.add(rounds)
        if chance.is_beaten_by(agents) is not None or len(chance.episodes) >= FEWEST_WITH_A_LEAD:
            return


def most_copies(agent: Agent, source: Source) -> int:
    fitting = 2 * LARGEST_INPUT // agent.description.input_size
    return min(1 if source.may_exist_only_once else source.evaluation_copies, fitting)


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
    rounds: Rounds,
    seconds: float = inf,
    enough_steps: float = inf,
    callback: Progress | None = None,
) -> int | None:
    """Gives the step at which the first round was cut, if the time did not last for it."""
    started = shown = time.perf_counter()
    while not rounds.are_over:
        now = time.perf_counter()
        if now - started > seconds and rounds.steps:
            if not rounds.whole:  # all first episodes are as old
                rounds.wind_up()
                rounds.step(cut=True)
                return rounds.steps
            rounds.stop_after(rounds.whole)
        else:
            if now - started > seconds / 2 or rounds.steps >= enough_steps:
                rounds.wind_up()
            rounds.step()
        if callback and now - shown > PROGRESS_SECONDS:
            shown = now
            callback(int(rounds.counts.sum()), rounds.steps)
    return None
