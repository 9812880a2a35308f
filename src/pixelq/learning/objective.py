"""The formulas of Q-learning: pure functions from values to targets, and from those to losses."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional


class Values:
    """What a rule for targets may read. Each network runs only if its values are read.

    `actions`, `returns` and `discounts` are [item]. The others are [item, action], with forbidden
    actions at minus infinity. With two returns, a step is an item for each; where an action has
    several parts, each part is an item.
    """

    def __init__(
        self,
        actions: Tensor,
        returns: Tensor,
        discounts: Tensor,
        find: Callable[[str, bool], Tensor],
    ) -> None:
        self.actions, self.returns, self.discounts, self._find = actions, returns, discounts, find

    def copied(self) -> Values:
        """For a rule that may change what it reads in place."""
        tensors = self.actions.clone(), self.returns.clone(), self.discounts.clone()
        return Values(*tensors, lambda *which: self._find(*which).clone())

    @cached_property
    def q(self) -> Tensor:
        return self._find("online", False)

    @cached_property
    def next_q(self) -> Tensor:
        return self._find("online", True)

    @cached_property
    def target_q(self) -> Tensor:
        return self._find("target", False)

    @cached_property
    def next_target_q(self) -> Tensor:
        return self._find("target", True)


Targets = Callable[[Values], Tensor]
Loss = Callable[[Tensor, Tensor], Tensor]


def of_actions(q_values: Tensor, actions: Tensor) -> Tensor:
    return q_values.gather(1, actions[:, None]).squeeze(1)


def dqn_targets(batch: Values) -> Tensor:
    """y = r + discount * max Q'(s', a')"""
    return batch.returns + batch.discounts * batch.next_target_q.amax(-1)


def double_targets(batch: Values) -> Tensor:
    """y = r + discount * Q'(s', argmax Q(s', a'))"""
    return batch.returns + batch.discounts * of_actions(
        batch.next_target_q, batch.next_q.argmax(-1)
    )


def action_gaps(batch: Values) -> Tensor:
    """How far each action taken falls short of the best allowed one, up to 1."""
    return (batch.q.amax(-1) - of_actions(batch.q, batch.actions)).clamp(0, 1)


def without_gap(q_values: Tensor, share: float) -> Tensor:
    """What [..., action] values would be, had their targets not lost this share of their gaps."""
    return q_values + share * (q_values.amax(-1, keepdim=True) - q_values).clamp(0, 1)


def huber_loss(predicted: Tensor, targets: Tensor) -> Tensor:
    """e * e / 2 up to an error e of 1, and |e| - 1 / 2 beyond."""
    return functional.huber_loss(predicted, targets, reduction="none")


def l2_loss(predicted: Tensor, targets: Tensor) -> Tensor:
    """e * e"""
    return functional.mse_loss(predicted, targets, reduction="none")


def cross_entropy(logits: Tensor, chances: Tensor) -> Tensor:
    return -(logits.log_softmax(-1) * chances).sum(-1)


def masked(q_values: Tensor, masks: Tensor | None) -> Tensor:
    """[item, return, part, choice] values, by [item * part, choice] masks."""
    if masks is None:
        return q_values
    return q_values.masked_fill(~masks.view(-1, 1, *q_values.shape[2:]), -torch.inf)
