"""What games and the actor tell each other at each step. Each array has an entry for each copy."""

from typing import NamedTuple

import numpy as np

from pixelq.arrays import Array


class Step(NamedTuple):
    """A copy that ended starts again on its next step."""

    frames: tuple[Array, ...]  # one array for each stream of the observation
    first: Array  # the frame opens an episode: no action was taken and nothing was paid
    rewards: Array
    terminated: Array
    truncated: Array
    scores: Array | None = None  # the game's own running score, or NaN where it keeps none
    masks: Array | None = None  # [copy, part * choice]
    life_lost: Array | None = None

    @staticmethod
    def opening(frames: tuple[Array, ...], masks: Array | None = None) -> Step:
        never = np.zeros(len(frames[0]), np.bool_)
        return Step(frames, ~never, np.zeros(len(never)), never, never, masks=masks)


class Choice(NamedTuple):
    actions: Array  # [copy, part], each counted from 0
    values: Array  # what the network expects of them
    memories: Array  # the network's state after it saw the frame
