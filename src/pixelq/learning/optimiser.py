"""Adam over one flat vector of weights, optionally in a rotated basis.

With rotation this is the one-sided form of SOAP (Vyas and others, 2024). `torch.optim` is not
used: it is slow to import, and on a small network its bookkeeping costs more than its arithmetic.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pixelq.config.settings import LearningSettings
from pixelq.learning.fused import adam

EPSILON = 1e-8
WIDEST_ROTATION = 1024  # the cost grows with the square of a layer's inputs
COVARIANCE_EVERY, COVARIANCE_RATE = 4, 0.02
BASIS_EVERY = 40
FEWEST_HALVED = 1_000_000  # multiplications, from which bfloat16 repays its overhead
UNBOOSTED_INPUTS = 768
RAMP = 20  # updates over which the first basis settles and the rate rises


def split_like(flat: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    pieces = flat.split([tensor.numel() for tensor in tensors])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]


def calm(settings: LearningSettings, count: int) -> float:
    """Late in a long run, weights must both jitter less and remember for longer."""
    return float(min(1, settings.settle / max(count, 1)) ** 0.5) if settings.settle else 1


def rate_in_effect(settings: LearningSettings, scheduled: float, count: int) -> float:
    """`count` numbers updates from 1."""
    ramp = min(1, count / RAMP) if settings.optimiser == "soap" else 1
    return scheduled * ramp * calm(settings, count)


class Basis:
    """Tracks the eigenvectors of a layer's gradient covariance over its inputs."""

    def __init__(self, mean: Tensor, square: Tensor, precision: torch.dtype) -> None:
        self._mean, self._square = mean, square
        if mean.numel() * mean.shape[1] < FEWEST_HALVED:
            precision = torch.float32
        self.gradient = torch.zeros_like(mean, dtype=precision)
        self.vectors = torch.eye(mean.shape[1], device=mean.device)
        self.covariance = torch.zeros_like(self.vectors)
        self.rounded = self.vectors.to(precision, copy=True)

    def adapt(self, count: int) -> None:
        if count % COVARIANCE_EVERY == 0 or count < RAMP:
            self.covariance.lerp_((self.gradient.T @ self.gradient).float(), COVARIANCE_RATE)
        if count % BASIS_EVERY == 0 or count in (1, 4, 10, RAMP):
            self._refresh()

    def _refresh(self) -> None:
        """One step of orthogonal iteration, with Adam's moments carried along."""
        # The identity's share keeps directions that no gradient has touched where they are.
        power = self.covariance @ self.vectors / (self.covariance.trace() + 1e-30)
        power += 1e-7 * self.vectors
        order = (self.vectors * power).sum(0).argsort(descending=True, stable=True)
        vectors = torch.linalg.qr(power[:, order])[0]
        self._mean.copy_(self._mean @ self.vectors.T @ vectors)
        self._square.copy_(self._square[:, order])
        # Gradients never leave less, and a mean turned onto a square of 0 would make a huge step.
        self._square.clamp_(min=self._mean.square() / 2)
        self.vectors.copy_(vectors)
        self.rounded.copy_(vectors)


class Optimiser:
    """`step` is the same tensor operations in every update. What changes from one update to the
    next is left to `prepare`, before it, and `adapt`, after it.
    """

    def __init__(
        self,
        weights: Tensor,
        parameters: Sequence[Tensor],
        settings: LearningSettings,
        precision: torch.dtype,
        is_fused: bool = False,
    ) -> None:
        self._weights, self._settings, self._is_fused = weights, settings, is_fused
        self.count = 0  # updates begun
        # On the CPU these share their memory; on a GPU the executor copies one to the other.
        self.schedule = np.zeros(3, np.float32)
        self.scalars = torch.from_numpy(self.schedule).to(weights.device)
        self._epsilon, self._kept, self._step_size = self.scalars
        self._boosts = {
            index: (UNBOOSTED_INPUTS / weight[0].numel()) ** 0.5
            for index, weight in enumerate(parameters)
            if settings.narrow_boost and weight.ndim == 4
        }
        self._rotates = settings.optimiser == "soap"
        self._betas = (0.9, 0.97 if self._rotates else 0.999)
        self._mean, self._square, self._work = (torch.zeros_like(weights) for _ in range(3))
        self._pieces = split_like(self._work, parameters)
        moments = zip(
            split_like(self._mean, parameters), split_like(self._square, parameters), strict=True
        )
        self._bases = {
            index: Basis(mean.flatten(1), square.flatten(1), precision)
            for index, (mean, square) in enumerate(moments)
            if self._rotates and mean.ndim > 1 and mean[0].numel() <= WIDEST_ROTATION
        }
        # Lists, since each call into PyTorch gives up the interpreter and may wait to get it back.
        self._inlets = [
            self._bases[index].gradient.view_as(piece) if index in self._bases else piece
            for index, piece in enumerate(self._pieces)
        ]
        self._rotated = [self._pieces[index].flatten(1) for index in self._bases]
        self._rounded = [torch.zeros_like(basis.gradient) for basis in self._bases.values()]

    def prepare(self, scheduled_rate: float) -> None:
        self.count += 1
        settings, count, (first, second) = self._settings, self.count, self._betas
        rate, unbias = rate_in_effect(settings, scheduled_rate, count), (1 - second**count) ** 0.5
        kept = 1 - rate * settings.weight_decay * calm(settings, count)
        self.schedule[:] = EPSILON * unbias, kept, -rate * unbias / (1 - first**count)

    def step(self, gradients: Sequence[Tensor]) -> None:
        bases = self._bases.values()
        torch._foreach_copy_(self._inlets, [*gradients])
        if bases:
            torch._foreach_copy_(self._rotated, [one.gradient @ one.rounded for one in bases])

        mean, square, work, (first, second) = self._mean, self._square, self._work, self._betas
        if self._is_fused:
            vectors = [one.numpy() for one in (work, mean, square, self._weights)]
            adam.step(vectors, self._betas, self.schedule, is_all := not (bases or self._boosts))
            if is_all:
                return
        else:
            mean.lerp_(work, 1 - first)
            square.mul_(second).addcmul_(work, work, value=1 - second)
            torch.div(mean, torch.sqrt(square, out=work).add_(self._epsilon), out=work)

        if bases:
            torch._foreach_copy_(self._rounded, self._rotated)
            turned = [step @ one.rounded.T for step, one in zip(self._rounded, bases, strict=True)]
            torch._foreach_copy_(self._rotated, turned)
        for index, boost in self._boosts.items():
            self._pieces[index].mul_(boost)
        if self._settings.weight_decay:
            self._weights.mul_(self._kept)
        self._weights.addcmul_(work, self._step_size)

    def adapt(self) -> None:
        for basis in self._bases.values():
            basis.adapt(self.count)

    def tensors(self) -> dict[str, Tensor]:
        tensors = {"mean": self._mean, "square": self._square}
        for index, basis in self._bases.items():
            tensors |= {f"{index}.vectors": basis.vectors, f"{index}.covariance": basis.covariance}
        return tensors

    def tensors_changed(self) -> None:
        for basis in self._bases.values():
            basis.rounded.copy_(basis.vectors)
