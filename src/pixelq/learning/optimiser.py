"""Adam and SOAP over one flat vector of weights.

`torch.optim` is not used: it takes a second to import, and on a small network its bookkeeping
costs more than its arithmetic.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from pixelq.arrays import X

BETAS = (0.9, 0.999)
EPSILON = 1e-8


def split_like(flat: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    pieces = flat.split([tensor.numel() for tensor in tensors])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]


class Adam:
    betas = BETAS

    def __init__(self, weights: Tensor, parameters: Sequence[Tensor]) -> None:
        self._weights = weights
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)

    def step(self, gradients: Sequence[Tensor], rate: float, count: int) -> None:
        """`count` numbers the updates from 1."""
        gradient = torch.cat([gradient.reshape(-1) for gradient in gradients])
        self._weights.sub_(self._direction(gradient, count), alpha=rate)

    def _direction(self, gradient: Tensor, count: int) -> Tensor:
        first, second = self.betas
        self._mean.lerp_(gradient, 1 - first)
        self._square.mul_(second).addcmul_(gradient, gradient, value=1 - second)
        unbias = (1 - second**count) ** 0.5
        spread = self._square.sqrt().add_(EPSILON * unbias)
        return torch.div(self._mean, spread, out=gradient).mul_(unbias / (1 - first**count))

    def tensors(self) -> dict[str, Tensor]:
        return {"mean": self._mean, "square": self._square}


class Soap(Adam):
    betas = (X("b1", 0.9), X("b2", 0.99))

    def __init__(self, weights: Tensor, parameters: Sequence[Tensor]) -> None:
        super().__init__(weights, parameters)
        self._parameters = parameters
        self.dt = torch.bfloat16 if X("sbf", 1) else torch.float32
        self._sides = []
        for parameter in parameters:
            sides = {}
            if parameter.ndim > 1:
                for axis, size in enumerate(parameter.flatten(1).shape):
                    if size <= X("maxdim", 1024) and str(axis) in X("axes", "01"):
                        sides[axis] = [torch.zeros(size, size), torch.eye(size), torch.eye(size, dtype=self.dt)]
            self._sides.append(sides)
        self._means = split_like(self._mean, parameters)
        self._squares = split_like(self._square, parameters)
        self._steps = split_like(weights, parameters)

    def rot(self, m, sides, back):
        if not sides:
            return m
        m = m.flatten(1).to(self.dt)
        if 0 in sides:
            q = sides[0][2]
            m = (q if back else q.T) @ m
        if 1 in sides:
            q = sides[1][2]
            m = m @ (q.T if back else q)
        return m

    def step(self, gradients, rate, count):
        refresh = count % X("every", 40) == 0 or count in (1, 4, 10, 20)
        if count % X("cov", 2) == 0 or count < 20:
            for g, sides in zip(gradients, self._sides):
                for axis, s in sides.items():
                    m = g.flatten(1).to(self.dt)
                    s[0].lerp_((m @ m.T if axis == 0 else m.T @ m).float(), X("cb", 0.02))
        if refresh:
            for sides, mean, square in zip(self._sides, self._means, self._squares):
                if not sides:
                    continue
                old = self.rot(mean, sides, True)
                for axis, s in sides.items():
                    power = s[0] @ s[1]
                    order = (s[1] * power).sum(0).argsort(descending=True)
                    square.copy_(square.flatten(1).index_select(axis, order).view_as(square))
                    power = power + s[1] * (s[0].trace() * 1e-7 + 1e-30)
                    s[1] = torch.linalg.qr(power[:, order])[0]
                    s[2] = s[1].to(self.dt).contiguous()
                mean.copy_(self.rot(old, sides, False).view_as(mean))
        flat = torch.cat([self.rot(g, s, False).reshape(-1).float() for g, s in zip(gradients, self._sides)])
        direction = split_like(self._direction(flat, count), self._parameters)
        if X("wd", 0.0):
            self._weights.mul_(1 - rate * X("wd", 0.0))
        for w, d, s in zip(self._steps, direction, self._sides):
            w.sub_(self.rot(d, s, True).view_as(w), alpha=rate * min(1, count / 20))
