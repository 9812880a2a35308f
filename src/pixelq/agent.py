"""A trained policy: preprocessing and weights."""

import warnings
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat
from torch import Tensor

from pixelq.arrays import Array
from pixelq.config.section import Section
from pixelq.config.settings import EnvSettings, NetworkSettings, PictureSettings
from pixelq.display import notebook
from pixelq.envs.atari_protocol import Pooled, PooledScreen, pool
from pixelq.envs.game import mask_in
from pixelq.envs.interface import Interface
from pixelq.envs.sources import GameOrMaker
from pixelq.errors import PixelqError
from pixelq.learning import hardware, objective
from pixelq.learning.actor import Actor
from pixelq.learning.encoders import CustomEncoder
from pixelq.learning.network import QNetwork
from pixelq.learning.saliency import saliency
from pixelq.replay.layout import StreamLayout
from pixelq.steps import Step
from pixelq.users_code import name_of

LARGEST_INPUT = 10_000_000
SURELY_FITS = 100_000_000  # weights, by an estimate that errs high


class Description(Section):
    """Everything in an agent but its weights."""

    env: EnvSettings
    remove_background: bool
    interface: Interface
    network: NetworkSettings
    reward_scale: PositiveFloat = 1
    gap: float = Field(default=0, ge=0, lt=1)
    steps: NonNegativeInt = 0

    @property
    def streams(self) -> tuple[StreamLayout, ...]:
        return tuple(
            StreamLayout(
                one.kind,
                one.frame_shape,
                tuple(getattr(one, "choices", ())),
                cell=getattr(one, "cell", 0),
            )
            for one in self.interface.streams
        )

    @property
    def input_size(self) -> int:
        streams = self.interface.streams
        one_hot = sum(sum(part.choices) for one in streams for part in getattr(one, "parts", ()))
        return self.network.frames * (sum(prod(one.frame_shape) for one in streams) + one_hot)

    @property
    def picture(self) -> PictureSettings | None:
        """The settings that give this agent's pictures from any game."""
        if (pictures := self.interface.pictures) is None:
            return None
        return pictures.settings.model_copy(update={"remove_background": self.remove_background})

    def in_rewards(self, q_values: Tensor) -> Tensor:
        """The network's values as what each action is expected to bring."""
        return objective.without_gap(q_values, self.gap) * self.reward_scale

    def new_network(self, encoder: CustomEncoder | None) -> QNetwork:
        choices, masked = self.interface.actions.choices, self.interface.masked
        return QNetwork(self.network, self.streams, choices, masked, encoder)

    def network_outline(self, encoder: CustomEncoder | None) -> QNetwork:
        """The network's shapes, to check before allocating. A large one has no memory behind it."""
        if self.input_size > LARGEST_INPUT:
            raise PixelqError(
                f"an input of {self.input_size:,} numbers is over the limit of {LARGEST_INPUT:,}; "
                "lower network.frames or picture.size"
            )
        network, choices = self.network, sum(self.interface.actions.choices)
        widths = self.input_size * network.channels + choices * (
            network.bins + network.past_actions
        )
        # The meta device takes a second to load, in which any usual network is simply built.
        is_small = (widths + sum(network.dense) + choices) * max(network.dense) < SURELY_FITS
        device = "cpu" if is_small or encoder is not None else "meta"
        with torch.random.fork_rng(devices=[]), torch.device(device):
            return self.new_network(encoder)


