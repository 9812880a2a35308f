"""Random play, and whether an agent beats it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pixelq.arrays import Array
from pixelq.learning.actor import Actor
from pixelq.replay.layout import Inputs, Layout
from pixelq.training.episodes import Episode
from pixelq.training.rounds import Rounds
from pixelq.training.scores import Evaluation, margin, summarise
from pixelq.training.symptoms import symptoms, was_never_paid

BY_LUCK = 0.025
FEWEST_WITH_NO_LEAD, FEWEST_WITH_A_LEAD = 5, 20  # episodes a side, to call an agent no better


class Chance:
    """Each allowed action is as likely as any other."""

    def __init__(self, layout: Layout, copies: int, seed: int) -> None:
        random, shape = np.random.default_rng(seed), (1, layout.parts, layout.widest)

        def any_values(inputs: Inputs) -> tuple[Array, None]:
            return random.random((len(inputs.past_actions), *shape)), None

        blind = replace(layout, frames=1, past_actions=0, masked=True, memory=0, returns=1)
        self.actor = Actor(blind, any_values, copies)
        self.episodes: list[Episode] = []
        self._in_motion = 1.0

    def add(self, played: Rounds) -> None:
        self.episodes += played.episodes
        self._in_motion = played.trace.share_in_motion

    def is_beaten_by(self, agents: Rounds) -> bool | None:
        ours, theirs = ([one.total for one in side] for side in (agents.episodes, self.episodes))
        return is_higher(np.array(ours), np.array(theirs)) if theirs else None

    def beside(self, agents: Rounds, training: Mapping[str, Any]) -> Evaluation:
        """`training` is the last row of metrics of the agent's run, or empty."""
        result = replace(summarise(agents.episodes), beats_random=self.is_beaten_by(agents))
        if self.episodes:
            random = summarise(self.episodes)
            result = replace(
                result, random_return=random.mean_return, random_score=random.mean_score
            )
        if result.beats_random or (result.beats_random is None and not was_never_paid(training)):
            return result
        seen = (
            self._in_motion,
            agents.trace.commonest_action_share,
            result.capped == result.episodes,
        )
        return replace(result, symptoms=symptoms(training, *seen))


def is_higher(ours: Array, theirs: Array) -> bool | None:
    """None where there are too few to tell.

    A good player's returns can spread so widely that a few of them never clear their margin. So it
    also counts if more of them beat the others' best than luck would allow.
    """
    lead, fewest = ours.mean() - theirs.mean(), min(len(ours), len(theirs))
    if lead <= 1e-9 * abs(theirs).max():
        return False if fewest >= FEWEST_WITH_NO_LEAD else None
    above = np.arange(np.count_nonzero(ours > theirs.max()))
    luck = np.prod((len(ours) - above) / (len(ours) + len(theirs) - above))
    if lead > math.hypot(margin(ours), margin(theirs)) or luck <= BY_LUCK:
        return True
    return False if fewest >= FEWEST_WITH_A_LEAD else None
