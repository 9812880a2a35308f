"""The Q-network: an encoder, dense layers, optionally a memory, and a head."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pixelq.arrays import Array
from pixelq.config.settings import NetworkSettings
from pixelq.learning.device import sent
from pixelq.learning.encoders import CustomEncoder, make_encoder, tile_for
from pixelq.learning.head import Head
from pixelq.learning.layers import Dense
from pixelq.replay.history import InputLayout, Inputs

Tensors = tuple[Tensor, Tensor, Tensor | None]


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class QNetwork(nn.Module):
    def __init__(
        self,
        settings: NetworkSettings,
        frame_shape: tuple[int, ...],
        choices: list[int],
        actions: int,
        masked: bool = False,
        custom: CustomEncoder | None = None,
    ) -> None:
        super().__init__()
        first_width, last_width = settings.dense[0], settings.dense[-1]
        self.layout = InputLayout(
            frame_shape,
            settings.frames,
            settings.past_actions,
            actions,
            masked,
            tile=tile_for(settings, frame_shape),
            memory=first_width if settings.kind == "recurrent" else 0,
        )
        self.precision = torch.float32  # of the encoder and the first dense layer
        self.encoder = make_encoder(settings, self.layout, choices, custom)
        self.first = Dense(self.encoder.width + settings.past_actions * actions, first_width)
        self.norm = nn.LayerNorm(first_width) if settings.layer_norm else nn.Identity()
        self.memory = nn.GRUCell(first_width, first_width) if self.layout.memory else None
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(settings.dense))
        self.head = Head(last_width, actions, settings.dueling, settings.bins)
        if settings.init == "normal":
            self._initialise_normally()
        self.eval()

    def forward(
        self, stacks: Tensor, past_actions: Tensor, memories: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Q-values and new memories. With fewer memories than stacks, stacks are sequences."""
        outputs, memories = self.after_encoder(self.encoder(stacks), past_actions, memories)
        return self.head.values(outputs), memories

    def after_encoder(
        self, values: Tensor, past_actions: Tensor, memories: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """The head's outputs and new memories."""
        if self.layout.past_actions:
            values = torch.cat([values, past_actions], 1)
        values = self.norm(self.first(values).float()).relu()
        if self.memory is not None:
            assert memories is not None
            recalled = []
            for step in values.unflatten(0, (memories.shape[0], -1)).unbind(1):
                memories = self.memory(step, memories)
                recalled.append(memories)
            values = values + torch.stack(recalled, 1).flatten(0, 1)
        for layer in self.hidden:
            values = layer(values).relu_()
        return self.head(values), memories

    def tensors(self, inputs: Inputs) -> Tensors:
        device = self.head.weight.device
        stacks, past_actions = (sent(array, device).to(self.precision) for array in inputs[:2])
        memories = None if inputs.memories is None else sent(inputs.memories, device)
        return stacks, past_actions, memories

    @torch.inference_mode()
    def predict(self, inputs: Inputs) -> tuple[Array, Array | None]:
        """Q-values, with minus infinity for forbidden actions, and new memories."""
        values, memories = self(*self.tensors(inputs))
        q_values = values.cpu().numpy()
        if inputs.masks is not None:
            q_values = np.where(inputs.masks, q_values, -np.inf)
        return q_values, None if memories is None else memories.cpu().numpy()

    def _initialise_normally(self) -> None:
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=0.01)
            elif "bias" in name:
                nn.init.constant_(parameter, 0.01)
