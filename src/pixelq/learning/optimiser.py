"""Adam over one flat vector of weights, optionally in a rotated basis.

With rotation this is the one-sided form of SOAP (Vyas and others, 2024). `torch.optim` is not
used: it is slow to import, and on a small network its bookkeeping costs more than its arithmetic.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from pixelq.config.settings import LearningSettings

EPSILON = 1e-8
WIDEST_ROTATION = 1024  # the cost grows with the square of a layer's inputs
COVARIANCE_EVERY, COVARIANCE_RATE = 4, 0.02
BASIS_EVERY = 40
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

    def __init__(self, mean: Tensor, square: Tensor, work: Tensor, precision: torch.dtype) -> None:
        self._mean, self._square, self._work = mean, square, work
        self._gradient = torch.zeros_like(mean, dtype=precision)
        self.vectors = torch.eye(mean.shape[1], device=mean.device)
        self.covariance = torch.zeros_like(self.vectors)
        self.rounded = self.vectors.to(precision, copy=True)

    def rotate(self, gradient: Tensor) -> None:
        self._work.copy_(self._gradient.copy_(gradient.flatten(1)) @ self.rounded)

    def rotate_back(self) -> None:
        self._work.copy_(self._work.to(self.rounded.dtype) @ self.rounded.T)

    def adapt(self, count: int) -> None:
        if count % COVARIANCE_EVERY == 0 or count < RAMP:
            self.covariance.lerp_((self._gradient.T @ self._gradient).float(), COVARIANCE_RATE)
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
    """`find_step` and `take_step` are the same tensor operations in every update. What changes
    from one update to the next is left to `prepare`, before them, and `adapt`, after them.
    """

    def __init__(
        self,
        weights: Tensor,
        parameters: Sequence[Tensor],
        settings: LearningSettings,
        precision: torch.dtype,
    ) -> None:
        self._weights, self._settings = weights, settings
        self.count = 0  # updates begun
        self.scalars = torch.zeros(3, device=weights.device)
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
        self._offsets = [0, *accumulate(piece.numel() for piece in self._pieces)]
        moments = zip(
            split_like(self._mean, parameters), split_like(self._square, parameters), strict=True
        )
        self._bases = {
            index: Basis(
                mean.flatten(1), square.flatten(1), self._pieces[index].flatten(1), precision
            )
            for index, (mean, square) in enumerate(moments)
            if self._rotates and mean.ndim > 1 and mean[0].numel() <= WIDEST_ROTATION
        }

    def prepare(self, scheduled_rate: float) -> None:
        self.count += 1
        settings, count, (first, second) = self._settings, self.count, self._betas
        rate, unbias = rate_in_effect(settings, scheduled_rate, count), (1 - second**count) ** 0.5
        kept = 1 - rate * settings.weight_decay * calm(settings, count)
        scalars = EPSILON * unbias, kept, -rate * unbias / (1 - first**count)
        self.scalars.copy_(torch.from_numpy(np.array(scalars, np.float32)))

    def find_step(self, gradients: Sequence[Tensor], indices: range) -> None:
        """Nearly all of the work, for these parameters, with the weights untouched.

        Threads may work on different parameters at once.
        """
        for index in indices:
            basis, piece, gradient = self._bases.get(index), self._pieces[index], gradients[index]
            if basis:
                basis.rotate(gradient)
            else:
                piece.copy_(gradient)

        span = slice(self._offsets[indices.start], self._offsets[indices.stop])
        mean, square, work = self._mean[span], self._square[span], self._work[span]
        first, second = self._betas
        mean.lerp_(work, 1 - first)
        square.mul_(second).addcmul_(work, work, value=1 - second)
        torch.div(mean, torch.sqrt(square, out=work).add_(self._epsilon), out=work)

        for index in self._bases.keys() & indices:
            self._bases[index].rotate_back()
        for index in self._boosts.keys() & indices:
            self._pieces[index].mul_(self._boosts[index])

    def take_step(self) -> None:
        if self._settings.weight_decay:
            self._weights.mul_(self._kept)
        self._weights.addcmul_(self._work, self._step_size)

    def adapt(self, indices: range) -> None:
        for index in self._bases.keys() & indices:
            self._bases[index].adapt(self.count)

    def tensors(self) -> dict[str, Tensor]:
        tensors = {"mean": self._mean, "square": self._square}
        for index, basis in self._bases.items():
            tensors |= {f"{index}.vectors": basis.vectors, f"{index}.covariance": basis.covariance}
        return tensors

    def tensors_changed(self) -> None:
        for basis in self._bases.values():
            basis.rounded.copy_(basis.vectors)
