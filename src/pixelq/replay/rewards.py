"""The rewards in replay, as they are learned from: their kind and their unit."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pixelq.arrays import Array, State
from pixelq.replay import rare
from pixelq.replay.rare import Treatment
from pixelq.steps import Choice

if TYPE_CHECKING:
    from pixelq.replay.buffer import History

MOST_GROUPS = 64
REVIEW_AFTER = 0.1  # of replay is new


def learning_rewards(kind: str, rewards: Array, terminated: Array) -> Array:
    if kind == "sign":
        return np.asarray(np.sign(rewards))
    if kind == "lin":
        return np.where(rewards != 0, np.sign(rewards), np.where(terminated, -1, 0.1))
    return rewards


class Rewards:
    """Only `scaled` rewards get a treatment, which is reviewed as replay changes."""

    SLOT_BYTES = 8 + 8 + 2

    def __init__(self, kind: str, history: "History", largest: float) -> None:
        self._kind, self._history, slots = kind, history, len(history.ages)
        self._paid = self.learned = np.zeros(slots)
        self._expected = np.zeros(slots, np.float16)  # the value that the actor gave the action
        self._largest, self._next_review = largest, 0
        self.treatment = Treatment()

    def add(self, paid: Array, terminal: Array, choice: Choice) -> None:
        row = self._history.row()
        self._paid[row] = learning_rewards(self._kind, paid, terminal)
        if self._kind == "scaled":
            self._expected[row] = choice.values.clip(-6e4, 6e4)
            if (largest := float(abs(paid).max())) > self._largest:
                self._largest, self._next_review = largest, 0
            if self.learned is not self._paid:
                self.learned[row] = self.treatment.applied(paid, self._groups(row))

    def review(self, terminal: Array) -> None:
        history = self._history
        if self._kind != "scaled" or history.rows_added < self._next_review:
            return
        self._next_review = (
            history.rows_added + 1 + int(REVIEW_AFTER * history.filled / history.copies)
        )
        # An episode's first frame pays nothing, and the oldest row's cause is overwritten.
        oldest = history.row(-1).start if history.rows_added >= history.rows else 0
        steps = np.roll(np.arange(history.filled), -oldest)[history.copies :]
        steps = steps[history.ages[steps] > 0]
        if rare.huge_ones(paid := self._paid[steps])[0].any():
            self._adopt(rare.treatment_of(paid, self._groups(steps), self._views(steps, terminal)))
        elif self._largest > rare.HUGE * abs(paid).max(initial=0) > 0:  # it has left replay
            self._adopt(Treatment(float(abs(paid).max())))
        else:
            self._adopt(Treatment(self._largest or 1.0))

    def _adopt(self, treatment: Treatment) -> None:
        self.treatment = treatment
        self.learned = treatment.applied(self._paid, self._groups(slice(None)))

    def _groups(self, slots: Array | slice) -> Array:
        """The action, where there are few enough to count each one's rewards."""
        layout = self._history.layout
        return self._history.actions[slots, 0] * (
            layout.parts == 1 and layout.widest <= MOST_GROUPS
        )

    def _views(self, steps: Array, terminal: Array) -> Iterator[Array]:
        history = self._history
        yield terminal[steps].astype(np.int64)
        yield rare.ranks_in_time(self._expected[steps].astype(np.float32))
        for frames in history.frames:
            yield rare.cells_by_content(frames[: history.filled])[steps - history.copies]
        for part in history.actions[steps].T:
            yield part % (2 * rare.CELLS)

    def state(self) -> State:
        filled = self._history.filled
        return {
            "paid": self._paid[:filled],
            "expected": self._expected[:filled],
            "about": [self._largest, self._next_review, self.treatment],
        }

    def restore(self, state: State) -> None:
        """After its arrays were filled."""
        self._largest, self._next_review, treatment = state["about"]
        self._adopt(Treatment(*treatment))
