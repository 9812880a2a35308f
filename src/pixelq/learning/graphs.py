"""Calls a function on a device as a CUDA graph, so that one launch stands for all of its own."""

import gc
import warnings
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelq.errors import describe
from pixelq.learning.transfers import Counterpart, Parcel, as_tensors, gathered, leaves, mapped

WARM_UPS = 3  # calls that set up the libraries' workspaces, which a graph cannot do
TOLERANCE = 0.01  # as a share of what the eager call changed
IN_FLIGHT = 2  # calls: the host prepares one while the device works on the other


def record(call: Callable[[], Any]) -> Callable[[], Any]:
    """Each replay overwrites the last one's results."""
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    gc.collect()  # an old graph that was freed meanwhile would spoil the capture
    try:
        # This also gives back the usual stream after a failed capture, which `graph` does not.
        with torch.cuda.stream(side):
            for _ in range(WARM_UPS):
                call()
            with torch.cuda.graph(graph, stream=side):
                results = call()
    finally:
        torch.cuda.synchronize()

    def replay() -> Any:
        graph.replay()
        return results

    return replay


class Graphed:
    """`function` on a device. It takes and gives tuples of tensors of fixed shapes, and may change
    `state`. A call takes arrays, returns at once, and gives a function that waits for arrays.

    The first call is made both eagerly and by replay. Unless they agree, all calls are eager.
    """

    def __init__(
        self,
        name: str,
        function: Callable[[Any], Any],
        device: torch.device,
        state: Collection[Tensor] = (),
        may_record: bool = True,
    ) -> None:
        self._name, self._function, self._device, self._state = name, function, device, state
        self._may_record, self._calls = may_record, 0
        self._done = [torch.get_device_module(device).Event() for _ in range(IN_FLIGHT)]
        self._results: list[Callable[[], Any] | None] = [None] * IN_FLIGHT
        self._outboxes: list[Counterpart] = []

    def __call__(self, argument: Any) -> Callable[[], Any]:
        if not self._calls:
            self._set_up(argument)
        turn, self._calls = self._calls % IN_FLIGHT, self._calls + 1
        if earlier := self._results[turn]:
            earlier()  # its buffers are about to be used again
        self._inboxes[turn].send(leaves(argument, np.ndarray))
        self._call()
        self._outboxes[turn].fetch()
        self._done[turn].record()
        self._results[turn] = results = cache(partial(self._wait, turn))
        return results

    def _wait(self, turn: int) -> Any:
        self._done[turn].synchronize()
        arrays = iter(self._outboxes[turn].read())
        return mapped(self._shapes, Tensor, lambda _: next(arrays))

    def _set_up(self, argument: Any) -> None:
        inputs = Parcel(leaves(as_tensors(argument), Tensor), self._device)
        self._inboxes = [Counterpart(inputs) for _ in range(IN_FLIGHT)]
        tensors = iter(inputs.tensors)
        fixed = mapped(argument, np.ndarray, lambda _: next(tensors))
        self._call: Callable[[], Any] = partial(self._eager, fixed)
        if self._may_record:
            self._inboxes[0].send(leaves(argument, np.ndarray))
            self._call = self._checked_recording(self._call) or self._call

    def _eager(self, argument: Any) -> list[Tensor]:
        found = leaves(results := self._function(gathered(argument)), Tensor)
        if not self._outboxes:
            self._outputs, self._shapes = Parcel(found, self._device), results
            self._outboxes = [Counterpart(self._outputs) for _ in range(IN_FLIGHT)]
        _overwrite(self._outputs.tensors, found)
        return self._outputs.tensors

    def _checked_recording(self, eager: Callable[[], Any]) -> Callable[[], Any] | None:
        """Leaves the state as it was."""
        before = [one.clone() for one in self._state]

        def effects(call: Callable[[], Any]) -> list[Tensor]:
            _overwrite(self._state, before)
            results = [one.clone() for one in call()]
            return results + [now - old for now, old in zip(self._state, before, strict=True)]

        expected = effects(eager)
        try:
            replay = record(eager)
            self._outputs.bytes.zero_()
            if all(map(_agree, effects(replay), expected, strict=True)):
                return replay
            cause = "a replay gave other numbers"
        except RuntimeError as error:
            cause = describe(error.__context__ or error)  # ending a failed capture fails too
        finally:
            _overwrite(self._state, before)
        warn_of_no_graph(self._name, cause)
        return None


def warn_of_no_graph(name: str, cause: str) -> None:
    warnings.warn(f"{name} runs without a CUDA graph, and so more slowly: {cause}", stacklevel=1)


def _overwrite(goals: Collection[Tensor], sources: Sequence[Tensor]) -> None:
    for goal, source in zip(goals, sources, strict=True):
        goal.copy_(source)


def _agree(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).abs().sum() <= TOLERANCE * expected.abs().sum())
