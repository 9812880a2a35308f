"""A trained policy: preprocessing and weights."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat

from pixelq.arrays import Array
from pixelq.config.section import Section
from pixelq.config.settings import EnvSettings, NetworkSettings, PictureSettings
from pixelq.envs.interface import Interface
from pixelq.envs.source import EnvMaker
from pixelq.errors import PixelqError
from pixelq.learning.encoders import CustomEncoder
from pixelq.learning.network import QNetwork, torch_threads
from pixelq.replay.history import History

LARGEST_INPUT = 10_000_000


class Description(Section):
    """Everything in an agent but its weights."""

    env: EnvSettings
    remove_background: bool
    interface: Interface
    network: NetworkSettings
    reward_scale: PositiveFloat = 1
    steps: NonNegativeInt = 0

    @property
    def input_size(self) -> int:
        preprocessing = self.interface.preprocessing
        one_hot = sum(preprocessing.choices) if preprocessing.kind == "features" else 0
        return self.network.frames * (prod(preprocessing.frame_shape) + one_hot)

    @property
    def picture(self) -> PictureSettings:
        """The settings that give this agent's pictures from any environment."""
        pictures = self.interface.preprocessing
        if pictures.kind != "pictures":
            return PictureSettings()
        return PictureSettings(
            size=pictures.size,
            colour=pictures.channels != "planes" and pictures.planes == 3,
            threshold=pictures.threshold,
            remove_background=self.remove_background,
        )

    def new_network(self, encoder: CustomEncoder | None) -> QNetwork:
        interface, preprocessing = self.interface, self.interface.preprocessing
        choices = preprocessing.choices if preprocessing.kind == "features" else []
        actions, shape = interface.actions.count, preprocessing.frame_shape
        return QNetwork(self.network, shape, choices, actions, interface.masked, encoder)

    def network_outline(self, encoder: CustomEncoder | None) -> QNetwork:
        """The network's shapes with no memory behind them, to check before allocating."""
        if self.input_size > LARGEST_INPUT:
            raise PixelqError(
                f"an input of {self.input_size:,} numbers is over the limit of {LARGEST_INPUT:,}; "
                "lower network.frames or picture.size"
            )
        with torch.device("cpu" if encoder is not None else "meta"):
            return self.new_network(encoder)


class Player:
    """Plays several episodes at once, greedily, from preprocessed frames."""

    def __init__(self, network: QNetwork, copies: int) -> None:
        self._network = network
        self._history = History(network.layout, network.layout.reach, copies)
        self._memories = np.zeros((copies, network.layout.memory), np.float32)
        self._actions: Array = np.zeros(copies, np.int64)
        self.q_values = np.zeros((copies, network.layout.actions), np.float32)

    def act(
        self, frames: Array, first: Array, masks: Array | None, playing: Array | slice = slice(None)
    ) -> Array:
        history = self._history
        history.add(frames, first, self._actions, masks, self._memories)
        self.q_values[playing], memories = self._network.predict(
            history.inputs(history.slots()[playing])
        )
        if memories is not None:
            self._memories[playing] = memories
        self._actions = np.asarray(self.q_values.argmax(1))
        return self._actions


class Agent:
    """Call `reset` at the start of each episode, then `act` with each raw observation."""

    def __init__(self, description: Description, network: QNetwork) -> None:
        self.description, self.network = description, network
        # What the user passed to `train` or `load`. A file alone never gets code imported.
        self.env: str | EnvMaker | None = None
        self.path: Path | None = None  # the file that it came from
        self._player = Player(network, 1)
        self._calls = self._action = 0

    def reset(self) -> None:
        self._calls = 0

    def act(self, observation: Any, action_mask: Any = None) -> int:
        """The best action. Pass `info["action_mask"]` where the environment gives one."""
        interface = self.description.interface
        if self._calls % interface.action_repeat == 0:
            frame = self.preprocess(observation)
            masks = None if action_mask is None else interface.actions.mask(action_mask)[None]
            if self._calls == 0:
                self._check_first(observation, masks)
            first = np.array([self._calls == 0])
            # For one observation more threads gain nothing, and on a busy computer they stall.
            with torch_threads(1):
                self._action = int(self._player.act(frame[None], first, masks)[0])
        self._calls += 1
        return self._action + interface.actions.start

    def preprocess(self, observation: Any) -> Array:
        """One frame as the network sees it: uint8 (planes, height, width), or float32 features."""
        return self.description.interface.preprocessing(observation)

    @property
    def q_values(self) -> Array:
        """Each action's value at the last `act`, in the units of the learning rewards."""
        return np.asarray(self._player.q_values[0] * self.description.reward_scale)

    def _check_first(self, observation: Any, masks: Array | None) -> None:
        """These slips would otherwise give poor play and no hint why."""
        if self.description.interface.masked and masks is None:
            raise PixelqError(
                "this agent learned with action masks: call act(observation, info['action_mask'])"
            )
        pictures = self.description.interface.preprocessing
        if pictures.kind == "pictures" and pictures.white > 1:
            values = np.asarray(observation)
            if values.dtype.kind == "f" and 0 < values.max() <= 1:
                raise PixelqError(
                    f"expected picture values from 0 to {pictures.white:g}, got 0 to 1"
                )
        if self.description.remove_background and np.all(np.any(observation, axis=-1)):
            raise PixelqError(
                "this agent learned without the background: make its game with background=False"
            )
