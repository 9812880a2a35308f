"""The first steps of some play, and what they tell beside the score."""

import numpy as np

from pixelq.arrays import Array
from pixelq.config.settings import LearningSettings
from pixelq.envs.motion import share_in_motion
from pixelq.learning.actor import Actor
from pixelq.replay.rewards import learning_rewards
from pixelq.steps import Step

LONGEST = 1000  # steps of each copy
EVERY_FRAME_UNTIL, THEN_EVERY, FRAME_BYTES = 20, 10, 20_000_000
MOST_GUESSED = 0.2  # of a return's weight may lie beyond where its episode was cut


class Trace:
    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self._rows: list[tuple[Array, ...]] = []
        self._frames: list[list[Array]] = []

    def add(self, playing: Array, step: Step) -> None:
        """`step` is what the actor's last choice led to."""
        if (number := len(self._rows)) == LONGEST:
            return
        actor, acted = self._actor, np.zeros_like(step.first)
        acted[playing] = ~step.first[playing]
        lost = step.terminated if step.life_lost is None else step.terminated | step.life_lost
        outcome = step.rewards, step.terminated, lost, step.truncated
        self._rows.append((acted, actor.choice.actions, actor.q_values.max(2), *outcome))
        if number < EVERY_FRAME_UNTIL or number % THEN_EVERY == 0:
            frames = [one[playing[number % len(playing)]] for one in step.frames]
            if len(self._frames) * sum(one.nbytes for one in frames) < FRAME_BYTES:
                self._frames.append([one.copy() for one in frames])

    def _columns(self) -> list[Array]:
        return [np.array(column) for column in zip(*self._rows, strict=True)]

    @property
    def pays_unevenly(self) -> bool:
        """In the second half, by when the copies that got on well may have finished."""
        paid = [rewards[acted] for acted, _, _, rewards, *_ in self._rows[len(self._rows) // 2 :]]
        return len(np.unique(np.concatenate([[], *paid]))) > 1

    @property
    def commonest_action_share(self) -> float:
        acted, actions, *_ = self._columns()
        counts = np.unique(actions[acted], axis=0, return_counts=True)[1]
        return float(counts.max() / counts.sum())

    @property
    def share_in_motion(self) -> float:
        """Of the stream that changes most."""
        streams = (np.stack(frames) for frames in zip(*self._frames, strict=True))
        return max(
            share_in_motion(frames if frames.ndim > 2 else frames[:, None], one.kind != "pictures")
            for frames, one in zip(streams, self._actor.history.layout.streams, strict=True)
        )

    def foresight(
        self, learning: LearningSettings, discount: float, unit: float
    ) -> tuple[Array, Array]:
        """For each step, the value that was predicted, and the discounted return that followed.

        Where an episode was cut, the last prediction stands for the rest. Steps that would lean
        much on it are left out.
        """
        acted, _, values, paid, terminated, lost, truncated = self._columns()
        predicted, ended = (
            values.mean(2, np.float64) * unit,
            lost if learning.life_loss_ends else terminated,
        )
        rewards = learning_rewards(learning.rewards, paid, ended)
        truncated[-1] = True
        cut = truncated & ~ended
        carried = discount * ~(cut | ended)
        # [step, (return, the weight of the last prediction in it), copy]
        sums = np.stack([np.where(cut, predicted, rewards), cut], 1)
        for step in range(len(sums) - 2, -1, -1):
            sums[step] += carried[step] * sums[step + 1]
        known = acted & (sums[:, 1] <= MOST_GUESSED)
        return predicted[known], sums[:, 0][known]
