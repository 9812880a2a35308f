"""Replay: a history with rewards, from which n-step transitions are drawn by priority."""

from typing import NamedTuple

import numpy as np

from pixelq.arrays import Array, State, compiled, fill
from pixelq.config.settings import Settings
from pixelq.replay.history import History, InputLayout, Inputs
from pixelq.replay.sum_tree import SumTree

LEAST_ERROR = 1e-3  # so that no step stops being replayed


class Batch(NamedTuple):
    """[item, step] arrays, where an item is one step or, for a recurrent network, a sequence."""

    starts: Array  # [item]
    next_steps: Array  # where each return ends, counted from the item's start
    actions: Array
    returns: Array
    discounts: Array  # 0 where the episode terminated
    weights: Array  # 0 where a sequence ran past its episode or into the future


class Replay:
    def __init__(self, layout: InputLayout, settings: Settings) -> None:
        self._settings, self._discount = settings.replay, settings.learning.discount
        self._sequence = settings.sequence
        copies = settings.env.count
        self.history = History(layout, settings.replay.capacity // copies, copies)
        slots = len(self.history.ages)
        self._rewards = np.zeros(slots)
        self._terminal = np.zeros(slots, np.bool_)
        self._tree = SumTree(slots)
        self._new_priority = 1.0

    @staticmethod
    def slot_bytes(layout: InputLayout) -> int:
        return History.slot_bytes(layout) + 9 + 32

    @property
    def ready(self) -> bool:
        return self._tree.total > 0

    def complete_row(self, rewards: Array, terminal: Array) -> None:
        """Record what the steps that led to the history's newest row paid."""
        history, n_step = self.history, self._settings.n_step
        self._rewards[history.row()], self._terminal[history.row()] = rewards, terminal
        if history.rows_added > n_step:
            # That row's returns are now known. An episode's last frame starts no transition.
            goes_on = history.ages[history.row(n_step - 1)] > 0
            self._tree.set(history.slots(n_step), goes_on * self._new_priority)
        # Retire the oldest row before the ring overwrites a frame that its stacks need.
        self._tree.set(history.slots(-history.layout.reach), np.zeros(history.copies))

    def sample(self, count: int, progress: float, random: np.random.Generator) -> Batch:
        history, settings = self.history, self._settings
        starts = self._tree.find((np.arange(count) + random.random(count)) / count)
        correction = settings.correction + (1 - settings.correction) * progress
        weights = self._tree.weights[starts] ** -correction
        indices = np.zeros((2, count, self._sequence), np.int64)
        values = np.zeros((3, count, self._sequence))
        _transitions(
            history.ages,
            history.actions,
            self._rewards,
            self._terminal,
            history.copies,
            history.row().start,
            settings.n_step,
            self._discount,
            starts,
            indices,
            values,
        )
        values[2] *= (weights / weights.mean())[:, None]
        return Batch(starts, *indices, *values)

    def inputs(self, batch: Batch) -> Inputs:
        """Of the batch's own steps, as [item * step]."""
        return self._runs(batch, self._sequence)

    def next_inputs(self, batch: Batch) -> tuple[Inputs, Array]:
        """Inputs that include those at which the returns end, and the rows of the latter."""
        items = np.arange(len(batch.starts))[:, None]
        if self._sequence == 1:
            return self.history.inputs(self._slots(batch, batch.next_steps)), items
        length = self._sequence + self._settings.n_step  # a memory must be carried all the way
        return self._runs(batch, length), items * length + batch.next_steps

    def _runs(self, batch: Batch, length: int) -> Inputs:
        """The first steps of each item, with the memory that was stored for its start."""
        steps = np.minimum(np.arange(length), batch.next_steps.max(1)[:, None])
        inputs = self.history.inputs(self._slots(batch, steps))
        if inputs.memories is None:
            return inputs
        return inputs._replace(memories=inputs.memories[::length])

    def _slots(self, batch: Batch, steps: Array) -> Array:
        slots: Array = (batch.starts[:, None] + steps * self.history.copies) % len(self._rewards)
        return slots.ravel()

    def reprioritise(self, starts: Array, errors: Array) -> None:
        if self._settings.priority:
            priorities = (errors.astype(np.float64) + LEAST_ERROR) ** self._settings.priority
            self._tree.set(starts, priorities)
            # A decaying maximum: errors shrink as learning goes on.
            self._new_priority = max(0.99 * self._new_priority, float(priorities.max()))

    def state(self) -> State:
        filled = self.history.filled
        return {
            "rows_added": self.history.rows_added,
            "new_priority": self._new_priority,
            "history": self.history.state(),
            "rewards": self._rewards[:filled],
            "terminal": self._terminal[:filled],
            "priorities": self._tree.weights[:filled],
        }

    def restore(self, state: State) -> None:
        self.history.rows_added, self._new_priority = state["rows_added"], state["new_priority"]
        fill(self.state(), state)
        self._tree.set(np.arange(len(self._rewards)), self._tree.weights)
        if self.history.mirror:
            self.history.mirror.write(0, self.history.state()["frames"].array)


@compiled
def _transitions(
    ages: Array,
    actions: Array,
    rewards: Array,
    terminal: Array,
    copies: int,
    newest: int,
    n_step: int,
    discount: float,
    starts: Array,
    indices: Array,
    values: Array,
) -> None:
    size = len(ages)
    for item in range(len(starts)):
        start = starts[item]
        rows_ahead = (newest + start % copies - start) % size // copies
        for step in range(min(indices.shape[2], rows_ahead - n_step + 1)):
            slot = end = (start + step * copies) % size
            total, factor, taken = 0.0, 1.0, 0
            while taken < n_step and factor > 0:
                following = (end + copies) % size
                if ages[following] == 0:
                    break
                end, taken = following, taken + 1
                total += factor * rewards[end]
                factor *= 0.0 if terminal[end] else discount
            if taken == 0:
                break
            indices[0, item, step] = step + taken
            indices[1, item, step] = actions[(slot + copies) % size]
            values[0, item, step], values[1, item, step], values[2, item, step] = total, factor, 1
