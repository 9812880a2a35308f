"""Between two target copies a stored step's target values do not change, so they are kept."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from pixelq.arrays import Array
from pixelq.config.settings import Settings
from pixelq.learning import hardware
from pixelq.learning.learner import Learner
from pixelq.replay.buffer import History
from pixelq.replay.layout import Draw

BLOCK = 64  # slots
FEWEST_DRAWS = 2  # of a stored step between two copies, from which keeping its values pays


def are_worth_keeping(settings: Settings, learner: Learner) -> bool:
    """A GPU finds them beside the forward pass, and a light network's second thread does."""
    network, learning, target = learner.online, settings.learning, settings.target
    # The unit of scaled rewards changes often, and the values with it.
    stand_still = network.changes_only_by_weights and learning.rewards != "scaled"
    draws = target.interval * learning.batch / learning.steps_per_update
    return (
        target.update != "none"
        and learner.parameters[0].is_cpu
        and not (network.is_light or network.layout.memory)
        and stand_still
        and draws >= FEWEST_DRAWS * (settings.replay.capacity + target.interval)
    )


class TargetValues:
    """Found for a whole block of slots when one of them is drawn.

    Rounding depends on what is worked out together. So blocks are fixed, and one that the ring is
    writing to is never kept: a resumed run, which starts with none, then finds the same numbers.
    """

    def __init__(self, history: History, learner: Learner) -> None:
        self._history, self._learner = history, learner
        layout, slots = history.layout, len(history.ages)
        self._values = np.zeros((slots, layout.returns, layout.parts, layout.widest), np.float32)
        self._stamps = np.full((-(-slots // BLOCK), 2), -1)  # the target's version, and the lap

    def supplied(self, draw: Draw) -> Draw:
        """Read during the update, which may first copy the target network."""
        batch = draw.batch._replace(next_target_values=partial(self.at, draw.ends))
        return draw._replace(batch=batch)

    def at(self, slots: Array) -> Tensor:
        history, size = self._history, len(self._values)
        written, blocks = history.rows_added * history.copies, slots // BLOCK
        starts = blocks * BLOCK
        laps, behind = np.divmod(written - starts, size)
        # Its slots are of one lap, and the frames before them, which their stacks need, are there.
        is_whole = (behind >= BLOCK) & (behind <= size - history.layout.reach * history.copies)
        stamps = np.column_stack([np.full(len(slots), self._learner.target_version), laps])
        is_stale = is_whole & (self._stamps[blocks] != stamps).any(1)
        for start in np.unique(starts[is_stale]).tolist():
            block = np.arange(start, min(start + BLOCK, size))
            self._values[block] = self._found(block)
        self._stamps[blocks[is_stale]] = stamps[is_stale]
        values = self._values[slots]
        if not is_whole.all():
            values[~is_whole] = self._found(slots[~is_whole])
        return torch.from_numpy(values)

    def _found(self, slots: Array) -> Array:
        return hardware.predict(self._learner.target, self._history.inputs(slots))[0]
