"""What an agent knows of its game, and what a batch of copies of a game can do."""

from abc import ABC, abstractmethod
from typing import Any

from pydantic import Field, model_validator

from pixelq.arrays import Array, State
from pixelq.config.section import Section
from pixelq.envs.actions import Actions
from pixelq.envs.observation import Stream
from pixelq.envs.pictures import Pictures
from pixelq.steps import Step


class Interface(Section):
    streams: tuple[Stream, ...] = Field(min_length=1, max_length=64)
    actions: Actions
    masked: bool = False
    action_repeat: int = Field(default=1, ge=1, le=100)  # the game's steps in one decision
    pooled: bool = False  # an Atari picture is the brighter of the emulator's last two

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, stored: Any) -> Any:
        if isinstance(stored, dict) and "preprocessing" in stored:
            stored = dict(stored)
            stored["streams"] = [stored.pop("preprocessing")]
        return stored

    @property
    def pictures(self) -> Pictures | None:
        """The first stream of pictures."""
        return next((one for one in self.streams if isinstance(one, Pictures)), None)

    @property
    def acts(self) -> str:
        held = f", each held for {self.action_repeat} steps" * (self.action_repeat > 1)
        return self.actions.summary + held + ", masked" * self.masked

    def frames(self, observation: Any) -> tuple[Array, ...]:
        return tuple([stream(observation) for stream in self.streams])


class Envs(ABC):
    """Copies of one game. Actions are [copy, part], from 0. Work may go on until `receive`."""

    in_users_code = False  # at this moment, so that a game that hangs can be told from a save
    whereabouts = ""  # in words, if not all in this process

    @abstractmethod
    def reset(self, seed: int) -> Step: ...

    @abstractmethod
    def send(self, actions: Array) -> None: ...

    @abstractmethod
    def receive(self) -> Step: ...

    def render(self, ghost: Envs | None = None) -> Array:
        """The first copy in RGB, if they were opened to be shown; with `ghost`'s player in it."""
        raise NotImplementedError

    def retire(self, copy: int) -> None:  # noqa: B027
        """Spare the work for this copy until `reset`. What it gives meanwhile means nothing."""

    def state(self) -> State | None:
        """None where the copies cannot be saved."""
        return None

    def restore(self, state: State) -> None:
        raise NotImplementedError

    def kill(self) -> None:  # noqa: B027
        """From another thread: ends the processes that the copies live in, if they have any."""

    def close(self) -> None:  # noqa: B027
        """Release processes and windows."""
