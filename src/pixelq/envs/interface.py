"""What an agent knows of its environment, and what a batch of environments gives."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from pydantic import Field

from pixelq.arrays import Array, State
from pixelq.config.section import Section
from pixelq.envs.pictures import Pictures
from pixelq.envs.spaces import Actions, Features
from pixelq.errors import PixelqError


class Interface(Section):
    preprocessing: Pictures | Features
    actions: Actions
    masked: bool = False
    # Raw steps that one decision covers, where the Atari id itself skips no frames.
    action_repeat: int = Field(default=1, ge=1, le=100)

    def serving(self, found: "Interface") -> "Interface":
        """This interface, once it is seen to fit what an environment was `found` to offer."""
        if self.actions.count != found.actions.count:
            raise PixelqError(
                f"the agent has {self.actions.count} actions, "
                f"and this environment {found.actions.count}"
            )
        ours, theirs = self.preprocessing, found.preprocessing
        if ours.kind == "pictures" and theirs.kind == "pictures" and ours.planes == theirs.planes:
            if ours.source == theirs.source:
                return found.model_copy(update={"preprocessing": ours})
            return found
        if ours != theirs:
            raise PixelqError(
                f"the agent sees {ours.kind} of shape {ours.frame_shape}, and this environment "
                f"gives {theirs.kind} of another form, shape {theirs.frame_shape}"
            )
        return found


class Step(NamedTuple):
    """One entry for each copy. A copy that ended starts again on its next step."""

    frames: Array
    first: Array  # the frame opens an episode: no action was taken and nothing was paid
    rewards: Array
    terminated: Array
    truncated: Array
    scores: Array | None = None  # the game's own running score, where it keeps one
    masks: Array | None = None
    life_lost: Array | None = None

    @staticmethod
    def opening(frames: Array, masks: Array | None = None) -> "Step":
        never = np.zeros(len(frames), np.bool_)
        return Step(frames, ~never, np.zeros(len(frames)), never, never, masks=masks)


class Envs(ABC):
    """Copies of one environment. Actions count from 0. Work may go on until `receive`."""

    @abstractmethod
    def reset(self, seed: int) -> Step: ...

    @abstractmethod
    def send(self, actions: Array) -> None: ...

    @abstractmethod
    def receive(self) -> Step: ...

    def retire(self, copy: int) -> None:  # noqa: B027
        """Spare the work for a copy that is never needed again. What it gives means nothing."""

    def state(self) -> State | None:
        """None where the copies cannot be saved."""
        return None

    def restore(self, state: State) -> None:
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release processes and windows."""
