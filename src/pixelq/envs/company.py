"""Finds out whether the copies of a game affect each other within one process."""

import pickle
import random
from contextlib import ExitStack, closing
from copy import deepcopy
from enum import Enum, auto
from itertools import islice
from typing import Any

import numpy as np

from pixelq.envs.randomness import callers_randomness_kept, shared_by_copies
from pixelq.envs.trial import TRIAL_STEPS, Make, Trial, made, random_play
from pixelq.errors import PixelqError

GENERATORS = np.random.Generator | np.random.RandomState | random.Random


class Company(Enum):
    INDEPENDENT = auto()
    UNSURE = auto()  # they play side by side, but one's steps may change what comes to another
    CLASHING = auto()  # a second cannot open, or changes what the first one shows


class SameGame(PixelqError):
    pass


def company_of(make: Make, trial: Trial) -> Company:
    def shown(count: int) -> tuple[list[bytes], bool]:
        """By the first of that many copies, and whether their class or module keeps any state."""
        with callers_randomness_kept(), ExitStack() as stack:
            games = [stack.enter_context(closing(made(make, seed))) for seed in range(count)]
            if games[0].core is games[-1].core and count > 1:
                raise SameGame("the function must make a new environment each time it is called")
            before = _shared_state(games[0].core)
            plays = [random_play(game, trial.actions, seed) for seed, game in enumerate(games)]
            seen = [
                pickle.dumps(deepcopy(next(play).observation))
                for _ in range(TRIAL_STEPS + 1)
                for play in plays
            ]
            return seen[::count], _shared_state(games[0].core) != before

    alone = [pickle.dumps(one) for one in islice(trial.observations, TRIAL_STEPS + 1)]
    try:
        in_company, keeps_state = shown(2)
        if in_company == alone:
            return Company.UNSURE if keeps_state else Company.INDEPENDENT
        # A game that does not even repeat itself alone leaves no way to tell.
        return Company.CLASHING if shown(1)[0] == alone else Company.UNSURE
    except SameGame:
        raise
    except (Exception, SystemExit):
        return Company.CLASHING


def _shared_state(game: object) -> list[Any]:
    """Counts and lengths. A generator may be drawn from only later, so it never looks the same."""

    def mark(one: Any) -> Any:
        if isinstance(one, GENERATORS):
            return object()
        if isinstance(one, list | dict | set):
            return len(one)
        return one if isinstance(one, int | float) else None

    return [mark(one) for one in shared_by_copies(game)]
