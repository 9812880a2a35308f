"""The rewards in replay, as they are learned from: their kind and their unit."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pixelq.arrays import Array, State
from pixelq.config.settings import LearningSettings
from pixelq.replay import kernels, rare
from pixelq.replay.rare import Treatment
from pixelq.steps import Choice

if TYPE_CHECKING:
    from pixelq.replay.buffer import History

MOST_GROUPS = 64
REVIEW_AFTER = 0.05  # of replay is new
UNIT_LIMIT = 8  # times the typical reward
USUAL_VALUE = 2  # in units, where rewards add up to more than that


def learning_rewards(kind: str, rewards: Array, terminated: Array) -> Array:
    if kind == "sign":
        return np.asarray(np.sign(rewards))
    if kind == "lin":
        return np.where(rewards != 0, np.sign(rewards), np.where(terminated, -1, 0.1))
    return rewards


def eased_floor(worst: float, typical: float, through: float) -> float | None:
    """A large penalty teaches a beginner only to keep still. So it counts as a typical one for the
    first half of the easing, and then grows evenly, by factors, to its true size.
    """
    if through >= 1 or not 0 < typical < -worst:
        return None
    return float(-typical * (-worst / typical) ** max(2 * through - 1, 0))


class Rewards:
    """Only `scaled` rewards get a treatment, which is reviewed as replay changes."""

    SLOT_BYTES = 8 + 8 + 2

    def __init__(self, settings: LearningSettings, history: History, unit: float) -> None:
        self._kind, self._easing = settings.rewards, settings.easing
        self._history, slots = history, len(history.ages)
        self._paid = self.learned = np.zeros(slots)
        self._expected = np.zeros(slots, np.float16)  # the value that the actor gave the action
        self._largest, self._next_review = 0.0, 0
        self._furthest = 0.0  # of the run's progress, which falls back when it is extended
        self.treatment = Treatment(unit or 1.0)

    def add(self, paid: Array, terminal: Array, choice: Choice) -> None:
        row = self._history.row()
        self._paid[row] = learning_rewards(self._kind, paid, terminal)
        if self._kind == "scaled":
            self._expected[row] = choice.values.clip(-6e4, 6e4)
            if (largest := float(abs(paid).max())) > self._largest:
                self._largest, self._next_review = largest, 0
            if self.learned is not self._paid:
                self.learned[row] = self.treatment.applied(paid, self._groups(row))

    def review(self, terminal: Array, progress: float, discount: float) -> None:
        history, self._furthest = self._history, max(self._furthest, progress)
        if self._kind != "scaled" or history.rows_added < self._next_review:
            return
        self._next_review = (
            history.rows_added + 1 + int(REVIEW_AFTER * history.filled / history.copies)
        )
        # An episode's first frame pays nothing, and the oldest row's cause is overwritten.
        oldest = history.row(-1).start if history.rows_added >= history.rows else 0
        steps = np.roll(np.arange(history.filled), -oldest)[history.copies :]
        steps = steps[history.ages[steps] > 0]
        paid = self._paid[steps]
        if not (typical := rare.typical_size(paid)):
            return
        treatment = Treatment()
        if abs(paid).max() > rare.HUGE * typical:
            views = self._views(steps, terminal)
            treatment = rare.treatment_of(paid, typical, self._groups(steps), views)
        if self._easing and treatment.limit is None:
            floor = eased_floor(paid.min(), typical, self._furthest / self._easing)
            treatment = Treatment(floor=floor)
        self._adopt(treatment)

        largest, filled = float(abs(self.learned[steps]).max()), slice(history.filled)
        ring = history.ages[filled], self.learned[filled], history.copies
        usual_value = kernels.typical_return(*ring, discount)
        unit = max(min(largest, UNIT_LIMIT * typical), usual_value / USUAL_VALUE)
        self.treatment = treatment._replace(unit=unit, largest=max(largest / unit, 1))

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
            "about": [self._largest, self._next_review, self.treatment, self._furthest],
        }

    def restore(self, state: State) -> None:
        """After its arrays were filled."""
        self._largest, self._next_review, treatment, self._furthest = state["about"]
        self._adopt(Treatment(*treatment))
