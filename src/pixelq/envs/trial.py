"""Plays a game at random, to see what its spaces do not say."""

import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice, pairwise
from math import inf, prod
from typing import Any

import numpy as np
from gymnasium import Space

from pixelq.envs.actions import Actions
from pixelq.envs.game import Game, Outcome, blaming_the_environment
from pixelq.envs.randomness import Randomness, callers_randomness_kept
from pixelq.envs.spaces import leaves
from pixelq.errors import PixelqError

TRIAL_STEPS = 16
KEPT_NUMBERS = 30_000_000
Make = Callable[[], Game]


@dataclass(frozen=True)
class Trial:
    observation_space: Space[Any]
    actions: Actions
    observations: list[Any]  # the first TRIAL_STEPS + 1, then a sample of any others
    moves: list[tuple[Any, Any]]  # each of those, with the one that came a step later
    steps_between_news: float  # which is an ending, or another reward than the commonest
    masked: bool
    step_seconds: float
    waits: bool  # on a device or another program, for most of a step
    own_limit: int | None
    frames_per_second: float
    action_names: list[str]
    keys: dict[Any, Any]  # Gymnasium's `get_keys_to_action`


def _random_play(game: Game, actions: Actions, seed: int) -> Iterator[Outcome]:
    random, randomness = np.random.default_rng(seed), Randomness(seed)
    with randomness:
        outcome = game.reset(seed)
    while True:
        yield outcome
        allowed = actions.mask(outcome.mask).reshape(len(actions.choices), -1)
        chosen = (allowed * (1 + random.random(allowed.shape))).argmax(1).tolist()
        with randomness:
            ended = outcome.terminated or outcome.truncated
            outcome = game.reset(None) if ended else game.step(actions.for_the_game(chosen))


def _noted(
    play: Iterator[Outcome], times: list[tuple[float, float]], paid: Counter[tuple[float, bool]]
) -> Iterator[Outcome]:
    """Notes each step's wall time and processor time, and counts its reward and ending."""
    is_a_start = True
    while True:
        wall, work = time.perf_counter(), time.process_time()
        outcome = next(play)
        times.append((time.perf_counter() - wall, time.process_time() - work))
        ends = outcome.terminated or outcome.truncated
        paid[outcome.reward, ends] += not is_a_start
        is_a_start = ends
        yield outcome


def _made(make: Make, seed: int) -> Game:
    with Randomness(seed):
        return make()


def try_out(make: Make, steps: int = 0, seconds: float = inf) -> Trial:
    """Pictures and grids are watched for longer, up to `steps` and `seconds`: things come late."""
    with blaming_the_environment(), callers_randomness_kept(), closing(_made(make, 0)) as game:
        actions = Actions.of(game.action_space)
        times: list[tuple[float, float]] = []
        paid: Counter[tuple[float, bool]] = Counter()
        play = _noted(_random_play(game, actions, 0), times, paid)
        observations, masked = [], False
        for outcome in islice(play, TRIAL_STEPS + 1):
            observations.append(deepcopy(outcome.observation))
            masked |= outcome.mask is not None
        space, moves = game.observation_space, [*pairwise(observations)]
        shapes = [getattr(leaf, "shape", None) or () for _, leaf in leaves(space)]
        if any(len(shape) > 1 for shape in shapes) and steps > TRIAL_STEPS:
            draws = np.random.default_rng(0).random(steps - TRIAL_STEPS)
            kept = draws < KEPT_NUMBERS / sum(map(prod, shapes)) / steps
            deadline = time.perf_counter() + seconds
            for was_kept, is_kept in pairwise([True, *kept]):
                if time.perf_counter() > deadline:
                    break
                observation = next(play).observation
                observation = deepcopy(observation) if was_kept or is_kept else None
                moves += [(observations[-1], observation)] if was_kept else []
                observations += [observation] if is_kept else []
        # A mean, since resets and pauses count; less the slowest step, which may load things.
        wall, work = np.mean(sorted(times[1:])[:-1], 0)
        news = paid.total() - max(paid.values())
        return Trial(
            space,
            actions,
            observations,
            moves,
            len(times) / (news + 1),
            masked,
            step_seconds=float(wall),
            waits=bool(work < wall / 4),
            own_limit=getattr(game.attribute("spec"), "max_episode_steps", None),
            frames_per_second=_frames_per_second(game),
            action_names=_action_names(game),
            keys=dict(_offered(game, "get_keys_to_action")),
        )


def _frames_per_second(game: Game) -> float:
    metadata = game.attribute("metadata") or {}
    return float(metadata.get("render_fps") or metadata.get("video.frames_per_second") or 30)


def _action_names(game: Game) -> list[str]:
    members = getattr(game.attribute("actions"), "__members__", ())  # an enum, as in MiniGrid
    return [str(name).lower() for name in _offered(game, "get_action_meanings") or members]


def _offered(game: Game, method: str) -> Any:
    """Only watching and playing use these, so a fault in one must not stop a training."""
    try:
        return game.attribute(method)()
    except Exception:
        return ()


def copies_get_along(make: Make, trial: Trial) -> bool:
    """False if a second copy cannot open in this process, or changes what the first one shows."""

    def shown(count: int) -> list[bytes]:
        with callers_randomness_kept(), ExitStack() as stack:
            games = [stack.enter_context(closing(_made(make, seed))) for seed in range(count)]
            if games[0].core is games[-1].core and count > 1:
                raise SameGame("the function must make a new environment each time it is called")
            plays = [_random_play(game, trial.actions, seed) for seed, game in enumerate(games)]
            return [
                pickle.dumps(deepcopy(next(play).observation))
                for _ in range(TRIAL_STEPS + 1)
                for play in plays
            ][::count]

    alone = [pickle.dumps(one) for one in islice(trial.observations, TRIAL_STEPS + 1)]
    try:
        # A game that does not even repeat itself alone leaves no way to tell.
        return shown(2) == alone or shown(1) != alone
    except SameGame:
        raise
    except Exception, SystemExit:
        return False


class SameGame(PixelqError):
    pass
