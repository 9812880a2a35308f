"""Runs the learner in order or, with the same result, on two threads or as CUDA graphs."""

import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pixelq.arrays import Array
from pixelq.learning import hardware
from pixelq.learning.graphs import Graphed, warn_of_no_graph
from pixelq.learning.learner import Learner, Outcome
from pixelq.learning.network import Outputs
from pixelq.replay.layout import Batch, Draw, Inputs

# Python's own 5 ms would let one thread keep the other waiting for a whole update.
SWITCH_SECONDS = 50e-6


class Tick(NamedTuple):
    """What the schedules ask of one update."""

    rate: float
    copy_to_target: bool


class Update(NamedTuple):
    """In the unit of the batch's returns. An item's figures are the means of its returns'."""

    loss: float
    predicted: Array
    errors: Array


class Executor:
    def __init__(self, learner: Learner, device: torch.device) -> None:
        self._learner, self._device = learner, hardware.CPU if device.type == "cpu" else device

    @property
    def learner(self) -> Learner:
        """With no update under way."""
        self.finish()
        return self._learner

    @property
    def updates(self) -> int:
        return self._learner.updates

    def predict(self, inputs: Inputs) -> tuple[Array, Any]:
        """For the actor, with the weights as they were before the last update."""
        return hardware.predict(self._learner.acting, inputs, self._device)

    def calibrate(self, inputs: Inputs) -> None:
        self.learner.calibrate(hardware.placed(inputs, self._device))

    def update(self, draw: Draw, tick: Tick) -> Update:
        batch = hardware.placed(draw.batch, self._device)
        outcome = self._run(batch, tick, draw)
        loss, predicted, targets = (one.detach().cpu().numpy() for one in outcome)
        figures = np.stack([predicted, abs(predicted - targets)])
        return Update(float(loss), *figures.reshape(2, len(draw.batch.weights), -1).mean(2))

    def _run(self, batch: Batch, tick: Tick, draw: Draw) -> Outcome:
        self._learner.prepare(*tick, draw.unit, draw.largest)
        outcome = self._update(batch)
        self._learner.optimiser.adapt()
        return outcome

    def _update(self, batch: Batch) -> Outcome:
        return self._learner.update(batch)

    def finish(self) -> None:
        """Waits for the rest of the last update."""

    def close(self) -> None:
        pass


class OverlappedExecutor(Executor):
    """A helper goes forwards, backwards and takes the step. This thread meanwhile plays, draws the
    next batch and finds its targets. They meet once an update, for the loss.
    """

    def __init__(self, learner: Learner, device: torch.device) -> None:
        super().__init__(learner, device)
        self._helper = ThreadPoolExecutor(1, "pixelq-learner")
        self._learning: Future[None] | None = None
        self._usual_switch = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_SECONDS)

    def _run(self, batch: Batch, tick: Tick, draw: Draw) -> Outcome:
        learner = self._learner
        prepare = partial(learner.prepare, *tick, draw.unit, draw.largest)
        if target_changes := tick.copy_to_target or draw.unit != learner.unit:
            self.finish()
            prepare()

        def forward() -> Outputs:
            if not target_changes:
                self.finish()
                prepare()
            return learner.forward(batch)

        learner.observe(batch)
        outputs = self._helper.submit(forward)
        try:
            targets = learner.targets(batch, outputs.result)
        finally:
            outputs.exception()
        outcome = learner.loss(batch, outputs.result(), targets)
        self._learning = self._helper.submit(self._learn, outcome.loss)
        return outcome

    def _learn(self, loss: Tensor) -> None:
        self._learner.descend(loss)
        self._learner.optimiser.adapt()

    def finish(self) -> None:
        learning, self._learning = self._learning, None
        if learning:
            learning.result()

    def close(self) -> None:
        self._helper.shutdown()
        sys.setswitchinterval(self._usual_switch)


class GraphExecutor(Executor):
    """Replays acting and the update whole, since on a GPU a small network waits for launches."""

    def __init__(self, learner: Learner, device: torch.device) -> None:
        super().__init__(learner, device)

        def update(batch: Batch) -> Outcome:
            return Outcome(*(one.detach() for one in learner.update(batch)))

        state = learner.tensors().values()
        self._updates = {large: Graphed("learning", update, state) for large in (False, True)}
        self._acting = Graphed("acting", partial(hardware.values, learner.acting))

    def predict(self, inputs: Inputs) -> tuple[Array, Any]:
        return hardware.fetched(self._acting(hardware.placed(inputs, self._device)))

    def _update(self, batch: Batch) -> Outcome:
        outcome: Outcome = self._updates[self._learner.has_large_rewards](batch)
        return outcome


def graphs_if_ours(learner: Learner, device: torch.device) -> Executor:
    if learner.is_ours:
        return GraphExecutor(learner, device)
    warn_of_no_graph("training", "a graph would skip your own Python code after its first call")
    return Executor(learner, device)


def executor_for(learner: Learner, device: torch.device, cores: int) -> Executor:
    if device.type == "cuda":
        return graphs_if_ours(learner, device)
    network = learner.online
    # On features alone, two threads would only queue for the interpreter.
    overlaps = cores > 1 and network.is_light and network.has_grids
    return (OverlappedExecutor if overlaps else Executor)(learner, device)
