"""Records a function of tensors as a CUDA graph, so that one launch stands for all of its own."""

import gc
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from pixelq.errors import describe

WARM_UPS = 3  # calls that set up the libraries' workspaces, which a graph cannot do
TOLERANCE = 0.01  # as a share of what the eager call changed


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
    """`function`, which takes tuples of tensors of fixed shapes and may change `state`.

    The first call is made both eagerly and by replay. Unless they agree, all calls are eager.
    """

    def __init__(
        self, name: str, function: Callable[[Any], Any], state: Collection[Tensor] = ()
    ) -> None:
        self._name, self._function, self._state = name, function, state
        self._inputs: list[Tensor] | None = None
        self._replay: Callable[[], Any] | None = None

    def __call__(self, argument: Any) -> Any:
        if self._inputs is None:
            fixed = tree_map_only(Tensor, Tensor.clone, argument)
            self._inputs, self._replay = _tensors(fixed), self._checked_recording(fixed)
        if self._replay is None:
            return self._function(argument)
        _overwrite(self._inputs, _tensors(argument))
        return self._replay()

    def _checked_recording(self, fixed: Any) -> Callable[[], Any] | None:
        """Leaves the state as it was."""
        before = [one.clone() for one in self._state]

        def effects(call: Callable[[], Any]) -> list[Tensor]:
            _overwrite(self._state, before)
            results = _tensors(call())
            return results + [now - old for now, old in zip(self._state, before, strict=True)]

        def eager() -> Any:
            return self._function(fixed)

        expected = effects(eager)
        try:
            if all(map(_agree, effects(replay := record(eager)), expected, strict=True)):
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


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _overwrite(goals: Collection[Tensor], sources: Sequence[Tensor]) -> None:
    for goal, source in zip(goals, sources, strict=True):
        goal.copy_(source)


def _agree(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).abs().sum() <= TOLERANCE * expected.abs().sum())
