"""Adam's arithmetic in one pass over its vectors, where PyTorch makes seven."""

import numpy as np

from pixelq.arrays import Array
from pixelq.learning.fused import team
from pixelq.learning.fused.product import ZERO, kernel

FEWEST_WEIGHTS = 200_000  # that repay a thread
# A silent unit's moments would decay into subnormal numbers, which many processors are slow with.
TINY = np.float32(1e-35)


def step(vectors: list[Array], betas: tuple[float, float], schedule: Array, moves: bool) -> None:
    """`vectors`: the gradient, its two moments and the weights. Unless the step `moves` those, its
    direction takes the gradient's place.
    """
    first, second = (np.float32(1 - beta) for beta in betas)

    def step_of(part: slice) -> None:
        work, means, squares, weights = (vector[part] for vector in vectors)
        _step(work, means, squares, weights, first, second, schedule, moves)

    team.each(step_of, team.shares(len(vectors[0]), FEWEST_WEIGHTS))


@kernel
def _step(
    work: Array,
    means: Array,
    squares: Array,
    weights: Array,
    mean_share: np.float32,
    square_share: np.float32,
    schedule: Array,
    moves: bool,
) -> None:
    epsilon, kept, size = schedule[0], schedule[1], schedule[2]
    for index in range(len(work)):
        gradient = work[index]
        mean = means[index] + mean_share * (gradient - means[index])
        square = squares[index] + square_share * (gradient * gradient - squares[index])
        means[index] = ZERO if abs(mean) < TINY else mean
        squares[index] = ZERO if square < TINY else square
        direction = mean / (np.sqrt(square) + epsilon)
        if moves:
            weights[index] = kept * weights[index] + size * direction
        else:
            work[index] = direction
