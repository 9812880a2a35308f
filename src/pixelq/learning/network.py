"""The Q-network: an encoder for each stream, dense layers, optionally a memory, and a head."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pixelq.config.settings import NetworkSettings
from pixelq.learning.encoders import CustomEncoder, Encoder, make_encoders, tiled
from pixelq.learning.fused import dense, wide
from pixelq.learning.head import Head
from pixelq.learning.layers import Dense
from pixelq.replay.layout import Inputs, Layout, StreamLayout


class Outputs(NamedTuple):
    raw: Tensor  # the head's, which `head.values` turns into Q-values
    memories: Tensor | None
    vectors: list[Tensor]  # each encoder's


class QNetwork(nn.Module):
    def __init__(
        self,
        settings: NetworkSettings,
        streams: tuple[StreamLayout, ...],
        choices: tuple[int, ...],
        masked: bool = False,
        custom: CustomEncoder | None = None,
    ) -> None:
        super().__init__()
        first_width, last_width = settings.dense[0], settings.dense[-1]
        self.layout = layout = Layout(
            tuple(tiled(settings, stream) for stream in streams),
            settings.frames,
            settings.past_actions,
            choices,
            masked,
            memory=first_width if settings.remembers else 0,
            returns=1 + settings.two_returns,
        )
        self.encoders: list[Encoder] = make_encoders(settings, layout, custom)
        for number, encoder in enumerate(self.encoders):
            self.add_module(f"encoder_{number}" if number else "encoder", encoder)
        self.precision = torch.float32  # of the encoders and the first dense layer
        self.is_fused = False
        past_actions = settings.past_actions * layout.parts * layout.widest
        self.first = Dense(sum(one.width for one in self.encoders) + past_actions, first_width)
        self.norm = nn.LayerNorm(first_width) if settings.layer_norm else nn.Identity()
        self.memory = nn.GRUCell(first_width, first_width) if layout.memory else None
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(settings.dense))
        rows = layout.returns * layout.parts
        self.head = Head(last_width, layout.widest, settings.dueling, settings.bins, rows)
        if settings.init == "normal":
            self._initialise_normally()
        self.eval()

    def forward(self, inputs: Inputs) -> Outputs:
        """With fewer memories than stacks, the stacks are sequences."""
        vectors = [encoder(one) for encoder, one in zip(self.encoders, inputs.stacks, strict=True)]
        pieces = [*vectors, inputs.past_actions] if self.layout.past_actions else vectors
        pieces = [one if one.dtype == self.precision else one.to(self.precision) for one in pieces]
        values = torch.cat(pieces, 1) if len(pieces) > 1 else pieces[0]
        if self.is_fused and self.is_light and self.memory is None:
            numbers = dense.through(values, [self.first, *self.hidden, self.head], self.norm)
            return Outputs(self.head.arranged(numbers), None, vectors)
        is_shared_out = self.is_fused and not self.is_light
        values = wide.through(values, self.first) if is_shared_out else self.first(values).float()
        values, memories = self.norm(values).relu(), inputs.memories
        if self.memory is not None:
            recalled = []
            for step in values.unflatten(0, (memories.shape[0], -1)).unbind(1):
                memories = self.memory(step, memories)
                recalled.append(memories)
            values = values + torch.stack(recalled, 1).flatten(0, 1)
        for layer in self.hidden:
            values = layer(values).relu_()
        return Outputs(self.head(values), memories, vectors)

    def q_values(self, outputs: Outputs) -> Tensor:
        """[item, return, part, choice]"""
        layout = self.layout
        return self.head.values(outputs.raw).view(-1, layout.returns, layout.parts, layout.widest)

    def side_losses(self, outputs: Outputs, inputs: Inputs) -> list[Tensor]:
        pairs = zip(self.encoders, outputs.vectors, strict=True)
        losses = (encoder.side_loss(vectors, inputs.past_actions) for encoder, vectors in pairs)
        return [loss for loss in losses if loss is not None]

    @property
    def has_grids(self) -> bool:
        return any(stream.grid for stream in self.layout.streams)

    @property
    def is_light(self) -> bool:
        return all(encoder.is_light for encoder in self.encoders)

    @property
    def skips_repeats(self) -> bool:
        """Once fused, in all of its large encoders."""
        large = [encoder for encoder in self.encoders if not encoder.is_light]
        return bool(large) and all(encoder.can_skip_repeats for encoder in large)

    @property
    def is_ours(self) -> bool:
        return all(encoder.is_ours for encoder in self.encoders)

    @property
    def changes_only_by_weights(self) -> bool:
        """An update also changes the features' moments and a user's buffers, in every copy."""
        return self.is_ours and all(stream.grid for stream in self.layout.streams)

    def compute_in(self, precision: torch.dtype) -> None:
        """Features alone are too few to gain by it."""
        if self.has_grids and self.is_ours:
            self.precision = torch.float32 if self.is_fused else precision
            for encoder in self.encoders:
                encoder.precision = precision

    def fuse(self, wanted: bool = True) -> None:
        """Use compiled loops where there are any, which run only on the CPU, in float32."""
        self.is_fused = wanted and (self.is_light or self.skips_repeats)
        for encoder in self.encoders:
            encoder.is_fused = self.is_fused

    def _initialise_normally(self) -> None:
        theirs = {
            id(one) for part in self.encoders if not part.is_ours for one in part.parameters()
        }
        for name, parameter in self.named_parameters():
            if id(parameter) in theirs:
                continue
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=0.01)
            elif "bias" in name:
                nn.init.constant_(parameter, 0.01)
