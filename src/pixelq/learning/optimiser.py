"""Adam over one flat vector of weights, optionally in a rotated basis.

With rotation this is the one-sided form of SOAP (Vyas and others, 2024). `torch.optim` is not
used: it is slow to import, and on a small network its bookkeeping costs more than its arithmetic.
"""

from collections.abc import Sequence
from itertools import accumulate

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


class Basis:
    """Tracks the eigenvectors of a layer's gradient covariance over its inputs."""

    def __init__(self, mean: Tensor, square: Tensor, precision: torch.dtype) -> None:
        self._mean, self._square, self._precision = mean, square, precision
        self.vectors = torch.eye(mean.shape[1], device=mean.device)
        self.covariance = torch.zeros_like(self.vectors)
        self.round_vectors()

    def round_vectors(self) -> None:
        self._rounded = self.vectors.to(self._precision)

    def rotated(self, gradient: Tensor, count: int) -> Tensor:
        gradient = gradient.flatten(1).to(self._precision)
        if count % COVARIANCE_EVERY == 0 or count < RAMP:
            self.covariance.lerp_((gradient.T @ gradient).float(), COVARIANCE_RATE)
        if count % BASIS_EVERY == 0 or count in (1, 4, 10, RAMP):
            self._refresh()
        return gradient @ self._rounded

    def unrotated(self, direction: Tensor) -> Tensor:
        return direction.to(self._precision) @ self._rounded.T

    def _refresh(self) -> None:
        """One step of orthogonal iteration, with Adam's moments carried along."""
        # The identity's share keeps directions that no gradient has touched where they are.
        power = self.covariance @ self.vectors / (self.covariance.trace() + 1e-30)
        power += 1e-7 * self.vectors
        order = (self.vectors * power).sum(0).argsort(descending=True, stable=True)
        vectors = torch.linalg.qr(power[:, order])[0]
        self._mean.copy_(self._mean @ self.vectors.T @ vectors)
        self._square.copy_(self._square[:, order])
        self.vectors.copy_(vectors)
        self.round_vectors()


class Optimiser:
    def __init__(
        self,
        weights: Tensor,
        parameters: Sequence[Tensor],
        settings: LearningSettings,
        precision: torch.dtype,
    ) -> None:
        self._weights, self._decay = weights, settings.weight_decay
        self._settle = settings.settle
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
            index: Basis(mean.flatten(1), square.flatten(1), precision)
            for index, (mean, square) in enumerate(moments)
            if self._rotates and mean.ndim > 1 and mean[0].numel() <= WIDEST_ROTATION
        }

    def find_step(self, gradients: Sequence[Tensor], count: int, start: int) -> None:
        """Nearly all of the work, for the parameters from `start` on, with the weights untouched.

        `count` numbers updates from 1. Threads may work on different parameters at once.
        """
        indices = range(start, start + len(gradients))
        for index, gradient in zip(indices, gradients, strict=True):
            basis, piece = self._bases.get(index), self._pieces[index]
            piece.copy_(basis.rotated(gradient, count).view_as(piece) if basis else gradient)

        span = slice(self._offsets[start], self._offsets[indices.stop])
        mean, square, work = self._mean[span], self._square[span], self._work[span]
        first, second = self._betas
        mean.lerp_(work, 1 - first)
        square.mul_(second).addcmul_(work, work, value=1 - second)
        unbias = (1 - second**count) ** 0.5
        torch.div(mean, torch.sqrt(square, out=work).add_(EPSILON * unbias), out=work)

        for index in self._bases.keys() & indices:
            piece = self._pieces[index].flatten(1)
            piece.copy_(self._bases[index].unrotated(piece))
        for index in self._boosts.keys() & indices:
            self._pieces[index].mul_(self._boosts[index])

    def take_step(self, rate: float, count: int) -> None:
        first, second = self._betas
        if self._rotates:
            rate *= min(1, count / RAMP)
        # Late in a long run, weights must both jitter less and remember for longer.
        calm = min(1, self._settle / count) ** 0.5 if self._settle else 1
        rate *= calm
        if self._decay:
            self._weights.mul_(1 - rate * self._decay * calm)
        self._weights.sub_(self._work, alpha=rate * (1 - second**count) ** 0.5 / (1 - first**count))

    def tensors(self) -> dict[str, Tensor]:
        tensors = {"mean": self._mean, "square": self._square}
        for index, basis in self._bases.items():
            tensors |= {f"{index}.vectors": basis.vectors, f"{index}.covariance": basis.covariance}
        return tensors

    def tensors_changed(self) -> None:
        for basis in self._bases.values():
            basis.round_vectors()
