"""The network's last layer: each action's value, as one number or as chances over bins."""

import math

import torch
from torch import Tensor, nn

# Bins are evenly spaced in asinh(value / KNEE): alike up to about KNEE, and ever wider beyond.
KNEE, LARGEST_VALUE = 2.0, 100.0
BLUR = 0.75  # the deviation, in bins, of the Gaussian that a target is spread into
MARGIN = 3  # bins beyond the largest value, which hold that Gaussian's tail
PRIOR_SLOPE = 5.0
MOST_MIXED = 32  # actions, up to which dueling is quicker as one matrix product


class Head(nn.Linear):
    """Gives [item * row, choice] values or, with bins, [item * row, choice, bin] logits. An item
    has a row for each return and each part of an action.

    Learning the latter by cross-entropy is HL-Gauss (Imani and White, 2018).
    """

    edges: Tensor
    centres: Tensor
    prior: Tensor
    mixing: Tensor | None

    def __init__(self, inputs: int, actions: int, dueling: bool, bins: int, rows: int = 1) -> None:
        super().__init__(inputs, rows * (actions + dueling) * max(bins, 1))
        self.actions, self.dueling, self.bins = actions, dueling, bins
        self._row = (actions + dueling) * max(bins, 1)
        mixing = None
        if dueling and not bins and actions <= MOST_MIXED:
            advantages = torch.eye(actions, device="cpu") - 1 / actions
            mixing = torch.cat([torch.ones(1, actions, device="cpu"), advantages])
        self.register_buffer("mixing", mixing, persistent=False)
        if bins:
            self._width = math.asinh(LARGEST_VALUE / KNEE) / (bins / 2 - MARGIN)
            edges = (torch.arange(bins + 1, device="cpu") - bins / 2) * self._width
            middles = edges[1:] - self._width / 2
            # Blurring, and rounding to a bin, raise the mean of a sinh by exactly these factors.
            half = self._width / 2
            inflation = math.exp((BLUR * self._width) ** 2 / 2) * math.sinh(half) / half
            self.register_buffer("edges", edges, persistent=False)
            self.register_buffer("centres", KNEE * middles.sinh() / inflation, persistent=False)
            # Without it, the untrained chances of the far bins would swamp the values.
            self.register_buffer("prior", -PRIOR_SLOPE * middles.cosh().log(), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.arranged(super().forward(features))

    def arranged(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] > self._row:
            outputs = outputs.view(-1, self._row)
        if self.mixing is not None:
            return outputs @ self.mixing
        if self.bins:
            outputs = outputs.unflatten(1, (-1, self.bins)) + self.prior
        if self.dueling:
            value, advantages = outputs.split([1, self.actions], 1)
            outputs = advantages + (value - advantages.mean(1, keepdim=True))
        return outputs

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1) @ self.centres if self.bins else outputs

    def chances(self, targets: Tensor) -> Tensor:
        """[..., bin] chances whose mean is the target."""
        places = (targets.clamp(-LARGEST_VALUE, LARGEST_VALUE) / KNEE).asinh()
        distances = (self.edges - places[..., None]) / (BLUR * self._width)
        return (distances / math.sqrt(2)).erf().diff() / 2
