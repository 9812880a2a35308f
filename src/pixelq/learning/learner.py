"""The one learner. Every variant is an option of its update."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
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


def _untrained(network: QNetwork) -> dict[str, Tensor]:
    """Buffers and frozen parameters, which all copies of the network share."""
    tensors = dict(network.named_buffers()) | dict(network.named_parameters())
    return {name: tensor for name, tensor in tensors.items() if not tensor.requires_grad}


def _flatten(network: QNetwork) -> Tensor:
    """Make all parameters views of one vector, so that copying or averaging is one operation."""
    parameters = _trainable(network)
    flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    for parameter, view in zip(parameters, split_like(flat, parameters), strict=True):
        parameter.data = view
    return flat


class Learner:
    def __init__(
        self,
        network: QNetwork,
        settings: Settings,
        precision: torch.dtype,
        helper: Executor | None = None,
    ) -> None:
        def twin() -> QNetwork:
            return deepcopy(
                network, {id(tensor): tensor for tensor in _untrained(network).values()}
            )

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
        self._helper = helper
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
        self,
        replay: Replay,
        rate: float,
        progress: float,
        random: np.random.Generator,
        meanwhile: Callable[[], None],
    ) -> Update:
        """`meanwhile` may use the online network, and sees it as it was before this update.

        With a helper thread, that finds the step while this one finds the targets and then calls
        `meanwhile`. The result is the same either way.
        """
        batch = replay.sample(self._settings.batch // self._sequence, progress, random)
        targets: Future[Tensor] = Future()
        if self._helper:
            finding = self._helper.submit(self._find_step, replay, batch, targets.result)
            try:
                targets.set_result(self._targets(replay, batch))
                meanwhile()
            finally:
                targets.cancel()  # frees the helper if there are no targets to wait for
                wait([finding])
            loss, predicted = finding.result()
        else:
            meanwhile()
            targets.set_result(self._targets(replay, batch))
            loss, predicted = self._find_step(replay, batch, targets.result)

        self.updates += 1
        self._optimiser.take_step(rate, self.updates)
        span = min(self._settings.average, 1 + self.updates // 10)
        self._weights["average"].lerp_(self._weights["online"], 1 / max(span, 1))

        real = batch.weights > 0
        errors = abs(predicted - targets.result().cpu().numpy()) * real
        replay.reprioritise(batch.starts, errors.max(1))
        return Update(loss, float(predicted[real].mean()) * self.reward_scale)

    @torch.no_grad()
    def _targets(self, replay: Replay, batch: Batch) -> Tensor:
        inputs, rows = replay.next_inputs(batch)
        tensors, at = self.online.tensors(inputs), self._tensor(rows)
        values = self._target(*tensors)[0][at]
        choosing = self.online(*tensors)[0][at] if self._settings.double else values
        masks = None if inputs.masks is None else self._tensor(inputs.masks[rows])
        returns = self._tensor((batch.returns / self.reward_scale).astype(np.float32))
        discounts = self._tensor(batch.discounts.astype(np.float32))
        return q_targets(returns, discounts, values, choosing, masks)

    def _find_step(
        self, replay: Replay, batch: Batch, targets: Callable[[], Tensor]
    ) -> tuple[float, Array]:
        """Leaves the step with the optimiser. Returns the loss and the predictions."""
        tensors = self.online.tensors(replay.inputs(batch))
        self.online.encoder.observe(tensors[0])
        if self._has_modes:
            self.online.train()
        q_values = self.online(*tensors)[0]
        if self._has_modes:
            self.online.eval()
        predicted = q_values.gather(1, self._tensor(batch.actions.reshape(-1, 1))).view(
            batch.actions.shape
        )
        weights = self._tensor((batch.weights / batch.weights.size).astype(np.float32))
        loss = (losses(self._settings.loss, predicted, targets()) * weights).sum()
        if not math.isfinite(value := loss.item()):
            raise PixelqError(
                f"the loss became {value} in update {self.updates + 1:,}; "
                "lower learning.rate, or set learning.rewards = 'scaled'"
            )
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        self._optimiser.find_step(gradients, self.updates + 1)
        return value, predicted.detach().cpu().numpy()

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._weights["online"].device)

    def _tensors(self) -> dict[str, Tensor]:
        buffers = {f"buffer.{name}": one.detach() for name, one in _untrained(self.online).items()}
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
