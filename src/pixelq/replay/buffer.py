"""Remembers each frame once, and gives it back in stacks and in whole batches."""

from math import prod
from typing import Any, Protocol

import numpy as np

from pixelq.arrays import Array, Series, State, fill
from pixelq.config.settings import Settings
from pixelq.replay import kernels
from pixelq.replay.layout import Batch, Draw, Inputs, Layout, StreamLayout
from pixelq.replay.rewards import Rewards
from pixelq.replay.sum_tree import SumTree
from pixelq.steps import Choice, Step

LEAST_ERROR = 1e-3  # so that no step stops being replayed
SHORTEST_HORIZON = 10  # in steps, which is a discount of 0.9


class Mirror(Protocol):
    """A copy of a stream's frames in some other memory, where stacks are then built."""

    def write(self, start: int, frames: Array) -> None: ...

    def stacks(self, sources: Array) -> Any: ...


class History:
    """A ring with a row for each step of all copies. A slot is row * copies + copy, and holds a
    frame and the action that led to it. The actor has a short one, and replay a long one.
    """

    def __init__(self, layout: Layout, rows: int, copies: int) -> None:
        self.layout, self.rows, self.copies = layout, rows, copies
        self.rows_added, slots = 0, rows * copies
        self.total_age = 0  # of all slots
        self.mirrors: dict[int, Mirror] = {}  # by stream
        self.frames = [np.zeros((slots, prod(one.shape)), one.dtype) for one in layout.streams]
        self.ages = np.zeros(slots, np.int32)  # steps since the episode's first frame
        self.actions = np.zeros((slots, layout.parts), np.int32)
        self._masks = np.zeros((slots, layout.parts * layout.widest * layout.masked), np.bool_)
        self._memories = np.zeros((slots, layout.memory), np.float16)
        self._existing = np.arange(layout.widest) < np.array(layout.choices)[:, None]
        self._is_uneven = not self._existing.all()

    def row(self, back: int = 0) -> slice:
        """The slots of the newest row, or of one that many before it."""
        start = (self.rows_added - 1 - back) % self.rows * self.copies
        return slice(start, start + self.copies)

    def slots(self, back: int = 0) -> Array:
        row = self.row(back)
        return np.arange(row.start, row.stop)

    def add(self, step: Step, choice: Choice) -> None:
        last = self.row().start
        self.rows_added += 1
        row, marks = self.row(), (self.ages, self.actions)
        self.total_age += kernels.begin_row(*marks, last, row.start, step.first, choice.actions)
        for stream, stored, frames in zip(
            self.layout.streams, self.frames, step.frames, strict=True
        ):
            stream.store(frames, stored[row])
        for number, mirror in self.mirrors.items():
            mirror.write(row.start, self.frames[number][row])
        if self.layout.masked:
            self._masks[row] = self._existing.ravel() if step.masks is None else step.masks
        if self.layout.memory:
            self._memories[row] = choice.memories * ~step.first[:, None]

    def inputs(self, slots: Array, sequence: int = 1, moves: Array | None = None) -> Inputs:
        """`moves` shift each item's pictures by (down, right) pixels."""
        layout, count = self.layout, len(slots)
        sources = np.empty((count, layout.frames), np.int64)
        past = np.zeros((count, layout.past_actions, layout.parts, layout.widest), np.float32)
        kernels.look_back(self.ages, self.actions, self.copies, slots, sources, past)
        stacks = []
        for number, (stream, frames) in enumerate(zip(layout.streams, self.frames, strict=True)):
            if moves is not None and stream.kind == "pictures" and not stream.cell:
                stacks.append(_shifted_stacks(stream, frames, sources, moves))
            elif mirror := self.mirrors.get(number):
                stacks.append(mirror.stacks(sources))
            else:
                stacks.append(_stacks(stream, frames, sources))
        masks = np.tile(self._existing, (count, 1)) if self._is_uneven else None
        return Inputs(
            tuple(stacks),
            past.reshape(count, prod(past.shape[1:])),
            self._masks[slots].reshape(-1, layout.widest) if layout.masked else masks,
            self._memories[slots[::sequence]].astype(np.float32) if layout.memory else None,
        )

    def take_newest(self, longer: History) -> None:
        self.rows_added = longer.rows_added
        for back in range(min(self.rows, self.rows_added)):
            for ours, theirs in zip(self._arrays(), longer._arrays(), strict=True):
                ours[self.row(back)] = theirs[longer.row(back)]

    def _arrays(self) -> list[Array]:
        return [*self.frames, self.ages, self.actions, self._masks, self._memories]

    @property
    def filled(self) -> int:
        return min(self.rows_added, self.rows) * self.copies

    def state(self) -> State:
        """The arrays are views, which a checkpoint is read straight into."""
        filled, state = self.filled, {}
        for number, stream in enumerate(self.layout.streams):
            frames = self.frames[number][:filled]
            state[f"frames.{number}" if number else "frames"] = (
                Series(frames, prod(stream.grid), stream.depth, self.copies)
                if stream.tile > 1
                else Series(frames, self.copies, stream.frame_bytes, 1)
            )
        return state | {
            "ages": self.ages[:filled],
            "actions": self.actions[:filled].ravel(),
            "masks": self._masks[:filled],
            "memories": self._memories[:filled],
        }


