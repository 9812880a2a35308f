"""The formulas of Q-learning, as pure functions."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pixelq.arrays import Array
from pixelq.config.settings import TargetSettings


def q_targets(
    returns: Tensor, discounts: Tensor, values: Tensor, choosing: Tensor, masks: Tensor | None
) -> Tensor:
    """`choosing` picks the next action and `values` prices it: the same tensor unless Double."""
    if masks is not None:
        choosing = choosing.masked_fill(~masks, -torch.inf)
    return returns + discounts * values.gather(-1, choosing.argmax(-1, keepdim=True)).squeeze(-1)


def action_gaps(q_values: Tensor, taken: Tensor, masks: Tensor | None) -> Tensor:
    """How far the value of each action taken falls short of the best allowed one's."""
    if masks is not None:
        q_values = q_values.masked_fill(~masks, -torch.inf)
    return (q_values.amax(-1).view_as(taken) - taken).clamp(0, 1)


def losses(kind: str, predicted: Tensor, targets: Tensor) -> Tensor:
    loss = functional.huber_loss if kind == "huber" else functional.mse_loss
    return loss(predicted, targets, reduction="none")


def learning_rewards(kind: str, rewards: Array, terminated: Array) -> Array:
    if kind == "sign":
        return np.asarray(np.sign(rewards))
    if kind == "lin":
        return np.where(rewards != 0, np.sign(rewards), np.where(terminated, -1, 0.1))
    return rewards


def target_interval(settings: TargetSettings, mean_return: float) -> float:
    """Environment steps between copies to the target network."""
    if settings.update == "dynamic":
        return max(1, settings.interval + settings.slope * (mean_return + 1))
    return settings.interval
