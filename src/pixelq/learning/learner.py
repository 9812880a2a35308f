"""The one learner. Every variant is an option of its update."""

import math
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pixelq.arrays import Array, State, fill
from pixelq.config.settings import Settings
from pixelq.errors import PixelqError
from pixelq.learning.network import QNetwork
from pixelq.learning.optimiser import Optimiser, split_like
from pixelq.learning.targets import losses, q_targets
from pixelq.replay.buffer import Batch, Replay


class Update(NamedTuple):
    loss: float
    q_value: float  # mean prediction for the actions taken, in units of the learning rewards


def _trainable(network: QNetwork) -> list[Tensor]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def _flatten(network: QNetwork) -> Tensor:
    """Make all parameters views of one vector, so that copying or averaging is one operation."""
    parameters = _trainable(network)
    flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    for parameter, view in zip(parameters, split_like(flat, parameters), strict=True):
        parameter.data = view
    return flat


class Learner:
    def __init__(self, network: QNetwork, settings: Settings, precision: torch.dtype) -> None:
        def twin() -> QNetwork:
            return deepcopy(network, {id(buffer): buffer for buffer in network.buffers()})

        if network.layout.is_picture and settings.network.kind != "custom":
            network.precision = precision
        self._settings, self._sequence = settings.learning, settings.sequence
        self._has_modes = settings.network.kind == "custom"  # such as dropout's
        self.online, self.average = network, twin()
        self._target = network if settings.target.update == "none" else twin()
        self._networks = {"online": network, "average": self.average}
        if self._target is not network:
            self._networks["target"] = self._target
        self._weights = {name: _flatten(network) for name, network in self._networks.items()}
        self._parameters = _trainable(network)
        self._optimiser = Optimiser(
            self._weights["online"], self._parameters, settings.learning, precision
        )
        self.updates = 0
        self._largest_reward = 0.0

    @property
    def reward_scale(self) -> float:
        """What the network's outputs must be multiplied by to be in the rewards' units."""
        return self._largest_reward or 1.0

    def notice_rewards(self, largest: float) -> None:
        if self._settings.rewards == "scaled" and largest > self._largest_reward:
            if self._largest_reward:  # what was learned stays true in the new unit
                for network in self._networks.values():
                    for parameter in network.head.parameters():
                        parameter.data *= self._largest_reward / largest
            self._largest_reward = largest

    def copy_to_target(self) -> None:
        if "target" in self._weights:
            self._weights["target"].copy_(self._weights["online"])

    def update(
        self, replay: Replay, rate: float, progress: float, random: np.random.Generator
    ) -> Update:
        batch = replay.sample(self._settings.batch // self._sequence, progress, random)
        values = self._sequence_values if self._sequence > 1 else self._step_values
        q_values, next_values, choosing, masks = values(replay, batch)

        returns, discounts, weights = self._tensor(
            np.array(
                [batch.returns / self.reward_scale, batch.discounts, batch.weights], np.float32
            )
        )
        targets = q_targets(returns, discounts, next_values, choosing, masks)
        predicted = q_values.gather(2, self._tensor(batch.actions[..., None])).squeeze(2)
        loss = (losses(self._settings.loss, predicted, targets) * weights).mean()
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)

        loss_value = loss.item()
        if not math.isfinite(loss_value):
            raise PixelqError(
                f"the loss became {loss_value} in update {self.updates + 1:,}; "
                "lower learning.rate, or set learning.rewards = 'scaled'"
            )
        self.updates += 1
        self._optimiser.step(gradients, rate, self.updates)
        span = min(self._settings.average, 1 + self.updates // 10)
        self._weights["average"].lerp_(self._weights["online"], 1 / max(span, 1))

        real = batch.weights > 0
        estimates = predicted.detach().cpu().numpy()
        replay.reprioritise(batch.starts, (abs(estimates - targets.cpu().numpy()) * real).max(1))
        return Update(loss_value, float(estimates[real].mean()) * self.reward_scale)

    def _step_values(
        self, replay: Replay, batch: Batch
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """[item, step, action]: Q now, then the target's and the chooser's Q next, and masks."""
        later = replay.history.inputs(batch.next_slots.ravel())
        with torch.no_grad():
            tensors = self.online.tensors(later)
            next_values = self._target(*tensors)[0][:, None]
            choosing = self.online(*tensors)[0][:, None] if self._settings.double else next_values
        q_values = self._learning_pass(self.online.tensors(replay.history.inputs(batch.starts)))
        masks = None if later.masks is None else self._tensor(later.masks[:, None])
        return q_values[:, None], next_values, choosing, masks

    def _sequence_values(
        self, replay: Replay, batch: Batch
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """The same for sequences, run from the memory that was stored when they were played."""
        items = len(batch.starts)
        inputs = replay.sequences(batch)
        tensors = self.online.tensors(inputs)
        next_steps = self._tensor(batch.next_steps[..., None])

        def at_next_steps(values: Tensor) -> Tensor:
            return values.unflatten(0, (items, -1)).take_along_dim(next_steps, 1)

        q_values = self._learning_pass(tensors)
        with torch.no_grad():
            next_values = at_next_steps(self._target(*tensors)[0])
            choosing = at_next_steps(q_values) if self._settings.double else next_values
        masks = None if inputs.masks is None else at_next_steps(self._tensor(inputs.masks))
        return q_values.unflatten(0, (items, -1))[:, : self._sequence], next_values, choosing, masks

    def _learning_pass(self, tensors: tuple[Tensor, Tensor, Tensor | None]) -> Tensor:
        self.online.encoder.observe(tensors[0])
        if self._has_modes:
            self.online.train()
        q_values: Tensor = self.online(*tensors)[0]
        if self._has_modes:
            self.online.eval()
        return q_values

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._weights["online"].device)

    def _tensors(self) -> dict[str, Tensor]:
        buffers = {f"buffer.{name}": buffer for name, buffer in self.online.named_buffers()}
        optimiser = {f"optimiser.{name}": one for name, one in self._optimiser.tensors().items()}
        return self._weights | buffers | optimiser

    def state(self) -> State:
        return {
            "updates": self.updates,
            "largest_reward": self._largest_reward,
            "tensors": {name: tensor.cpu().numpy() for name, tensor in self._tensors().items()},
        }

    def restore(self, state: State) -> None:
        self.updates, self._largest_reward = state["updates"], state["largest_reward"]
        arrays = self.state()["tensors"]
        fill(arrays, state["tensors"])
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(arrays[name].copy()))
        self._optimiser.tensors_changed()