def _stacks(stream: StreamLayout, frames: Array, sources: Array) -> Array:
    tile_bytes = stream.depth * frames.itemsize
    word = np.uint8 if tile_bytes % 4 else np.uint32 if tile_bytes % 16 else np.complex128
    count, depth = sources.shape
    stacks = np.empty((count, *stream.grid, depth * stream.depth), frames.dtype)
    words = stacks.reshape(count, -1).view(word)
    kernels.interleave(frames.view(word), sources, words, prod(stream.grid))
    return stacks


def _shifted_stacks(stream: StreamLayout, frames: Array, sources: Array, moves: Array) -> Array:
    (count, depth), word, lines = sources.shape, f"<u{stream.tile}", (stream.shape[0], stream.tile)
    stacks = np.empty((count, *stream.grid, depth, *lines), word)
    words = frames.view(word).reshape(-1, *stream.grid, *lines)
    kernels.interleave_shifted(words, sources, moves, stacks)
    return stacks.reshape(count, *stream.grid, -1).view(np.uint8)


class Replay:
    """A history with rewards, from which n-step transitions are drawn by priority."""

    def __init__(self, layout: Layout, settings: Settings, seed: int, unit: float = 0) -> None:
        """`unit`: that of rewards seen before, by the agent that a run starts from."""
        self._settings, self._learning = settings.replay, settings.learning
        self._sequence, copies = settings.sequence, settings.env.count
        self._random = np.random.default_rng(seed)
        self.history = History(layout, settings.replay.capacity // copies, copies)
        slots = len(self.history.ages)
        self._terminal = np.zeros(slots, np.bool_)
        self._tree, self._new_priority = SumTree(slots), 1.0
        self._rewards = Rewards(settings.learning, self.history, unit)

    @staticmethod
    def slot_bytes(layout: Layout) -> int:
        frames = sum(stream.frame_bytes for stream in layout.streams)
        actions = layout.parts * (4 + layout.widest * layout.masked)
        return frames + actions + 2 * layout.memory + 4 + 1 + Rewards.SLOT_BYTES + 32

    @property
    def ready(self) -> bool:
        return self._tree.total > 0

    @property
    def discount(self) -> float:
        """A step's mean age is also the mean number of steps that its episode has left."""
        if not self._learning.fit_discount:
            return self._learning.discount
        horizon = max(self.history.total_age / self.history.filled, SHORTEST_HORIZON)
        return min(self._learning.discount, 1 - 1 / horizon)

    def add(self, step: Step, choice: Choice) -> None:
        """`choice` is what led to `step`."""
        history, n_step, terminal = self.history, self._settings.n_step, step.terminated
        if self._learning.life_loss_ends and step.life_lost is not None:
            terminal = terminal | step.life_lost
        history.add(step, choice)
        self._terminal[history.row()] = terminal
        self._rewards.add(step.rewards, terminal, choice)
        if history.rows_added > n_step:
            # That row's returns are now known. An episode's last frame starts no transition.
            goes_on = history.ages[history.row(n_step - 1)]
            self._tree.set_run(history.row(n_step).start, goes_on, self._new_priority)
        # Retire the oldest row before the ring overwrites a frame that its stacks need.
        oldest = history.row(-history.layout.reach)
        self._tree.set_run(oldest.start, history.ages[oldest], 0.0)

    def sample(self, progress: float, size: int | None = None) -> Draw:
        history, settings, sequence = self.history, self._settings, self._sequence
        count = (size or self._learning.batch) // sequence
        discount = self.discount
        self._rewards.review(self._terminal, progress, discount)
        treatment = self._rewards.treatment
        starts = self._tree.spread(self._random.random(count))
        # Priorities would make a huge reward count for far more than it should.
        correction = 1 if treatment.largest > 1 else settings.correction
        weights = self._tree.weights[starts] ** -(correction + (1 - correction) * progress)

        layout = history.layout
        kinds, steps = layout.returns, (count, sequence)
        found = kernels.Transitions(
            np.empty(steps, np.int64),
            np.empty((kinds, *steps), np.int64),
            np.empty((kinds, *steps), np.int64),
            np.empty((*steps, kinds, layout.parts), np.int64),
            np.empty((*steps, kinds), np.float32),
            np.empty((*steps, kinds), np.float32),
            np.empty(steps, np.float32),
        )
        ring = history.ages, history.actions, self._rewards.learned, self._terminal
        terms = history.copies, history.row().start, settings.n_step, discount, treatment.unit
        kernels.follow(ring, *terms, starts, weights / (weights.sum() / count), tuple(found))
        batch = Batch(
            history.inputs(found.slots.ravel(), sequence, self._moves(count)),
            *self._later(found),
            found.actions.ravel(),
            found.returns.ravel(),
            found.discounts.ravel(),
            found.weights.ravel(),
        )
        return Draw(batch, starts, found.ends.ravel(), treatment.unit, treatment.largest)

    def _later(self, found: kernels.Transitions) -> tuple[Inputs, Array | None]:
        """A batch's `next_inputs` and `next_rows`."""
        history, (kinds, count, sequence) = self.history, found.ends.shape
        if sequence == 1:
            inputs = history.inputs(found.ends.ravel())
            if kinds == 1:
                return inputs, None
            rows = np.arange(kinds * count)
        else:  # a memory must be carried all the way
            length = sequence + self._settings.n_step
            ahead = np.minimum(np.arange(length), found.lengths[0].max(1)[:, None])
            slots = (found.slots[:, :1] + ahead * history.copies) % len(history.ages)
            inputs = history.inputs(slots.ravel(), length)
            rows = np.arange(count)[:, None] * length + found.lengths
        return inputs, (rows.reshape(kinds, -1).T * kinds + np.arange(kinds)).ravel()

    def _moves(self, count: int) -> Array | None:
        """Only of what is learned about: its targets are truer from the pictures as they were."""
        if not any(most := self._settings.shift):
            return None
        moves = self._random.integers(np.negative(most), most, (count, 2), endpoint=True)
        return moves.repeat(self._sequence, 0)

    def reprioritise(self, draw: Draw, errors: Array) -> None:
        worst = (errors * (draw.batch.weights > 0)).reshape(len(draw.starts), -1).max(1)
        priorities = (worst.astype(np.float64) + LEAST_ERROR) ** self._settings.priority
        self._tree.set(draw.starts, priorities)
        # A decaying maximum: errors shrink as learning goes on.
        self._new_priority = max(0.99 * self._new_priority, float(priorities.max()))

    def state(self) -> State:
        filled = self.history.filled
        return {
            "rows_added": self.history.rows_added,
            "new_priority": self._new_priority,
            "random": self._random.bit_generator.state,
            "history": self.history.state(),
            "rewards": self._rewards.state(),
            "terminal": self._terminal[:filled],
            "priorities": self._tree.weights[:filled],
        }

    def restore(self, state: State) -> None:
        history = self.history
        history.rows_added, self._new_priority = state["rows_added"], state["new_priority"]
        self._random.bit_generator.state = state["random"]
        fill(self.state(), state)
        history.total_age = int(history.ages.sum())
        self._rewards.restore(state["rewards"])
        self._tree.set(np.arange(len(history.ages)), self._tree.weights)
        for number, mirror in history.mirrors.items():
            mirror.write(0, history.frames[number][: history.filled])