class Agent:
    """Call `reset` at the start of each episode, then `act` with each raw observation."""

    def __init__(self, description: Description, network: QNetwork) -> None:
        self.description, self.network = description, network
        network.fuse()
        # What the user passed to `train` or `load`. A file alone never gets code imported.
        self.env: GameOrMaker | None = None
        self.path: Path | None = None  # the file that it came from
        self._actor, self._calls = self.actor(1), 0
        self._screen_before: Any = None

    def actor(self, copies: int) -> Actor:
        # Masks are honoured also where there were none in training.
        layout = replace(self.network.layout, masked=True)
        return Actor(layout, hardware.frozen(self.network), copies)

    def reset(self) -> None:
        self._calls = 0

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The best action. Pass the mask where the game gives one beside its observation."""
        interface, calls = self.description.interface, self._calls
        if calls % interface.action_repeat == 0:
            mask = mask_in(observation) if action_mask is None else action_mask
            if calls and self._screen_before is not None:
                observation = pool(self._screen_before, np.asarray(observation), self._in_colour)
            frames = tuple([frame[None] for frame in interface.frames(observation)])
            if calls == 0:
                self._check_first(observation, mask)
                self._actor.predict = hardware.frozen(self.network)
            step = Step.opening(
                frames, None if mask is None else interface.actions.mask(mask)[None]
            )
            step.first[0] = calls == 0
            self._actor.see(step)
            # For one observation more threads gain nothing, and on a busy computer they stall.
            with hardware.torch_threads(1):
                self._actor.choose()
        elif interface.pooled:
            self._screen_before = np.array(observation)
        self._calls += 1
        return interface.actions.for_the_game(self._actor.choice.actions[0].tolist())

    def wrap(self, env: Any) -> Any:
        """Your `gymnasium.make` of an Atari game, with the pictures that this agent learned from.

        Any other environment is returned as it is.
        """
        interface = self.description.interface
        if not interface.pooled or interface.action_repeat > 1:
            return env
        return Pooled(env, env.unwrapped._frameskip, pools=True, colour=self._in_colour)

    def preprocess(self, observation: Any) -> Any:
        """One frame as the network sees it: uint8 (planes, height, width), or float32 features.

        An observation with several streams gives a dict of those, by name.
        """
        streams = self.description.interface.streams
        frames = {stream.name: stream(observation) for stream in streams}
        return frames if len(streams) > 1 else frames.popitem()[1]

    @property
    def q_values(self) -> Array:
        """Each action's value at the last `act`, in the units of the learning rewards.

        [part, choice] where an action has several parts.
        """
        values = self.description.in_rewards(torch.from_numpy(self._actor.q_values[0])).numpy()
        return np.asarray(values[0] if len(values) == 1 else values)

    def saliency(self) -> Any:
        """What the last `act` rested on: how much hiding each pixel or feature that the agent sees
        changes which action it prefers, from 0 to 1. Several streams give a dict, by name.
        """
        if not self._calls:
            raise PixelqError("saliency is of the last action: call act first")
        maps = saliency(self.network, self._actor)
        streams = self.description.interface.streams
        named = {stream.name: one for stream, one in zip(streams, maps, strict=True)}
        return named if len(streams) > 1 else maps[0]

    def _summary(self) -> dict[str, str]:
        about, weights = self.description, sum(one.numel() for one in self.network.parameters())
        return {
            "game": about.env.id or (name_of(self.env) if self.env else "your own"),
            "sees": "; ".join(stream.summary for stream in about.interface.streams),
            "acts": about.interface.acts,
            "network": f"{weights:,} weights",
            "trained": f"{about.steps:,} steps",
        } | ({"file": str(self.path)} if self.path else {})

    def __repr__(self) -> str:
        return "<Agent of {game}, trained {trained}>".format_map(self._summary())

    def _repr_html_(self) -> str:
        return notebook.table(self._summary().items())

    @property
    def _in_colour(self) -> bool:
        pictures = self.description.interface.pictures
        return bool(pictures and pictures.in_colour)

    def _check_first(self, observation: Any, mask: Any) -> None:
        """These slips would otherwise give poor play and no hint why."""
        interface = self.description.interface
        if interface.masked and mask is None:
            raise PixelqError(
                "this agent learned with action masks: call act(observation, info['action_mask']), "
                "or act(observation, env.action_masks())"
            )
        if (pictures := interface.pictures) and pictures.white > 1:
            values = pictures.source.read(observation)
            if values.dtype.kind == "f" and 0 < values.max() <= 1:
                raise PixelqError(
                    f"expected picture values from 0 to {pictures.white:g}, got 0 to 1"
                )
        if self.description.remove_background and np.all(np.any(observation, axis=-1)):
            raise PixelqError(
                "this agent learned without the background: make its game with background=False"
            )
        needs_wrap = interface.pooled and interface.action_repeat == 1
        if needs_wrap and not isinstance(observation, PooledScreen):
            warnings.warn(
                "this agent learned from two Atari frames pooled into one: play it in "
                "agent.wrap(gymnasium.make(...))",
                stacklevel=3,
            )
