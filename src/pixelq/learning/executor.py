"""Runs the learner in order or, with the same result, on two threads or as CUDA graphs."""

import sys
from collections.abc import Callable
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
from pixelq.learning.transfers import as_tensors, gathered, mapped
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


def _summed_up(outcome: Any, items: int) -> Update:
    loss, predicted, targets = outcome
    errors = abs(predicted - targets)
    if len(errors) > items:
        predicted, errors = np.reshape([predicted, errors], (2, items, -1)).mean(2)
    return Update(float(loss), predicted, errors)


class Executor:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner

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
        return hardware.predict(self._learner.acting, inputs)

    def calibrate(self, inputs: Inputs) -> None:
        self.learner.calibrate(as_tensors(inputs))

    def update(self, draw: Draw, tick: Tick) -> Callable[[], Update]:
        """Begins one. What this gives waits for its figures."""
        outcome = self._run(as_tensors(draw.batch), tick, draw)
        update = _summed_up([one.detach().numpy() for one in outcome], len(draw.batch.weights))
        return lambda: update

    def _run(self, batch: Batch, tick: Tick, draw: Draw) -> Outcome:
        self._learner.prepare(*tick, draw.unit, draw.largest)
        outcome = self._learner.update(batch)
        self._learner.optimiser.adapt()
        return outcome

    def finish(self) -> None:
        """Waits for the rest of the last update."""

    def close(self) -> None:
        pass


class OverlappedExecutor(Executor):
    """A helper goes forwards, backwards and takes the step. This thread meanwhile plays, draws the
    next batch and finds its targets. They meet once an update, for the loss.
    """

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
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
            targets = learner.targets(batch, lambda _: outputs.result())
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


class DeviceExecutor(Executor):
    """Replays acting and the update whole, since on a GPU a small network waits for launches.

    The host goes on while an update runs, and acting and the targets have streams of their own.
    """

    def __init__(self, learner: Learner, device: torch.device, may_record: bool = True) -> None:
        super().__init__(learner)
        self._device, self._streams = device, torch.get_device_module(device)
        is_ours = learner.is_ours
        if not is_ours:
            warn_of_no_graph(
                "training", "a graph would skip your own Python code after its first call"
            )
        graphed = partial(Graphed, device=device, may_record=may_record and is_ours)
        state = learner.tensors().values()
        self._updates = {
            large: graphed("learning", self._learn, state=state) for large in (False, True)
        }
        self._acting = graphed("acting", partial(hardware.values, learner.acting))
        is_apart = is_ours and learner.acting.changes_only_by_weights
        self._main = self._streams.current_stream()
        self._for_acting = self._streams.Stream() if is_apart else self._main
        self._for_acting.wait_stream(self._main)
        self._for_targets, self._seed = self._streams.Stream(), torch.initial_seed()

    def predict(self, inputs: Inputs) -> tuple[Array, Any]:
        with self._streams.stream(self._for_acting):
            prediction: tuple[Array, Any] = self._acting(inputs)()
        return prediction

    def calibrate(self, inputs: Inputs) -> None:
        on_device = mapped(as_tensors(inputs), Tensor, lambda one: one.to(self._device))
        self._learner.calibrate(gathered(on_device))

    def update(self, draw: Draw, tick: Tick) -> Callable[[], Update]:
        learner = self._learner
        learner.prepare(*tick, draw.unit, draw.largest)
        if not learner.is_ours and self._device.type == "cuda":
            # A user's dropout then repeats across a resume, with no state to save.
            torch.cuda.manual_seed((self._seed + learner.updates) % 2**64)
        self._for_acting.wait_stream(self._main)  # for its copy of the weights, not for the update
        outcome = self._updates[learner.has_large_rewards]((draw.batch, learner.optimiser.schedule))
        learner.optimiser.adapt()
        return lambda: _summed_up(outcome(), len(draw.batch.weights))

    def _learn(self, sent: tuple[Batch, Tensor]) -> Outcome:
        (batch, schedule), learner = sent, self._learner
        learner.optimiser.scalars.copy_(schedule)
        outcome = self._side_by_side(batch) if learner.is_ours else learner.update(batch)
        return Outcome(*(one.detach() for one in outcome))

    def _side_by_side(self, batch: Batch) -> Outcome:
        learner, main, side = self._learner, self._streams.current_stream(), self._for_targets

        def ready(are_read: bool) -> Outputs:
            if are_read:
                side.wait_stream(main)
            return outputs

        learner.observe(batch)
        side.wait_stream(main)
        outputs = learner.forward(batch)
        with self._streams.stream(side):
            targets = learner.targets(batch, ready)
        main.wait_stream(side)
        outcome = learner.loss(batch, outputs, targets)
        learner.descend(outcome.loss)
        return outcome


def executor_for(learner: Learner, device: torch.device, cores: int) -> Executor:
    if device.type == "cuda":
        return DeviceExecutor(learner, device)
    network = learner.online
    # On features alone, two threads would only queue for the interpreter.
    overlaps = cores > 1 and network.is_light and network.has_grids
    return (OverlappedExecutor if overlaps else Executor)(learner)
