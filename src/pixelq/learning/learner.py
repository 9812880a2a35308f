"""The one learner. Every variant is an option of its update."""

import math
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from copy import deepcopy
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from pixelq.arrays import Array, State, fill
from pixelq.config.settings import Settings
from pixelq.errors import PixelqError
from pixelq.learning.device import sent
from pixelq.learning.head import LARGEST_VALUE
from pixelq.learning.network import QNetwork
from pixelq.learning.optimiser import Optimiser, split_like
from pixelq.learning.targets import action_gaps, losses, q_targets
from pixelq.replay.buffer import Batch, Replay

Result = TypeVar("Result")


class Update(NamedTuple):
    loss: float
    q_value: float  # mean prediction for the actions taken, in units of the learning rewards


class DensePass(NamedTuple):
    loss: Tensor
    predicted: Tensor
    targets: Tensor
    gradients: Sequence[Tensor]
    encoded: Tensor
    encoded_gradient: Sequence[Tensor]  # empty if the encoder has nothing to learn


def _trainable(network: torch.nn.Module) -> list[Tensor]:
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
        parameters, self._encoder_parameters = _trainable(network), _trainable(network.encoder)
        self._dense_parameters = parameters[len(self._encoder_parameters) :]
        self._optimiser = Optimiser(
            self._weights["online"], parameters, settings.learning, precision
        )
        self._helper = helper
        self._may_outgrow_bins = (
            settings.network.bins > 0 and settings.learning.discount > 1 - 1 / LARGEST_VALUE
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
        self,
        replay: Replay,
        rate: float,
        progress: float,
        random: np.random.Generator,
        meanwhile: Callable[[], None],
    ) -> Update:
        """`meanwhile` may use the online network, and sees it as it was before this update."""
        batch = replay.sample(self._settings.batch // self._sequence, progress, random)
        outcome = self.descend(replay, batch, rate, meanwhile)
        loss, predicted, targets = (tensor.cpu().numpy() for tensor in outcome)
        if not math.isfinite(loss):
            unbounded = self._settings.rewards == "raw"
            raise PixelqError(
                f"the loss became {loss} in update {self.updates:,}; lower learning.rate"
                + (", or set learning.rewards = 'scaled'" if unbounded else "")
            )
        if self._may_outgrow_bins and abs(predicted).max() > 0.9 * LARGEST_VALUE:
            self._may_outgrow_bins = False
            warnings.warn(
                f"values are nearing {LARGEST_VALUE:g}, where network.bins cuts them off; "
                "lower learning.discount, or set network.bins = 0",
                stacklevel=1,
            )
        real = batch.weights > 0
        replay.reprioritise(batch.starts, (abs(predicted - targets) * real).max(1))
        return Update(float(loss), float(predicted[real].mean()) * self.reward_scale)

    def descend(
        self, replay: Replay, batch: Batch, rate: float, meanwhile: Callable[[], None]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One step. It reads nothing back from the device, not even its loss, values and targets.

        A helper thread, if there is one, makes the forward and backward passes. This one finds the
        targets, calls `meanwhile`, and finds the dense layers' step. The result is the same.
        """
        targets: Future[Tensor] = Future()
        with ExitStack() as unfinished:
            dense = self._aside(lambda: self._dense_pass(replay, batch, targets.result), unfinished)
            encoder = self._aside(lambda: self._encoder_pass(dense()), unfinished)
            unfinished.callback(targets.cancel)  # frees the helper if there are none to wait for
            targets.set_result(self._targets(replay, batch))
            meanwhile()
            loss, predicted, learned_targets, gradients, *_ = dense()
            self._optimiser.find_step(gradients, self.updates + 1, len(self._encoder_parameters))
            encoder()

        self.updates += 1
        self._optimiser.take_step(rate, self.updates)
        span = min(self._settings.average, 1 + self.updates // 10)
        self._weights["average"].lerp_(self._weights["online"], 1 / max(span, 1))
        return loss, predicted, learned_targets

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

    def _aside(self, work: Callable[[], Result], unfinished: ExitStack) -> Callable[[], Result]:
        """Start it on the helper or, without one, do it when its result is first asked for."""
        if not self._helper:
            return cache(work)
        future = self._helper.submit(work)
        unfinished.callback(future.exception)
        return future.result

    def _dense_pass(self, replay: Replay, batch: Batch, targets: Callable[[], Tensor]) -> DensePass:
        """Forwards through the whole network, and backwards as far as the encoder."""
        inputs = replay.inputs(batch)
        stacks, past_actions, memories = self.online.tensors(inputs)
        self.online.encoder.observe(stacks)
        if self._has_modes:
            self.online.train()
        encoded = self.online.encoder(stacks)
        outputs = self.online.after_encoder(encoded, past_actions, memories)[0]
        if self._has_modes:
            self.online.eval()
        loss, predicted, aims = self._loss(outputs, batch, inputs.masks, targets)
        wanted = self._dense_parameters + [encoded] * encoded.requires_grad
        gradients = torch.autograd.grad(loss, wanted, materialize_grads=True)
        count = len(self._dense_parameters)
        return DensePass(
            loss.detach(), predicted, aims, gradients[:count], encoded, gradients[count:]
        )

    def _loss(
        self, outputs: Tensor, batch: Batch, masks: Array | None, targets: Callable[[], Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, and the values and targets that it compares."""
        head, settings = self.online.head, self._settings
        actions = self._tensor(batch.actions.reshape(-1, *[1] * (outputs.ndim - 1)))
        bins = outputs.shape[2:]
        taken = outputs.gather(1, actions.expand(-1, 1, *bins)).view(*batch.actions.shape, *bins)
        predicted = head.values(taken.detach())
        weights = self._tensor((batch.weights / batch.weights.size).astype(np.float32))
        aims = targets()
        if settings.gap:
            allowed = None if masks is None else self._tensor(masks)
            gaps = action_gaps(head.values(outputs.detach()), predicted, allowed)
            aims = aims - settings.gap * gaps
        each = head.cross_entropies(taken, aims) if bins else losses(settings.loss, taken, aims)
        return (each * weights).sum(), predicted, aims

    def _encoder_pass(self, dense: DensePass) -> None:
        if dense.encoded_gradient:
            gradients = torch.autograd.grad(
                dense.encoded,
                self._encoder_parameters,
                dense.encoded_gradient,
                materialize_grads=True,
            )
            self._optimiser.find_step(gradients, self.updates + 1, 0)

    def _tensor(self, array: Array) -> Tensor:
        return sent(array, self._weights["online"].device)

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
